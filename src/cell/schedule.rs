//! What decides who may have a turn, apart from the algorithm.

use super::pause::Pause;
use super::queue::Queue;
use crate::algorithm::Ledger;
use crate::units::Nanos;

#[derive(Default)]
pub(super) struct Schedule {
    /// The latest reading of the clock, so that time under the lock never runs back.
    pub(super) now: Nanos,
    pub(super) pause: Pause,
    pub(super) queue: Queue,
    pub(super) catch_up: Option<TimerCatchUp>,
}

/// Time that a timer overslept, which the waiting calls that follow may still use.
#[derive(Clone, Copy)]
pub(super) struct TimerCatchUp {
    pub(super) from: Nanos,
    pub(super) until: Nanos,
}

impl Schedule {
    /// Whether the algorithm alone decides a call that does not wait.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.queue.is_empty() && self.pause.until <= self.now
    }

    /// Whether the algorithm alone decides every call.
    pub(super) fn is_quiet(&self) -> bool {
        self.is_open() && self.catch_up.is_none_or(|catch_up| catch_up.until <= self.now)
    }

    /// Whether a leaky bucket has room for `cost` as well as for those who wait.
    pub(super) fn has_room(&self, ledger: &dyn Ledger, cost: u64) -> bool {
        ledger.has_room(self.pause.skip_gap(self.now), cost.saturating_add(self.queue.total_cost()))
    }
}
