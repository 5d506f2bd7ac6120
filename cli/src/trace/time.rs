//! Finding a trace's time column, and reading its cells as nanoseconds.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use crate::input::column::{self, Column};
use crate::input::date::{self, Moment};
use crate::input::number::{self, DecimalMark};
use crate::input::unit::SECOND;

/// Headings that mean the time of arrival. `request_time` and `elapsed` are usually durations.
const NAMES: &[&str] = &[
    "arrival",
    "arrivaltime",
    "arrivedat",
    "at",
    "createdat",
    "datetime",
    "epoch",
    "eventtime",
    "msec",
    "receivedat",
    "starttime",
    "t",
    "time",
    "timeiso8601",
    "timelocal",
    "timestamp",
    "ts",
    "unixtime",
    "unixtimestamp",
];

/// The years 2001 to 2049. A number that falls in them under some unit is taken for Unix time.
const UNIX_NANOS: Range<i64> = 1_000_000_000_000_000_000..2_500_000_000_000_000_000;

/// 1 January 1980. No trace's own clock has run for ten years at its first request, so from here
/// on a number of a stated unit is Unix time too.
const EARLIEST_UNIX_NANOS: i64 = 315_532_800 * SECOND as i64;

pub fn has_time_name(column: &Column) -> bool {
    NAMES.contains(&column.stem().as_str())
}

/// The column that plainly holds the time, or the two that hold the date and the time of day.
pub fn find(columns: &[Column]) -> Result<Vec<usize>> {
    let first = |column: &Column| column.samples.first().cloned().unwrap_or_default();
    let is_moment = |text: &str| Moment::parse(text).is_some();
    if let (Ok(date), Ok(time)) = (column::find(columns, "date"), column::find(columns, "time"))
        && is_moment(&format!("{} {}", first(&columns[date]), first(&columns[time])))
    {
        return Ok(vec![date, time]);
    }
    let mut found = column::positions(columns, |column| {
        columns.len() == 1 || has_time_name(column) || is_moment(&first(column))
    });
    if found.iter().any(|&index| !columns[index].is_late) {
        found.retain(|&index| !columns[index].is_late);
    }
    match found.len() {
        1 => Ok(found),
        0 => bail!("pass --time to say which column is the time: {}", column::list(columns)),
        _ => bail!("pass --time to choose between {}", column::list_at(columns, &found)),
    }
}

/// Reads every cell of a time column the way it read the first.
pub struct TimeReader {
    /// The nanoseconds in a number's unit, if that was stated.
    unit: Option<u64>,
    pattern: Option<String>,
    decimal_mark: Option<DecimalMark>,
    notation: Option<Notation>,
}

#[derive(Clone, Copy)]
enum Notation {
    Number { unit: u64 },
    UnixTime { unit: u64 },
    Date { has_zone: bool, likely_pattern: Option<&'static str> },
}

impl TimeReader {
    pub fn new(
        unit: Option<u64>,
        pattern: Option<String>,
        decimal_mark: Option<DecimalMark>,
    ) -> TimeReader {
        TimeReader { unit, pattern, decimal_mark, notation: None }
    }

    pub fn read(&mut self, text: &str) -> Result<i64> {
        ensure!(!text.is_empty(), "the cell is empty");
        let notation = match self.notation {
            Some(notation) => notation,
            None => *self.notation.insert(self.notation_of(text)?),
        };
        match notation {
            Notation::Number { unit } => self.number(text, unit),
            Notation::UnixTime { unit } => {
                let nanos = self.number(text, unit)?;
                ensure!(
                    UNIX_NANOS.contains(&nanos),
                    "{text:?} is not a Unix time like the first row's; if none is, pass --time-unit"
                );
                Ok(nanos)
            }
            Notation::Date { has_zone, likely_pattern } => {
                let moment = self.moment(text, likely_pattern)?;
                ensure!(
                    moment.has_zone() == has_zone,
                    "{text:?} cannot be compared with the first row: only one has a time zone"
                );
                moment.unix_nanos()
            }
        }
    }

    /// Whether the earliest time that it read is a date, and not a count from some other zero.
    pub fn is_date(&self, earliest: i64) -> bool {
        !matches!(self.notation, Some(Notation::Number { .. })) || earliest >= EARLIEST_UNIX_NANOS
    }

    fn notation_of(&self, text: &str) -> Result<Notation> {
        if self.pattern.is_some() || !number::is_number(text) {
            return Ok(Notation::Date {
                has_zone: self.moment(text, None)?.has_zone(),
                likely_pattern: date::pattern_of(text),
            });
        }
        if let Some(unit) = self.unit {
            return Ok(Notation::Number { unit });
        }
        let is_unix =
            |&unit: &u64| self.number(text, unit).is_ok_and(|at| UNIX_NANOS.contains(&at));
        match [SECOND, 1_000_000, 1_000, 1].into_iter().find(is_unix) {
            Some(unit) => Ok(Notation::UnixTime { unit }),
            None => bail!("{text:?} has no unit: pass --time-unit s, ms, us or ns"),
        }
    }

    fn number(&self, text: &str, unit: u64) -> Result<i64> {
        let nanos = match text.parse::<i64>() {
            Ok(whole) => whole.checked_mul(unit as i64),
            Err(_) => number::parse(text, self.decimal_mark)?
                .checked_mul(Decimal::from(unit))
                .and_then(|nanos| nanos.round().to_i64()),
        };
        nanos.with_context(|| format!("{text:?} is over 292 years: check --time-unit"))
    }

    fn moment(&self, text: &str, likely_pattern: Option<&str>) -> Result<Moment> {
        if let Some(pattern) = &self.pattern {
            return Moment::parse_as(pattern, text)
                .with_context(|| format!("{text:?} does not fit --time-format"));
        }
        let likely = likely_pattern.and_then(|pattern| Moment::parse_as(pattern, text).ok());
        likely.or_else(|| Moment::parse(text)).with_context(|| {
            format!(
                "{text:?} is not a date and time like 2024-01-31T09:30:00; for another \
                 spelling pass --time-format, such as '%d/%m/%Y %H:%M:%S%.f'"
            )
        })
    }
}
