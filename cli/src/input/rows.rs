//! An open file: its columns, and the rows that count.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};

use super::column::{self, Column};
use super::filter::{Condition, Filter};
use super::k6;
use super::left_out::LeftOut;
use super::number::DecimalMark;

/// One way to lay rows out in a file.
pub trait Format {
    /// The columns, each with its first values.
    fn columns(&self) -> &[Column];

    /// The decimal mark that the format implies, if any.
    fn usual_decimal_mark(&self) -> Option<DecimalMark> {
        Some(DecimalMark::Point)
    }

    /// Adds a column that the first rows lack, if the format lets later rows have more.
    fn add_column(&mut self, _name: &str) {}

    /// Whether the format is one that only a trace can have.
    fn holds_requests(&self) -> bool {
        false
    }

    /// Whether the file was taken for this format only for want of another.
    fn is_a_guess(&self) -> bool {
        false
    }

    /// Visits every row, from top to bottom. Stops at the first error, and adds its line.
    fn for_each(self: Box<Self>, visit: &mut Visit<'_>) -> Result<LeftOut>;
}

pub type Visit<'a> = dyn FnMut(&dyn Row) -> Result<()> + 'a;

/// One row of a file.
pub trait Row {
    /// The cell in a column, without the quotes and spaces around it, if this row has one.
    ///
    /// Cells are bytes so that keys in any encoding stay distinct.
    fn get(&self, column: usize) -> Result<Option<Cow<'_, [u8]>>>;

    /// A cell that the row must have.
    fn cell(&self, column: usize) -> Result<Cow<'_, [u8]>> {
        self.get(column)?.context("the field is missing")
    }
}

/// How much a file may make the command hold in memory.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    rows: u32,
    key_bytes: usize,
    advice: &'static str,
}

impl Limits {
    pub const PLAIN: Limits = Limits { rows: u32::MAX, key_bytes: usize::MAX, advice: "split it" };

    /// A gzip file may be a thousandth of the size of its rows, so its size is no warning.
    pub const GZIP: Limits = Limits {
        rows: 50_000_000,
        key_bytes: 1 << 30,
        advice: "that is the limit for gzip, so unpack it first",
    };

    pub fn check_key_bytes(self, bytes: usize) -> Result<()> {
        let Limits { key_bytes, advice, .. } = self;
        ensure!(bytes <= key_bytes, "its keys take over {} MiB: {advice}", key_bytes >> 20);
        Ok(())
    }
}

/// A file's rows, without those that its format or `--where` leaves out.
pub struct Rows {
    format: Box<dyn Format>,
    filters: Vec<Filter>,
    decimal_mark: Option<DecimalMark>,
    pub limits: Limits,
}

impl Rows {
    pub fn new(
        format: Box<dyn Format>,
        conditions: &[Condition],
        decimal_mark: Option<DecimalMark>,
        limits: Limits,
    ) -> Result<Rows> {
        let mut rows = Rows { format, filters: Vec::new(), decimal_mark, limits };
        for condition in conditions {
            let column = rows.find_optional(&condition.column).context("--where")?;
            rows.filters.push(condition.on(column));
        }
        // A choice of metric with `--where` replaces the usual one.
        let mut usual = k6::filters(rows.columns());
        usual.retain(|usual| !rows.filters.iter().any(|it| it.column == usual.column && it.equal));
        rows.filters.splice(..0, usual);
        Ok(rows)
    }

    pub fn columns(&self) -> &[Column] {
        self.format.columns()
    }

    /// Finds a column that some rows may lack, even all of the first ones.
    pub fn find_optional(&mut self, name: &str) -> Result<usize> {
        if !column::has(self.columns(), name) {
            self.format.add_column(name);
        }
        column::find(self.columns(), name)
    }

    /// Whether the file is known to be a trace, whatever its columns are named.
    pub fn holds_requests(&self) -> bool {
        self.format.holds_requests()
    }

    /// The mark that was given, or that the columns' first values show, or else the usual one.
    pub fn decimal_mark(&self, columns: &[usize]) -> Option<DecimalMark> {
        let samples = columns.iter().flat_map(|&index| &self.columns()[index].samples);
        let shown = self.decimal_mark.or_else(|| DecimalMark::shown_by(samples));
        shown.or(self.format.usual_decimal_mark())
    }

    /// Visits every row that counts. Stops at the first error, and adds its line.
    pub fn for_each(self, mut visit: impl FnMut(&dyn Row) -> Result<()>) -> Result<LeftOut> {
        let Rows { format, filters, limits: Limits { rows: most, advice, .. }, .. } = self;
        let mut failed = vec![0; filters.len()];
        let mut kept = 0;
        let mut left_out = format.for_each(&mut |row| {
            for (filter, failed) in filters.iter().zip(&mut failed) {
                if !filter.keeps(row)? {
                    *failed += 1;
                    return Ok(());
                }
            }
            ensure!(kept < most, "it holds over {} rows: {advice}", crate::output::count(most));
            kept += 1;
            visit(row)
        })?;
        for (filter, rows) in filters.iter().zip(failed) {
            left_out.add(rows, &filter.reason);
        }
        Ok(left_out)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::input::source::Source;
    use crate::input::table::Table;
    use crate::trace::{Trace, TraceColumns};

    #[derive(Parser)]
    struct Options {
        #[command(flatten)]
        columns: TraceColumns,
    }

    /// Reads a table of this many rows, each with a key of its own of 1,000 bytes.
    fn read(rows: usize, limits: Limits) -> Result<Trace> {
        let lines: String = (0..rows).map(|row| format!("0,{row:k>1000}\n")).collect();
        let source = Source::new(std::io::Cursor::new(format!("t_s,user\n{lines}")))?;
        let rows = Rows::new(Box::new(Table::new(source, &|_| true)?), &[], None, limits)?;
        Options::parse_from(["", "--key", "user"]).columns.read(rows)
    }

    #[test]
    fn reading_stops_at_the_first_row_past_a_limit() {
        let limits = Limits { rows: 3, ..Limits::GZIP };
        assert_eq!(read(3, limits).unwrap().requests().len(), 3);
        let error = format!("{:#}", read(9, limits).unwrap_err());
        assert!(error.starts_with("line 5: it holds over 3 rows") && error.contains("unpack"));

        let limits = Limits { key_bytes: 1 << 20, ..Limits::GZIP };
        assert_eq!(read(1_048, limits).unwrap().keys(), Some(1_048));
        let error = format!("{:#}", read(2_000, limits).unwrap_err());
        assert!(error.starts_with("line 1050: its keys take over 1 MiB"), "{error}");
    }
}
