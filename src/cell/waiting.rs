//! What a waiting call does at one held cell: stand in its queue, take its turn, and leave.

use std::task::Waker;

use super::locked::Locked;
use super::schedule::TimerCatchUp;
use crate::algorithm::{Booking, Request};
use crate::units::Nanos;

/// How far in the past a waiting call may take its turn. A tokio timer fires up to 2 ms late.
const CATCH_UP: Nanos = Nanos(2_000_000);

/// Whether a waiter wants a place in a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Join {
    IfBlocked,
    /// Even if its turn here has come: it still waits for another cell.
    Always,
    /// It waits for a key, and must not hold up those who share this cell.
    No,
}

pub(crate) struct WaitRequest<'a> {
    pub(crate) ticket: u64,
    pub(crate) cost: u64,
    pub(crate) deadline: Nanos,
    /// Whether a full leaky bucket turns it away.
    pub(crate) bounded: bool,
    pub(crate) join: Join,
    pub(crate) waker: &'a Waker,
    /// By how much its timer has just overslept.
    pub(crate) late: Nanos,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Ready,
    /// It is first, and its turn comes then.
    Until(Nanos),
    /// It will be woken when it is first.
    Behind,
    /// It will not pass in time.
    Refused,
}

impl Locked<'_> {
    fn catch_up(&self) -> Option<TimerCatchUp> {
        self.schedule.catch_up.filter(|catch_up| self.now() < catch_up.until)
    }

    /// The earliest instant at which a waiting call may have its turn.
    fn earliest_turn(&self) -> Nanos {
        let from = self.catch_up().map_or(self.now(), |late| late.from.max(self.now() - CATCH_UP));
        from.max(self.schedule.pause.until)
    }

    /// Where a waiter stands, and whether it now has a place in the queue.
    pub(crate) fn stand(&mut self, request: &WaitRequest<'_>) -> (Standing, bool) {
        let standing = self.standing(request);
        let stays = match standing {
            Standing::Refused => false,
            Standing::Ready => request.join == Join::Always,
            Standing::Until(_) | Standing::Behind => request.join != Join::No,
        };
        if stays {
            self.schedule.queue.join(request.ticket, request.cost, request.waker, self.wakes);
        }
        (standing, stays)
    }

    fn standing(&mut self, request: &WaitRequest<'_>) -> Standing {
        let (now, first) = (self.now(), self.schedule.queue.is_first(request.ticket));
        if first && request.late > Nanos::ZERO {
            let from = now - request.late;
            self.schedule.catch_up = Some(TimerCatchUp { from, until: now + CATCH_UP });
        }
        let from = self.earliest_turn();
        let Some(turn) = self.inspect(|ledger, _| ledger.turn_from(from, request.cost)) else {
            return Standing::Refused;
        };
        if first && turn <= now {
            return Standing::Ready;
        }
        if first {
            self.schedule.catch_up = None;
        }
        let joining = request.bounded
            && request.join != Join::No
            && !self.schedule.queue.holds(request.ticket);
        if turn > request.deadline
            || now >= request.deadline
            || (joining
                && !self.inspect(|ledger, schedule| schedule.has_room(ledger, request.cost)))
        {
            Standing::Refused
        } else if first {
            Standing::Until(turn)
        } else {
            Standing::Behind
        }
    }

    /// Books for a waiter that stood ready, unless something has come between.
    pub(crate) fn take_turn(&mut self, ticket: u64, request: Request) -> Option<Booking> {
        if !self.schedule.queue.is_first(ticket) {
            return None;
        }
        let (now, from) = (self.now(), self.earliest_turn());
        if from < now && !self.schedule.queue.is_empty() {
            // A backlog may take longer to hand through than the oversleep lasted.
            self.schedule.catch_up = Some(TimerCatchUp { from, until: now + CATCH_UP });
        }
        let (cost, turn) = self.inspect(|ledger, _| {
            let cost = request.cost(|| ledger.available(now));
            (cost, ledger.turn_from(from, cost))
        });
        Some(self.book(from, turn.filter(|&turn| turn <= now)?, cost))
    }

    /// The caller drops the waker after the lock.
    pub(crate) fn leave(&mut self, ticket: u64) -> Option<Waker> {
        self.schedule.queue.leave(ticket, self.wakes)
    }
}
