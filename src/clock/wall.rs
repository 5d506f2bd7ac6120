//! How far the wall clock is ahead of the monotonic one.
//!
//! NTP slews both alike, so this changes only when the wall clock is stepped, or the machine has slept.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::units::Nanos;

const BETWEEN_LOOKS: Nanos = Nanos(100_000_000);
/// A smaller difference may be only the time between the readings.
const LEAST_STEP: Nanos = Nanos(100_000);

/// Each word stands alone, so `Relaxed` will do. They are std's, since no loom model has a wall clock.
pub(super) struct Wall {
    date_at_zero: AtomicU64,
    next_look: AtomicU64,
}

impl Wall {
    pub(super) const fn new() -> Wall {
        Wall { date_at_zero: AtomicU64::new(0), next_look: AtomicU64::new(0) }
    }

    /// What to add to the monotonic time for the nanoseconds since 1970. The sum wraps.
    #[inline]
    pub(super) fn date_at_zero(&self) -> u64 {
        self.date_at_zero.load(Relaxed)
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
                self.date_at_zero.store(date_at_zero, Relaxed);
            }
            self.next_look.store((after + BETWEEN_LOOKS).0, Relaxed);
        }
    }
}
