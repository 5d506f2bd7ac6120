//! The sliding log: exact, with an entry per turn, under the cell's lock.
//!
//! A cost leaves one period after its turn. Entries hold running totals, so what is used and when
//! enough will have left are both found by bisection.

use super::body::Body;
use super::ledger::{Ledger, WINDOW_MAX, periods_and_rest};
use super::log::Log;
use super::request::{Owed, Receipt, Retry};
use super::word::Word;
use crate::denied::Denied;
use crate::units::{Nanos, scatter};

pub(super) struct SlidingLog<'a> {
    period: Nanos,
    limit: u64,
    word: Word<'a>,
    log: Log<'a>,
}

impl<'a> SlidingLog<'a> {
    #[inline]
    pub(super) fn read(
        period: Nanos,
        limit: u64,
        word: Word<'a>,
        body: Body<'a>,
    ) -> Result<SlidingLog<'a>, Retry> {
        if !word.is_locked() || body.is_packed() {
            return Err(Retry::NeedsLock);
        }
        Ok(SlidingLog { period, limit, word, log: Log::new(word.get(), body) })
    }

    #[inline]
    fn left_by(&self, at: Nanos) -> usize {
        self.log.count_until(|entry| self.log.turn(entry) + self.period > at)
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
        let last = self.log.count_until(|entry| self.log.oldest(entry + 1) >= amount);
        self.log.latest().max(self.log.turn(last) + self.period)
    }

    /// What a turn is XORed with to make its receipt, so that one from before a reset names no entry.
    #[inline]
    fn mask(&self) -> u64 {
        scatter(self.log.seed().into())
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

    fn list_owed(&self, now: Nanos, list: &mut Vec<Owed>) {
        let log = &self.log;
        let owed = |entry| Owed::whole(log.turn(entry), log.oldest(entry + 1) - log.oldest(entry));
        list.extend((self.left_by(now)..log.len()).filter_map(owed));
    }

    #[inline]
    fn confirm(&self) -> Result<(), Retry> {
        Ok(())
    }

    #[inline]
    fn book(&mut self, now: Nanos, wait: Nanos, cost: u64) -> Result<Receipt, Retry> {
        let turn = (now + wait).max(self.log.latest());
        self.log.add(self.left_by(turn), turn, cost)?;
        self.word.replace(self.log.word())?;
        Ok(Receipt(turn.0 ^ self.mask()))
    }

    fn charge(&mut self, now: Nanos, amount: u64) -> Result<(), Retry> {
        self.book(now, Nanos::ZERO, amount.min(WINDOW_MAX - self.used_at(now))).map(drop)
    }

    fn credit(&mut self, receipt: Receipt, amount: u64) -> Result<(), Retry> {
        self.log.credit(Nanos(receipt.0 ^ self.mask()), amount);
        Ok(())
    }

    fn reset(&mut self, _now: Nanos) -> Result<(), Retry> {
        self.log.clear(self.log.seed().wrapping_add(1));
        self.word.replace(self.log.word())
    }
}
