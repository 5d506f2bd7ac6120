//! The sliding window.
//!
//! A cost is booked at the first slot boundary at or after its turn, and leaves one period after
//! that. So it counts for at least a period after its turn, and no period holds more than `n`.
//!
//! Boundary `k` lies at `k × period / slots`, which need not be a whole nanosecond. The slot is
//! found by multiplying with a 128-bit reciprocal, which is exact for every 64-bit time.

use super::body::Body;
use super::ledger::{Ledger, periods_and_rest};
use super::packing::Packing;
use super::request::{Owed, Receipt, Retry};
use super::ring::Ring;
use super::tick::Tick;
use super::word::Word;
use crate::denied::Denied;
use crate::units::{Nanos, Reciprocal, mul_wide};

/// How time is cut into slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grid {
    pub(super) period: Nanos,
    slots: u32,
    /// The bits of a slot's fraction that put a time between two boundaries. A grid of whole periods has
    /// none: it counts such a time as the earlier one.
    between: u64,
    pub(super) packing: Packing,
    slots_per_nano: Reciprocal,
}

impl Grid {
    pub(super) const NONE: Grid = Grid {
        period: Nanos::MAX,
        slots: 1,
        between: 0,
        packing: Packing::NONE,
        slots_per_nano: Reciprocal::ZERO,
    };

    pub(super) fn sliding(period: Nanos, slots: u32) -> Grid {
        let slots_per_nano = Reciprocal::new(slots, period);
        // A true fraction is a multiple of 1 / period > 2^-55; the rounding error is below 2^-64.
        Grid { period, slots, between: !255, packing: Packing::new(period, slots), slots_per_nano }
    }

    pub(super) fn fixed(period: Nanos) -> Grid {
        Grid { between: 0, ..Grid::sliding(period, 1) }
    }

    /// How many closed slots can count at once.
    pub(super) fn closed_slots(&self) -> usize {
        if self.between == 0 { 0 } else { self.slots as usize }
    }

    /// Reads a ring on this grid, which remembers a slot for `kept` more after it has left.
    #[inline]
    pub(super) fn ring<'a>(&self, word: Word<'a>, body: Body<'a>, kept: u64) -> Ring<'a> {
        Ring::read(word, body, self.slots.into(), kept, self.packing)
    }

    #[inline]
    pub(super) fn tick(&self, time: Nanos) -> Tick {
        let (passed, fraction) = self.slots_per_nano.times(time.0);
        Tick(passed << 1 | u64::from(fraction & self.between != 0))
    }

    /// The first instant of `tick`.
    #[cold]
    pub(super) fn start(self, tick: Tick) -> Nanos {
        let (scaled, slots) = (mul_wide(tick.passed(), self.period.0), u128::from(self.slots));
        Nanos((scaled + u128::from(tick.0 & 1)).div_ceil(slots) as u64)
    }
}

pub(super) struct SlidingWindow<'a> {
    grid: Grid,
    limit: u64,
    ring: Ring<'a>,
}

impl<'a> SlidingWindow<'a> {
    #[inline]
    pub(super) fn read(
        grid: &'a Grid,
        limit: u64,
        word: Word<'a>,
        body: Body<'a>,
    ) -> SlidingWindow<'a> {
        SlidingWindow { grid: *grid, limit, ring: grid.ring(word, body, 0) }
    }

    #[inline]
    fn tick_of_turn(&self, now: Nanos, wait: Nanos) -> Tick {
        let tick = self.grid.tick(now + wait);
        // A wait ends on a boundary, though rounding it up to a nanosecond may say just after.
        if wait > Nanos::ZERO { Tick::boundary(tick.passed()) } else { tick }
    }
}

impl Ledger for SlidingWindow<'_> {
    #[inline]
    fn limit(&self) -> u64 {
        self.limit
    }

    #[inline(always)]
    fn fits(&self, now: Nanos, cost: u64) -> Result<(), Denied> {
        let (grid, tick) = (&self.grid, self.grid.tick(now));
        let excess = (self.ring.used() + cost).saturating_sub(self.limit);
        if excess > 0 {
            let boundary = self.ring.departure(excess);
            if boundary > tick.passed() {
                return Err(Denied::until_share(
                    boundary,
                    grid.slots,
                    grid.period,
                    Nanos::ZERO,
                    now,
                ));
            }
        } else if self.ring.latest > tick {
            return Err(Denied::for_another(grid.start(self.ring.latest) - now).marginal_if(true));
        }
        Ok(())
    }

    #[inline(always)]
    fn available(&self, now: Nanos) -> u64 {
        let tick = self.grid.tick(now);
        if self.ring.latest > tick { 0 } else { self.limit.saturating_sub(self.ring.used_at(tick)) }
    }

    #[inline]
    fn used(&self, now: Nanos) -> u64 {
        self.ring.used_at(self.grid.tick(now))
    }

    fn turn_after(&self, from: Nanos, ahead: u64, cost: u64) -> Option<Nanos> {
        let (periods, rest) = periods_and_rest(ahead.saturating_add(cost), self.limit);
        let wait =
            self.fits(from, rest).map_or_else(|denied| denied.wait(), |()| Some(Nanos::ZERO))?;
        if periods == 0 {
            return Some(from + wait);
        }
        let slot = self.grid.start(Tick::boundary(self.tick_of_turn(from, wait).slot()));
        Some(slot + self.grid.period.times(periods))
    }

    fn clear_at(&self) -> Option<Nanos> {
        Some(self.grid.start(match self.ring.used() {
            0 => self.ring.latest,
            used => Tick::boundary(self.ring.departure(used)),
        }))
    }

    fn list_owed(&self, now: Nanos, list: &mut Vec<Owed>) {
        // A boundary that is not a whole nanosecond starts the next slot, so go by this one's first instant.
        let first_instant = |slot: u64| self.grid.start(Tick((slot << 1).saturating_sub(1)));
        let slots = self.ring.slots_at(self.grid.tick(now));
        list.extend(slots.filter_map(|(slot, amount)| Owed::whole(first_instant(slot), amount)));
    }

    #[inline]
    fn confirm(&self) -> Result<(), Retry> {
        self.ring.confirm()
    }

    #[inline(always)]
    fn book(&mut self, now: Nanos, wait: Nanos, cost: u64) -> Result<Receipt, Retry> {
        self.ring.book(self.tick_of_turn(now, wait), cost, self.limit)
    }

    fn charge(&mut self, now: Nanos, amount: u64) -> Result<(), Retry> {
        self.ring.charge(self.grid.tick(now), amount)
    }

    fn credit(&mut self, receipt: Receipt, amount: u64) -> Result<(), Retry> {
        self.ring.credit(receipt, amount)
    }

    fn reset(&mut self, now: Nanos) -> Result<(), Retry> {
        self.ring.reset(self.grid.tick(now))
    }
}
