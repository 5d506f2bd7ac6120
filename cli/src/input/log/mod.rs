//! Logs with one entry a line and no header.

mod access;
mod balancer;
pub mod notice;
mod pattern;

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::bytes::Regex;

use super::column::Column;
use super::source::Source;
use super::{Format, LeftOut, Row, Visit, mostly, text};
use access::AccessLog;
use balancer::Balancer;
pub use pattern::Pattern;

/// How the lines of one kind of log split into cells.
pub trait Syntax {
    fn names(&self) -> Vec<&str>;

    /// What an entry looks like, for a message. With `None`, a line that is no entry is left out.
    fn expected(&self) -> Option<&'static str>;

    fn parse<'a>(&'a mut self, line: &'a [u8]) -> Option<impl Row + 'a>;
}

/// Opens the source as the built-in log that its first lines are entries of, or gives it back.
///
/// The order matters. The access log's reader would accept an AWS line, which also has a time before a
/// quoted field. HAProxy's pattern may begin anywhere, so it could match inside an access log's request.
pub fn open(source: Source) -> Result<Box<dyn Format>, Source> {
    open_as(source, |_| Balancer::aws_http())
        .or_else(|source| open_as(source, |_| Balancer::aws_tls()))
        .or_else(|source| open_as(source, |source| AccessLog::new(source.first_lines())))
        .or_else(|source| open_as(source, |_| Balancer::haproxy()))
}

fn open_as<S: Syntax + 'static>(
    source: Source,
    new: impl FnOnce(&Source) -> S,
) -> Result<Box<dyn Format>, Source> {
    let mut syntax = new(&source);
    if fits(&mut syntax, &source) { Ok(Box::new(Log::new(source, syntax))) } else { Err(source) }
}

fn fits(syntax: &mut impl Syntax, source: &Source) -> bool {
    mostly(source.first_lines().filter_map(|line| {
        let is_entry = syntax.parse(line).is_some();
        (is_entry || !notice::is_notice(line)).then_some(is_entry)
    }))
}

pub struct Log<S> {
    source: Source,
    syntax: S,
    columns: Vec<Column>,
}

impl<S: Syntax> Log<S> {
    pub fn new(source: Source, mut syntax: S) -> Log<S> {
        let mut columns: Vec<Column> = syntax.names().into_iter().map(Column::new).collect();
        let first = source.first_lines().find(|line| syntax.parse(line).is_some());
        if let Some(entry) = first.and_then(|line| syntax.parse(line)) {
            for (index, column) in columns.iter_mut().enumerate() {
                column.samples.extend(entry.cell(index).map(|cell| text(&cell).into()));
            }
        }
        Log { source, syntax, columns }
    }
}

impl<S: Syntax> Format for Log<S> {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn holds_requests(&self) -> bool {
        self.syntax.expected().is_some()
    }

    fn for_each(self: Box<Self>, visit: &mut Visit<'_>) -> Result<LeftOut> {
        let Log { source, mut syntax, .. } = *self;
        let expected = syntax.expected();
        let (mut others, mut first_other) = (0, None);
        source.for_each_line(|line, number| {
            // A user's pattern is written for the line as it stands.
            let (message, times) = expected.and_then(|_| repeated(line)).unwrap_or((line, 1));
            if let Some(entry) = syntax.parse(message) {
                return (0..times).try_for_each(|_| visit(&entry));
            }
            if let Some(expected) = expected.filter(|_| !notice::is_notice(line)) {
                bail!("expected {expected}; to read only the lines that fit, pass --pattern");
            }
            others += 1;
            first_other.get_or_insert(number);
            Ok(())
        })?;
        let reason = match (expected, first_other) {
            (None, Some(line)) => &format!("no match for --pattern, first on line {line}"),
            _ => "not requests: the server's notices and connection errors",
        };
        Ok(LeftOut::new(others, reason))
    }
}

/// The message and its count, if rsyslog has folded equal lines into this one, as a flood's are.
fn repeated(line: &[u8]) -> Option<(&[u8], u32)> {
    static FOLDED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)^[^"]*?: message repeated (\d{1,6}) times: \[ ?(.*)"#)
            .expect("the pattern is valid")
    });
    let (_, [times, message]) = FOLDED.captures(line.strip_suffix(b"]")?)?.extract();
    Some((message, text(times).parse().ok()?))
}
