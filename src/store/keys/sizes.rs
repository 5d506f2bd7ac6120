//! How large a shard's table is.
//!
//! A table is rebuilt when it is 80% full, at twice the size. Shards fill at the same pace, so each
//! starts from a size of its own, and they take turns to double. A key then costs 28 to 30 bytes at any
//! number of keys, and no burst of rebuilds comes at once.

use super::shard::Span;
use super::table::LANES;

/// The loom models need a table that grows for its third key, and splits for its fifth.
const TINY: bool = cfg!(ratesluice_loom);

/// The root splits in many at once, so that first calls do not share one lock.
const ROOT_SPLIT_BITS: u32 = if TINY { 1 } else { 5 };
/// The sizes of a shard that has split off lie on a ladder that starts between this and twice this.
const LEAST_GROUPS: usize = if TINY { 3 } else { 1 << ROOT_SPLIT_BITS };
/// Rather than reach this size a shard splits: to move or sweep more keys would be a stall.
const MOST_GROUPS: usize = if TINY { 7 } else { 1025 };

/// How many entries of a table of this size may be filled.
#[inline]
pub(super) fn keys_in(groups: usize) -> usize {
    groups * LANES * 4 / 5
}

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    /// The keys for which room is kept.
    pub(super) capacity: usize,
}

impl Sizes {
    /// The keys for which one shard keeps room: more than chance gives it, bar once in 10^9.
    pub(super) fn kept(self, span: Span) -> usize {
        match (self.capacity, span.depth) {
            (0, _) | (_, 0) => self.capacity,
            (all, depth) => (all >> depth) + 6 * (all >> depth).isqrt() + 8,
        }
    }

    /// The smallest size that holds `keys`.
    pub(super) fn groups(self, span: Span, keys: usize) -> usize {
        let mut groups = match span.depth {
            _ if TINY => LEAST_GROUPS,
            0 => 1,
            _ => LEAST_GROUPS + (span.first >> (64 - ROOT_SPLIT_BITS)) as usize,
        };
        while keys_in(groups) < keys.max(self.capacity >> span.depth) {
            groups *= 2;
        }
        groups.max((self.kept(span) * 5).div_ceil(4 * LANES))
    }

    /// Into how many parts a shard splits to hold `keys`, as a power of two.
    pub(super) fn split_bits(self, span: Span, keys: usize) -> u32 {
        match span.depth {
            _ if self.groups(span, keys) < MOST_GROUPS => 0,
            0 => ROOT_SPLIT_BITS,
            _ => 1,
        }
    }

    /// Into how many parts the root splits to make room for the capacity.
    pub(super) fn first_split_bits(self) -> u32 {
        let shards = self.capacity.div_ceil(keys_in(MOST_GROUPS / 2)).next_power_of_two();
        if self.capacity <= keys_in(MOST_GROUPS - 1) {
            0
        } else {
            shards.ilog2().max(ROOT_SPLIT_BITS)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_capacity_is_cut_into_small_shards_that_hold_their_share() {
        for capacity in (0..400).map(|step| 1.05_f64.powi(step) as usize) {
            let sizes = Sizes { capacity };
            for span in Span::default().parts(sizes.first_split_bits()).step_by(7) {
                let (kept, room) = (sizes.kept(span), keys_in(sizes.groups(span, 0)));
                assert!(capacity >> span.depth <= kept && kept <= room, "{capacity}");
                assert!(room <= 2 * kept + 256, "{capacity}: room for {room}");
                assert!(sizes.groups(span, 0) <= MOST_GROUPS, "{capacity}");
            }
        }
    }

    #[test]
    fn the_first_shards_each_double_at_a_size_of_their_own() {
        let (sizes, spans) = (Sizes { capacity: 0 }, Span::default().parts(ROOT_SPLIT_BITS));
        let groups = BTreeSet::from_iter(spans.map(|span| sizes.groups(span, 1)));
        assert_eq!(groups, BTreeSet::from_iter(LEAST_GROUPS..2 * LEAST_GROUPS));
    }
}
