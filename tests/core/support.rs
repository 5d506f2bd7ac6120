//! Short names for times and policies.

use std::time::{Duration, Instant};

use ratesluice::Policy;

pub const DAY: Duration = secs(24 * 3_600);
pub const YEAR: Duration = secs(8_766 * 3_600);

pub const fn ns(n: u64) -> Duration {
    Duration::from_nanos(n)
}

pub fn long_ns(n: u128) -> Duration {
    Duration::new((n / 1_000_000_000).try_into().unwrap(), (n % 1_000_000_000) as u32)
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
