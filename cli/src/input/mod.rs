//! Files as rows of named cells, whatever their format.

mod address;
pub mod column;
pub mod date;
mod filter;
mod json;
mod k6;
mod left_out;
mod log;
pub mod number;
mod rows;
mod source;
mod table;
pub mod unit;
mod w3c;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use column::Column;
use filter::Condition;
pub use left_out::LeftOut;
use log::{Log, Pattern};
use number::DecimalMark;
use rows::{Format, Visit};
pub use rows::{Limits, Row, Rows};
use source::Source;

const HOW_TO_GIVE_A_FORMAT: &str = "To read a log, give a regular expression with a named group \
    for each column, such as --pattern '^(?<time>\\S+) (?<client>\\S+)'";

/// How far to look for a first request, in a log that starts with a server's notices.
const NOTICE_BYTES: usize = 8 << 20;

/// Where the rows come from.
#[derive(Debug, clap::Args)]
pub struct Input {
    /// CSV, JSON Lines or a server's log, plain or gzip [default: standard input]
    file: Option<PathBuf>,

    /// For a log in another format: a regular expression with a named group for each column
    #[arg(long, value_name = "REGEX", help_heading = "Reading the file")]
    pattern: Option<Pattern>,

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
        let expected = |column: &Column| {
            expected(column) || self.conditions.iter().any(|it| column.answers_to(&it.column))
        };
        let open_and_read = || {
            let source = Source::open(self.path())?;
            let limits = if source.is_gzip { Limits::GZIP } else { Limits::PLAIN };
            let format = match &self.pattern {
                Some(pattern) => Box::new(Log::new(source, pattern.clone())),
                None => format_of(source, &expected)?,
            };
            let is_a_guess = format.is_a_guess();
            match Rows::new(format, &self.conditions, self.decimal, limits).and_then(read) {
                Err(error) if is_a_guess => Err(anyhow!(
                    "{error:#}\nIf it is no table, its format is unknown. {HOW_TO_GIVE_A_FORMAT}"
                )),
                outcome => outcome,
            }
        };
        open_and_read().context(name)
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

/// Tells the format from the first lines.
fn format_of(mut source: Source, expected: &dyn Fn(&Column) -> bool) -> Result<Box<dyn Format>> {
    let is_notice = |line| log::notice::is_notice(line) || json::caddy::may_be_notice(line);
    if source.first_lines().all(is_notice) {
        source.read_ahead(NOTICE_BYTES)?;
    }
    match source.first_lines().take(2).collect::<Vec<_>>()[..] {
        [] => bail!("it is empty"),
        [[b'[', b'{', ..], ..] | [b"[", [b'{', ..], ..] | [b"{", ..] => {
            bail!("line 1: expected one JSON object a line; `jq -c '.[]'` converts an array")
        }
        _ => {}
    }
    if mostly(source.first_lines().map(json::is_record)) {
        return Ok(Box::new(json::JsonLines::new(source)?));
    }
    if source.first_lines().any(w3c::names_fields) {
        return Ok(Box::new(w3c::W3c::new(source)?));
    }
    let starts_with_notice = source.first_lines().next().is_some_and(log::notice::is_notice);
    if starts_with_notice || !table::starts_with_header(source.head(), expected) {
        match log::open(source) {
            Ok(log) => return Ok(log),
            Err(unread) => source = unread,
        }
    }
    Ok(Box::new(table::Table::new(source, expected)?))
}

/// Whether the first line fits a format, or at least half of the first ten do.
fn mostly(fits: impl Iterator<Item = bool>) -> bool {
    let fits: Vec<bool> = fits.take(10).collect();
    let fitting = fits.iter().filter(|&&fits| fits).count();
    fits.first().is_some_and(|&first| first || 2 * fitting >= fits.len())
}

/// A cell as text, to parse or to quote in a message.
pub fn text(cell: &[u8]) -> Cow<'_, str> {
    // The strict check is several times faster than the lossy one.
    str::from_utf8(cell).map_or_else(|_| String::from_utf8_lossy(cell), Cow::Borrowed)
}
