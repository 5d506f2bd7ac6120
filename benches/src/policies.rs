//! Policies that hold a limiter on one path for as long as it is timed.

use std::time::Duration;

use ratesluice::{Algorithm, Clock, Limiter, Policy, Rate};

use crate::harness::Path;

pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// The most that a window can count.
pub const MAX_COUNT: u64 = u32::MAX as u64;

/// A bucket so slow and so deep that a key stays in debt, yet is never refused.
pub const OWING_PER_SECOND: u32 = 10;
pub const OWING_BURST: u32 = 3_000_000_000;

/// `limit` is a bucket's burst or capacity. A window has no use for it.
pub fn policy(algorithm: Algorithm, rate: Rate, limit: u64) -> Policy {
    match algorithm {
        Algorithm::TokenBucket => Policy::token_bucket(rate, limit),
        Algorithm::LeakyBucket => Policy::leaky_bucket(rate, limit),
        Algorithm::SlidingWindow => Policy::sliding_window(rate),
        Algorithm::SlidingLog => Policy::sliding_log(rate),
        Algorithm::WeightedWindow => Policy::weighted_window(rate),
        Algorithm::FixedWindow => Policy::fixed_window(rate),
    }
}

/// Allows `count` at once, and as many in each `period`.
pub fn per(algorithm: Algorithm, count: u64, period: Duration) -> Policy {
    policy(algorithm, Rate::new(count, period), count)
}

/// Allows more than any machine can ask for.
pub fn roomy(algorithm: Algorithm) -> Policy {
    let period = match algorithm {
        // A log stores every grant for one period.
        Algorithm::SlidingLog => Duration::from_millis(1),
        _ => Duration::from_secs(1),
    };
    per(algorithm, MAX_COUNT, period)
}

/// Remembers a charge of [`OWING_COST`] for hours, and has room for billions more.
pub fn owing(algorithm: Algorithm) -> Policy {
    let rate = match algorithm {
        Algorithm::TokenBucket | Algorithm::LeakyBucket => {
            Rate::per_second(OWING_PER_SECOND.into())
        }
        _ => Rate::new(MAX_COUNT, 30 * DAY),
    };
    policy(algorithm, rate, OWING_BURST.into())
}

/// The first charge of a key under [`owing`].
pub const OWING_COST: u32 = 100_000;

/// Once its limit is spent, refuses for a day or more.
pub fn tight(algorithm: Algorithm) -> Policy {
    per(algorithm, 30, 30 * DAY)
}

/// The policy whose every answer is `path`, once a [`tight`] one is spent.
pub fn for_path(algorithm: Algorithm, path: Path) -> Policy {
    match path {
        Path::Admit => roomy(algorithm),
        Path::Deny => tight(algorithm),
        Path::Mixed => per(algorithm, 100, Duration::from_millis(1)),
    }
}

pub fn limiter(policy: Policy, clock: impl Into<Clock>) -> Limiter {
    let builder = Limiter::builder(policy).clock(clock);
    builder.build().expect("a valid policy")
}

pub fn label(algorithm: Algorithm) -> String {
    algorithm.to_string().replace('-', " ")
}
