//! Dates with a time of day, in the spellings that have only one meaning.

use anyhow::{Context, Result};
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

/// The spellings known besides ISO 8601. `01/02/2024` is not among them: it has two meanings.
const PATTERNS: &[&str] = &[
    "%d/%b/%Y:%H:%M:%S%.f %z",
    "%d/%b/%Y:%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f %z",
    "%Y-%m-%d %H:%M:%S%.f %:z",
    "%Y-%m-%d %H:%M:%S%.f UTC",
    "%Y/%m/%d %H:%M:%S%.f",
    "%d.%m.%Y %H:%M:%S%.f",
    "%d %b %Y %H:%M:%S%.f",
    "%d-%b-%Y %H:%M:%S%.f",
    "%a, %d %b %Y %H:%M:%S GMT",
];

/// A date and time, as written.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    civil: DateTime,
    offset: Option<Offset>,
}

impl Moment {
    /// Reads ISO 8601, or one of the other known spellings.
    pub fn parse(text: &str) -> Option<Moment> {
        Moment::parse_iso(text).or_else(|| Moment::parse_as(pattern_of(text)?, text).ok())
    }

    /// Reads the spelling that a `strptime` pattern describes.
    pub fn parse_as(pattern: &str, text: &str) -> Result<Moment, jiff::Error> {
        let parts = strtime::parse(pattern, text)?;
        Ok(match parts.timestamp() {
            Some(timestamp) => {
                Moment { civil: Offset::UTC.to_datetime(timestamp), offset: Some(Offset::UTC) }
            }
            None => Moment { civil: parts.to_datetime()?, offset: parts.offset() },
        })
    }

    fn parse_iso(text: &str) -> Option<Moment> {
        let pieces = Pieces::parse(text).ok()?;
        Some(Moment {
            civil: pieces.date().to_datetime(pieces.time()?),
            offset: pieces.to_numeric_offset(),
        })
    }

    pub fn has_zone(self) -> bool {
        self.offset.is_some()
    }

    /// Nanoseconds since 1970. A time with no zone counts as UTC.
    #[inline]
    pub fn unix_nanos(self) -> Result<i64> {
        let timestamp = self.offset.unwrap_or(Offset::UTC).to_timestamp(self.civil)?;
        let nanos = i64::try_from(timestamp.as_nanosecond()).ok();
        nanos.with_context(|| format!("{} is outside the years 1678 to 2261", self.civil))
    }
}

/// The known pattern that fits the text.
pub fn pattern_of(text: &str) -> Option<&'static str> {
    let mut patterns = PATTERNS.iter().copied();
    patterns.find(|pattern| Moment::parse_as(pattern, text).is_ok())
}
