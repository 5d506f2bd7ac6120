//! The one atomic word that is each cell's commit point.

use super::Miss;
use crate::sync::{AcqRel, Acquire, AtomicU64};

/// A cell's word, and the value that it was seen to hold.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    atomic: &'a AtomicU64,
    seen: u64,
    /// XORed into what is stored. A store changes it when the word changes its meaning, so that a
    /// call that stalled under the old meaning cannot find the bits it expects.
    salt: u64,
    locked: bool,
}

impl<'a> Word<'a> {
    /// A word that other threads may change. `seen` is from an `Acquire` load.
    #[inline(always)]
    pub(crate) fn shared(atomic: &'a AtomicU64, seen: u64, salt: u64) -> Word<'a> {
        Word { atomic, seen, salt, locked: false }
    }

    /// A word that only the holder of the cell's lock can reach.
    #[inline]
    pub(crate) fn locked(atomic: &'a AtomicU64) -> Word<'a> {
        Word { atomic, seen: atomic.load(Acquire), salt: 0, locked: true }
    }

    #[inline(always)]
    pub(super) fn get(&self) -> u64 {
        self.seen ^ self.salt
    }

    pub(super) fn is_locked(&self) -> bool {
        self.locked
    }

    /// Succeeds if the word is as it was seen. All that is read beside a word is read with
    /// `Acquire`, which keeps those loads before this one.
    #[inline(always)]
    pub(super) fn confirm(&self) -> Result<(), Miss> {
        if self.atomic.load(Acquire) == self.seen { Ok(()) } else { Err(Miss::Raced) }
    }

    /// Replaces the word, if it is as it was seen.
    #[inline(always)]
    pub(super) fn replace(&mut self, value: u64) -> Result<(), Miss> {
        let stored = value ^ self.salt;
        // AcqRel: the word publishes the ring's stamps and records, and is checked after the rule.
        self.atomic
            .compare_exchange(self.seen, stored, AcqRel, Acquire)
            .map_err(|_| Miss::Raced)?;
        self.seen = stored;
        Ok(())
    }
}
