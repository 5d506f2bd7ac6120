//! Waking those who wait. A waker can run any code, so none is called, cloned or dropped under a lock.

use std::task::Waker;

use crate::units::Nanos;

/// Wakers to call once the lock is released, which happens when this is dropped.
#[derive(Default)]
pub(crate) struct Wakes(Vec<Waker>);

impl Wakes {
    pub(super) fn add(&mut self, waker: Option<Waker>) {
        self.0.extend(waker);
    }

    #[cold]
    fn wake_all(&mut self) {
        self.0.drain(..).for_each(Waker::wake);
    }
}

impl Drop for Wakes {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            self.wake_all();
        }
    }
}

/// A timer that takes the cell's lock when it fires.
///
/// A future may be kept but never polled. When its place lapses, those behind it can go sooner than
/// their own timers say, and no call may be there to notice.
pub(crate) trait Watchdog: Send {
    /// Replaces the timer. If `at` has passed, it may return a waker to call instead.
    fn set(&mut self, at: Nanos) -> Option<Waker>;
}
