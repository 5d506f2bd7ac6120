//! A stretch of the fingerprints, and what is kept under its lock.

use std::collections::BTreeMap;

use super::fingerprint::Fingerprint;
use crate::cell::SlowState;
use crate::policy::PolicyKind;
use crate::units::Nanos;

/// The fingerprints that agree with `first` in their top `depth` bits.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) first: u64,
    pub(super) depth: u32,
}

impl Span {
    #[inline]
    fn mask(self) -> u64 {
        u64::MAX >> self.depth
    }

    #[inline]
    pub(super) fn contains(self, key: Fingerprint) -> bool {
        key.0 & !self.mask() == self.first
    }

    /// Where the next span starts, which after the last is the first.
    pub(super) fn end(self) -> Fingerprint {
        Fingerprint((self.first | self.mask()).wrapping_add(1))
    }

    /// Cuts it in `2^bits`.
    pub(super) fn parts(self, bits: u32) -> impl DoubleEndedIterator<Item = Span> {
        let depth = self.depth + bits;
        let first = move |part: u64| self.first | part.unbounded_shl(64 - depth);
        (0..1 << bits).map(move |part| Span { first: first(part), depth })
    }

    /// Which of those parts has the key.
    #[inline]
    pub(super) fn part_of(self, bits: u32, key: Fingerprint) -> usize {
        (key.0 << self.depth).unbounded_shr(64 - bits) as usize
    }
}

#[derive(Default)]
pub(super) struct Shard {
    pub(super) span: Span,
    pub(super) keys: usize,
    /// The entries of its table that were given out: those of the keys, and the evicted ones.
    pub(super) filled: usize,
    /// How many more keys the store's count already includes.
    pub(super) vacancies: usize,
    /// The entry at which the next sweep begins.
    pub(super) hand: usize,
    pub(super) swept_at: Nanos,
    /// The latest reading of the clock. A key that comes back must not start anew before it was
    /// evicted, when it may still have owed, as it would on a core whose clock lags.
    pub(super) now: Nanos,
    /// Of the cells that stay held between calls. The kind tells an account's rows apart.
    pub(super) slow: BTreeMap<(Fingerprint, PolicyKind), Box<SlowState>>,
}

impl Shard {
    /// With its place in a map.
    pub(super) const SLOW_STATE_BYTES: usize = size_of::<SlowState>() + 64;
}
