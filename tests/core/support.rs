//! Short names for times and policies.

use std::time::{Duration, Instant};

use ratesluice::{Algorithm, Policy};

pub const DAY: Duration = Duration::from_hours(24);
pub const YEAR: Duration = Duration::from_hours(8_766);

pub const ALGORITHMS: [Algorithm; 6] = [
    Algorithm::TokenBucket,
    Algorithm::LeakyBucket,
    Algorithm::SlidingWindow,
    Algorithm::SlidingLog,
    Algorithm::WeightedWindow,
    Algorithm::FixedWindow,
];

pub const fn ns(n: u64) -> Duration {
    Duration::from_nanos(n)
}

pub const fn ms(n: u64) -> Duration {
    Duration::from_millis(n)
}

pub const fn secs(n: u64) -> Duration {
    Duration::from_secs(n)
}

#[track_caller]
pub fn policy(text: &str) -> Policy {
    text.parse().unwrap()
}

/// How many seeds a property test tries: `usual`, times `RATESLUICE_EFFORT` if that is set.
pub fn cases(usual: u64) -> u64 {
    usual
        * std::env::var("RATESLUICE_EFFORT")
            .map_or(1, |factor| factor.parse().expect("RATESLUICE_EFFORT"))
}

/// Waits for another thread to bring `condition` about, for as long as a loaded machine could need.
#[track_caller]
pub fn eventually(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < secs(60), "gave up waiting until {what}");
        std::thread::sleep(ms(1));
    }
}
