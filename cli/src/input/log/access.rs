//! The common and combined log formats of Apache and nginx:
//!
//! ```text
//! client - user [time] "method path protocol" status bytes "referrer" "agent" "forwarded_for"
//! ```
//!
//! It is no pattern, because where the client and `X-Forwarded-For` stand depends on which words
//! are addresses.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::iter;

use anyhow::Result;
use memchr::{memchr_iter, memchr2, memmem, memrchr};

use super::Syntax;
use crate::input::{Row, address};

const COLUMNS: [&str; 10] = [
    "client",
    "user",
    "time",
    "method",
    "path",
    "status",
    "bytes",
    "referrer",
    "agent",
    "forwarded_for",
];

/// No spelling of a time is longer.
const MAX_TIME_BYTES: usize = 48;

/// How many of the fields after the size are searched for `X-Forwarded-For`.
const LAST_FIELDS: usize = 16;

/// Where nginx's own configuration puts it among those: after the referrer and the agent.
const USUAL_FORWARDED_FIELD: usize = 2;

pub struct AccessLog {
    /// Which of the fields after the size is `X-Forwarded-For`, if any is.
    forwarded_field: Option<usize>,
}

impl AccessLog {
    /// `X-Forwarded-For` is the field that most often holds an address. One with a port is more
    /// likely an upstream's, unless it stands in the usual place.
    pub fn new<'a>(first_lines: impl Iterator<Item = &'a [u8]>) -> AccessLog {
        let mut addresses = [0; LAST_FIELDS];
        let mut has_usual_field = false;
        for entry in first_lines.filter_map(|line| Entry::parse(line, None)) {
            for (index, field) in entry.last_fields().take(LAST_FIELDS).enumerate() {
                let mut entries = field.text.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
                addresses[index] += usize::from(entries.any(address::is_bare));
                has_usual_field |= index == USUAL_FORWARDED_FIELD
                    && (field.text == b"-" || address::first_forwarded(field.text).is_some());
            }
        }
        let fields = (0..LAST_FIELDS).filter(|&index| addresses[index] > 0);
        let likeliest = fields.min_by_key(|&index| Reverse(addresses[index]));
        AccessLog {
            forwarded_field: likeliest.or(has_usual_field.then_some(USUAL_FORWARDED_FIELD)),
        }
    }
}

impl Syntax for AccessLog {
    fn names(&self) -> Vec<&str> {
        COLUMNS[..COLUMNS.len() - usize::from(self.forwarded_field.is_none())].to_vec()
    }

    fn expected(&self) -> Option<&'static str> {
        Some(r#"a log entry: client - user [time] "request" status bytes"#)
    }

    fn parse<'a>(&'a mut self, line: &'a [u8]) -> Option<impl Row + 'a> {
        Entry::parse(line, self.forwarded_field)
    }
}

/// A line, split only as far as it takes to know that it is an entry.
struct Entry<'a> {
    /// All that stands before the time.
    who: &'a [u8],
    client: &'a [u8],
    time: &'a [u8],
    request: &'a [u8],
    status: &'a [u8],
    bytes: &'a [u8],
    rest: &'a [u8],
    forwarded_field: Option<usize>,
}

struct Field<'a> {
    text: &'a [u8],
    is_quoted: bool,
}

impl<'a> Entry<'a> {
    fn parse(line: &'a [u8], forwarded_field: Option<usize>) -> Option<Entry<'a>> {
        // A user's name may hold brackets, but its quotes are escaped.
        let (quote, (who, time)) = memchr_iter(b'"', line)
            .find_map(|quote| Some((quote, split_time(line[..quote].trim_ascii_end())?)))?;
        let (request, rest) = quoted(&line[quote..])?;
        let (status, rest) = word(rest);
        let (bytes, rest) = word(rest);
        let bytes = match bytes {
            b"" => return None,
            b"-" => b"0",
            sent => sent,
        };
        let client = client(who)?;
        Some(Entry { who, client, time, request, status, bytes, rest, forwarded_field })
    }

    /// The name may hold spaces, so it is all that follows the unused `ident` field.
    fn user(&self) -> &'a [u8] {
        let after_ident = memmem::rfind(self.who, b" - ").map(|ident| &self.who[ident + 3..]);
        after_ident.or_else(|| self.who.rsplit(|&byte| byte == b' ').next()).unwrap_or_default()
    }

