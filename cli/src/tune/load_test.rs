//! Reading the results of a load test: a row for each run, with its load, throughput and latency.

use anyhow::{Context, Result, bail, ensure};

use super::knee::Run;
use crate::input::column::{self, Column, words};
use crate::input::number::{self, DecimalMark};
use crate::input::unit::{self, SECOND};
use crate::input::{LeftOut, Row, Rows, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Load,
    Throughput,
    Latency,
}

const ROLES: [Role; 3] = [Role::Load, Role::Throughput, Role::Latency];

/// Words in a heading that give a column its role, the surest first. So `target rps` is a load, and
/// a bare `rps` is the throughput unless another column is.
const CLUES: &[(Role, &[&str])] = &[
    (Role::Latency, &["p99", "99", "99th"]),
    (Role::Latency, &["p95", "95", "95th"]),
    (Role::Latency, &["p90", "90", "90th"]),
    (Role::Latency, &["latency", "lat", "responsetime", "rt"]),
    (Role::Latency, &["p50", "50", "50th", "median"]),
    (Role::Load, &["offered", "target", "load"]),
    (Role::Throughput, &["goodput"]),
    (Role::Throughput, &["throughput", "tput", "achieved", "actual", "served", "completedper"]),
    (Role::Load, &["concurrency", "connections", "conns", "clients", "users", "vus"]),
    (
        Role::Throughput,
        &["rps", "qps", "tps", "rpm", "krps", "requestsper", "reqper", "reqsper", "opsper"],
    ),
    (Role::Load, &["rate", "rps", "qps", "threads", "workers"]),
    (Role::Latency, &["mean", "avg", "average", "delay"]),
];

/// Words that mark a column as being about something else, whatever its other words.
const OTHER_MATTERS: &[&str] = &["cpu", "error", "errors", "failed", "stdev", "stddev", "success"];

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "On a load test")]
pub struct LoadTestColumns {
    /// The column of offered load, as a rate or as connections [default: found by its name]
    #[arg(long, value_name = "COLUMN")]
    load: Option<String>,

    /// The column of throughput, per second unless it says otherwise [default: found by its name]
    #[arg(long, value_name = "COLUMN")]
    throughput: Option<String>,

    /// The column of latency [default: found by its name; p99 if there are several]
    #[arg(long, value_name = "COLUMN")]
    latency: Option<String>,
}

pub struct LoadTest {
    pub runs: Vec<Run>,
    pub left_out: LeftOut,
    /// The headings of load, throughput and latency.
    pub names: [String; 3],
    /// Whether latencies are in nanoseconds. If not, the file gave no unit; only ratios matter.
    pub latency_in_nanos: bool,
}

/// Whether the columns are those of a load test rather than of a trace.
pub fn has_throughput(columns: &[Column]) -> bool {
    let mut clues = CLUES.iter().filter(|(role, _)| *role == Role::Throughput);
    clues.any(|(_, clues)| columns.iter().any(|column| mentions(column, clues)))
}

fn mentions(column: &Column, clues: &[&str]) -> bool {
    let pairs = column.words.windows(2).map(<[String]>::concat);
    let terms: Vec<String> = pairs.chain(column.words.clone()).collect();
    let has_any = |wanted: &[&str]| terms.iter().any(|term| wanted.contains(&term.as_str()));
    has_any(clues) && !has_any(OTHER_MATTERS)
}

impl LoadTestColumns {
    fn given(&self) -> [Option<&String>; 3] {
        [&self.load, &self.throughput, &self.latency].map(Option::as_ref)
    }

    pub fn any_given(&self) -> bool {
        self.given().iter().any(Option::is_some)
    }

    /// Whether a heading is one that a load test is expected to have.
    pub fn expects(&self, column: &Column) -> bool {
        CLUES.iter().any(|(_, clues)| mentions(column, clues))
            || self.given().into_iter().flatten().any(|name| column.answers_to(name))
    }

    pub fn read(&self, rows: Rows) -> Result<LoadTest> {
        let found = self.find(rows.columns())?;
        let decimal_mark = rows.decimal_mark(&found);
        let [mut load, mut throughput, mut latency] = ROLES.map(|role| {
            let index = found[role as usize];
            Measure::new(role, index, &rows.columns()[index], decimal_mark)
        });
        let mut runs = Vec::new();
        let left_out = rows.for_each(|row| {
            runs.push(Run {
                load: load.read(row)?,
                throughput: throughput.read(row)?,
                latency: latency.read(row)?,
            });
            Ok(())
        })?;
        ensure!(!runs.is_empty(), left_out.leaves_no("results"));
        Ok(LoadTest {
            runs,
            left_out,
            latency_in_nanos: latency.has_unit == Some(true),
            names: [load.name, throughput.name, latency.name],
        })
    }

    fn find(&self, columns: &[Column]) -> Result<[usize; 3]> {
        let flag = |role: Role| format!("--{role:?}").to_lowercase();
        let mut found = [None; 3];
        for (slot, name) in found.iter_mut().zip(self.given()) {
            *slot = name.map(|name| column::find(columns, name)).transpose()?;
        }
        for &(role, clues) in CLUES {
            let mut fitting = column::positions(columns, |column| mentions(column, clues));
            fitting.retain(|&index| !found.contains(&Some(index)));
            // Of `p99` and `p99.9`, or `latency` and `max latency`, the plainer is meant.
            let length = |&index: &usize| words(&columns[index].name).len();
            let plainest = fitting.iter().map(length).min();
            fitting.retain(|index| role != Role::Latency || Some(length(index)) == plainest);
            match (found[role as usize], &fitting[..]) {
                (Some(_), _) | (None, []) => {}
                (None, &[index]) => found[role as usize] = Some(index),
                _ => bail!(
                    "pass {} to choose between {}",
                    flag(role),
                    column::list_at(columns, &fitting)
                ),
            }
        }
        let [load, throughput, latency] = ROLES.map(|role| {
            found[role as usize].with_context(|| {
                format!("pass {} to choose among {}", flag(role), column::list(columns))
            })
        });
        Ok([load?, throughput?, latency?])
    }
}

/// Reads one column's cells into a common unit: nanoseconds for latency, and else per second.
struct Measure {
    role: Role,
    index: usize,
    name: String,
    heading: Unit,
    decimal_mark: Option<DecimalMark>,
    /// Whether the first cell had a unit of time, its own or the heading's.
    has_unit: Option<bool>,
}

impl Measure {
    fn new(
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

    fn read(&mut self, row: &dyn Row) -> Result<f64> {
        let value = row.cell(self.index).and_then(|cell| self.parse(&text(&cell)));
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
