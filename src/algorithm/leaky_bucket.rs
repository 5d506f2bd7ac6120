//! The leaky bucket: the token bucket's word, read as a queue.
//!
//! What a token bucket owes is this one's level, and it drains the same way. Only the test differs:
//! a turn comes when the level is zero, and a cost may queue for one if
//! `floor(level) + cost <= capacity`.

use super::ledger::Ledger;
use super::request::{Booking, Owed, Receipt, Retry};
use super::token_bucket::TokenBucket;
use crate::denied::{Denied, Reason};
use crate::units::{Nanos, Tokens};

pub(super) struct LeakyBucket<'a>(pub(super) TokenBucket<'a>);

impl Ledger for LeakyBucket<'_> {
    #[inline]
    fn limit(&self) -> u64 {
        self.0.limit()
    }

    #[inline(always)]
    fn fits(&self, now: Nanos, cost: u64) -> Result<(), Denied> {
        let reason =
            || if self.has_room(now, cost) { Reason::RateExceeded } else { Reason::QueueFull };
        self.0.fits_within(Tokens::ZERO, now, reason)
    }

    #[inline]
    fn has_room(&self, now: Nanos, cost: u64) -> bool {
        self.0.bucket.whole(self.0.owed(now)).saturating_add(cost) <= self.limit()
    }

    #[inline]
    fn available(&self, now: Nanos) -> u64 {
        if self.0.owed(now) == Tokens::ZERO { self.limit() } else { 0 }
    }

    #[inline]
    fn used(&self, now: Nanos) -> u64 {
        self.0.used(now)
    }

    fn turn_after(&self, from: Nanos, ahead: u64, _cost: u64) -> Option<Nanos> {
        self.0.turn_within(Tokens::ZERO, from, ahead)
    }

    fn clear_at(&self) -> Option<Nanos> {
        self.0.clear_at()
    }

    fn list_owed(&self, now: Nanos, list: &mut Vec<Owed>) {
        self.0.list_owed(now, list);
    }

    #[inline]
    fn confirm(&self) -> Result<(), Retry> {
        self.0.confirm()
    }

    #[inline(always)]
    fn book(&mut self, now: Nanos, wait: Nanos, cost: u64) -> Result<Receipt, Retry> {
        self.0.book(now, wait, cost)
    }

    fn charge(&mut self, now: Nanos, amount: u64) -> Result<(), Retry> {
        self.0.charge(now, amount)
    }

    fn credit(&mut self, receipt: Receipt, amount: u64) -> Result<(), Retry> {
        self.0.credit(receipt, amount)
    }

    fn cancel(&mut self, booking: Booking) -> Result<(), Retry> {
        self.0.cancel(booking)
    }

    fn reset(&mut self, now: Nanos) -> Result<(), Retry> {
        self.0.reset(now)
    }
}
