//! The words that people use for units.

use std::time::Duration;

pub const SECOND: u64 = 1_000_000_000;

/// A duration in nanoseconds, up to 584 years.
pub fn nanos_in(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// The nanoseconds in a unit of time, given in lower case.
pub fn nanos(word: &str) -> Option<u64> {
    Some(match word {
        "ns" | "nsec" | "nano" | "nanos" | "nanoseconds" => 1,
        "us" | "µs" | "μs" | "usec" | "micros" | "microseconds" => 1_000,
        "ms" | "msec" | "millis" | "milliseconds" => 1_000_000,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" => 60 * SECOND,
        "h" | "hr" | "hour" | "hours" => 3_600 * SECOND,
        "day" | "days" => 86_400 * SECOND,
        _ => return None,
    })
}

/// The nanoseconds over which an abbreviation such as `rps` counts.
pub fn rate_nanos(word: &str) -> Option<u64> {
    match word.trim_prefix('k') {
        "rps" | "qps" | "tps" => Some(SECOND),
        "rpm" | "qpm" | "tpm" => Some(60 * SECOND),
        _ => None,
    }
}

/// Whether a word can be part of a unit.
pub fn is_unit(word: &str) -> bool {
    const OTHERS: &[&str] = &[
        "b",
        "bytes",
        "clients",
        "connections",
        "count",
        "in",
        "k",
        "ops",
        "per",
        "r",
        "req",
        "reqs",
        "requests",
        "tokens",
        "users",
        "utc",
        "vus",
    ];
    nanos(word).or(rate_nanos(word)).is_some() || OTHERS.contains(&word)
}
