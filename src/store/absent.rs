//! The cell of a key that is not stored.

use crate::algorithm::{Cell, Miss, Receipt, Step};
use crate::denied::Denied;
use crate::units::Nanos;

/// It answers as a new cell would, unless the table is full. A store hands one out only to steps
/// that will not write to it.
pub(crate) struct Absent {
    pub(super) limit: u64,
    pub(super) room: Result<(), Denied>,
}

impl Absent {
    pub(super) fn run<S: Step>(mut self, step: S) -> S::Out {
        step.run(&mut self, Nanos::ZERO).expect("a step that books has asked for a cell")
    }
}

impl Cell for Absent {
    fn limit(&self) -> u64 {
        self.limit
    }

    fn look(&self, _now: Nanos, _cost: u64) -> Result<(), Denied> {
        self.room
    }

    fn takes_reservations(&self) -> bool {
        false
    }

    fn available(&self, _now: Nanos) -> u64 {
        self.room.map_or(0, |()| self.limit)
    }

    fn clear_at(&self) -> Option<Nanos> {
        self.room.map_or_else(|full| full.wait(), |()| Some(Nanos::ZERO))
    }

    fn confirm(&self) -> Result<(), Miss> {
        Ok(())
    }

    fn book(&mut self, _now: Nanos, _wait: Nanos, _cost: u64) -> Result<Receipt, Miss> {
        Err(Miss::NeedsLock)
    }

    fn charge(&mut self, _now: Nanos, _amount: u64) -> Result<(), Miss> {
        Err(Miss::NeedsLock)
    }

    fn credit(&mut self, _receipt: Receipt, _amount: u64) -> Result<(), Miss> {
        Ok(())
    }

    fn reset(&mut self, _now: Nanos) -> Result<(), Miss> {
        Ok(())
    }
}
