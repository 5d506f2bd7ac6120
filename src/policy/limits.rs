//! The range of each algorithm. Their arithmetic relies on these limits to rule out overflow.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::definition::offset_text;
use super::error::refuse;
use super::rate::{DAY, SECOND, period_text};
use super::{Algorithm, Policy, PolicyError};

/// How far ahead debt, pauses and reservations reach: ten years, however many of them are leap
/// years.
pub(crate) const HORIZON: Duration = DAY.saturating_mul(3_660);

const BUCKET_PERIODS: RangeInclusive<Duration> =
    Duration::from_nanos(1)..=DAY.saturating_mul(36_600);
const MAX_BUCKET_RATE_PER_SECOND: u128 = 12_500_000_000;
const MAX_BURST_WITHOUT_REFILL: u64 = 1 << 62;

const WINDOW_PERIODS: RangeInclusive<Duration> = Duration::from_millis(1)..=DAY.saturating_mul(366);
const MAX_WINDOW_COUNT: u64 = u32::MAX as u64;
const MAX_SLOTS: u32 = 3_600;

/// Why a bucket is out of range. A `const fn` can tell that, but cannot write the message.
#[derive(Clone, Copy)]
pub(crate) enum BucketFault {
    Period,
    NeverDrains,
    TooFast,
    /// With the largest size at its rate.
    TooLarge(u64),
}

impl BucketFault {
    pub(crate) const fn summary(self) -> &'static str {
        match self {
            BucketFault::Period => "the period of a bucket is from 1ns to 36600day",
            BucketFault::NeverDrains => "the rate of a leaky-bucket must not be zero",
            BucketFault::TooFast => "the rate of a bucket is at most 12500000000/s",
            BucketFault::TooLarge(_) => "the burst or capacity is more than 3660day of the rate",
        }
    }
}

impl Policy {
    /// Checks that the policy is within its algorithm's range.
    ///
    /// | algorithm | period | limits |
    /// |---|---|---|
    /// | buckets | 1 ns to 36,600 days | at most 1.25 × 10¹⁰/s; the burst or capacity takes at most 3,660 days at that rate |
    /// | windows and the log | 1 ms to 366 days | `n` at most 2³² − 1; 1 to 3,600 slots |
    ///
    /// A zero `n` is valid except in a leaky bucket. A token bucket that never refills holds at
    /// most 2⁶².
    ///
    /// ```
    /// use ratesluice::{Policy, Rate};
    ///
    /// let error = Policy::sliding_window_with_slots(Rate::per_hour(5), 0).validate().unwrap_err();
    /// assert_eq!(error.to_string(), "a sliding-window has 1 to 3600 slots, not 0");
    /// ```
    pub fn validate(&self) -> Result<(), PolicyError> {
        self.validate_offset()?;
        if self.algorithm.is_bucket() {
            self.validate_bucket()
        } else {
            self.validate_period(WINDOW_PERIODS)?;
            self.validate_window()
        }
    }

    /// Checks that a store which runs this policy can change to `to`: `to` is
    /// [valid](Policy::validate), and keeps the algorithm and a window's period, slots and offset.
    ///
    /// ```
    /// use ratesluice::{Policy, Rate};
    ///
    /// let current = Policy::fixed_window(Rate::per_minute(60));
    /// assert!(current.check_change(Policy::fixed_window(Rate::per_minute(90))).is_ok());
    /// assert!(current.check_change(Policy::fixed_window(Rate::per_second(1))).is_err());
    /// ```
    pub fn check_change(self, to: Policy) -> Result<(), PolicyError> {
        to.validate()?;
        let fixed_part = if self.algorithm != to.algorithm {
            "algorithm"
        } else if !self.algorithm.is_bucket()
            && (self.rate.period(), self.monthly) != (to.rate.period(), to.monthly)
        {
            "period"
        } else if self.offset() != to.offset() {
            "offset"
        } else if self.slots() != to.slots() {
            "slots"
        } else {
            return Ok(());
        };
        refuse!(
            "a running limiter cannot change its {fixed_part}: `{self}` to `{to}` needs a new one"
        )
    }

