//! The leaky bucket: the token bucket's word, read as a queue.
//!
//! What a token bucket owes is this one's level, and it drains the same way. Only the test differs:
//! a turn comes when the level is zero, and a cost may queue for one if
//! `floor(level) + cost <= capacity`.

use super::token_bucket::TokenBucket;
use super::{Cell, Miss, Receipt};
use crate::denied::{Denied, Reason};
use crate::units::{Nanos, Tokens};

pub(super) struct LeakyBucket<'a>(pub(super) TokenBucket<'a>);

impl Cell for LeakyBucket<'_> {
    #[inline(always)]
    fn limit(&self) -> u64 {
        self.0.limit()
    }

    #[inline(always)]
    fn look(&self, now: Nanos, cost: u64) -> Result<(), Denied> {
        let reason =
            || if self.has_room(now, cost) { Reason::RateExceeded } else { Reason::QueueFull };
        self.0.look_within(Tokens::ZERO, now, reason)
    }

    #[inline(always)]
    fn has_room(&self, now: Nanos, cost: u64) -> bool {
        self.0.rule.whole(self.0.owed(now)).saturating_add(cost) <= self.limit()
    }

    #[inline]
    fn available(&self, now: Nanos) -> u64 {
        if self.0.owed(now) == Tokens::ZERO { self.limit() } else { 0 }
    }

    fn clear_at(&self) -> Option<Nanos> {
        self.0.clear_at()
    }

    #[inline(always)]
    fn confirm(&self) -> Result<(), Miss> {
        self.0.confirm()
    }

    #[inline(always)]
    fn book(&mut self, now: Nanos, wait: Nanos, cost: u64) -> Result<Receipt, Miss> {
        self.0.book(now, wait, cost)
    }

    fn charge(&mut self, now: Nanos, amount: u64) -> Result<(), Miss> {
        self.0.charge(now, amount)
    }

    fn credit(&mut self, receipt: Receipt, amount: u64) -> Result<(), Miss> {
        self.0.credit(receipt, amount)
    }

    fn cancel(&mut self, receipt: Receipt, cost: u64) -> Result<(), Miss> {
        self.0.cancel(receipt, cost)
    }

    fn reset(&mut self, now: Nanos) -> Result<(), Miss> {
        self.0.reset(now)
    }
}
