//! The six algorithms, each written once.
//!
//! An algorithm keeps its parameters in a [`Rule`], apart from its [`State`]. The two together, as
//! read at one moment, are a [`Cell`], and every verb is a [`Step`] on a cell. A step makes one
//! attempt; the store that owns the state reads it again and repeats the step if it lost a race.

mod leaky_bucket;
mod ring;
mod rule;
mod sliding_log;
mod sliding_window;
pub(crate) mod step;
mod token_bucket;
mod weighted_window;
mod word;

use crate::denied::Denied;
use crate::sync::AtomicU64;
use crate::units::Nanos;
pub(crate) use rule::{Layout, Rule, SharedRule, family};
pub(crate) use sliding_log::Log;
pub(crate) use word::Word;

/// The most that a window counts, debt included.
const WINDOW_MAX: u64 = u32::MAX as u64;

/// Why a step must be tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)] // So that a `Result` of a word or this comes back in two registers.
pub(crate) enum Miss {
    /// The state changed under it.
    Raced,
    /// The state is a little ahead of the time that it was given.
    Behind,
    /// The cell is being moved, and must be followed.
    Moving,
    /// It can only be done under the cell's lock.
    NeedsLock,
}

/// Names a booking, so that it can be credited later. Each algorithm has its own meaning for it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Receipt(u64);

/// What a window stores beside its word. Both are empty for the other algorithms.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    pub(crate) stamps: &'a [AtomicU64],
    pub(crate) records: &'a [AtomicU64],
}

/// All that one cell stores, borrowed from its store.
pub(crate) struct State<'a> {
    pub(crate) word: Word<'a>,
    pub(crate) body: Body<'a>,
    /// Present under the cell's lock.
    pub(crate) log: Option<&'a mut Log>,
}

/// One reading of a cell's state, under its rule.
///
/// What the `&self` methods say may be torn by a race, and must not panic if it is. It holds once
/// [`confirm`](Cell::confirm), or one of the writing methods, has succeeded.
pub(crate) trait Cell {
    /// The largest cost that can ever pass.
    fn limit(&self) -> u64;

    /// Whether a `cost` from 1 to the limit has its turn at `now`.
    fn look(&self, now: Nanos, cost: u64) -> Result<(), Denied>;

    /// Whether `cost` more may queue for a later turn.
    fn has_room(&self, _now: Nanos, _cost: u64) -> bool {
        true
    }

    /// Whether the wait in a refusal leads to a turn that can be booked now.
    fn takes_reservations(&self) -> bool {
        true
    }

    /// The largest cost that `look` passes.
    fn available(&self, now: Nanos) -> u64;

    /// When the cell will be as good as new. `None` is never.
    fn clear_at(&self) -> Option<Nanos>;

    /// Succeeds if the state is still as it was read.
    fn confirm(&self) -> Result<(), Miss>;

    /// Books `cost` for the turn that `look` at `now` put `wait` away.
    fn book(&mut self, now: Nanos, wait: Nanos, cost: u64) -> Result<Receipt, Miss>;

    /// Charges `amount` whether it fits or not.
    fn charge(&mut self, now: Nanos, amount: u64) -> Result<(), Miss>;

    /// Takes `amount` off a booking.
    fn credit(&mut self, receipt: Receipt, amount: u64) -> Result<(), Miss>;

    /// Undoes a booking of `cost`, where that is safe.
    fn cancel(&mut self, receipt: Receipt, cost: u64) -> Result<(), Miss> {
        self.credit(receipt, cost)
    }

    /// Forgets all bookings. Only under the lock.
    fn reset(&mut self, now: Nanos) -> Result<(), Miss>;
}

/// One attempt at a verb, on any cell.
pub(crate) trait Step: Copy {
    type Out;

    /// What the step needs of a key that is not stored yet.
    #[inline]
    fn needs(self) -> Need {
        Need::Nothing
    }

    /// The refusal that `out` is, or amounts to.
    #[inline(always)]
    fn refusal(_out: &Self::Out, _cell: &impl Cell, _now: Nanos) -> Option<Denied> {
        None
    }

    /// The [`family`] that the step is known to run on, so that no code is made for the others.
    const FAMILIES: u8 = family::ANY;

    /// Whether the step may change the turn of someone who waits.
    const MOVES_TURNS: bool = false;

    fn run(self, cell: &mut impl Cell, now: Nanos) -> Result<Self::Out, Miss>;
}

/// What a caller needs of a key that is not stored yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// It leaves a new key as it is.
    Nothing,
    /// A cell, if there is room and this cost can ever pass.
    RoomFor(u64),
    /// A cell, room or not: the caller cannot refuse.
    Cell,
}
