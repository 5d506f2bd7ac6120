//! The range of each algorithm. Their arithmetic relies on these limits to rule out overflow.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::definition::offset_text;
use super::error::refuse;
use super::rate::{DAY, period_text};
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
            self.validate_period(BUCKET_PERIODS)?;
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

    fn validate_bucket(&self) -> Result<(), PolicyError> {
        let Policy { algorithm, rate, limit, .. } = *self;
        let (count, period) = (u128::from(rate.count()), rate.period().as_nanos());
        if count == 0 {
            if algorithm == Algorithm::LeakyBucket {
                refuse!(
                    "the rate of a {algorithm} must not be zero: at {rate} it would never drain"
                );
            }
            if limit > MAX_BURST_WITHOUT_REFILL {
                refuse!(
                    "the burst at a zero rate is at most {MAX_BURST_WITHOUT_REFILL}, not {limit}"
                );
            }
            return Ok(());
        }
        if count * Duration::from_secs(1).as_nanos() > MAX_BUCKET_RATE_PER_SECOND * period {
            refuse!(
                "the rate of a {algorithm} is at most {MAX_BUCKET_RATE_PER_SECOND}/s, not {rate}"
            );
        }
        let max_limit = HORIZON.as_nanos() * count / period;
        if u128::from(limit) > max_limit {
            let (name, horizon) = (algorithm.parameter().unwrap_or_default(), period_text(HORIZON));
            refuse!(
                "the {name} at {rate} is at most {max_limit} (what {horizon} allows), not {limit}"
            );
        }
        Ok(())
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
