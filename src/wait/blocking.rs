//! Sleeping for a waiter by parking its thread.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use super::waiter::{Terms, Waiter, pass_at_once};
use crate::algorithm::Request;
use crate::denied::Denied;
use crate::grant::Grant;
use crate::handle::Handle;
use crate::stack::{Claim, Claims};
use crate::sync::thread;

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks the thread until every claim passes, for at most `max_wait`, and charges them together.
///
/// It waits as [`Limiter::acquire_blocking`](crate::Limiter::acquire_blocking) does, in the queue
/// of each claim. Stacks in any order neither starve nor deadlock. While one waits for its slowest
/// limit, other calls use its other limits, so long as its claims will still fit.
///
/// ```
/// use ratesluice::Limiter;
/// use std::time::Duration;
///
/// let requests = Limiter::new("500/min".parse()?);
/// let tokens = Limiter::new("400k/min".parse()?);
/// let claims = [requests.claim(1), tokens.claim(1_200)];
/// let [_, estimate] = ratesluice::acquire_all_blocking(claims, Duration::from_secs(30))?;
/// estimate.settle(950);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn acquire_all_blocking<C: Claims>(claims: C, max_wait: Duration) -> Result<C::Grants, Denied> {
    block(claims, Terms::within(max_wait))
}

#[inline]
pub(crate) fn block<C: Claims>(claims: C, terms: Terms) -> Result<C::Grants, Denied> {
    if let Some(answer) = pass_at_once(&claims, terms.most) {
        return answer;
    }
    let mut parts = claims.parts();
    // A thread is sure to wake, so no one need watch over it.
    park_for(Waiter::new(claims.claims(), parts.as_mut(), terms, |_| None))?;
    Ok(claims.grants(parts.as_mut()))
}

/// Blocks for at least the start of `cost`, and takes as much of it as fits.
#[inline]
pub(crate) fn block_for_some(
    handle: Handle<'_>,
    cost: RangeInclusive<u64>,
    terms: Terms,
) -> Result<Grant<'_>, Denied> {
    match Request::some(cost)? {
        Request { least: 0, most, .. } => Grant::try_acquire_some(handle, 0..=most),
        Request { least, most, .. } => {
            block([Claim { handle, cost: least }], Terms { most, ..terms }).map(|[grant]| grant)
        }
    }
}

#[cold]
fn park_for(mut waiter: Waiter<'_>) -> Result<(), Denied> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match (waiter.poll(&waker), waiter.sleep()) {
            (Poll::Ready(result), _) => return result,
            (Poll::Pending, Some(sleep)) => thread::park_timeout(sleep),
            (Poll::Pending, None) => thread::park(),
        }
    }
}
