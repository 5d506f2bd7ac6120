//! The one atomic word that is each cell's commit point.

use super::request::Retry;
use crate::sync::{AcqRel, Acquire, AtomicU64, Relaxed};

/// A cell's word, and what it was seen to hold.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    atomic: &'a AtomicU64,
    seen: u64,
    /// What those bits mean. A store may keep some of them flipped.
    value: u64,
    locked: bool,
}

impl<'a> Word<'a> {
    /// A word that other threads may change. `seen` is from an `Acquire` load.
    #[inline]
    pub(crate) fn shared(atomic: &'a AtomicU64, seen: u64, value: u64) -> Word<'a> {
        Word { atomic, seen, value, locked: false }
    }

    /// A word that only the holder of the cell's lock can reach, which is why `Relaxed` will do.
    #[inline]
    pub(crate) fn locked(atomic: &'a AtomicU64) -> Word<'a> {
        let seen = atomic.load(Relaxed);
        Word { atomic, seen, value: seen, locked: true }
    }

    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.value
    }

    pub(super) fn is_locked(&self) -> bool {
        self.locked
    }

    /// Succeeds if the word is as it was seen. All that is read beside a word is read with
    /// `Acquire`, which keeps those loads before this one.
    #[inline]
    pub(super) fn confirm(&self) -> Result<(), Retry> {
        if self.locked || self.atomic.load(Acquire) == self.seen {
            Ok(())
        } else {
            Err(Retry::Raced)
        }
    }

    /// Replaces the word, if it is as it was seen.
    #[inline]
    pub(super) fn replace(&mut self, value: u64) -> Result<(), Retry> {
        let bits = value ^ (self.seen ^ self.value);
        if self.locked {
            self.atomic.store(bits, Relaxed);
        } else {
            // AcqRel: the word publishes the ring's stamps and records, and is checked after the rule.
            let swapped = self.atomic.compare_exchange(self.seen, bits, AcqRel, Acquire);
            swapped.map_err(|_| Retry::Raced)?;
        }
        (self.seen, self.value) = (bits, value);
        Ok(())
    }
}
