//! The verbs, each as one attempt on any cell.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Cell, Miss, Need, Receipt, Step, family};
use crate::denied::{Denied, Reason};
use crate::policy::HORIZON;
use crate::status::Status;
use crate::units::Nanos;

/// A cost that was booked.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Booking {
    pub(crate) cost: u64,
    pub(crate) receipt: Receipt,
}

/// The answer to any cost at `now`, unconfirmed.
#[inline(always)]
fn answer(cell: &impl Cell, now: Nanos, cost: u64) -> Result<(), Denied> {
    // One comparison for both ends of the range, since this is the hot path.
    if cost.wrapping_sub(1) < cell.limit() {
        cell.look(now, cost)
    } else if cost == 0 {
        Ok(())
    } else {
        Err(Denied::too_costly())
    }
}

/// The first turn for `cost` at or after `from`, unconfirmed. `None` is never.
pub(crate) fn turn_from(cell: &impl Cell, from: Nanos, cost: u64) -> Option<Nanos> {
    answer(cell, from, cost).map_or_else(|denied| Some(from + denied.wait()?), |()| Some(from))
}

#[inline(always)]
fn book(cell: &mut impl Cell, now: Nanos, wait: Nanos, cost: u64) -> Result<Booking, Miss> {
    if cost == 0 {
        return Ok(Booking::default());
    }
    Ok(Booking { cost, receipt: cell.book(now, wait, cost)? })
}

/// Turns a refusal that a newer clock reading might undo into [`Miss::Behind`].
///
/// Any reading may be a moment older than the state, since the CPU takes it ahead of its loads. So
/// a close refusal is in doubt; and after a `stale` reading, every refusal is.
#[derive(Clone, Copy)]
pub(crate) struct Hasty<S, const FAMILIES: u8 = { family::ANY }> {
    pub(crate) step: S,
    pub(crate) stale: bool,
}

impl<S: Step, const FAMILIES: u8> Step for Hasty<S, FAMILIES> {
    type Out = S::Out;

    const FAMILIES: u8 = FAMILIES;

    #[inline(always)]
    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<S::Out, Miss> {
        let out = self.step.run(cell, now)?;
        match S::refusal(&out, cell, now) {
            Some(denied) if self.stale || denied.is_close() => Err(Miss::Behind),
            _ => Ok(out),
        }
    }
}

/// Whether a cost would pass now.
#[derive(Clone, Copy)]
pub(crate) struct Peek(pub(crate) u64);

impl Step for Peek {
    type Out = Result<(), Denied>;

    #[inline(always)]
    fn refusal(out: &Self::Out, _: &impl Cell, _: Nanos) -> Option<Denied> {
        out.err()
    }

    #[inline(always)]
    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<Self::Out, Miss> {
        let answer = answer(cell, now, self.0);
        cell.confirm()?;
        Ok(answer)
    }
}

/// A step that books a cost now, or refuses.
pub(crate) trait Books: Step<Out = Result<Booking, Denied>> {}

impl Books for Take {}
impl Books for TakeSome {}

/// Books a cost, if its turn is now.
#[derive(Clone, Copy)]
pub(crate) struct Take(pub(crate) u64);

impl Step for Take {
    type Out = Result<Booking, Denied>;

    #[inline(always)]
    fn refusal(out: &Self::Out, _: &impl Cell, _: Nanos) -> Option<Denied> {
        out.err()
    }

    #[inline]
    fn needs(self) -> Need {
        if self.0 == 0 { Need::Nothing } else { Need::RoomFor(self.0) }
    }

    #[inline(always)]
    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<Self::Out, Miss> {
        match answer(cell, now, self.0) {
            Ok(()) => book(cell, now, Nanos::ZERO, self.0).map(Ok),
            Err(denied) => cell.confirm().map(|()| Err(denied)),
        }
    }
}

/// As much as fits, from `least` to `most`.
#[derive(Clone, Copy)]
pub(crate) struct TakeSome {
    pub(crate) least: u64,
    pub(crate) most: u64,
}

impl TakeSome {
    /// An empty range holds no cost that could pass.
    #[inline]
    pub(crate) fn new(range: RangeInclusive<u64>) -> Result<TakeSome, Denied> {
        if range.is_empty() {
            Err(Denied::too_costly())
        } else {
            Ok(TakeSome { least: *range.start(), most: *range.end() })
        }
    }

    #[inline(always)]
    fn cost(self, cell: &impl Cell, now: Nanos) -> u64 {
        cell.available(now).min(self.most).max(self.least)
    }
}

impl Step for TakeSome {
    type Out = Result<Booking, Denied>;

    #[inline(always)]
    fn refusal(out: &Self::Out, cell: &impl Cell, now: Nanos) -> Option<Denied> {
        out.map_or_else(Some, |booking| Available::refusal(&booking.cost, cell, now))
    }

    #[inline]
    fn needs(self) -> Need {
        Take(self.least.max(self.most.min(1))).needs()
    }

    #[inline(always)]
    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<Self::Out, Miss> {
        match self.cost(cell, now) {
            0 => cell.confirm().map(|()| Ok(Booking::default())),
            cost => Take(cost).run(cell, now),
        }
    }
}

