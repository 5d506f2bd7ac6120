//! What a store's keys take, and how much they may.

use crossbeam_utils::CachePadded;

use super::shard::Shard;
use crate::algorithm::Kind;
use crate::policy::PolicyError;
use crate::sync::{AtomicU64, Relaxed};

const MIB: usize = 1 << 20;

/// What limits a store's size.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Bound {
    Keys(usize),
    Bytes(usize),
}

impl Bound {
    pub(crate) const DEFAULT: Bound = Bound::Bytes(256 * MIB);
    const LEAST_BYTES: usize = 4 * MIB;

    /// Whether it has room for all that `other` has.
    pub(super) fn covers(self, other: Bound) -> bool {
        match (self, other) {
            (Bound::Keys(own), Bound::Keys(other)) | (Bound::Bytes(own), Bound::Bytes(other)) => {
                own >= other
            }
            _ => false,
        }
    }
}

/// The counts order nothing, so all is `Relaxed`.
pub(super) struct Budget {
    pub(super) bound: Bound,
    /// For how many keys that owe there is always room.
    pub(super) max_keys: usize,
    /// How many may be stored. The slack is for those that have gone idle since they were looked at.
    pub(super) most_stored: usize,
    bytes_for_new_keys: usize,
    most_bytes: usize,
    /// The keys, and the shards' vacancies.
    stored: CachePadded<AtomicU64>,
    bytes: CachePadded<AtomicU64>,
}

impl Budget {
    pub(super) fn new(kind: Kind, bound: Bound) -> Result<Budget, PolicyError> {
        let (max_keys, most_stored, bytes_for_new_keys, most_bytes) = match bound {
            Bound::Keys(0) => {
                return Err(PolicyError::new("max_keys is 0, and must be at least 1"));
            }
            Bound::Keys(keys) => (keys, keys.saturating_add(keys / 2), usize::MAX, usize::MAX),
            Bound::Bytes(bytes @ ..Bound::LEAST_BYTES) => {
                return Err(PolicyError::new(format!(
                    "max_bytes is {bytes}, and must be at least 4 MiB"
                )));
            }
            Bound::Bytes(bytes) => {
                // The rest is for the rebuilds that are under way.
                let most = bytes - (bytes / 64).max(MIB / 2);
                // New keys stop earlier if the known ones can grow.
                let room = if kind.is_bucket() { most } else { most / 9 * 8 };
                // In tenths of a byte: a packed key's entry, with its share of the empty ones and of the shard.
                let fit = room / if kind.always_locks() { 457 } else { 306 } * 10;
                (fit / 16 * 15, fit, room, most)
            }
        };
        let (stored, bytes) = Default::default();
        Ok(Budget { bound, max_keys, most_stored, bytes_for_new_keys, most_bytes, stored, bytes })
    }

    #[inline]
    pub(super) fn stored(&self) -> usize {
        self.stored.load(Relaxed) as usize
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed) as usize
    }

    pub(super) fn add_bytes(&self, bytes: usize) {
        self.bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub(super) fn free_bytes(&self, bytes: usize) {
        self.bytes.fetch_add((bytes as u64).wrapping_neg(), Relaxed);
    }

    pub(super) fn add_key(&self) {
        self.stored.fetch_add(1, Relaxed);
    }

    pub(super) fn free_keys(&self, keys: usize) {
        self.stored.fetch_add((keys as u64).wrapping_neg(), Relaxed);
    }

    /// Whether a known key may grow by this much.
    pub(super) fn affords(&self, bytes: usize) -> bool {
        self.bytes().saturating_add(bytes) <= self.most_bytes
    }

    /// What a few tables may take at once by growing.
    pub(super) fn margin(&self) -> usize {
        self.most_bytes / 64
    }

    /// Whether a table may be made larger than its keys need, without taking the room of new ones.
    pub(super) fn affords_slack(&self) -> bool {
        self.bytes() < self.bytes_for_new_keys / 8 * 7
    }

    pub(super) fn is_short_of_bytes(&self) -> bool {
        self.bytes() >= self.bytes_for_new_keys
    }

    pub(super) fn is_full(&self) -> bool {
        self.stored() >= self.most_stored || self.is_short_of_bytes()
    }

    /// How much of the store must go before a new key fits, from 0 to 1.
    pub(super) fn excess(&self) -> f64 {
        let over = |used: usize, most: usize| used.saturating_sub(most) as f64 / used.max(1) as f64;
        over(self.stored(), self.most_stored).max(over(self.bytes(), self.bytes_for_new_keys))
    }

    /// Counts one more key in `shard`, if fewer than `most` are stored. A shard counts several at once,
    /// so that first calls on many cores do not all write one line.
    #[inline]
    pub(super) fn take_vacancy(&self, shard: &mut Shard, most: usize) -> bool {
        while shard.vacancies == 0 {
            let stored = self.stored();
            let several = (self.most_stored >> shard.span.depth >> 7).clamp(1, 64);
            let count = several.min(most.saturating_sub(stored));
            if count == 0 {
                return false;
            }
            let (old, new) = (stored as u64, (stored + count) as u64);
            if self.stored.compare_exchange(old, new, Relaxed, Relaxed).is_ok() {
                shard.vacancies = count;
            }
        }
        shard.vacancies -= 1;
        true
    }
}