    fn validate_offset(&self) -> Result<(), PolicyError> {
        let algorithm = self.algorithm;
        let most = if self.monthly { DAY * 28 } else { self.rate.period() };
        match self.offset().unsigned_abs() {
            0 => Ok(()),
            _ if algorithm != Algorithm::FixedWindow => {
                refuse!("a {algorithm} takes no offset: only a fixed-window follows the calendar")
            }
            seconds if Duration::from_secs(seconds) >= most => {
                let offset = offset_text(self.offset());
                refuse!(
                    "the offset must be shorter than {}, and {offset} is not",
                    period_text(most)
                )
            }
            _ => Ok(()),
        }
    }

    fn validate_period(&self, range: RangeInclusive<Duration>) -> Result<(), PolicyError> {
        let (algorithm, period) = (self.algorithm, self.rate.period());
        if period.is_zero() {
            refuse!("the period of `{}` must not be zero", self.rate);
        }
        if !range.contains(&period) {
            let [min, max, period] = [*range.start(), *range.end(), period].map(period_text);
            refuse!("the period of a {algorithm} is from {min} to {max}, not {period}");
        }
        Ok(())
    }

    pub(crate) const fn bucket_fault(&self) -> Option<BucketFault> {
        let (count, period) = (self.rate.count() as u128, self.rate.period().as_nanos());
        if period < BUCKET_PERIODS.start().as_nanos() || period > BUCKET_PERIODS.end().as_nanos() {
            return Some(BucketFault::Period);
        } else if count == 0 && self.capacity().is_some() {
            return Some(BucketFault::NeverDrains);
        } else if count * SECOND > MAX_BUCKET_RATE_PER_SECOND * period {
            return Some(BucketFault::TooFast);
        }
        let most = match count {
            0 => MAX_BURST_WITHOUT_REFILL,
            _ => (HORIZON.as_nanos() * count / period) as u64,
        };
        if self.limit > most { Some(BucketFault::TooLarge(most)) } else { None }
    }

    fn validate_bucket(&self) -> Result<(), PolicyError> {
        let Policy { algorithm, rate, limit, .. } = *self;
        match self.bucket_fault() {
            None => Ok(()),
            Some(BucketFault::Period) => self.validate_period(BUCKET_PERIODS),
            Some(BucketFault::NeverDrains) => {
                refuse!(
                    "the rate of a {algorithm} must not be zero: at {rate} it would never drain"
                )
            }
            Some(BucketFault::TooFast) => {
                refuse!(
                    "the rate of a {algorithm} is at most {MAX_BUCKET_RATE_PER_SECOND}/s, not {rate}"
                )
            }
            Some(BucketFault::TooLarge(most)) if rate.count() == 0 => {
                refuse!("the burst at a zero rate is at most {most}, not {limit}")
            }
            Some(BucketFault::TooLarge(most)) => {
                let (name, horizon) =
                    (algorithm.parameter().unwrap_or_default(), period_text(HORIZON));
                refuse!(
                    "the {name} at {rate} is at most {most} (what {horizon} allows), not {limit}"
                )
            }
        }
    }

    fn validate_window(&self) -> Result<(), PolicyError> {
        let Policy { algorithm, limit, .. } = *self;
        if limit > MAX_WINDOW_COUNT {
            refuse!(
                "the count of a {algorithm} is at most {MAX_WINDOW_COUNT} a period, not {limit}"
            );
        }
        match self.slots() {
            Some(1..=MAX_SLOTS) | None => Ok(()),
            Some(slots) => Err(slots_out_of_range(slots.into())),
        }
    }
}

pub(super) fn slots_out_of_range(slots: u64) -> PolicyError {
    PolicyError::new(format!("a sliding-window has 1 to {MAX_SLOTS} slots, not {slots}"))
}
