//! What a cell is asked, and what it answers.

use std::ops::RangeInclusive;

use crate::denied::{Denied, Reason};
use crate::policy::HORIZON;
use crate::units::Nanos;

/// It passes if `least` has a turn within `max_wait`, and then books as much as fits, up to `most`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) least: u64,
    /// Zero only looks.
    pub(crate) most: u64,
    pub(crate) max_wait: Nanos,
}

impl Request {
    #[inline]
    pub(crate) fn exactly(cost: u64) -> Request {
        Request { least: cost, most: cost, max_wait: Nanos::ZERO }
    }

    #[inline]
    pub(crate) fn peek(cost: u64) -> Request {
        Request { most: 0, ..Request::exactly(cost) }
    }

    /// An empty range holds no cost that could pass.
    #[inline]
    pub(crate) fn some(cost: RangeInclusive<u64>) -> Result<Request, Denied> {
        if cost.is_empty() {
            return Err(Denied::too_costly());
        }
        Ok(Request { most: *cost.end(), ..Request::exactly(*cost.start()) })
    }

    /// False for a range from 0 that got nothing, which a newer clock reading might change.
    #[inline]
    pub(crate) fn is_met_by(self, turn: Turn) -> bool {
        self.least > 0 || turn.booking.cost > 0
    }

    /// How long it would wait out a refusal, if it may book a turn that far ahead.
    #[inline(always)]
    pub(crate) fn waits_out(self, denied: Denied) -> Option<Nanos> {
        if self.max_wait == Nanos::ZERO || denied.reason() == Reason::QueueFull {
            return None;
        }
        denied.wait().filter(|&wait| wait <= self.max_wait.min(HORIZON.into()))
    }

    /// What it books if it passes while `available` fits.
    #[inline]
    pub(crate) fn cost(self, available: impl FnOnce() -> u64) -> u64 {
        if self.most > self.least { available().clamp(self.least, self.most) } else { self.most }
    }
}

/// A request that passed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Turn {
    pub(crate) booking: Booking,
    pub(crate) at: Nanos,
    /// How long after the request that is.
    pub(crate) delay: Nanos,
}

/// A cost that was charged.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Booking {
    pub(crate) cost: u64,
    pub(crate) receipt: Receipt,
}

/// Lets a booking be found again, to be credited. Each algorithm has its own meaning for it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Receipt(pub(super) u64);

/// Part of what a cell owes, in terms that do not depend on how it is stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Owed {
    /// An instant at which to charge it to a new cell.
    pub(crate) at: Nanos,
    pub(crate) amount: u64,
    /// What a bucket owes beyond that, in units of 2^-64.
    pub(crate) fraction: u64,
}

impl Owed {
    pub(super) fn whole(at: Nanos, amount: u64) -> Option<Owed> {
        (amount > 0).then_some(Owed { at, amount, fraction: 0 })
    }
}

/// A change to what a cell owes, which cannot be refused.
#[derive(Clone, Copy)]
pub(crate) enum Adjustment {
    /// Books a turn, `wait` away, that the holder of the cell's lock has found to fit.
    Book {
        cost: u64,
        wait: Nanos,
    },
    /// Charges this much, whether it fits or not.
    Charge(u64),
    /// Charges what leaves no more than this much of the limit unused.
    Cap(u64),
    /// Takes this much off a booking.
    Credit(Receipt, u64),
    Cancel(Booking),
    /// Takes back a grant from a cell that has no turn still to come.
    Undo(Booking),
    Reset,
}

/// Why an operation must be tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)] // So that a `Result` of a word or this comes back in two registers.
pub(crate) enum Retry {
    /// Another thread changed the state first.
    Raced,
    /// The state is ahead of the time that the operation was given.
    RecheckClock,
    /// It can only be done under the cell's lock.
    NeedsLock,
    /// The cell, which is locked, must first move to a body of another size.
    Resize,
}

impl Retry {
    /// Whether another attempt would fare no better.
    #[inline]
    pub(crate) fn needs_lock(self) -> bool {
        matches!(self, Retry::NeedsLock | Retry::Resize)
    }
}
