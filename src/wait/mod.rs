//! Waiting for a turn. This is the only place in the core that sleeps.
//!
//! A [`Waiter`] decides what to do and never blocks; a thread or a task sleeps for it. A wait for
//! one cost is a stack of one claim.

mod blocking;
#[cfg(feature = "tokio")]
mod task;
mod waiter;

use std::time::Duration;

use crate::algorithm::step::{Booking, Take, TakeSome};
use crate::denied::Denied;
use crate::grant::Grant;
use crate::stack::{Claim, Claims, Part, Stack, grants, take_at_once};
use crate::store::Target;
use waiter::Waiter;

/// What a waiting call asks of one limiter or key.
#[derive(Clone, Copy)]
pub(crate) struct Wait<'a> {
    claim: Claim<'a>,
    terms: Terms,
}

#[derive(Clone, Copy)]
struct Terms {
    max_wait: Duration,
    /// Take as much as fits, up to this.
    most: u64,
    /// Whether a full leaky bucket refuses.
    bounded: bool,
}

impl Terms {
    #[inline]
    fn within(max_wait: Duration) -> Terms {
        Terms { max_wait, most: 0, bounded: true }
    }
}

impl<'a> Wait<'a> {
    #[inline]
    pub(crate) fn new(target: Target<'a>, cost: u64, max_wait: Duration) -> Wait<'a> {
        Wait { claim: Claim { target, cost }, terms: Terms::within(max_wait) }
    }

    #[inline]
    pub(crate) fn for_some(target: Target<'a>, cost: TakeSome, max_wait: Duration) -> Wait<'a> {
        Wait {
            claim: Claim { target, cost: cost.least },
            terms: Terms { most: cost.most, ..Terms::within(max_wait) },
        }
    }

    /// Joins a leaky bucket's line even if it is full, for callers that cannot be refused.
    pub(crate) fn unbounded(self) -> Wait<'a> {
        Wait { terms: Terms { bounded: false, ..self.terms }, ..self }
    }

    /// The grant, if there is no line to join and no need to.
    #[inline(always)]
    pub(crate) fn at_once_on(target: Target<'a>, cost: u64) -> Option<Grant<'a>> {
        // Only the receipt comes back, so that it does so in a register.
        let receipt = target.try_before_waiting(Take(cost), |booking| booking.receipt)?;
        Some(Grant::new(target, Booking { cost, receipt }))
    }

    #[inline(always)]
    fn at_once(self) -> Option<Grant<'a>> {
        let (Claim { target, cost: least }, most) = (self.claim, self.terms.most);
        match least {
            _ if most <= least => Wait::at_once_on(target, least),
            // It passes whatever stands in the way.
            0 => Grant::take(target, TakeSome { least, most }).ok(),
            _ => target.try_before_waiting(TakeSome { least, most }, |booking| {
                Grant::new(target, booking)
            }),
        }
    }

    #[inline(always)]
    pub(crate) fn block(self) -> Result<Grant<'a>, Denied> {
        self.at_once().map_or_else(|| self.block_in_line(), Ok)
    }

    #[cold]
    fn block_in_line(self) -> Result<Grant<'a>, Denied> {
        let (claims, mut parts) = ([self.claim], [Part::default()]);
        let waited = blocking::wait(Waiter::new(Stack::new(&claims, &mut parts), self.terms));
        waited.map(|()| Grant::new(self.claim.target, parts[0].booking))
    }

    /// The hottest callers spell this out, since a nested future costs as much as the decision.
    #[cfg(feature = "tokio")]
    #[inline]
    pub(crate) async fn sleep(self) -> Result<Grant<'a>, Denied> {
        match self.at_once() {
            Some(grant) => Ok(grant),
            None => self.sleep_in_line().await,
        }
    }

    /// Boxed, or a future that need not wait would be as large as one that does.
    #[cfg(feature = "tokio")]
    #[cold]
    pub(crate) fn sleep_in_line(self) -> impl Future<Output = Result<Grant<'a>, Denied>> {
        Box::pin(async move {
            let (claims, mut parts) = ([self.claim], [Part::default()]);
            task::wait(Waiter::new(Stack::new(&claims, &mut parts), self.terms)).await?;
            Ok(Grant::new(self.claim.target, parts[0].booking))
        })
    }
}

/// Blocks the thread until every claim passes, for at most `max_wait`, and charges them together.
///
/// It waits as [`Limiter::acquire_blocking`](crate::Limiter::acquire_blocking) does, in the line of
/// each claim. Stacks in any order neither starve nor deadlock, and one that waits for a key does
/// not hold up a shared [`Limiter`](crate::Limiter).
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
    if let Some(grants) = take_at_once(&claims) {
        return Ok(grants);
    }
    let mut parts = claims.parts();
    let stack = Stack::new(claims.claims(), parts.as_mut());
    blocking::wait(Waiter::new(stack, Terms::within(max_wait)))?;
    Ok(grants(&claims, parts.as_mut()))
}

/// Waits until every claim passes, and charges them together.
///
/// It waits as [`Limiter::acquire`](crate::Limiter::acquire) does, in the line of each claim. Stacks
/// in any order neither starve nor deadlock, and one that waits for a key does not hold up a shared
/// [`Limiter`](crate::Limiter). If a full leaky bucket ends the wait, the refusal is still that of
/// the claim with the longest wait. A full key table gives its own.
///
/// # Cancelling
/// Dropping the future leaves every line. Nothing has been charged.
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
#[cfg(feature = "tokio")]
pub async fn acquire_all<C: Claims>(claims: C) -> Result<C::Grants, Denied> {
    if let Some(grants) = take_at_once(&claims) {
        return Ok(grants);
    }
    sleep_for_all(claims, Duration::MAX).await
}

/// [`acquire_all`] with a deadline. It fails at once if a claim's own wait is longer than `max_wait`.
///
/// # Cancelling
/// Dropping the future leaves every line. Nothing has been charged.
#[cfg(feature = "tokio")]
pub async fn acquire_all_within<C: Claims>(
    claims: C,
    max_wait: Duration,
) -> Result<C::Grants, Denied> {
    if let Some(grants) = take_at_once(&claims) {
        return Ok(grants);
    }
    sleep_for_all(claims, max_wait).await
}

/// Boxed, as [`Wait::sleep_in_line`] is.
#[cfg(feature = "tokio")]
#[cold]
fn sleep_for_all<C: Claims>(
    claims: C,
    max_wait: Duration,
) -> impl Future<Output = Result<C::Grants, Denied>> {
    Box::pin(async move {
        let mut parts = claims.parts();
        let stack = Stack::new(claims.claims(), parts.as_mut());
        task::wait(Waiter::new(stack, Terms::within(max_wait))).await?;
        Ok(grants(&claims, parts.as_mut()))
    })
}
