//! The weighted window: a fixed window that also counts a fading share of the one before.
//!
//! A cost fits if `previous × (1 − elapsed / period) + current + cost <= n`. With
//! `room = n − current − cost`, that is from `elapsed = period × (previous − room) / previous` on.
//! If there is no room in this window, the same is asked of the next.
//!
//! `current` is the ring's word, and `previous` its last record. A record only ever falls, by a
//! credit, so a stale one refuses more, never less.

use super::body::Body;
use super::ledger::{Ledger, periods_and_rest};
use super::request::{Owed, Receipt, Retry};
use super::ring::Ring;
use super::sliding_window::Grid;
use super::tick::Tick;
use super::word::Word;
use crate::denied::Denied;
use crate::sync::{AcqRel, Acquire, AtomicU64, Release};
use crate::units::{Nanos, mul_wide};

pub(super) struct WeightedWindow<'a> {
    grid: Grid,
    limit: u64,
    ring: Ring<'a>,
    /// The latest turn that was waited for. Turns here fall between boundaries, which is finer than
    /// the ring remembers, and a cancelled one must not let a new call ahead of the others. A packed
    /// window has no room for it.
    reserved: Option<&'a AtomicU64>,
}

/// The two counters, as they stand in the window that begins at `start`.
#[derive(Clone, Copy)]
struct Counts {
    start: Nanos,
    previous: u64,
    current: u64,
}

#[inline]
fn latest_turn(reserved: Option<&AtomicU64>) -> Nanos {
    Nanos(reserved.map_or(0, |reserved| reserved.load(Acquire)))
}

impl<'a> WeightedWindow<'a> {
    /// Two for its ring, and one for `reserved`.
    pub(super) const RECORDS: usize = 3;

    #[inline]
    pub(super) fn read(grid: &'a Grid, limit: u64, word: Word<'a>, body: Body<'a>) -> Self {
        let ring = WeightedWindow::ring(grid, word, body);
        WeightedWindow { grid: *grid, limit, ring, reserved: body.records.get(2) }
    }

    #[inline]
    pub(super) fn ring(grid: &Grid, word: Word<'a>, body: Body<'a>) -> Ring<'a> {
        grid.ring(word, Body { records: body.records.get(..2).unwrap_or_default(), ..body }, 1)
    }

    pub(super) fn reserved(body: Body<'_>) -> Nanos {
        latest_turn(body.records.get(2))
    }

    #[inline]
    fn start_of(&self, window: u64) -> Nanos {
        Nanos(window.wrapping_mul(self.grid.period.0))
    }

    /// No turn may come before this.
    #[inline]
    fn earliest(&self) -> Nanos {
        self.start_of(self.ring.latest.passed()).max(latest_turn(self.reserved))
    }

    #[inline]
    fn counts(&self, at: Nanos) -> Counts {
        let window = self.grid.tick(at).passed();
        let (previous, current) = match window.saturating_sub(self.ring.latest.passed()) {
            0 => (self.ring.previous(), self.ring.used()),
            1 => (self.ring.used(), 0),
            _ => (0, 0),
        };
        Counts { start: self.start_of(window), previous, current }
    }

    /// Whether `cost` fits beside `counts` at `now`, if its turn can come no earlier than `at`.
    #[inline(always)]
    fn fits_in(&self, counts: Counts, at: Nanos, now: Nanos, cost: u64) -> Result<(), Denied> {
        let period = self.grid.period;
        let fade = |start, previous: u64, room| {
            Err(Denied::until_share(previous - room, previous as u32, period, start, now))
        };
        match self.limit.checked_sub(counts.current + cost) {
            None => fade(counts.start + period, counts.current, self.limit - cost),
            Some(room) if self.weight(counts, at) > mul_wide(room, period.0) => {
                fade(counts.start, counts.previous, room)
            }
            Some(_) if at > now => Err(Denied::for_another(at - now).marginal_if(true)),
            Some(_) => Ok(()),
        }
    }

    /// The previous window's weight at `at`, times the period.
    #[inline]
    fn weight(&self, counts: Counts, at: Nanos) -> u128 {
        mul_wide(counts.previous, (self.grid.period - (at - counts.start)).0)
    }
}

