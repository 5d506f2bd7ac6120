//! The sliding log: exact, with an entry per turn, under the cell's lock.
//!
//! A cost leaves one period after its turn. Entries hold running totals, so what is used and when
//! enough will have left are both found by bisection.

use std::collections::VecDeque;

use super::ledger::{Ledger, WINDOW_MAX, periods_and_rest};
use super::request::{Receipt, Retry};
use crate::denied::Denied;
use crate::units::{Nanos, scatter};

#[derive(Clone, Copy)]
struct Logged {
    turn: Nanos,
    /// The running total through this entry. It wraps.
    total: u64,
}

/// The turns that may still count, oldest first.
#[derive(Default)]
pub(crate) struct Log {
    entries: VecDeque<Logged>,
    /// The running total before the first entry.
    base: u64,
    /// A receipt is its turn XOR this, so that one from before a reset names no entry.
    seed: u64,
}

impl Log {
    /// An empty log. Logs with different seeds do not take each other's receipts.
    pub(crate) fn new(seed: u64) -> Log {
        Log { seed, ..Log::default() }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.entries.capacity() * size_of::<Logged>()
    }

    /// What the `count` oldest entries add up to.
    #[inline]
    fn oldest(&self, count: usize) -> u64 {
        count.checked_sub(1).map_or(0, |last| self.entries[last].total.wrapping_sub(self.base))
    }

    #[inline]
    fn used(&self) -> u64 {
        self.oldest(self.entries.len())
    }

    #[inline]
    fn latest(&self) -> Nanos {
        self.entries.back().map_or(Nanos::ZERO, |entry| entry.turn)
    }

    /// How many entries come before the first that is `found`. It is nearly always one of the oldest.
    #[inline]
    fn count_until(&self, found: impl Fn(&Logged) -> bool) -> usize {
        let near = self.entries.iter().take(4).position(&found);
        near.unwrap_or_else(|| self.entries.partition_point(|entry| !found(entry)))
    }

    #[inline]
    fn drop_oldest(&mut self, count: usize) {
        if count > 0 {
            self.base = self.entries[count - 1].total;
            self.entries.drain(..count);
            if self.entries.capacity() > 64.max(4 * self.entries.len()) {
                self.entries.shrink_to(2 * self.entries.len());
            }
        }
    }
}

pub(super) struct SlidingLog<'a> {
    pub(super) period: Nanos,
    pub(super) limit: u64,
    pub(super) log: &'a mut Log,
}

impl SlidingLog<'_> {
    #[inline]
    fn left_by(&self, at: Nanos) -> usize {
        self.log.count_until(|entry| entry.turn + self.period > at)
    }

    fn used_at(&self, at: Nanos) -> u64 {
        self.log.used() - self.log.oldest(self.left_by(at))
    }

    /// The first instant, from the latest turn on, by which `amount` of the log will have left.
    #[inline]
    fn departure(&self, amount: u64) -> Nanos {
        if amount == 0 {
            return self.log.latest();
        }
        let last = self.log.count_until(|entry| entry.total.wrapping_sub(self.log.base) >= amount);
        self.log.latest().max(self.log.entries[last].turn + self.period)
    }
}

impl Ledger for SlidingLog<'_> {
    #[inline]
    fn limit(&self) -> u64 {
        self.limit
    }

    #[inline]
    fn fits(&self, now: Nanos, cost: u64) -> Result<(), Denied> {
        let turn = self.departure((self.log.used() + cost).saturating_sub(self.limit));
        if turn <= now { Ok(()) } else { Err(Denied::for_another(turn - now)) }
    }

    fn available(&self, now: Nanos) -> u64 {
        if self.log.latest() > now { 0 } else { self.limit.saturating_sub(self.used_at(now)) }
    }

    fn used(&self, now: Nanos) -> u64 {
        self.used_at(now)
    }

    fn turn_after(&self, from: Nanos, ahead: u64, cost: u64) -> Option<Nanos> {
        let (periods, rest) = periods_and_rest(ahead.saturating_add(cost), self.limit);
        let turn = self.departure((self.log.used() + rest).saturating_sub(self.limit));
        Some(turn.max(from) + self.period.times(periods))
    }

    fn clear_at(&self) -> Option<Nanos> {
        Some(self.departure(self.log.used()))
    }

    #[inline]
    fn confirm(&self) -> Result<(), Retry> {
        Ok(())
    }

    #[inline]
    fn book(&mut self, now: Nanos, wait: Nanos, cost: u64) -> Result<Receipt, Retry> {
        let turn = (now + wait).max(self.log.latest());
        self.log.drop_oldest(self.left_by(turn));
        let total = self.log.base.wrapping_add(self.log.used() + cost);
        match self.log.entries.back_mut() {
            Some(latest) if latest.turn == turn => latest.total = total,
            _ => self.log.entries.push_back(Logged { turn, total }),
        }
        Ok(Receipt(turn.0 ^ self.log.seed))
    }

    fn charge(&mut self, now: Nanos, amount: u64) -> Result<(), Retry> {
        self.book(now, Nanos::ZERO, amount.min(WINDOW_MAX - self.used_at(now))).map(drop)
    }

    fn credit(&mut self, receipt: Receipt, amount: u64) -> Result<(), Retry> {
        let log = &mut *self.log;
        let Ok(at) =
            log.entries.binary_search_by_key(&Nanos(receipt.0 ^ log.seed), |entry| entry.turn)
        else {
            return Ok(());
        };
        let amount = amount.min(log.oldest(at + 1) - log.oldest(at));
        // Totals are relative, so shift whichever side of the entry is shorter.
        if at < log.entries.len() / 2 {
            log.base = log.base.wrapping_add(amount);
            log.entries
                .range_mut(..at)
                .for_each(|entry| entry.total = entry.total.wrapping_add(amount));
        } else {
            log.entries
                .range_mut(at..)
                .for_each(|entry| entry.total = entry.total.wrapping_sub(amount));
        }
        Ok(())
    }

    fn reset(&mut self, _now: Nanos) -> Result<(), Retry> {
        *self.log = Log::new(scatter(self.log.seed.wrapping_add(1)));
        Ok(())
    }
}
