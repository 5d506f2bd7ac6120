//! An algorithm and its parameters.

use std::fmt;
use std::time::Duration;

use super::algorithm::Algorithm;
use super::rate::{DAY, Rate, period_text};

const DEFAULT_SLOTS: u32 = 60;

/// What a limiter allows: an algorithm, a rate of `n` per `period`, and the algorithm's own
/// parameter.
///
/// The constructors are `const` and never fail. Parsing, building a store and `set_policy` all
/// [`validate`](Policy::validate).
///
/// ```
/// use ratesluice::{Policy, Rate};
///
/// const GATE: Policy = Policy::token_bucket(Rate::per_second(50), 20);
/// assert_eq!(GATE.to_string(), "token-bucket 50/s burst 20");
/// assert_eq!("Token Bucket 50 per second, burst 20".parse(), Ok(GATE));
///
/// // A rate alone is a sliding window.
/// assert_eq!("400k/min".parse(), Ok(Policy::sliding_window(Rate::per_minute(400_000))));
/// ```
///
/// With the `serde` feature, a policy is serialized as its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    pub(super) algorithm: Algorithm,
    pub(super) rate: Rate,
    pub(super) limit: u64,
    /// Zero but for the sliding window.
    slots: u32,
    pub(super) monthly: bool,
    /// In seconds.
    offset: i64,
}

/// All of a policy but its count and its limit. Policies of one kind can count the same usage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PolicyKind([u64; 2]);

impl Policy {
    pub(super) const fn new(algorithm: Algorithm, rate: Rate, limit: u64) -> Policy {
        Policy { algorithm, rate, limit, slots: 0, monthly: false, offset: 0 }
    }

    /// A bucket that starts full, refills continuously and holds at most `burst`:
    /// `token-bucket 50/s burst 20`.
    ///
    /// Any interval `T` grants at most `burst + rate × T`.
    pub const fn token_bucket(rate: Rate, burst: u64) -> Policy {
        Policy::new(Algorithm::TokenBucket, rate, burst)
    }

    /// A queue of at most `capacity` with a constant outflow: `leaky-bucket 50/s capacity 20`.
    ///
    /// A call's turn comes when those before it have drained. So `try_acquire` passes only on an
    /// empty bucket, while `reserve` and `acquire` join the queue.
    pub const fn leaky_bucket(rate: Rate, capacity: u64) -> Policy {
        Policy::new(Algorithm::LeakyBucket, rate, capacity)
    }

    /// Never more than `n` in any period, counted in 60 slots: `sliding-window 30/min`, or just
    /// `30/min`.
    ///
    /// A cost is booked at the first slot boundary at or after its turn, and leaves one period
    /// after that.
    pub const fn sliding_window(rate: Rate) -> Policy {
        Policy::sliding_window_with_slots(rate, DEFAULT_SLOTS)
    }

    /// A [sliding window](Policy::sliding_window) of 1 to 3,600 slots:
    /// `sliding-window 5/10s slots 10`.
    ///
    /// More slots give allowance back sooner, and take more memory.
    pub const fn sliding_window_with_slots(rate: Rate, slots: u32) -> Policy {
        Policy { slots, ..Policy::new(Algorithm::SlidingWindow, rate, rate.count()) }
    }

    /// Never more than `n` in any period, with a timestamp per grant: `sliding-log 30/min`.
    ///
    /// A cost leaves exactly one period after its turn. This is the one algorithm that takes a
    /// lock.
    pub const fn sliding_log(rate: Rate) -> Policy {
        Policy::new(Algorithm::SlidingLog, rate, rate.count())
    }

    /// An estimate of the last period from two counters: `weighted-window 30/min`.
    ///
    /// A cost fits if `previous × (1 − elapsed / period) + current + cost <= n`. A real period can
    /// see nearly `2n`.
    pub const fn weighted_window(rate: Rate) -> Policy {
        Policy::new(Algorithm::WeightedWindow, rate, rate.count())
    }

