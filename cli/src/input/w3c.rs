//! The W3C extended log format of IIS and CloudFront. A `#Fields:` line names the cells of the
//! entries below it, up to the next such line.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::column::Column;
use super::source::Source;
use super::{Format, LeftOut, Row, Visit, address, text};

/// The columns of an access log, and the fields that stand for them.
const ALIASES: &[(&str, &[&str])] = &[
    ("client", &["c-ip"]),
    ("user", &["cs-username"]),
    ("method", &["cs-method"]),
    ("path", &["cs-uri-stem", "cs-uri"]),
    ("status", &["sc-status"]),
    ("bytes", &["sc-bytes"]),
    ("referrer", &["cs(referer)"]),
    ("agent", &["cs(user-agent)"]),
    ("forwarded_for", &["x-forwarded-for", "cs(x-forwarded-for)"]),
];

/// Each column is looked up among the fields, so their number is bounded.
const MAX_FIELDS: usize = 1_000;

/// Some CSV files have such a line too, with commas between the names.
pub fn names_fields(line: &[u8]) -> bool {
    directive(line, "#Fields:").is_some_and(|names| !names.contains(&b','))
}

pub struct W3c {
    source: Source,
    columns: Vec<Column>,
}

impl W3c {
    /// Takes the columns from the directives above the first entry.
    pub fn new(source: Source) -> Result<W3c> {
        let mut section = Section::default();
        let first = source.first_lines().find(|line| !section.takes(line));
        ensure!(!section.fields.is_empty(), "its first entry has no #Fields: line above it");

        let mut names: Vec<&str> = section.fields.iter().map(String::as_str).collect();
        for name in ALIASES.iter().map(|(name, _)| *name).chain(["date"]) {
            if section.position(name).is_none() && section.place_of(name).is_some() {
                names.push(name);
            }
        }
        let mut columns: Vec<Column> = names.into_iter().map(Column::new).collect();
        let places = section.places(&columns);
        let mut cells = Vec::new();
        if let Some(line) = first
            && section.split(line, &mut cells).is_ok()
        {
            let entry = Entry { line, cells: &cells, places: &places, date: &section.date };
            for (index, column) in columns.iter_mut().enumerate() {
                column.samples.push(text(&entry.cell(index)?).into());
            }
        }
        Ok(W3c { source, columns })
    }
}

impl Format for W3c {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn holds_requests(&self) -> bool {
        true
    }

    fn for_each(self: Box<Self>, visit: &mut Visit<'_>) -> Result<LeftOut> {
        let (mut section, mut places, mut cells) = (Section::default(), Vec::new(), Vec::new());
        self.source.for_each_line(|line, _| {
            if section.takes(line) {
                places = section.places(&self.columns);
                return Ok(());
            }
            section.split(line, &mut cells)?;
            section.check_day(line, &cells)?;
            visit(&Entry { line, cells: &cells, places: &places, date: &section.date })
        })?;
        Ok(LeftOut::default())
    }
}

/// What the directives so far say of the entries below them.
#[derive(Default)]
struct Section {
    fields: Vec<String>,
    /// The day of the latest `#Date:`, for entries that have only a time of day.
    date: Vec<u8>,
    /// For such entries: their time's cell, and the latest hour since that directive.
    undated_time: Option<usize>,
    latest_hour: u8,
}

/// Where a column's value is, and how to read it.
#[derive(Clone, Copy)]
enum Place {
    Text(usize),
    Size(usize),
    Address(usize),
    ForwardedFor { list: usize, client: usize },
    Date,
}

