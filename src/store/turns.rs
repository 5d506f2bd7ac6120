//! What a waiting call does at one held cell: stand in its line, take its turn, and leave.

use std::task::Waker;

use super::hold::Locked;
use super::{Missed, Stored, Target, Then, retry};
use crate::algorithm::step::{Booking, Books, HasRoom, TakeBackdated, TakeSome, TurnOf};
use crate::algorithm::{Miss, Need};
use crate::clock::Clock;
use crate::denied::Denied;
use crate::units::Nanos;

/// How far in the past a waiting call may take its turn. A tokio timer fires up to 2 ms late.
const MAKE_UP: Nanos = Nanos(2_000_000);

/// Time that a timer overslept, which the waiting calls that follow may still use.
#[derive(Clone, Copy)]
pub(super) struct MakeUp {
    from: Nanos,
    pub(super) until: Nanos,
}

/// Whether a waiter wants a place in a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Join {
    IfBlocked,
    /// Even if its turn here has come: it still waits for another cell.
    Always,
    /// It waits for a key, and must not hold up those who share this cell.
    No,
}

pub(crate) struct Request<'a> {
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

struct BeforeWaiting<F>(F);

impl<'a, S: Books, T, F: FnOnce(Booking) -> T> Then<'a, S> for BeforeWaiting<F> {
    type Out = Option<T>;

    #[inline(always)]
    fn done(self, _: Target<'a>, taken: S::Out) -> Option<T> {
        taken.ok().map(self.0)
    }

    #[inline(always)]
    fn missed(self, cell: impl Stored<'a>, step: S, missed: Missed) -> Option<T> {
        if missed.miss != Miss::NeedsLock {
            return retry(cell, step, missed, self);
        }
        cell.target().take_unless_making_up(step).map(self.0)
    }
}

impl<'a> Target<'a> {
    /// A waiting call's first try, as a call that does not wait. `keep` is given the booking.
    #[inline(always)]
    pub(crate) fn try_before_waiting<T>(
        self,
        step: impl Books,
        keep: impl FnOnce(Booking) -> T,
    ) -> Option<T> {
        self.run_then(step, Clock::read, BeforeWaiting(keep))
    }

    #[cold]
    fn take_unless_making_up(self, step: impl Books) -> Option<Booking> {
        // Taking its turn now would forfeit the time that is being made up.
        let taken =
            self.locked(Need::Nothing, |cell| cell.make_up().is_none().then(|| cell.run(step)));
        match taken {
            Ok(taken) => taken?.ok(),
            // A new key has no line. If it is turned away, the waiter finds that and counts it.
            Err(absent) => absent.room.ok().and_then(|()| self.run(step).ok()),
        }
    }

    /// Where a waiter stands, and whether it now has a place in the line. Only a full table is an error.
    pub(crate) fn stand(self, request: &Request<'_>) -> Result<(Standing, bool), Denied> {
        let stood = self.locked(Need::RoomFor(request.cost), |cell| {
            let standing = cell.standing(request);
            let stays = match standing {
                Standing::Refused => false,
                Standing::Ready => request.join == Join::Always,
                Standing::Until(_) | Standing::Behind => request.join != Join::No,
            };
            if stays {
                cell.hold.line.join(request.ticket, request.cost, request.waker, cell.wakes);
            }
            (standing, stays)
        });
        stood.or_else(|absent| absent.room.map(|()| (Standing::Refused, false)))
    }

    /// Books for a waiter that stood ready. It fails if something has come between, and with a
    /// refusal if that is a full table.
    pub(crate) fn take_turn(self, ticket: u64, cost: TakeSome) -> Result<Booking, Option<Denied>> {
        let taken = self.locked(Need::RoomFor(cost.least), |cell| cell.take_turn(ticket, cost));
        taken.map_err(|absent| absent.room.err())?.ok_or(None)
    }

    pub(crate) fn leave(self, ticket: u64) {
        let _waker = self.locked(Need::Nothing, |cell| cell.hold.line.leave(ticket, cell.wakes));
    }
}

impl Locked<'_> {
    fn make_up(&self) -> Option<MakeUp> {
        self.hold.make_up.filter(|make_up| self.now() < make_up.until)
    }

    /// The earliest instant at which a waiting call may have its turn.
    fn earliest_turn(&self) -> Nanos {
        let from =
            self.make_up().map_or(self.now(), |make_up| make_up.from.max(self.now() - MAKE_UP));
        from.max(self.hold.pause.until)
    }

    fn standing(&mut self, request: &Request<'_>) -> Standing {
        let (now, first) = (self.now(), self.hold.line.is_first(request.ticket));
        if first && request.late > Nanos::ZERO {
            self.hold.make_up = Some(MakeUp { from: now - request.late, until: now + MAKE_UP });
        }
        let Some(turn) = self.run_bare(self.earliest_turn(), TurnOf(request.cost)) else {
            return Standing::Refused;
        };
        if first && turn <= now {
            return Standing::Ready;
        }
        if first {
            self.hold.make_up = None;
        }
        let joining =
            request.bounded && request.join != Join::No && !self.hold.line.holds(request.ticket);
        if turn > request.deadline
            || now >= request.deadline
            || (joining && !self.run(HasRoom(request.cost)))
        {
            Standing::Refused
        } else if first {
            Standing::Until(turn)
        } else {
            Standing::Behind
        }
    }

    fn take_turn(&mut self, ticket: u64, cost: TakeSome) -> Option<Booking> {
        if !self.hold.line.is_first(ticket) {
            return None;
        }
        let (now, from) = (self.now(), self.earliest_turn());
        if from < now && !self.hold.line.is_empty() {
            // A backlog may take longer to hand through than the oversleep lasted.
            self.hold.make_up = Some(MakeUp { from, until: now + MAKE_UP });
        }
        self.run_bare(now, TakeBackdated { cost, from })
    }
}
