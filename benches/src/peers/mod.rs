//! The limiters that ours is compared with, each set up as its own documentation shows.

pub mod mutex;

use std::num::NonZeroU32;
use std::thread;
use std::time::Duration;

use governor::clock::QuantaUpkeepClock;
use governor::{Quota, RateLimiter};
use ratelimit::Ratelimiter;

use crate::harness::{Path, Side, Subject};
use crate::policies::DAY;

/// The fastest rate that governor can express.
const MAX_PER_SECOND: u32 = 1_000_000_000;

pub fn nonzero(count: u32) -> NonZeroU32 {
    NonZeroU32::new(count).expect("a count above zero")
}

/// A quota whose every answer is `path`, after one first call.
pub fn quota(path: Path) -> Quota {
    match path {
        Path::Deny => Quota::with_period(DAY).expect("a period above zero"),
        _ => Quota::per_second(nonzero(MAX_PER_SECOND)),
    }
}

pub fn governor(path: Path) -> Side {
    Side::new("governor", move || {
        let limiter = RateLimiter::direct(quota(path));
        limiter.check().expect("a first call");
        Subject::new(path, limiter, |limiter, _| limiter.check().is_ok())
    })
}

pub fn governor_upkeep(path: Path, tick: Duration) -> Side {
    Side::new("governor, upkeep clock", move || {
        let clock = QuantaUpkeepClock::from_interval(tick).expect("the only upkeep thread");
        // This clock leaps at its thread's first tick, which would refill the bucket.
        thread::sleep(20 * tick);
        let limiter = RateLimiter::direct_with_clock(quota(path), clock);
        limiter.check().expect("a first call");
        Subject::new(path, limiter, |limiter, _| limiter.check().is_ok())
    })
}

pub fn ratelimit(path: Path) -> Side {
    Side::new("ratelimit", move || {
        let rate = u64::from(MAX_PER_SECOND);
        let builder = match path {
            Path::Deny => Ratelimiter::builder(1).period(DAY),
            _ => Ratelimiter::builder(rate).initial_available(rate),
        };
        let limiter = builder.build().expect("a valid rate");
        Subject::new(path, limiter, |limiter, _| limiter.try_wait().is_ok())
    })
}
