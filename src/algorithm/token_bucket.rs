//! The token bucket: one word.
//!
//! Let `flowed(t)` be all the tokens that the rate has delivered since the clock's zero. The word
//! is the value of `flowed` at which the bucket is full again, so at time `t`
//!
//! ```text
//! owed = max(0, word − flowed(t))        balance = burst − owed
//! ```
//!
//! A cost passes if `owed + cost <= burst`, and moves the word to `max(word, flowed(t)) + cost`.
//!
//! **Invariant.** Each grant raises the word by at least its cost, and leaves it at most
//! `flowed(turn) + burst`. So the turns in any interval `T` add up to at most `burst + rate × T`.
//! Nothing but the word remembers time, so polling loses no fraction, and a stale `t` only makes
//! `owed` larger.
//!
//! **Layout.** A word of nanoseconds would round the time per token, and with it the rate. This one
//! counts tokens in fixed point, with the point placed so that 2 to 4 units flow per nanosecond
//! (whole tokens, up to 12.5 of them, from 2 × 10^9/s). Rounding `flowed` down is then worth under
//! half a nanosecond, and does not add up.
//!
//! **Range.** The word must hold the uptime, the burst and the debt, the last two being at most
//! [`HORIZON`] each. That leaves 126 years of uptime, and 26 at the top rate. Time then stands
//! still, and the bucket stops refilling.

use std::hint::cold_path;
use std::ops::Range;

use super::ledger::Ledger;
use super::request::{Booking, Owed, Receipt, Retry};
use super::word::Word;
use crate::denied::{Denied, Reason};
use crate::policy::{HORIZON, Rate};
use crate::sync::{AtomicU64, Relaxed};
use crate::units::{Flow, Nanos, Tokens, saturate};

/// The stores reserve the top few values of a word.
const CEILING: Tokens = Tokens(u64::MAX - 255);

/// One to two microseconds of flow: more than a clock reading can be older than a load before it.
const MOMENT: Tokens = Tokens(4096);

/// A cell's word under a new policy.
pub(crate) struct Carried {
    pub(crate) word: u64,
    /// A faster rate would pay off the outstanding reservations early, and give out their time again.
    /// So the word also covers this stretch before the last of them, which no one owes.
    pub(crate) gap: Option<Range<Nanos>>,
}

/// A bucket's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bucket {
    pub(crate) flow: Flow,
    /// How many bits of a [`Tokens`] are fraction.
    pub(crate) point: u32,
    /// The burst or capacity, in whole tokens.
    pub(crate) size: u64,
    /// The instant at which time stands still.
    pub(crate) end: Nanos,
}

impl Bucket {
    /// One that holds nothing, and never refills.
    pub(crate) const EMPTY: Bucket =
        Bucket { flow: Flow::NONE, point: 0, size: 0, end: Nanos::MAX };

    pub(super) const fn new(rate: Rate, size: u64) -> Bucket {
        if rate.count() == 0 {
            let spare = size.leading_zeros().saturating_sub(2);
            let point = if spare > 32 { 32 } else { spare };
            return Bucket { flow: Flow::NONE, point, size, end: Nanos::MAX };
        }
        let (count, period) = (rate.count() as u128, rate.period().as_nanos());
        let point = (2 * period).div_ceil(count).next_power_of_two().trailing_zeros();
        let flow = Flow::new(count << point, Nanos(period as u64));
        let bucket = Bucket { flow, point, size, end: Nanos::MAX };
        let end = flow.time_for(Tokens(CEILING.0 - bucket.most_owed().0));
        Bucket { end: end.expect("it flows"), ..bucket }
    }

    /// `count` tokens, for a count up to the bucket's size.
    #[inline]
    const fn tokens(&self, count: u64) -> Tokens {
        Tokens(count.wrapping_shl(self.point))
    }

    /// `count` tokens, for any count.
    fn tokens_saturating(&self, count: u64) -> Tokens {
        Tokens(saturate(u128::from(count) << self.point))
    }

    #[inline]
    pub(super) fn whole(&self, tokens: Tokens) -> u64 {
        tokens.0.wrapping_shr(self.point)
    }

    #[inline]
    pub(super) fn flowed(&self, now: Nanos) -> Tokens {
        self.flow.by(now.min(self.end))
    }

    /// Past its range a bucket no longer refills, and a refusal must not say that it will.
    #[inline]
    fn flow_to(&self, target: Tokens) -> Flow {
        if target > self.flow.by(self.end) {
            cold_path();
            return Flow::NONE;
        }
        self.flow
    }

