//! Files as rows of named cells, whatever their format.

mod access_log;
pub mod column;
pub mod date;
mod filter;
mod json_lines;
mod left_out;
pub mod number;
mod rows;
mod source;
mod table;
pub mod unit;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use column::Column;
use filter::Condition;
pub use left_out::LeftOut;
use number::DecimalMark;
use rows::{Format, Visit};
pub use rows::{Limits, Row, Rows};
use source::Source;

/// Where the rows come from.
#[derive(Debug, clap::Args)]
pub struct Input {
    /// CSV, JSON Lines, or an nginx or Apache access log [default: standard input]
    file: Option<PathBuf>,

    /// The file's decimal mark, where its numbers leave that open (1.250)
    #[arg(long, value_name = "MARK", help_heading = "Reading the file")]
    decimal: Option<DecimalMark>,

    /// Read only the rows with this value, or with != only the others; repeat it for more
    #[arg(long = "where", value_name = "COLUMN=VALUE", help_heading = "Reading the file")]
    conditions: Vec<Condition>,
}

impl Input {
    /// Opens the file for `read`, and adds its name to an error.
    ///
    /// A table's header is the row with the most `expected` names.
    pub fn read<T>(
        &self,
        expected: &dyn Fn(&Column) -> bool,
        read: impl FnOnce(Rows) -> Result<T>,
    ) -> Result<T> {
        let name = self.path().map_or("standard input".into(), |path| path.display().to_string());
        self.open(expected).and_then(read).context(name)
    }

    fn open(&self, expected: &dyn Fn(&Column) -> bool) -> Result<Rows> {
        let source = Source::open(self.path())?;
        let limits = if source.is_gzip { Limits::GZIP } else { Limits::PLAIN };
        let format = self.format_of(source, &|column| {
            expected(column) || self.conditions.iter().any(|it| column.answers_to(&it.column))
        })?;
        Rows::new(format, &self.conditions, self.decimal, limits)
    }

    /// Tells the format from the first lines.
    fn format_of(
        &self,
        source: Source,
        expected: &dyn Fn(&Column) -> bool,
    ) -> Result<Box<dyn Format>> {
        let lines: Vec<&[u8]> = source.first_lines().take(10).collect();
        let mostly = |fits: fn(&[u8]) -> bool| {
            fits(lines[0]) || 2 * lines.iter().filter(|line| fits(line)).count() >= lines.len()
        };
        Ok(match lines[..] {
            [] => bail!("it is empty"),
            [[b'[', b'{', ..], ..] | [b"[", [b'{', ..], ..] | [b"{", ..] => {
                bail!("line 1: expected one JSON object a line; `jq -c '.[]'` converts an array")
            }
            _ if mostly(json_lines::is_record) => Box::new(json_lines::JsonLines::new(source)?),
            _ if mostly(access_log::is_entry) => Box::new(access_log::AccessLog::new(source)),
            _ => Box::new(table::Table::new(source, expected)?),
        })
    }

    /// Guards the input against being named as an output.
    pub fn refuse_to_overwrite(&self, output: &Path) -> Result<()> {
        let input = self.path().and_then(|path| path.canonicalize().ok());
        let same = input.is_some() && input == output.canonicalize().ok();
        ensure!(!same, "{} is the input: name another file to write", output.display());
        Ok(())
    }

    fn path(&self) -> Option<&PathBuf> {
        self.file.as_ref().filter(|path| path.as_os_str() != "-")
    }
}

/// A cell as text, to parse or to quote in a message.
pub fn text(cell: &[u8]) -> Cow<'_, str> {
    // The strict check is several times faster than the lossy one.
    str::from_utf8(cell).map_or_else(|_| String::from_utf8_lossy(cell), Cow::Borrowed)
}