impl Ledger for WeightedWindow<'_> {
    #[inline]
    fn limit(&self) -> u64 {
        self.limit
    }

    #[inline(always)]
    fn fits(&self, now: Nanos, cost: u64) -> Result<(), Denied> {
        // The usual case, in which the previous window fits even at its full weight.
        let most = self.ring.last_closed() + self.ring.used() + cost;
        if most <= self.limit
            && self.ring.latest == self.grid.tick(now)
            && latest_turn(self.reserved) <= now
        {
            return Ok(());
        }
        let at = now.max(self.earliest());
        self.fits_in(self.counts(at), at, now, cost)
    }

    fn available(&self, now: Nanos) -> u64 {
        if self.earliest() > now { 0 } else { self.limit.saturating_sub(self.used(now)) }
    }

    fn used(&self, now: Nanos) -> u64 {
        let at = now.max(self.start_of(self.ring.latest.passed()));
        let counts = self.counts(at);
        self.weight(counts, at).div_ceil(self.grid.period.0.into()) as u64 + counts.current
    }

    fn turn_after(&self, from: Nanos, ahead: u64, cost: u64) -> Option<Nanos> {
        let at = from.max(self.earliest());
        let mut counts = self.counts(at);
        match ahead.saturating_sub(self.limit.saturating_sub(counts.current)) {
            0 => counts.current += ahead,
            // What does not fit in this window fills those after it.
            later => {
                let (full, current) = periods_and_rest(later, self.limit);
                let previous = if full == 0 { counts.current.max(self.limit) } else { self.limit };
                let start = counts.start + self.grid.period.times(full + 1);
                // Past this, the sums that make the wait could wrap.
                counts = Counts { start: start.min(Nanos(3 << 62)), previous, current };
            }
        }
        let fits = self.fits_in(counts, at.max(counts.start), from, cost);
        fits.map_or_else(|denied| Some(from + denied.wait()?), |()| Some(from))
    }

    fn clear_at(&self) -> Option<Nanos> {
        let windows = if self.ring.used() > 0 { 2 } else { u64::from(self.ring.previous() > 0) };
        Some(self.earliest().max(self.start_of(self.ring.latest.passed() + windows)))
    }

    fn list_owed(&self, now: Nanos, list: &mut Vec<Owed>) {
        let Counts { start, previous, current } = self.counts(now.max(self.earliest()));
        list.extend(Owed::whole(start - self.grid.period, previous));
        list.extend(Owed::whole(start, current));
    }

    #[inline]
    fn confirm(&self) -> Result<(), Retry> {
        self.ring.confirm()
    }

    #[inline(always)]
    fn book(&mut self, now: Nanos, wait: Nanos, cost: u64) -> Result<Receipt, Retry> {
        let turn = now + wait;
        let reserved =
            (wait > Nanos::ZERO).then(|| self.reserved.ok_or(Retry::NeedsLock)).transpose()?;
        let receipt = self.ring.book(self.grid.tick(turn), cost, self.limit)?;
        if let Some(reserved) = reserved {
            // It may follow the booking: until a credit, the counts alone keep later calls behind.
            reserved.fetch_max(turn.0, AcqRel);
            if self.ring.confirm().is_err() {
                // What came between may be a reset. A credit may pass a turn, and a booking sets its own.
                let _ = reserved.compare_exchange(turn.0, 0, AcqRel, Acquire);
            }
        }
        Ok(receipt)
    }

    fn charge(&mut self, now: Nanos, amount: u64) -> Result<(), Retry> {
        self.ring.charge(self.grid.tick(now), amount)
    }

    fn credit(&mut self, receipt: Receipt, amount: u64) -> Result<(), Retry> {
        self.ring.credit(receipt, amount)
    }

    fn reset(&mut self, now: Nanos) -> Result<(), Retry> {
        self.reserved.ok_or(Retry::NeedsLock)?.store(0, Release);
        self.ring.reset(Tick::boundary(self.grid.tick(now).passed()))
    }
}
