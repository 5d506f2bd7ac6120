//! The one atomic word that is each cell's commit point.

use super::request::Retry;
use crate::sync::{AcqRel, Acquire, AtomicU64, Relaxed};

const NO_END: u64 = u64::MAX;

/// Who else can reach a word. It is as wide as the other fields, since copying a byte with its padding stalls.
#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
enum Access {
    Shared,
    Locked,
    /// It stands in for a shared word, to find what a decision would write there.
    Draft,
}

/// A write to a shared word that is yet to be made. To put it off is no different from stalling before it.
#[derive(Clone, Copy)]
pub(crate) struct Commit<'a> {
    word: &'a AtomicU64,
    seen: u64,
    bits: u64,
}

impl Commit<'_> {
    #[inline]
    pub(crate) fn make(self) -> Result<(), Retry> {
        Word::shared(self.word, self.seen).replace_bits(self.bits)
    }
}

/// A cell's word, and what it was seen to hold.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    atomic: &'a AtomicU64,
    seen: u64,
    /// What those bits mean. A store may keep some of them flipped.
    value: u64,
    /// The first value for which the word has no room.
    end: u64,
    access: Access,
}

impl<'a> Word<'a> {
    /// A word that other threads may change. `seen` is from an `Acquire` load.
    #[inline]
    pub(crate) fn shared(atomic: &'a AtomicU64, seen: u64) -> Word<'a> {
        Word { atomic, seen, value: seen, end: NO_END, access: Access::Shared }
    }

    /// A word that only the holder of the cell's lock can reach, which is why `Relaxed` will do.
    #[inline]
    pub(crate) fn locked(atomic: &'a AtomicU64) -> Word<'a> {
        let seen = atomic.load(Relaxed);
        Word { access: Access::Locked, ..Word::shared(atomic, seen) }
    }

    /// The same word, taken to mean `value`.
    #[inline]
    pub(crate) fn meaning(self, value: u64) -> Word<'a> {
        Word { value, ..self }
    }

    /// The same word, with room only for the values below `end`. Any other needs the lock.
    #[inline]
    pub(crate) fn below(self, end: u64) -> Word<'a> {
        Word { end, ..self }
    }

    /// Runs `write` on a stand-in for this word, and returns what it would have done.
    #[inline(always)]
    pub(super) fn draft<T>(self, write: impl FnOnce(Word<'_>) -> T) -> (T, Commit<'a>) {
        let stand_in = AtomicU64::new(self.seen);
        let answer = write(Word { atomic: &stand_in, access: Access::Draft, ..self });
        (answer, Commit { word: self.atomic, seen: self.seen, bits: stand_in.load(Relaxed) })
    }

    #[inline]
    pub(super) fn is_draft(&self) -> bool {
        self.access == Access::Draft
    }

    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.value
    }

    #[inline]
    pub(super) fn is_locked(&self) -> bool {
        self.access == Access::Locked
    }

    /// Succeeds if the word is as it was seen. All that is read beside a word is read with
    /// `Acquire`, which keeps those loads before this one.
    #[inline]
    pub(super) fn confirm(&self) -> Result<(), Retry> {
        if self.access != Access::Shared || self.atomic.load(Acquire) == self.seen {
            Ok(())
        } else {
            Err(Retry::Raced)
        }
    }

    /// Replaces the word, if it is as it was seen.
    #[inline]
    pub(super) fn replace(&mut self, value: u64) -> Result<(), Retry> {
        if self.end != NO_END && value >= self.end {
            return Err(Retry::NeedsLock);
        }
        self.replace_bits(value ^ (self.seen ^ self.value))?;
        self.value = value;
        Ok(())
    }

    /// Replaces what is stored, whatever it was taken to mean.
    #[inline]
    pub(super) fn replace_bits(&mut self, bits: u64) -> Result<(), Retry> {
        if self.access != Access::Shared {
            self.atomic.store(bits, Relaxed);
        } else {
            // AcqRel: the word publishes the ring's stamps and records, and is checked after the rule.
            let swapped = self.atomic.compare_exchange(self.seen, bits, AcqRel, Acquire);
            swapped.map_err(|_| Retry::Raced)?;
        }
        self.seen = bits;
        Ok(())
    }
}
