//! The common and combined log formats of Apache and nginx:
//!
//! ```text
//! client - user [time] "method path protocol" status bytes "referrer" "agent"
//! ```

use std::borrow::Cow;
use std::net::IpAddr;

use anyhow::{Context, Result};
use memchr::{memchr, memchr_iter, memchr2};

use super::column::Column;
use super::source::Source;
use super::{Format, LeftOut, Row, Visit, text};

const COLUMNS: [&str; 9] =
    ["client", "user", "time", "method", "path", "status", "bytes", "referrer", "agent"];

pub fn is_entry(line: &[u8]) -> bool {
    // A table may hold whole log lines in one of its columns.
    let in_table = |client: &[u8]| client.iter().any(|byte| b",;|\t\"".contains(byte));
    Entry::parse(line).is_some_and(|Entry([client, ..])| !in_table(client))
}

pub struct AccessLog {
    source: Source,
    columns: [Column; COLUMNS.len()],
}

impl AccessLog {
    pub fn new(source: Source) -> AccessLog {
        let mut columns = COLUMNS.map(Column::new);
        if let Some(Entry(cells)) = source.first_lines().find_map(Entry::parse) {
            for (column, cell) in columns.iter_mut().zip(cells) {
                column.samples.push(text(cell).into());
            }
        }
        AccessLog { source, columns }
    }
}

impl Format for AccessLog {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn for_each(self: Box<Self>, visit: &mut Visit<'_>) -> Result<LeftOut> {
        const EXPECTED: &str =
            r#"expected a log entry: client - user [time] "request" status bytes"#;
        self.source.for_each_line(|line| visit(&Entry::parse(line).context(EXPECTED)?))?;
        Ok(LeftOut::default())
    }
}

struct Entry<'a>([&'a [u8]; COLUMNS.len()]);

impl<'a> Entry<'a> {
    fn parse(line: &'a [u8]) -> Option<Entry<'a>> {
        let open = memchr_iter(b'[', line).find(|&open| line.get(open + 3) == Some(&b'/'))?;
        let close = open + memchr(b']', &line[open..])?;
        let (who, time) = (line[..open].trim_ascii(), &line[open + 1..close]);
        let user = who.rsplit(|&byte| byte == b' ').next()?;

        let (request, rest) = quoted(&line[close + 1..])?;
        let (method, target) = word(request);
        let (path, _protocol) = word(target);
        let (status, rest) = word(rest);
        let (bytes, rest) = word(rest);
        let bytes = match bytes {
            b"" => return None,
            b"-" => b"0",
            sent => sent,
        };
        let (referrer, rest) = quoted(rest).unwrap_or_default();
        let (agent, _) = quoted(rest).unwrap_or_default();
        let client = client(who);
        Some(Entry([client, user, time, method, path, status, bytes, referrer, agent]))
    }
}

impl Row for Entry<'_> {
    fn get(&self, column: usize) -> Result<Option<Cow<'_, [u8]>>> {
        Ok(Some(Cow::Borrowed(self.0[column])))
    }
}

/// The first word, unless Apache's `vhost_combined` or syslog has put others before the address.
fn client(who: &[u8]) -> &[u8] {
    let mut words = who.split(|&byte| byte == b' ');
    let first = word(who).0;
    if words.clone().nth(3).is_none() {
        return first;
    }
    let address = words.find(|word| text(word).parse::<IpAddr>().is_ok());
    address.unwrap_or(first)
}

/// Splits off the first word.
fn word(bytes: &[u8]) -> (&[u8], &[u8]) {
    let bytes = bytes.trim_ascii_start();
    bytes.split_at(bytes.iter().position(|&byte| byte == b' ').unwrap_or(bytes.len()))
}

/// Splits off a quoted field. One that a server cut short runs to the end of the line.
fn quoted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let bytes = bytes.trim_ascii_start().strip_prefix(b"\"")?;
    let mut from = 0;
    while let Some(found) = bytes.get(from..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        let at = from + found;
        if bytes[at] == b'"' {
            return Some((&bytes[..at], &bytes[at + 1..]));
        }
        from = at + 2;
    }
    Some((bytes, &[]))
}
