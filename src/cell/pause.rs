//! A time during which a cell gives no turns.

use crate::policy::HORIZON;
use crate::units::Nanos;

#[derive(Clone, Copy, Default)]
pub(super) struct Pause {
    pub(super) until: Nanos,
    /// If a pause delayed a reservation, the time at which that pause ends. A bucket's word then
    /// includes the gap before that turn, though no one owes it or queues in it.
    pub(super) gap_until: Nanos,
    /// When what was booked before that gap has drained.
    backlog_until: Nanos,
}

impl Pause {
    pub(super) fn extend(&mut self, now: Nanos, duration: Nanos) {
        self.until = self.until.max(now + duration.min(HORIZON.into()));
    }

    /// Notes that a turn is booked for the end of the pause, in a cell that is clear at `clear_at`.
    pub(super) fn delay_turn(&mut self, now: Nanos, clear_at: Nanos) {
        if clear_at < self.until {
            self.backlog_until = now + (clear_at - self.skip_gap(now));
            self.gap_until = self.until;
        }
    }

    /// The instant at which a bucket's word gives what it really owes at `now`.
    pub(super) fn skip_gap(&self, now: Nanos) -> Nanos {
        now.max(self.gap_until - (self.backlog_until - now))
    }
}
