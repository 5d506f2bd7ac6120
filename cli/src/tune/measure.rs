//! A load test's numbers, with the units that stand in its headings and cells.

use anyhow::{Context, Result, ensure};

use crate::input::column::{Column, words};
use crate::input::number::{self, DecimalMark};
use crate::input::unit::{self, SECOND};
use crate::input::{Row, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Load,
    Throughput,
    Latency,
}

/// Reads one column's cells into a common unit: nanoseconds for latency, and else per second.
pub struct Measure {
    role: Role,
    index: usize,
    pub name: String,
    heading: Unit,
    decimal_mark: Option<DecimalMark>,
    /// Whether the first cell had a unit of time, its own or the heading's.
    pub has_unit: Option<bool>,
}

impl Measure {
    pub fn new(
        role: Role,
        index: usize,
        column: &Column,
        decimal_mark: Option<DecimalMark>,
    ) -> Measure {
        let heading = match role {
            Role::Latency => Unit { thousands: false, nanos: latency_unit(&column.words) },
            _ => Unit::of_rate(&column.words),
        };
        let name = column.name.clone();
        Measure { role, index, name, heading, decimal_mark, has_unit: None }
    }

    /// The row's value, or `None` if the load generator had none to give.
    pub fn read(&mut self, row: &dyn Row) -> Result<Option<f64>> {
        let value = row.cell(self.index).and_then(|cell| match &*cell {
            b"N/A" | b"n/a" | b"NA" => Ok(None),
            cell => self.parse(&text(cell)).map(Some),
        });
        value.with_context(|| format!("column {:?}", self.name))
    }

    fn parse(&mut self, cell: &str) -> Result<f64> {
        let (digits, suffix) = number::split_unit(cell);
        let value = number::parse(digits, self.decimal_mark)?.as_f64();
        ensure!(value >= 0.0, "{cell:?} is negative");

        let words = words(suffix);
        let own = match (self.role, &words[..]) {
            (_, []) if suffix.is_empty() => Some(self.heading),
            (Role::Latency, [word]) => {
                unit::nanos(word).map(|nanos| Unit { thousands: false, nanos: Some(nanos) })
            }
            (Role::Latency, _) | (_, []) => None,
            _ => words
                .iter()
                .all(|word| Unit::is_rate_word(word, &words))
                .then(|| Unit::of_rate(&words)),
        };
        let own = own.with_context(|| format!("{cell:?} has an unknown unit"))?;
        let nanos = own.nanos.or(self.heading.nanos);
        if self.role == Role::Latency {
            let first_has_unit = *self.has_unit.get_or_insert(nanos.is_some());
            ensure!(
                first_has_unit == nanos.is_some(),
                "{cell:?} cannot be compared with the first row: only one has a unit"
            );
            return Ok(value * nanos.unwrap_or(1) as f64);
        }
        let count = if own.thousands { value * 1e3 } else { value };
        Ok(count * SECOND as f64 / nanos.unwrap_or(SECOND) as f64)
    }
}

/// In `latency min`, the word is a minimum.
fn latency_unit(words: &[String]) -> Option<u64> {
    words.iter().filter_map(|word| unit::nanos(word)).rfind(|&nanos| nanos <= SECOND)
}

#[derive(Clone, Copy)]
struct Unit {
    thousands: bool,
    /// The duration that is counted, or counted over.
    nanos: Option<u64>,
}

impl Unit {
    /// From words such as `k req per min`, or `krps`.
    fn of_rate(words: &[String]) -> Unit {
        let per =
            words.windows(2).filter(|pair| pair[0] == "per").find_map(|pair| unit::nanos(&pair[1]));
        let is_kilo = |word: &String| {
            word.strip_prefix('k').is_some_and(|rest| rest.is_empty() || unit::is_unit(rest))
        };
        Unit {
            thousands: words.iter().any(is_kilo),
            nanos: per.or_else(|| words.iter().find_map(|word| unit::rate_nanos(word))),
        }
    }

    /// A unit of time counts only after `per`: the `M` of `1.2M` is not a minute.
    fn is_rate_word(word: &str, words: &[String]) -> bool {
        match unit::nanos(word) {
            Some(_) => words.windows(2).any(|pair| pair[0] == "per" && pair[1] == word),
            None => unit::is_unit(word),
        }
    }
}
