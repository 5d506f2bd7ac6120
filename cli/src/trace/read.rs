//! From a file's rows to a trace.

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rust_decimal::prelude::ToPrimitive;

use super::keys::KeyNumbers;
use super::time::{self, TimeReader};
use super::{MAX_SPAN, Request, Trace};
use crate::calendar::Start;
use crate::input::column::{self, Column};
use crate::input::number::{self, DecimalMark};
use crate::input::{Limits, Row, Rows, text, unit};

/// Which columns of a file make a request.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Reading the file")]
pub struct TraceColumns {
    /// The column of arrival times, or DATE+TIME [default: the one that plainly is]
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,

    /// The unit of times that are numbers [default: the header's, or Unix time's]
    #[arg(long, value_name = "UNIT", value_parser = time_unit_parser())]
    time_unit: Option<u64>,

    /// A strptime pattern for dates that are not ISO 8601, such as '%d/%m/%Y %H:%M:%S'
    #[arg(long, value_name = "PATTERN", conflicts_with = "time_unit")]
    time_format: Option<String>,

    /// The columns that add up to a request's cost [default: each costs 1]
    #[arg(long, value_name = "COLUMN[+COLUMN]")]
    cost: Option<String>,

    /// Limit each value of this column separately; in a server's log, `client`
    #[arg(long, value_name = "COLUMN")]
    key: Option<String>,
}

fn time_unit_parser() -> impl TypedValueParser<Value = u64> {
    PossibleValuesParser::new(["s", "ms", "us", "ns"])
        .try_map(|word| unit::nanos(&word).ok_or("not a unit of time"))
}

impl TraceColumns {
    pub fn any_given(&self) -> bool {
        let texts = [&self.time, &self.time_format, &self.cost, &self.key];
        self.time_unit.is_some() || texts.iter().any(|text| text.is_some())
    }

    pub fn time_is_given(&self) -> bool {
        self.time.is_some()
    }

    /// Whether a heading is one that a trace is expected to have.
    pub fn expects(&self, column: &Column) -> bool {
        let mut named = [&self.time, &self.cost, &self.key].into_iter().flatten();
        time::has_time_name(column) || named.any(|names| column.is_among(names))
    }

    pub fn read(&self, mut rows: Rows) -> Result<Trace> {
        let mut reader = self.row_reader(&mut rows)?;
        let mut arrivals = Vec::new();
        let left_out = rows.for_each(|row| {
            if arrivals.len() == arrivals.capacity() {
                // Doubling would claim up to 48 bytes a row.
                let more = arrivals.len() / 4 + 1_024;
                arrivals.try_reserve_exact(more).ok().context("the rows do not fit in memory")?;
            }
            arrivals.push(reader.read(row, arrivals.len() as u32)?);
            Ok(())
        })?;
        let names = reader.key.map(|_| reader.keys.into_names());

        let times = || arrivals.iter().map(|arrival| arrival.time);
        let (first, last) =
            times().min().zip(times().max()).ok_or_else(|| left_out.leaves_no("requests"))?;
        ensure!(last.abs_diff(first) <= MAX_SPAN, "its times span over 100 years");
        let start = if reader.times.is_date(first) { Start::Dated(first) } else { Start::Undated };
        let in_whole_seconds = times().all(|time| time % unit::SECOND as i64 == 0);

        // With the position in the key this is a stable sort that needs no second copy of the rows.
        arrivals.sort_unstable_by_key(|arrival| (arrival.key, arrival.time, arrival.position));
        let ends = arrivals.chunk_by(|a, b| a.key == b.key).scan(0, |end, group| {
            *end += group.len() as u32;
            Some(*end)
        });
        let ends = ends.collect();
        // `collect` reuses the allocation, and shrinking it makes room for a replay's outcomes.
        let requests = arrivals
            .into_iter()
            .map(|arrival| Request { at: arrival.time.abs_diff(first), cost: arrival.cost });
        let mut requests: Vec<Request> = requests.collect();
        requests.shrink_to_fit();
        Ok(Trace { requests, ends, names, start, left_out, in_whole_seconds })
    }

    fn row_reader(&self, rows: &mut Rows) -> Result<RowReader> {
        let key = self.key.as_ref().map(|name| rows.find_optional(name));
        let columns = rows.columns();
        let time = match &self.time {
            Some(names) => column::find_all(columns, names)?,
            None => time::find(columns)?,
        };
        let cost = self.cost.as_ref().map(|names| column::find_all(columns, names));
        let cost = cost.transpose()?.unwrap_or_default();

        let decimal_mark = rows.decimal_mark(&[&time[..], &cost].concat());
        let time_unit = self.time_unit.or(columns[time[0]].time_unit());
        Ok(RowReader {
            names: columns.iter().map(|column| column.name.clone()).collect(),
            time,
            cost,
            key: key.transpose()?,
            decimal_mark,
            times: TimeReader::new(time_unit, self.time_format.clone(), decimal_mark),
            keys: KeyNumbers::default(),
            limits: rows.limits,
        })
    }
}

/// A row, until the rows are sorted. Its 24 bytes are the most that is ever held for one.
struct Arrival {
    time: i64,
    cost: u64,
    key: u32,
    position: u32,
}

struct RowReader {
    names: Vec<String>,
    time: Vec<usize>,
    cost: Vec<usize>,
    key: Option<usize>,
    decimal_mark: Option<DecimalMark>,
    times: TimeReader,
    keys: KeyNumbers,
    limits: Limits,
}

impl RowReader {
    #[inline]
    fn read(&mut self, row: &dyn Row, position: u32) -> Result<Arrival> {
        let time = self.time(row).with_context(|| self.place(self.time[0]))?;
        let mut cost = u64::from(self.cost.is_empty());
        for &column in &self.cost {
            let part = self.cost(row, column).with_context(|| self.place(column))?;
            cost = cost.checked_add(part).context("the costs add up to over 2^64")?;
        }
        let key = match self.key {
            Some(column) => {
                let name = row.get(column).with_context(|| self.place(column))?.unwrap_or_default();
                let key = self.keys.number_of(&name);
                self.limits.check_key_bytes(self.keys.bytes())?;
                key
            }
            None => 0,
        };
        Ok(Arrival { time, cost, key, position })
    }

    fn time(&mut self, row: &dyn Row) -> Result<i64> {
        let mut cell = row.cell(self.time[0])?;
        for &column in &self.time[1..] {
            cell = [&*cell, &row.cell(column)?].join(&b' ').into();
        }
        self.times.read(&text(&cell))
    }

    fn cost(&self, row: &dyn Row, column: usize) -> Result<u64> {
        let cell = row.cell(column)?;
        let cell = text(&cell);
        cell.parse().or_else(|_| {
            let cost = number::parse(&cell, self.decimal_mark)?;
            let whole = cost.to_u64().filter(|_| cost.is_integer());
            whole.with_context(|| format!("{cell:?} is not a whole number from 0 to 2^64 - 1"))
        })
    }

    fn place(&self, column: usize) -> String {
        format!("column {:?}", self.names[column])
    }
}
