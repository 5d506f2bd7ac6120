//! The fixed window: a ring of one slot, whose boundaries are the calendar's.

use super::body::Body;
use super::ledger::{Ledger, periods_and_rest};
use super::request::{Owed, Receipt, Retry};
use super::ring::Ring;
use super::sliding_window::Grid;
use super::tick::Tick;
use super::word::Word;
use crate::clock::Windows;
use crate::denied::Denied;
use crate::units::Nanos;

pub(super) struct FixedWindow<'a> {
    windows: Windows<'a>,
    limit: u64,
    ring: Ring<'a>,
}

impl<'a> FixedWindow<'a> {
    #[inline]
    pub(super) fn read(
        windows: Windows<'a>,
        grid: &Grid,
        limit: u64,
        word: Word<'a>,
        body: Body<'a>,
    ) -> Self {
        FixedWindow { windows, limit, ring: grid.ring(word, body, 0) }
    }

    #[inline]
    fn tick(&self, time: Nanos) -> Tick {
        Tick::boundary(self.windows.number_at(time))
    }

    /// The first window, from that of `now` on, with room for `cost`.
    #[inline(always)]
    fn first_with_room(&self, now: Tick, cost: u64) -> u64 {
        let is_full = self.ring.used() + cost > self.limit;
        now.passed().max(self.ring.latest.passed() + u64::from(is_full))
    }
}

impl Ledger for FixedWindow<'_> {
    #[inline]
    fn limit(&self) -> u64 {
        self.limit
    }

    #[inline(always)]
    fn fits(&self, now: Nanos, cost: u64) -> Result<(), Denied> {
        let tick = self.tick(now);
        match self.first_with_room(tick, cost) {
            window if window == tick.passed() => Ok(()),
            window => Err(Denied::for_another(self.windows.start(window) - now)
                .marginal_if(self.ring.latest > tick)),
        }
    }

    #[inline]
    fn available(&self, now: Nanos) -> u64 {
        if self.ring.latest > self.tick(now) {
            0
        } else {
            self.limit.saturating_sub(self.used(now))
        }
    }

    #[inline]
    fn used(&self, now: Nanos) -> u64 {
        if self.ring.latest < self.tick(now) { 0 } else { self.ring.used() }
    }

    fn turn_after(&self, from: Nanos, ahead: u64, cost: u64) -> Option<Nanos> {
        let (periods, rest) = periods_and_rest(ahead.saturating_add(cost), self.limit);
        let window = self.first_with_room(self.tick(from), rest) + periods.min(1 << 56);
        Some(from.max(self.windows.start(window)))
    }

    fn clear_at(&self) -> Option<Nanos> {
        Some(self.windows.start(self.ring.latest.passed() + u64::from(self.ring.used() > 0)))
    }

    fn list_owed(&self, now: Nanos, list: &mut Vec<Owed>) {
        list.extend(Owed::whole(now, self.used(now)));
    }

    #[inline]
    fn confirm(&self) -> Result<(), Retry> {
        self.ring.confirm()
    }

    #[inline(always)]
    fn book(&mut self, now: Nanos, wait: Nanos, cost: u64) -> Result<Receipt, Retry> {
        self.ring.book(self.tick(now + wait), cost, self.limit)
    }

    fn charge(&mut self, now: Nanos, amount: u64) -> Result<(), Retry> {
        self.ring.charge(self.tick(now), amount)
    }

    fn credit(&mut self, receipt: Receipt, amount: u64) -> Result<(), Retry> {
        self.ring.credit(receipt, amount)
    }

    fn reset(&mut self, now: Nanos) -> Result<(), Retry> {
        self.ring.reset(self.tick(now))
    }
}
