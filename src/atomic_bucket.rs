//! A bucket that is its word and nothing else. The rule and the time come with each call.

use std::time::Duration;

use crate::algorithm::{BareRule, Request, Turn, Word};
use crate::denied::Denied;
use crate::policy::{Policy, PolicyError, Rate};
use crate::sync::{Acquire, AtomicU64};

/// The rate and size of an [`AtomicBucket`], made ready to compute with. Any number of buckets can share one.
///
/// ```
/// use ratesluice::{BucketRule, Policy, Rate};
///
/// const GATE: BucketRule = BucketRule::token_bucket(Rate::per_second(50), 20);
/// let from_config: Policy = "token-bucket 50/s burst 20".parse()?;
/// assert_eq!(BucketRule::try_from(from_config), Ok(GATE));
/// # Ok::<(), ratesluice::PolicyError>(())
/// ```
///
/// A constant that is invalid does not compile:
///
/// ```compile_fail,E0080
/// # use ratesluice::{BucketRule, Rate};
/// const NEVER_DRAINS: BucketRule = BucketRule::leaky_bucket(Rate::per_second(0), 20);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BucketRule(BareRule);

impl BucketRule {
    /// See [`Policy::token_bucket`].
    ///
    /// # Panics
    /// If that policy is [invalid](Policy::validate). `try_from` returns the error instead.
    #[track_caller]
    pub const fn token_bucket(rate: Rate, burst: u64) -> BucketRule {
        BucketRule::new(Policy::token_bucket(rate, burst))
    }

    /// See [`Policy::leaky_bucket`].
    ///
    /// # Panics
    /// If that policy is [invalid](Policy::validate). `try_from` returns the error instead.
    #[track_caller]
    pub const fn leaky_bucket(rate: Rate, capacity: u64) -> BucketRule {
        BucketRule::new(Policy::leaky_bucket(rate, capacity))
    }

    #[track_caller]
    const fn new(policy: Policy) -> BucketRule {
        if let Some(fault) = policy.bucket_fault() {
            panic!("{}", fault.summary());
        }
        BucketRule(BareRule::new(policy))
    }
}

impl TryFrom<Policy> for BucketRule {
    type Error = PolicyError;

    fn try_from(policy: Policy) -> Result<BucketRule, PolicyError> {
        if !policy.algorithm().is_bucket() {
            return Err(PolicyError::new(format!(
                "`{policy}` does not fit in one word: an AtomicBucket needs a token-bucket or a leaky-bucket"
            )));
        }
        policy.validate().map(|()| BucketRule::new(policy))
    }
}

/// A token or leaky bucket in eight bytes, for a field or a `static`. It never locks or allocates, and
/// decides exactly as a [`Limiter`](crate::Limiter) does.
///
/// ```
/// use ratesluice::{AtomicBucket, BucketRule, Rate};
/// use std::time::Duration;
///
/// const RULE: BucketRule = BucketRule::token_bucket(Rate::per_second(4), 2);
/// static WARNINGS: AtomicBucket = AtomicBucket::new();
///
/// let now = Duration::from_secs(1_800_000_000);
/// WARNINGS.try_acquire(&RULE, 2, now)?;
/// let denied = WARNINGS.try_acquire(&RULE, 1, now).unwrap_err();
/// assert_eq!(denied.retry_after(), Some(Duration::from_millis(250)));
/// # Ok::<(), ratesluice::Denied>(())
/// ```
///
/// The word has a meaning only under its rule, so a bucket must keep to one.
///
/// # Time
/// `now` is the time since any fixed zero: a packet's timestamp, or [`Clock::now`](crate::Clock::now) read
/// once for many calls. A stale one adds nothing, but one from the future shuts the bucket until then.
///
/// Up to a rate of 2 × 10⁹/s it may be 126 years, so Unix time will do; at the top rate, 26 years. Past
/// that the bucket stops refilling, and its refusals have no `retry_after`.
///
/// # Between processes
/// It has the layout of one `AtomicU64`, and zero bits are a new bucket, so it can live in shared memory.
/// The processes must run the same release of this crate with the same rule, and agree on `now`. Unix time or
/// `CLOCK_MONOTONIC` will do. `Clock::now` will not, since its zero is each process's own.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct AtomicBucket(AtomicU64);

impl AtomicBucket {
    /// A bucket of which nothing is used.
    #[cfg(not(ratesluice_loom))]
    pub const fn new() -> AtomicBucket {
        AtomicBucket(AtomicU64::new(0))
    }

    /// Charges `cost` if its turn is `now`.
    #[inline]
    pub fn try_acquire(&self, rule: &BucketRule, cost: u64, now: Duration) -> Result<(), Denied> {
        self.decide(rule, Request::exactly(cost), now).map(drop)
    }

    /// [`try_acquire`](AtomicBucket::try_acquire) with no atomic instruction, for a bucket that one thread owns.
    #[inline]
    pub fn try_acquire_mut(
        &mut self,
        rule: &BucketRule,
        cost: u64,
        now: Duration,
    ) -> Result<(), Denied> {
        let answer = rule.0.decide(Word::locked(&self.0), now.into(), Request::exactly(cost));
        answer.expect("no race can spoil a write through `&mut`").map(drop)
    }

    /// Books the earliest turn, if it is at most `max_wait` away, and returns its delay from `now`. The
    /// caller does the waiting.
    #[inline]
    pub fn reserve(
        &self,
        rule: &BucketRule,
        cost: u64,
        max_wait: Duration,
        now: Duration,
    ) -> Result<Duration, Denied> {
        let request = Request { max_wait: max_wait.into(), ..Request::exactly(cost) };
        self.decide(rule, request, now).map(|turn| turn.delay.into())
    }

    /// The largest cost that [`try_acquire`](AtomicBucket::try_acquire) would grant at `now`.
    #[inline]
    pub fn available(&self, rule: &BucketRule, now: Duration) -> u64 {
        rule.0.available(self.word(), now.into())
    }

    #[inline]
    fn word(&self) -> Word<'_> {
        Word::shared(&self.0, self.0.load(Acquire))
    }

    #[inline]
    fn decide(&self, rule: &BucketRule, request: Request, now: Duration) -> Result<Turn, Denied> {
        loop {
            if let Ok(answer) = rule.0.decide(self.word(), now.into(), request) {
                return answer;
            }
        }
    }
}