    fn last_fields(&self) -> impl Iterator<Item = Field<'a>> {
        let mut rest = self.rest;
        iter::from_fn(move || {
            let in_quotes = quoted(rest);
            let text;
            (text, rest) = in_quotes.unwrap_or_else(|| word(rest));
            let is_quoted = in_quotes.is_some();
            (is_quoted || !text.is_empty()).then_some(Field { text, is_quoted })
        })
    }

    fn quoted_field(&self, index: usize) -> &'a [u8] {
        let mut fields = self.last_fields().filter(|field| field.is_quoted);
        fields.nth(index).map_or(&[], |field| field.text)
    }

    /// A request that passed no proxy came from the client itself.
    fn forwarded_for(&self) -> &'a [u8] {
        let field = self.forwarded_field.and_then(|index| self.last_fields().nth(index));
        field.and_then(|field| address::first_forwarded(field.text)).unwrap_or(self.client)
    }
}

impl Row for Entry<'_> {
    fn get(&self, column: usize) -> Result<Option<Cow<'_, [u8]>>> {
        Ok(Some(Cow::Borrowed(match COLUMNS[column] {
            "client" => self.client,
            "user" => self.user(),
            "time" => self.time,
            "method" => word(self.request).0,
            "path" => word(word(self.request).1).0,
            "status" => self.status,
            "bytes" => self.bytes,
            "referrer" => self.quoted_field(0),
            "agent" => self.quoted_field(1),
            _ => self.forwarded_for(),
        })))
    }
}

/// Splits off the time at the end: in brackets, or in ISO 8601 without them.
fn split_time(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let bracketed = bytes.strip_suffix(b"]");
    let (bytes, opener) = bracketed.map_or((bytes, b' '), |bytes| (bytes, b'['));
    let earliest = bytes.len().saturating_sub(MAX_TIME_BYTES);
    let open = earliest + memrchr(opener, &bytes[earliest..])?;
    let (who, time) = (bytes[..open].trim_ascii(), &bytes[open + 1..]);
    let is_time =
        time.len() > 10 && time[0].is_ascii_digit() && (bracketed.is_some() || time[10] == b'T');
    is_time.then_some((who, time))
}

/// Finds the client among the words before the time.
///
/// Syslog or Apache's `vhost_combined` may have put others before it. Where `X-Forwarded-For`
/// stands in its place, the proxies follow it.
fn client(who: &[u8]) -> Option<&[u8]> {
    let is_gap = |byte: &u8| matches!(byte, b' ' | b',' | b'"');
    let words = who.split(is_gap).filter(|word| !word.is_empty());
    let first = words.clone().next()?;
    if address::is_bare(first) {
        return Some(first);
    }
    // A table may hold whole log lines in one of its columns.
    let start = word(who).0;
    let in_table = start.iter().any(|byte| matches!(byte, b',' | b';' | b'|' | b'\t' | b'"'));
    if in_table && !address::is_address(first) && !start.ends_with(b",") {
        return None;
    }
    // The client is the first of the addresses that stand together before the unused `ident`.
    let (mut list, mut any_address, mut before_dash, mut previous) = (None, None, None, first);
    for word in words.clone().skip(1) {
        match (word, list) {
            (b"-", Some(_)) => return list,
            (b"-", None) => before_dash = before_dash.or(Some(previous)),
            _ => {}
        }
        list = address::is_bare(word).then(|| list.unwrap_or(word));
        (any_address, previous) = (any_address.or(list), word);
    }
    let of_three = (words.count() <= 3).then_some(first);
    let client = any_address.or(of_three).or(before_dash)?;
    // grep puts the name of each file before its lines.
    let after_name = client.splitn(2, |&byte| byte == b':').nth(1);
    let after_name = after_name.filter(|it| !address::is_address(client) && address::is_bare(it));
    after_name.or(Some(address::host(client)))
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