    /// At most `n` in each period, by the calendar: `fixed-window 1000/day`.
    ///
    /// Whole weeks start on Monday, and any other period counts from 1 January 1970, both at 00:00 UTC.
    /// `2n` can pass across a boundary.
    pub const fn fixed_window(rate: Rate) -> Policy {
        Policy::new(Algorithm::FixedWindow, rate, rate.count())
    }

    /// A [fixed window](Policy::fixed_window) of `n` in each calendar month, from the 1st at 00:00 UTC:
    /// `100k/month`. Its [`rate`](Policy::rate) is `n` per 30 days.
    pub const fn monthly(n: u64) -> Policy {
        Policy { monthly: true, ..Policy::fixed_window(Rate::new(n, DAY.saturating_mul(30))) }
    }

    /// The same fixed window, with each period starting this many seconds later. The offset is shorter
    /// than the period; for a month, than 28 days.
    ///
    /// ```
    /// use ratesluice::{Policy, Rate};
    ///
    /// let from_the_15th = Policy::monthly(100_000).with_offset(14 * 86_400);
    /// assert_eq!("100k/month offset 14day".parse(), Ok(from_the_15th));
    ///
    /// let from_midnight_in_india = Policy::fixed_window(Rate::per_day(1_000)).with_offset(-19_800);
    /// assert_eq!(from_midnight_in_india.to_string(), "fixed-window 1000/day offset -330min");
    /// ```
    pub const fn with_offset(self, seconds: i64) -> Policy {
        Policy { offset: seconds, ..self }
    }

    /// Whether its periods are calendar months.
    pub const fn is_monthly(&self) -> bool {
        self.monthly
    }

    /// Its [offset](Policy::with_offset), in seconds.
    pub const fn offset(&self) -> i64 {
        self.offset
    }

    /// For a valid policy, whose parts have room.
    #[inline]
    pub(crate) fn kind(&self) -> PolicyKind {
        let form = (self.algorithm as u64) << 1 | u64::from(self.monthly);
        let rest = self.offset.cast_unsigned() << 32 | u64::from(self.slots) << 8 | form;
        PolicyKind([self.rate.period().as_nanos() as u64, rest])
    }

    /// The rule by which it decides.
    pub const fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// Its `n` per `period`.
    pub const fn rate(&self) -> Rate {
        self.rate
    }

    /// The largest cost that can ever pass: the burst, the capacity, or a window's `n`.
    pub const fn limit(&self) -> u64 {
        self.limit
    }

    /// The burst, if this is a token bucket.
    pub const fn burst(&self) -> Option<u64> {
        match self.algorithm {
            Algorithm::TokenBucket => Some(self.limit),
            _ => None,
        }
    }

    /// The capacity, if this is a leaky bucket.
    pub const fn capacity(&self) -> Option<u64> {
        match self.algorithm {
            Algorithm::LeakyBucket => Some(self.limit),
            _ => None,
        }
    }

    /// The number of slots, if this is a sliding window.
    pub const fn slots(&self) -> Option<u32> {
        match self.algorithm {
            Algorithm::SlidingWindow => Some(self.slots),
            _ => None,
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Policy { algorithm, rate, limit, slots, monthly, offset } = *self;
        let mut text = match algorithm.parameter() {
            Some(name) if algorithm.is_bucket() => format!("{algorithm} {rate} {name} {limit}"),
            Some(name) if slots != DEFAULT_SLOTS => format!("{algorithm} {rate} {name} {slots}"),
            _ if monthly => format!("{algorithm} {limit}/month"),
            _ => format!("{algorithm} {rate}"),
        };
        if offset != 0 {
            text += &format!(" offset {}", offset_text(offset));
        }
        f.pad(&text)
    }
}

pub(super) fn offset_text(seconds: i64) -> String {
    let sign = if seconds < 0 { "-" } else { "" };
    format!("{sign}{}", period_text(Duration::from_secs(seconds.unsigned_abs())))
}