impl Section {
    /// Takes in the line if it is a directive.
    fn takes(&mut self, line: &[u8]) -> bool {
        if let Some(names) = directive(line, "#Fields:") {
            self.fields =
                text(names).split_whitespace().take(MAX_FIELDS).map(str::to_owned).collect();
            self.undated_time = self.position("time").filter(|_| self.position("date").is_none());
        } else if let Some(date) = directive(line, "#Date:") {
            self.date = date.split(|&byte| byte == b' ').next().unwrap_or_default().to_vec();
            self.latest_hour = 0;
        }
        line.starts_with(b"#")
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.eq_ignore_ascii_case(name))
    }

    fn place_of(&self, name: &str) -> Option<Place> {
        let aliases = ALIASES.iter().filter(|(alias, _)| *alias == name).flat_map(|alias| alias.1);
        let cell = [&name].into_iter().chain(aliases).find_map(|field| self.position(field));
        Some(match (name, cell) {
            ("date", None) if !self.date.is_empty() => Place::Date,
            ("client", _) => Place::Address(cell?),
            ("forwarded_for", _) => {
                Place::ForwardedFor { list: cell?, client: self.position("c-ip").or(cell)? }
            }
            _ if name.ends_with("bytes") => Place::Size(cell?),
            _ => Place::Text(cell?),
        })
    }

    fn places(&self, columns: &[Column]) -> Vec<Option<Place>> {
        columns.iter().map(|column| self.place_of(&column.name)).collect()
    }

    /// Finds an entry's cells. CloudFront puts tabs between them, and IIS spaces.
    fn split(&self, line: &[u8], cells: &mut Vec<Range<usize>>) -> Result<()> {
        let separator = if memchr::memchr(b'\t', line).is_some() { b'\t' } else { b' ' };
        let mut start = 0;
        cells.clear();
        for end in memchr::memchr_iter(separator, line).chain([line.len()]) {
            if end > start || separator == b'\t' {
                cells.push(start..end);
            }
            start = end + 1;
        }
        // IIS passes a client's stray quotes through, so they count only if there is a need.
        if cells.len() > self.fields.len() {
            cells.dedup_by(|next, cell| {
                let text = &line[cell.clone()];
                // A quote inside the quotes is doubled.
                let closing = text.iter().skip(1).rev().take_while(|&&byte| byte == b'"').count();
                let is_open = text.starts_with(b"\"") && closing % 2 == 0;
                cell.end = if is_open { next.end } else { cell.end };
                is_open
            });
        }
        let (expected, found) = (self.fields.len(), cells.len());
        ensure!(found == expected, "expected {expected} cells, as in #Fields:, found {found}");
        Ok(())
    }

    /// A time of day that falls back by half a day is on a later date, which nothing names.
    fn check_day(&mut self, line: &[u8], cells: &[Range<usize>]) -> Result<()> {
        let Some(&[tens, ones, b':', ..]) =
            self.undated_time.map(|time| &line[cells[time].clone()])
        else {
            return Ok(());
        };
        let hour = (tens & 0xf) * 10 + (ones & 0xf);
        ensure!(
            hour + 12 > self.latest_hour,
            "the time has passed midnight, but there is no date field and no new #Date: line"
        );
        self.latest_hour = self.latest_hour.max(hour);
        Ok(())
    }
}

fn directive<'a>(line: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (start, rest) = line.split_at_checked(name.len())?;
    start.eq_ignore_ascii_case(name.as_bytes()).then(|| rest.trim_ascii())
}

struct Entry<'a> {
    line: &'a [u8],
    cells: &'a [Range<usize>],
    places: &'a [Option<Place>],
    date: &'a [u8],
}

impl Row for Entry<'_> {
    fn get(&self, column: usize) -> Result<Option<Cow<'_, [u8]>>> {
        let cell = |index: usize| match &self.line[self.cells[index].clone()] {
            [b'"', quoted @ .., b'"'] => quoted,
            bare => bare,
        };
        let place = self.places[column].context("the latest #Fields: line lacks this field")?;
        Ok(Some(Cow::Borrowed(match place {
            Place::Size(index) if cell(index) == b"-" => b"0",
            Place::Text(index) | Place::Size(index) => cell(index),
            Place::Address(index) => address::host(cell(index)),
            Place::ForwardedFor { list, client } => {
                address::first_forwarded(cell(list)).unwrap_or_else(|| address::host(cell(client)))
            }
            Place::Date => self.date,
        })))
    }
}
