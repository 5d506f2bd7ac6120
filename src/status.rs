//! A limiter's state, as a client would be told it.

use std::time::Duration;

use crate::units::Nanos;

/// A limit and what is left of it, from one reading.
///
/// ```
/// use ratesluice::{Limiter, ManualClock};
/// use std::time::Duration;
///
/// let policy = "token-bucket 2/s burst 6".parse()?;
/// let limiter = Limiter::builder(policy).clock(&ManualClock::new()).build()?;
/// limiter.try_acquire(4)?;
///
/// let status = limiter.status();
/// assert_eq!((status.limit(), status.used(), status.remaining()), (6, 4, 2));
/// assert_eq!(status.reset_after(), Duration::from_secs(2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    limit: u64,
    used: u64,
    remaining: u64,
    reset_after: Duration,
}

impl Status {
    pub(crate) fn new(limit: u64, used: u64, remaining: u64, reset_after: Duration) -> Status {
        Status { limit, used, remaining, reset_after }
    }

    /// The status at `now` of a cell that owes until `clear_at`.
    #[inline]
    pub(crate) fn at(
        now: Nanos,
        limit: u64,
        used: u64,
        remaining: u64,
        clear_at: Option<Nanos>,
    ) -> Status {
        Status::new(limit, used, remaining, clear_at.map_or(Duration::MAX, |at| (at - now).into()))
    }

    /// The largest cost that can ever pass: the policy's burst, capacity or count.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// What counts against the limit now, whatever a pause or the waiters hold back. Debt and
    /// reservations can take it past the limit.
    pub fn used(&self) -> u64 {
        self.used
    }

    /// How much more than `remaining` is unused.
    pub(crate) fn excess_over(&self, remaining: u64) -> u64 {
        self.limit.saturating_sub(self.used).saturating_sub(remaining)
    }

    /// The largest cost that `try_acquire` would grant now.
    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// The time until nothing is [owed](crate#words) and no pause is left, if nothing else happens.
    /// It is [`Duration::MAX`] for a spent zero rate. For a key that a full table would turn away,
    /// it is the wait for room.
    pub fn reset_after(&self) -> Duration {
        self.reset_after
    }
}
