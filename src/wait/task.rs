//! Sleeping for a waiter on tokio's timer.

use std::future::poll_fn;
use std::ops::RangeInclusive;
use std::pin::pin;
use std::task::{Poll, ready};
use std::time::Duration;

use super::waiter::{Terms, Waiter, pass_at_once};
use super::watchdog::TaskWatchdog;
use crate::algorithm::Request;
use crate::denied::Denied;
use crate::grant::Grant;
use crate::handle::Handle;
use crate::stack::{Claim, Claims};

/// Waits until every claim passes, and charges them together.
///
/// It waits as [`Limiter::acquire`](crate::Limiter::acquire) does, in the queue of each claim. Stacks
/// in any order neither starve nor deadlock. While one waits for its slowest limit, other calls use
/// its other limits, so long as its claims will still fit.
///
/// If a full leaky bucket ends the wait, the refusal is still that of the claim with the longest
/// wait. A full key table gives its own.
///
/// # Cancelling
/// Dropping the future leaves every queue. Nothing has been charged.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use ratesluice::Limiter;
///
/// let requests = Limiter::new("500/min".parse()?);
/// let tokens = Limiter::new("400k/min".parse()?);
/// let [_, estimate] = ratesluice::acquire_all([requests.claim(1), tokens.claim(1_200)]).await?;
/// estimate.settle(950);
/// # Ok(()) }
/// ```
pub fn acquire_all<C: Claims>(claims: C) -> impl Future<Output = Result<C::Grants, Denied>> {
    acquire_all_within(claims, Duration::MAX)
}

/// [`acquire_all`] with a deadline. It fails at once if a claim's turn is more than `max_wait` away.
///
/// # Cancelling
/// Dropping the future leaves every queue. Nothing has been charged.
pub fn acquire_all_within<C: Claims>(
    claims: C,
    max_wait: Duration,
) -> impl Future<Output = Result<C::Grants, Denied>> {
    sleep(move || (claims, Terms::within(max_wait)), |grants| grants)
}

/// To move a future costs as much as a decision, so this one is small: `begin` makes the claims only when
/// it is polled, `finish` saves the caller a future around it, and the wait itself is boxed.
#[inline]
pub(crate) async fn sleep<C: Claims, T>(
    begin: impl FnOnce() -> (C, Terms),
    finish: impl FnOnce(C::Grants) -> T,
) -> Result<T, Denied> {
    let in_queue = {
        let (claims, terms) = begin();
        if let Some(answer) = pass_at_once(&claims, terms.most) {
            return answer.map(finish);
        }
        Box::pin(async move {
            let mut parts = claims.parts();
            sleep_for(Waiter::new(claims.claims(), parts.as_mut(), terms, TaskWatchdog::boxed))
                .await?;
            Ok(claims.grants(parts.as_mut()))
        })
    };
    in_queue.await.map(finish)
}

/// Sleeps for at least the start of `cost`, and takes as much of it as fits.
pub(crate) async fn sleep_for_some(
    handle: Handle<'_>,
    cost: RangeInclusive<u64>,
    terms: Terms,
) -> Result<Grant<'_>, Denied> {
    match Request::some(cost)? {
        Request { least: 0, most, .. } => Grant::try_acquire_some(handle, 0..=most),
        Request { least, most, .. } => {
            sleep(|| ([Claim { handle, cost: least }], Terms { most, ..terms }), |[grant]| grant)
                .await
        }
    }
}

async fn sleep_for(mut waiter: Waiter<'_>) -> Result<(), Denied> {
    let mut timer = pin!(None);
    poll_fn(|context| {
        loop {
            if let Poll::Ready(result) = waiter.poll(context.waker()) {
                return Poll::Ready(result);
            }
            timer.set(waiter.sleep().map(tokio::time::sleep));
            let Some(timer) = timer.as_mut().as_pin_mut() else { return Poll::Pending };
            ready!(timer.poll(context));
        }
    })
    .await
}
