//! A time during which a cell gives no turns.

use std::ops::Range;

use crate::policy::HORIZON;
use crate::units::Nanos;

#[derive(Default)]
pub(super) struct Pause {
    pub(super) until: Nanos,
    /// Time that a bucket's word covers, though no one owes it or queues in it. A pause leaves such a
    /// gap before a turn that it delays, and a faster rate before the last reservation.
    pub(super) gap: Range<Nanos>,
}

impl Pause {
    #[inline]
    pub(super) fn is_over(&self, now: Nanos) -> bool {
        self.until.max(self.gap.end) <= now
    }

    pub(super) fn extend(&mut self, now: Nanos, duration: Nanos) {
        self.until = self.until.max(now + duration.min(HORIZON.into()));
    }

    /// Notes that a turn is booked for the end of the pause, in a cell that is clear at `clear_at`.
    pub(super) fn delay_turn(&mut self, now: Nanos, clear_at: Nanos) {
        if clear_at < self.until {
            self.gap = now + (clear_at - self.skip_gap(now))..self.until;
        }
    }

    /// The instant at which a bucket's word gives what it really owes at `now`.
    pub(super) fn skip_gap(&self, now: Nanos) -> Nanos {
        now.max(self.gap.end - (self.gap.start - now))
    }
}
