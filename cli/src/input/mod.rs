//! Files as rows of named cells, whatever their format.

mod access_log;
pub mod column;
pub mod date;
mod json_lines;
pub mod number;
mod source;
mod table;
pub mod unit;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use column::Column;
use number::DecimalMark;
use source::Source;

/// Where the rows come from.
#[derive(Debug, clap::Args)]
pub struct Input {
    /// CSV, JSON Lines, or an nginx or Apache access log [default: standard input]
    file: Option<PathBuf>,

    /// The file's decimal mark, where its numbers leave that open (1.250)
    #[arg(long, value_name = "MARK", help_heading = "Reading the file")]
    pub decimal: Option<DecimalMark>,
}

impl Input {
    /// What to call the input in a message.
    pub fn name(&self) -> String {
        self.path().map_or("standard input".into(), |path| path.display().to_string())
    }

    /// Tells the format from the first lines. A table's header is the row with the most `expected` names.
    pub fn open(&self, expected: &dyn Fn(&Column) -> bool) -> Result<Box<dyn Rows>> {
        let source = Source::open(self.path())?;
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

/// An open file, read once from top to bottom.
pub trait Rows {
    /// The columns, each with its first values.
    fn columns(&self) -> &[Column];

    /// The decimal mark that the format implies, if any.
    fn usual_decimal_mark(&self) -> Option<DecimalMark> {
        Some(DecimalMark::Point)
    }

    /// The decimal mark of some columns: the one their first values show, or else the usual one.
    fn decimal_mark(&self, columns: &[usize]) -> Option<DecimalMark> {
        let samples = columns.iter().flat_map(|&index| &self.columns()[index].samples);
        DecimalMark::shown_by(samples).or(self.usual_decimal_mark())
    }

    /// Visits every row that is not blank. Stops at the first error, and adds its line.
    fn for_each(self: Box<Self>, visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()>;
}

/// One row of a file.
pub trait Row {
    /// The cell in a column, without the quotes and spaces around it.
    ///
    /// Cells are bytes so that keys in any encoding stay distinct.
    fn cell(&self, column: usize) -> Result<Cow<'_, [u8]>>;
}

/// A cell as text, to parse or to quote in a message.
pub fn text(cell: &[u8]) -> Cow<'_, str> {
    // The strict check is several times faster than the lossy one.
    str::from_utf8(cell).map_or_else(|_| String::from_utf8_lossy(cell), Cow::Borrowed)
}
