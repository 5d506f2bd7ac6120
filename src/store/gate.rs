//! A cell as it is seen from behind a pause and a line of waiters.

use super::line::Line;
use crate::algorithm::step::turn_from;
use crate::algorithm::{Cell, Miss, Receipt, Step};
use crate::denied::{Denied, Reason};
use crate::units::Nanos;

#[derive(Clone, Copy, Default)]
pub(super) struct Pause {
    pub(super) until: Nanos,
    /// The latest end of a pause that a turn was put off to. A bucket's word then includes the gap
    /// before that turn, which is neither owed nor part of the queue.
    pub(super) gap_until: Nanos,
    /// When what was booked before that gap has drained.
    backlog_until: Nanos,
}

impl Pause {
    /// The instant at which a leaky bucket's word gives the level that it has at `now`.
    fn level_at(&self, now: Nanos) -> Nanos {
        now.max(self.gap_until - (self.backlog_until - now))
    }
}

/// Runs a step behind the gate.
#[derive(Clone, Copy)]
pub(super) struct Gated<'a, S> {
    pub(super) step: S,
    pub(super) pause: Pause,
    pub(super) line: &'a Line,
}

impl<S: Step> Step for Gated<'_, S> {
    type Out = (S::Out, Pause);

    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<Self::Out, Miss> {
        let mut gate = Gate { cell, pause: self.pause, line: self.line };
        Ok((self.step.run(&mut gate, now)?, gate.pause))
    }
}

struct Gate<'a, C> {
    cell: &'a mut C,
    pause: Pause,
    line: &'a Line,
}

impl<C> Gate<'_, C> {
    fn is_open(&self, now: Nanos) -> bool {
        self.pause.until <= now && self.line.is_empty()
    }
}

impl<C: Cell> Cell for Gate<'_, C> {
    fn limit(&self) -> u64 {
        self.cell.limit()
    }

    fn look(&self, now: Nanos, cost: u64) -> Result<(), Denied> {
        if self.is_open(now) {
            return self.cell.look(now, cost);
        }
        let turn_of = |cost| turn_from(self.cell, now.max(self.pause.until), cost);
        let first_waiter = self.line.first_cost().and_then(turn_of).unwrap_or(now);
        let wait = turn_of(cost).map(|turn| (turn.max(first_waiter) - now).max(Nanos(1)));
        let reason = if !self.has_room(now, cost) {
            Reason::QueueFull
        } else if self.pause.until > now {
            Reason::Paused
        } else {
            Reason::RateExceeded
        };
        Err(Denied::new(reason, wait.map(Into::into)))
    }

    fn has_room(&self, now: Nanos, cost: u64) -> bool {
        self.cell.has_room(self.pause.level_at(now), cost.saturating_add(self.line.total_cost()))
    }

    fn takes_reservations(&self) -> bool {
        self.line.is_empty()
    }

    fn available(&self, now: Nanos) -> u64 {
        if self.is_open(now) { self.cell.available(now) } else { 0 }
    }

    fn clear_at(&self) -> Option<Nanos> {
        Some(self.cell.clear_at()?.max(self.pause.until))
    }

    fn confirm(&self) -> Result<(), Miss> {
        self.cell.confirm()
    }

    fn book(&mut self, now: Nanos, wait: Nanos, cost: u64) -> Result<Receipt, Miss> {
        let from = now.max(self.pause.until);
        if let Some(clear) = self.cell.clear_at().filter(|&clear| clear < from) {
            self.pause.backlog_until = now + (clear - self.pause.level_at(now));
            self.pause.gap_until = from;
        }
        self.cell.book(from, now + wait - from, cost)
    }

    fn charge(&mut self, now: Nanos, amount: u64) -> Result<(), Miss> {
        self.cell.charge(now, amount)
    }

    fn credit(&mut self, receipt: Receipt, amount: u64) -> Result<(), Miss> {
        self.cell.credit(receipt, amount)
    }

    fn cancel(&mut self, receipt: Receipt, cost: u64) -> Result<(), Miss> {
        self.cell.cancel(receipt, cost)
    }

    fn reset(&mut self, now: Nanos) -> Result<(), Miss> {
        self.cell.reset(now)
    }
}
