//! Where cells live: [`Single`] has one, and [`Keys`] has one per key.
//!
//! Both run a step in two ways. The lock-free way reads the cell's word and tries. For the rest
//! (waiters, a pause, a change of policy) the word is swapped for [`HELD`](hold::HELD), which sends
//! every caller to the cell's lock; so the fast path pays nothing for any of it.

mod absent;
mod gate;
mod hold;
mod keys;
mod line;
mod run;
mod single;
mod turns;

use std::sync::Arc;

use crate::algorithm::Need;
use crate::algorithm::step::{Adjust, Booking, Reserved};
use crate::clock::Clock;
use crate::denied::{Denied, Reason};
use crate::units::Nanos;
use absent::Absent;
use hold::Locked;
pub(crate) use keys::{Fingerprint, Keys};
pub(crate) use run::{Missed, Stored, Then, retry};
pub(crate) use single::Single;
pub(crate) use turns::{Join, Request, Standing};

/// Counts a store's resets and changes of policy, each of which voids a bucket's receipts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Era(u64);

/// One cell of some store. Every verb of every public type ends up here.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Single(&'a Arc<Single>),
    Key(&'a Arc<Keys>, Fingerprint),
}

/// A [`Target`] that keeps its store alive.
pub(crate) enum OwnedTarget {
    Single(Arc<Single>),
    Key(Arc<Keys>, Fingerprint),
}

impl OwnedTarget {
    pub(crate) fn borrow(&self) -> Target<'_> {
        match self {
            OwnedTarget::Single(single) => Target::Single(single),
            OwnedTarget::Key(keys, key) => Target::Key(keys, *key),
        }
    }
}

impl<'a> Target<'a> {
    pub(crate) fn to_owned(self) -> OwnedTarget {
        match self {
            Target::Single(single) => OwnedTarget::Single(single.clone()),
            Target::Key(keys, key) => OwnedTarget::Key(keys.clone(), key),
        }
    }

    /// Equal for two targets if they are the same cell.
    #[inline]
    pub(crate) fn id(self) -> (usize, Option<Fingerprint>) {
        match self {
            Target::Single(single) => (Arc::as_ptr(single).addr(), None),
            Target::Key(keys, key) => (Arc::as_ptr(keys).addr(), Some(key)),
        }
    }

    #[inline]
    pub(crate) fn is_key(self) -> bool {
        matches!(self, Target::Key(..))
    }

    #[inline]
    pub(crate) fn clock(self) -> &'a Clock {
        match self {
            Target::Single(single) => single.clock(),
            Target::Key(keys, _) => keys.clock(),
        }
    }

    /// To be read before a booking that may have to be undone.
    #[inline]
    pub(crate) fn era(self) -> Era {
        match self {
            Target::Single(single) => single.era(),
            Target::Key(keys, _) => keys.era(),
        }
    }

    pub(crate) fn locked<R>(
        self,
        need: Need,
        with: impl FnOnce(&mut Locked<'_>) -> R,
    ) -> Result<R, Absent> {
        match self {
            Target::Single(single) => Ok(single.locked(with)),
            Target::Key(keys, key) => keys.locked(key, need, with),
        }
    }

    pub(crate) fn settle(self, booking: Booking, actual: u64) {
        if actual > booking.cost {
            self.run(Adjust::Charge(actual - booking.cost));
        } else if actual < booking.cost {
            self.run(Adjust::Credit(booking.receipt, booking.cost - actual));
            self.note_credit();
        }
    }

    /// Cancels a reservation that was made in `era`, if its turn is still to come.
    pub(crate) fn cancel(self, reserved: Reserved, era: Era) {
        if reserved.delay > Nanos::ZERO {
            self.give_back(
                reserved.booking,
                |cell| cell.now() < reserved.turn,
                || self.voided_since(era),
            );
        }
    }

    /// Takes back a grant that was made in `era` and never handed out.
    #[cold]
    pub(crate) fn undo(self, booking: Booking, era: Era) {
        if booking.cost > 0 {
            self.give_back(booking, |_| true, || self.era() != era);
        }
    }

    fn give_back(
        self,
        booking: Booking,
        in_time: impl Fn(&Locked<'_>) -> bool,
        voided: impl Fn() -> bool,
    ) {
        let _ = self.locked(Need::Nothing, |cell| {
            if in_time(cell) && !(cell.rule().is_bucket() && voided()) {
                cell.run(Adjust::Cancel(booking));
            }
        });
        self.note_credit();
    }

    fn voided_since(self, era: Era) -> bool {
        match self {
            Target::Single(single) => single.era() != era,
            Target::Key(keys, key) => keys.voided_since(key, era),
        }
    }

    pub(crate) fn pause(self, duration: Nanos) {
        if duration > Nanos::ZERO {
            let _ = self.locked(Need::Cell, |cell| cell.pause(duration));
        }
    }

    pub(crate) fn reset(self) {
        let _ = self.locked(Need::Nothing, |cell| {
            match self {
                Target::Single(single) => drop(single.next_era()),
                Target::Key(keys, key) => keys.void(key, cell.turns_until()),
            }
            cell.reset();
        });
        self.note_credit();
    }

    /// Counts a refusal that was found by looking, and never got as far as asking for a cell.
    pub(crate) fn note_refusal(self, denied: Denied) {
        if let (Target::Key(keys, _), Reason::TooManyKeys) = (self, denied.reason()) {
            keys.note_turned_away();
        }
    }

    fn note_credit(self) {
        if let Target::Key(keys, key) = self {
            keys.note_credit(key);
        }
    }
}