    /// Where debt saturates.
    const fn most_owed(&self) -> Tokens {
        let debt = match self.flow {
            Flow::NONE => Tokens(1 << 62),
            flow => flow.by(Nanos(HORIZON.as_nanos() as u64)),
        };
        Tokens(self.tokens(self.size).0.saturating_add(debt.0))
    }

    /// What has not drained by `now` of something that was owed `age` before.
    pub(super) fn left_of(
        &self,
        Owed { amount, fraction, .. }: Owed,
        age: Nanos,
        now: Nanos,
    ) -> Tokens {
        let owed =
            (u128::from(amount) << 64 | u128::from(fraction)).div_ceil(1 << (64 - self.point));
        let drained = match age <= now {
            true => self.flowed(now) - self.flowed(now - age),
            false => self.flowed(age),
        };
        Tokens(saturate(owed)) - drained
    }

    /// `None` for nothing.
    pub(super) fn word_owing(&self, owed: Tokens, now: Nanos) -> Option<Tokens> {
        (owed > Tokens::ZERO).then(|| self.flowed(now) + owed.min(self.most_owed()))
    }

    /// The word under `new` that owes what `word` owes under this bucket, rounded up. For a token
    /// bucket, the part of it that is not debt is cut to the new size.
    pub(super) fn carry(
        &self,
        word: Tokens,
        reserved: Nanos,
        new: &Bucket,
        now: Nanos,
        leaky: bool,
    ) -> Carried {
        let rescale = |old: Tokens| {
            Tokens(saturate((u128::from(old.0) << new.point).div_ceil(1 << self.point)))
        };
        let owed = word - self.flowed(now);
        let debt = owed - self.tokens(self.size);
        let most = if leaky { Tokens::MAX } else { new.tokens(new.size) + rescale(debt) };
        let carried = new.flowed(now) + rescale(owed).min(most).min(new.most_owed());

        // At its turn a booking leaves a token bucket empty, and at least 1 in a leaky one.
        let owed_at_turn = self.tokens(if leaky { 1 } else { self.size });
        let last_turn = self.flow.time_for(word - owed_at_turn).unwrap_or_default().min(reserved);
        if last_turn <= now || new.flow == Flow::NONE {
            return Carried { word: carried.0, gap: None };
        }
        let owed_then =
            if leaky { rescale(word - self.flowed(last_turn)) } else { new.tokens(new.size) };
        let behind = (new.flowed(last_turn) + owed_then).min(new.flowed(now) + new.most_owed());
        let gap = new.flow.time_for(behind - carried).filter(|&length| length > Nanos::ZERO);
        Carried {
            word: carried.max(behind).0,
            gap: gap.map(|length| last_turn - length..last_turn),
        }
    }
}

pub(super) struct TokenBucket<'a> {
    pub(super) bucket: Bucket,
    pub(super) word: Word<'a>,
    /// See [`Body::reserved`](super::Body::reserved). A bucket whose rule never changes needs none.
    pub(super) reserved: Option<&'a AtomicU64>,
}

impl TokenBucket<'_> {
    #[inline]
    fn full_at(&self) -> Tokens {
        Tokens(self.word.get())
    }

    #[inline]
    pub(super) fn owed(&self, now: Nanos) -> Tokens {
        self.full_at() - self.bucket.flowed(now)
    }

    /// How much may be owed for `cost` to pass.
    #[inline]
    fn slack(&self, cost: u64) -> Tokens {
        self.bucket.tokens(self.bucket.size.wrapping_sub(cost))
    }

    /// When no more than `slack` is owed, if `ahead` more is booked at `from`.
    pub(super) fn turn_within(&self, slack: Tokens, from: Nanos, ahead: u64) -> Option<Nanos> {
        let flowed = self.bucket.flowed(from);
        let target = self.full_at().max(flowed) + self.bucket.tokens_saturating(ahead) - slack;
        if target <= flowed { Some(from) } else { self.bucket.flow_to(target).time_for(target) }
    }

    /// Passes once no more than `slack` is owed.
    #[inline(always)]
    pub(super) fn fits_within(
        &self,
        slack: Tokens,
        now: Nanos,
        reason: impl Fn() -> Reason,
    ) -> Result<(), Denied> {
        // The sum of a time and a size fits, unless the rule is torn and the answer void anyway.
        let reach = Tokens(self.bucket.flowed(now).0.wrapping_add(slack.0));
        if self.full_at() <= reach {
            return Ok(());
        }
        let target = Tokens(self.full_at().0.wrapping_sub(slack.0));
        let denied = Denied::until_refill(reason(), self.bucket.flow_to(target), target, now);
        Err(denied.marginal_if(self.full_at() - reach < MOMENT))
    }
}