/// What fits now, with the earliest turn that it could have had since `from`.
#[derive(Clone, Copy)]
pub(crate) struct TakeBackdated {
    pub(crate) cost: TakeSome,
    pub(crate) from: Nanos,
}

impl Step for TakeBackdated {
    type Out = Option<Booking>;

    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<Self::Out, Miss> {
        let cost = self.cost.cost(cell, now);
        match turn_from(cell, self.from, cost) {
            Some(turn) if turn <= now => book(cell, self.from, turn - self.from, cost).map(Some),
            _ => cell.confirm().map(|()| None),
        }
    }
}

/// When a cost would have its turn. `None` is never.
#[derive(Clone, Copy)]
pub(crate) struct TurnOf(pub(crate) u64);

impl Step for TurnOf {
    type Out = Option<Nanos>;

    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<Self::Out, Miss> {
        let turn = turn_from(cell, now, self.0);
        cell.confirm().map(|()| turn)
    }
}

/// Whether a cost may join a leaky bucket's queue.
#[derive(Clone, Copy)]
pub(crate) struct HasRoom(pub(crate) u64);

impl Step for HasRoom {
    type Out = bool;

    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<bool, Miss> {
        let has_room = cell.has_room(now, self.0);
        cell.confirm().map(|()| has_room)
    }
}

/// Books a cost for its turn, if that is near enough.
#[derive(Clone, Copy)]
pub(crate) struct Reserve {
    pub(crate) cost: u64,
    pub(crate) max_wait: Nanos,
}

/// A booking, and when its turn is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reserved {
    pub(crate) booking: Booking,
    pub(crate) turn: Nanos,
    pub(crate) delay: Nanos,
}

impl Step for Reserve {
    type Out = Result<Reserved, Denied>;

    #[inline(always)]
    fn refusal(out: &Self::Out, _: &impl Cell, _: Nanos) -> Option<Denied> {
        out.err()
    }

    #[inline]
    fn needs(self) -> Need {
        Take(self.cost).needs()
    }

    #[inline(always)]
    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<Self::Out, Miss> {
        let delay = match answer(cell, now, self.cost) {
            Ok(()) => Nanos::ZERO,
            Err(denied) => {
                let may_queue = denied.reason() != Reason::QueueFull && cell.takes_reservations();
                match denied.wait() {
                    Some(wait) if may_queue && wait <= self.max_wait.min(HORIZON.into()) => wait,
                    _ => return cell.confirm().map(|()| Err(denied)),
                }
            }
        };
        Ok(Ok(Reserved { booking: book(cell, now, delay, self.cost)?, turn: now + delay, delay }))
    }
}

/// The largest cost that would pass now.
#[derive(Clone, Copy)]
pub(crate) struct Available;

impl Step for Available {
    type Out = u64;

    #[inline(always)]
    fn refusal(out: &Self::Out, cell: &impl Cell, now: Nanos) -> Option<Denied> {
        (*out == 0).then(|| answer(cell, now, 1))?.err()
    }

    #[inline(always)]
    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<u64, Miss> {
        let available = cell.available(now);
        cell.confirm().map(|()| available)
    }
}

/// The cell's [`Status`].
#[derive(Clone, Copy)]
pub(crate) struct Report;

impl Step for Report {
    type Out = Status;

    #[inline(always)]
    fn refusal(out: &Self::Out, cell: &impl Cell, now: Nanos) -> Option<Denied> {
        Available::refusal(&out.remaining(), cell, now)
    }

    #[inline(always)]
    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<Status, Miss> {
        let reset_after = cell.clear_at().map_or(Duration::MAX, |at| (at - now).into());
        let status = Status::new(cell.limit(), cell.available(now), reset_after);
        cell.confirm().map(|()| status)
    }
}

/// When the cell will be as good as new; [`Nanos::MAX`] if never.
#[derive(Clone, Copy)]
pub(crate) struct ClearAt;

impl Step for ClearAt {
    type Out = Nanos;

    #[inline(always)]
    fn run(self, cell: &mut impl Cell, _now: Nanos) -> Result<Nanos, Miss> {
        let at = cell.clear_at().unwrap_or(Nanos::MAX);
        cell.confirm().map(|()| at)
    }
}

/// A change to what is owed, other than a grant.
#[derive(Clone, Copy)]
pub(crate) enum Adjust {
    Charge(u64),
    Credit(Receipt, u64),
    Cancel(Booking),
    Reset,
}

impl Step for Adjust {
    type Out = ();

    const MOVES_TURNS: bool = true;

    #[inline]
    fn needs(self) -> Need {
        if matches!(self, Adjust::Charge(_)) { Need::Cell } else { Need::Nothing }
    }

    #[inline(always)]
    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<(), Miss> {
        match self {
            Adjust::Charge(amount) => cell.charge(now, amount),
            Adjust::Credit(receipt, amount) => cell.credit(receipt, amount),
            Adjust::Cancel(booking) => cell.cancel(booking.receipt, booking.cost),
            Adjust::Reset => cell.reset(now),
        }
    }
}
