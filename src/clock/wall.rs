//! How far the wall clock is ahead of the monotonic one.
//!
//! NTP slews both alike, so this changes only when the wall clock is stepped, or the machine has slept.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use crate::units::Nanos;

const BETWEEN_LOOKS: Nanos = Nanos(100_000_000);
/// A smaller difference may be only the time between the readings.
const LEAST_STEP: Nanos = Nanos(100_000);

/// These are std's atomics, since no loom model has a wall clock. The next look is a hint, so `Relaxed`.
pub(super) struct Wall {
    date_at_zero: AtomicU64,
    stepped_by: AtomicU64,
    next_look: AtomicU64,
}

impl Wall {
    pub(super) const fn new() -> Wall {
        Wall {
            date_at_zero: AtomicU64::new(0),
            stepped_by: AtomicU64::new(0),
            next_look: AtomicU64::new(0),
        }
    }

    /// What to add to the monotonic time for the nanoseconds since 1970. The sum wraps.
    #[inline]
    pub(super) fn date_at_zero(&self) -> u64 {
        // Acquire: the time of the step goes with it.
        self.date_at_zero.load(Acquire)
    }

    /// The last instant at which a call may have gone by the date from before the latest step.
    pub(super) fn stepped_by(&self) -> Nanos {
        Nanos(self.stepped_by.load(Relaxed))
    }

    /// Looks at the wall clock, if it is time to. `read` gives the date, and then the monotonic time.
    #[inline]
    pub(super) fn watch(&self, now: Nanos, read: impl FnOnce() -> (Nanos, Nanos)) {
        if now.0 < self.next_look.load(Relaxed) {
            return;
        }
        let (date, after) = read();
        if after - now < LEAST_STEP {
            let date_at_zero = date.0.wrapping_sub(after.0);
            let step = date_at_zero.wrapping_sub(self.date_at_zero()).cast_signed();
            if step.unsigned_abs() > LEAST_STEP.0 {
                // A look that was due is made by the next anchor of the counter, long before another would be.
                let unseen_until = Nanos(self.next_look.load(Relaxed)) + BETWEEN_LOOKS;
                self.stepped_by.store(unseen_until.min(after).0, Relaxed);
                self.date_at_zero.store(date_at_zero, Release);
            }
            self.next_look.store((after + BETWEEN_LOOKS).0, Relaxed);
        }
    }
}