impl Ledger for TokenBucket<'_> {
    #[inline]
    fn limit(&self) -> u64 {
        self.bucket.size
    }

    #[inline(always)]
    fn fits(&self, now: Nanos, cost: u64) -> Result<(), Denied> {
        self.fits_within(self.slack(cost), now, || Reason::RateExceeded)
    }

    #[inline]
    fn available(&self, now: Nanos) -> u64 {
        self.bucket.whole(self.bucket.tokens(self.bucket.size) - self.owed(now))
    }

    #[inline]
    fn used(&self, now: Nanos) -> u64 {
        self.bucket.whole(self.owed(now) + (self.bucket.tokens(1) - Tokens(1)))
    }

    fn turn_after(&self, from: Nanos, ahead: u64, cost: u64) -> Option<Nanos> {
        self.turn_within(self.slack(cost), from, ahead)
    }

    fn clear_at(&self) -> Option<Nanos> {
        match self.full_at() {
            Tokens::ZERO => Some(Nanos::ZERO),
            // Past its end the bucket never refills, so it must not be taken for new.
            full_at => self.bucket.flow.time_for(full_at).filter(|&at| at <= self.bucket.end),
        }
    }

    fn list_owed(&self, now: Nanos, list: &mut Vec<Owed>) {
        let owed = u128::from(self.owed(now).0) << (64 - self.bucket.point);
        list.extend((owed > 0).then_some(Owed {
            at: now,
            amount: (owed >> 64) as u64,
            fraction: owed as u64,
        }));
    }

    #[inline]
    fn confirm(&self) -> Result<(), Retry> {
        self.word.confirm()
    }

    /// The wait plays no part in the word: rounded to a nanosecond, it would make each turn drift.
    #[inline(always)]
    fn book(&mut self, now: Nanos, wait: Nanos, cost: u64) -> Result<Receipt, Retry> {
        if let Some(reserved) = self.reserved.filter(|_| wait > Nanos::ZERO) {
            // Relaxed: the word's CAS publishes it.
            reserved.fetch_max((now + wait).0, Relaxed);
        }
        // It cannot wrap: no turn is beyond the horizon, for which the range has room.
        let full_at =
            self.full_at().max(self.bucket.flowed(now)).0.wrapping_add(self.bucket.tokens(cost).0);
        self.word.replace(full_at)?;
        Ok(Receipt(full_at))
    }

    fn charge(&mut self, now: Nanos, amount: u64) -> Result<(), Retry> {
        let owed =
            (self.owed(now) + self.bucket.tokens_saturating(amount)).min(self.bucket.most_owed());
        self.word.replace(self.full_at().max(self.bucket.flowed(now) + owed).0)
    }

    fn credit(&mut self, _: Receipt, amount: u64) -> Result<(), Retry> {
        self.word.replace((self.full_at() - self.bucket.tokens_saturating(amount)).0)
    }

    /// A later booking has a turn that counted on this one's tokens being gone. If they came back,
    /// a third call could be given the same turn.
    fn cancel(&mut self, Booking { cost, receipt }: Booking) -> Result<(), Retry> {
        let booked_behind = self.full_at() > Tokens(receipt.0);
        if booked_behind { self.confirm() } else { self.credit(receipt, cost) }
    }

    /// Had the booking not been made, what has flowed in its place since might have spilled over. So with
    /// others booked behind it, only the part that is still owed comes back.
    fn undo(
        &mut self,
        now: Nanos,
        booking @ Booking { cost, receipt }: Booking,
    ) -> Result<(), Retry> {
        if self.full_at() <= Tokens(receipt.0) {
            return self.cancel(booking);
        }
        let still_owed = self.bucket.tokens(cost).min(Tokens(receipt.0) - self.bucket.flowed(now));
        self.word.replace((self.full_at() - still_owed).0)
    }

    fn reset(&mut self, now: Nanos) -> Result<(), Retry> {
        self.reserved.inspect(|reserved| reserved.store(0, Relaxed));
        self.word.replace(self.bucket.flowed(now).0)
    }
}
