//! Seeded inputs from the whole supported range, with extra weight on its ends and on everyday
//! values.

use std::time::Duration;

use fastrand::Rng;
use ratesluice::{Algorithm, Policy, Rate};

use crate::support::{DAY, YEAR, long_ns, ms, ns, secs};

/// A number up to `max`, every order of magnitude being as likely as any other.
pub fn up_to(rng: &mut Rng, max: u64) -> u64 {
    let scaled = max >> rng.u32(..=max.max(1).ilog2());
    match rng.u8(..10) {
        0 => max,
        1 | 2 => rng.u64(..=max.min(10)),
        3 => rng.u64(..=max),
        _ => rng.u64(..=scaled),
    }
}

pub fn duration(rng: &mut Rng, max: Duration) -> Duration {
    ns(up_to(rng, max.as_nanos().try_into().unwrap()))
}

pub fn assemble(algorithm: Algorithm, rate: Rate, size: u64, slots: u32) -> Policy {
    match algorithm {
        Algorithm::TokenBucket => Policy::token_bucket(rate, size),
        Algorithm::LeakyBucket => Policy::leaky_bucket(rate, size),
        Algorithm::SlidingWindow => Policy::sliding_window_with_slots(rate, slots),
        Algorithm::SlidingLog => Policy::sliding_log(rate),
        Algorithm::WeightedWindow => Policy::weighted_window(rate),
        Algorithm::FixedWindow => Policy::fixed_window(rate),
    }
}

pub fn policy(rng: &mut Rng, algorithm: Algorithm) -> Policy {
    let period = if rng.bool() {
        rng.choice([ms(1), secs(1), secs(7), secs(60), DAY, DAY * 366]).unwrap()
    } else {
        duration(rng, DAY * 366).max(ms(1))
    };
    let slots = if rng.bool() { 60 } else { up_to(rng, 3_600).max(1) as u32 };
    with_shape(rng, algorithm, period, slots)
}

/// A policy that may replace `current`.
pub fn successor(rng: &mut Rng, current: Policy) -> Policy {
    if is_bucket(current.algorithm()) && rng.bool() {
        return policy(rng, current.algorithm());
    }
    with_shape(rng, current.algorithm(), current.rate().period(), current.slots().unwrap_or(0))
}

pub fn is_bucket(algorithm: Algorithm) -> bool {
    matches!(algorithm, Algorithm::TokenBucket | Algorithm::LeakyBucket)
}

fn with_shape(rng: &mut Rng, algorithm: Algorithm, period: Duration, slots: u32) -> Policy {
    if !is_bucket(algorithm) {
        return assemble(algorithm, Rate::new(up_to(rng, u32::MAX.into()), period), 0, slots);
    }
    let fastest = (period.as_nanos() * 25 / 2) as u64;
    let count = up_to(rng, fastest).max(u64::from(algorithm == Algorithm::LeakyBucket));
    let largest = match count {
        0 => 1 << 62,
        _ => ((YEAR * 10).as_nanos() * u128::from(count) / period.as_nanos()) as u64,
    };
    assemble(algorithm, Rate::new(count, period), up_to(rng, largest), 0)
}

/// Mostly a cost that can pass; now and then zero, or one too many.
pub fn cost(rng: &mut Rng, policy: Policy) -> u64 {
    match rng.u8(..16) {
        0 => 0,
        1 => policy.limit() + 1,
        2..=6 => rng.u64(..=policy.limit()).max(1),
        _ => up_to(rng, policy.limit()).max(1),
    }
}

/// The time in which the policy forgets a full load.
fn memory(policy: Policy) -> Duration {
    let rate = policy.rate();
    if !is_bucket(policy.algorithm()) || rate.count() == 0 {
        return rate.period();
    }
    long_ns((rate.period().as_nanos() * u128::from(policy.limit())).div_ceil(rate.count().into()))
}

/// A time that is mostly on the policy's own scale, and now and then far beyond it.
pub fn interval(rng: &mut Rng, policy: Policy) -> Duration {
    let memory = memory(policy);
    match rng.u8(..20) {
        0 => duration(rng, YEAR * 100),
        // Where a slot number of 16, 24 or 32 bits comes round again.
        1 => {
            let slot =
                policy.rate().period().as_secs_f64() / f64::from(policy.slots().unwrap_or(1));
            Duration::from_secs_f64(slot * 2f64.powi(rng.choice([16, 24, 31, 32]).unwrap()))
                .min(YEAR * 100)
        }
        2 | 3 => memory * rng.u32(1..4),
        4..=11 => memory.mul_f64(rng.f64()),
        _ => duration(rng, memory),
    }
}

/// How long a limiter with this policy is promised to stay right.
pub fn lifetime(policy: Policy) -> Duration {
    let above_one_a_nanosecond =
        u128::from(policy.rate().count()) > policy.rate().period().as_nanos();
    if is_bucket(policy.algorithm()) && above_one_a_nanosecond { YEAR * 20 } else { YEAR * 100 }
}
