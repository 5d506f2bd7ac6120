//! A window in one word, for a key that is booked in one slot.
//!
//! ```text
//! exact    0 | tick | index: 10 | count
//! coarse   1 | 0 | tick | scale: 5 | older | newer
//! ```
//!
//! The tick gets the bits that it needs for 73 years, and the counts get the rest. A window that fits
//! neither form keeps its ring. The coarse form is for when memory has run out.

use super::body::Halves;
use super::ledger::WINDOW_MAX;
use super::tick::Tick;
use crate::units::{Nanos, mul_wide};

/// The time for which a tick must have room.
const RANGE: Nanos = Nanos(1 << 61);
const INDEX_BITS: u32 = 10;
const SCALE_BITS: u32 = 5;

/// Where the fields of one window's word lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Packing {
    count_bits: u32,
}

fn low_bits(bits: u64, count: u32) -> u64 {
    bits & ((1 << count) - 1)
}

impl Packing {
    pub(super) const NONE: Packing = Packing { count_bits: 0 };
    /// Every exact word is below this, and no coarse one.
    pub(super) const COARSE: u64 = 1 << 63;
    pub(super) const INDICES: u64 = 1 << INDEX_BITS;

    pub(super) fn new(period: Nanos, slots: u32) -> Packing {
        let ticks = mul_wide(RANGE.0, 2 * u64::from(slots)) / u128::from(period.0);
        let spare = (63 - INDEX_BITS).saturating_sub(ticks.bit_width());
        Packing { count_bits: spare.clamp(8, 32) }
    }

    /// The first count that does not fit.
    #[inline]
    pub(super) fn counts(self) -> u64 {
        1 << self.count_bits
    }

    #[inline]
    fn tick_bits(self) -> u32 {
        63 - INDEX_BITS - self.count_bits
    }

    #[inline]
    pub(super) fn pack(self, tick: Tick, index: u64, count: u64) -> Option<u64> {
        (tick.0 >> self.tick_bits() == 0 && index < Packing::INDICES && count < self.counts())
            .then(|| (tick.0 << INDEX_BITS | index) << self.count_bits | count)
    }

    /// The tick, the index and the count.
    #[inline]
    pub(super) fn unpack(self, word: u64) -> (Tick, u64, u64) {
        let above = word >> self.count_bits;
        (Tick(above >> INDEX_BITS), above % Packing::INDICES, word & (self.counts() - 1))
    }

    fn half_bits(self) -> u32 {
        (62 - SCALE_BITS - self.tick_bits()) / 2
    }

    /// Rounds both halves up to as many digits as they have room for.
    pub(super) fn pack_coarsely(self, tick: Tick, Halves { older, newer }: Halves) -> Option<u64> {
        let bits = self.half_bits();
        let scale = (0..32).find(|&scale| older.max(newer).div_ceil(1 << scale) >> bits == 0)?;
        let halves = older.div_ceil(1 << scale) << bits | newer.div_ceil(1 << scale);
        (tick.0 >> self.tick_bits() == 0)
            .then(|| Packing::COARSE | (tick.0 << SCALE_BITS | scale) << (2 * bits) | halves)
    }

    pub(super) fn unpack_coarse(self, word: u64) -> (Tick, Halves) {
        let bits = self.half_bits();
        let above = (word ^ Packing::COARSE) >> (2 * bits);
        let scale = low_bits(above, SCALE_BITS);
        let newer = (low_bits(word, bits) << scale).min(WINDOW_MAX);
        let older = (low_bits(word >> bits, bits) << scale).min(WINDOW_MAX - newer);
        (Tick(above >> SCALE_BITS), Halves { older, newer })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packings() -> impl Iterator<Item = (Packing, Tick)> {
        let packings = (10..56).map(|bits| Packing::new(Nanos(1 << bits), 60));
        packings.map(|packing| (packing, Tick((1 << packing.tick_bits()) - 1)))
    }

    #[test]
    fn each_field_holds_its_largest_value_and_refuses_the_next() {
        for (packing, tick) in packings() {
            let (index, count) = (Packing::INDICES - 1, packing.counts() - 1);
            let word = packing.pack(tick, index, count).unwrap();
            assert!(word < Packing::COARSE && packing.unpack(word) == (tick, index, count));
            assert_eq!(packing.pack(Tick(tick.0 + 1), 0, 0), None);
            assert_eq!(packing.pack(tick, index + 1, 0).or(packing.pack(tick, 0, count + 1)), None);
        }
    }

    #[test]
    fn coarse_halves_are_rounded_up_and_still_fit_a_counter() {
        let amounts =
            [(0, 1), (63, 64), (1_000_001, 7), (WINDOW_MAX - 9, 9), (1 << 31, (1 << 31) - 1)];
        for (packing, tick) in packings() {
            for (older, newer) in amounts {
                let word = packing.pack_coarsely(tick, Halves { older, newer }).unwrap();
                let (unpacked, halves) = packing.unpack_coarse(word);
                assert!(word >> 62 == 0b10 && unpacked == tick && halves.newer >= newer);
                assert!((older + newer..=WINDOW_MAX).contains(&(halves.older + halves.newer)));
            }
        }
    }
}
