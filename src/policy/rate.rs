//! A count per period.

use std::fmt;
use std::time::Duration;

pub(super) const SECOND: u128 = 1_000_000_000;
pub(super) const DAY: Duration = Duration::from_secs(86_400);

/// A unit of time in a rate's text.
pub(super) struct Unit {
    pub(super) symbol: &'static str,
    pub(super) nanos: u128,
    /// The other spellings that parsing takes, in the singular.
    pub(super) aliases: &'static [&'static str],
}

/// Every unit, longest first.
#[rustfmt::skip]
pub(super) const UNITS: [Unit; 7] = [
    Unit { symbol: "day", nanos: 86_400 * SECOND, aliases: &["d"] },
    Unit { symbol: "h", nanos: 3_600 * SECOND, aliases: &["hr", "hour"] },
    Unit { symbol: "min", nanos: 60 * SECOND, aliases: &["minute"] },
    Unit { symbol: "s", nanos: SECOND, aliases: &["sec", "second"] },
    Unit { symbol: "ms", nanos: 1_000_000, aliases: &["msec", "milli", "millisecond"] },
    // The micro sign and the Greek letter look alike, and keyboards give either.
    Unit { symbol: "us", nanos: 1_000, aliases: &["\u{b5}s", "\u{3bc}s", "usec", "micro", "microsecond"] },
    Unit { symbol: "ns", nanos: 1, aliases: &["nsec", "nano", "nanosecond"] },
];

/// A count per period, such as 30 a minute.
///
/// The two parts are kept as given, so `60/min` does not equal `1/s`: a window lets the first pass
/// all at once.
///
/// ```
/// use ratesluice::Rate;
/// use std::time::Duration;
///
/// assert_eq!("100 per minute".parse(), Ok(Rate::per_minute(100)));
/// assert_eq!(Rate::new(5, Duration::from_secs(10)).to_string(), "5/10s");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    count: u64,
    period: Duration,
}

impl Rate {
    /// `n` per `period`. The limits on both depend on the algorithm: see
    /// [`Policy::validate`](crate::Policy::validate).
    pub const fn new(n: u64, period: Duration) -> Rate {
        Rate { count: n, period }
    }

    /// `n` a second.
    pub const fn per_second(n: u64) -> Rate {
        Rate::new(n, Duration::from_secs(1))
    }

    /// `n` a minute.
    pub const fn per_minute(n: u64) -> Rate {
        Rate::new(n, Duration::from_secs(60))
    }

    /// `n` an hour.
    pub const fn per_hour(n: u64) -> Rate {
        Rate::new(n, Duration::from_secs(3_600))
    }

    /// `n` in 24 hours.
    pub const fn per_day(n: u64) -> Rate {
        Rate::new(n, DAY)
    }

    /// How much one period allows.
    pub const fn count(&self) -> u64 {
        self.count
    }

    /// The time in which [`count`](Rate::count) is allowed.
    pub const fn period(&self) -> Duration {
        self.period
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.count;
        f.pad(&match in_whole_units(self.period) {
            (1, unit) => format!("{count}/{unit}"),
            (length, unit) => format!("{count}/{length}{unit}"),
        })
    }
}

/// `period` as text, such as `90s`.
pub(crate) fn period_text(period: Duration) -> String {
    let (length, unit) = in_whole_units(period);
    format!("{length}{unit}")
}

/// `period` in the longest unit that divides it.
fn in_whole_units(period: Duration) -> (u128, &'static str) {
    let nanos = period.as_nanos();
    UNITS
        .iter()
        .find(|unit| nanos >= unit.nanos && nanos.is_multiple_of(unit.nanos))
        .map_or((0, "s"), |unit| (nanos / unit.nanos, unit.symbol))
}
