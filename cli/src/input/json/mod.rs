//! One JSON object a line.

pub mod caddy;
mod object;

use std::borrow::Cow;
use std::collections::HashSet;

use anyhow::Result;

use super::column::{self, Column, MAX_COLUMNS};
use super::source::Source;
use super::{Format, LeftOut, Row, Visit};
use object::Object;

/// How many records have their fields offered as columns.
const FIRST_RECORDS: usize = 200;

pub fn is_record(line: &[u8]) -> bool {
    line.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""))
}

pub struct JsonLines {
    source: Source,
    columns: Vec<Column>,
    is_caddys: bool,
    /// In Caddy's log, the column `client`, which is no field.
    caddy_client: Option<usize>,
    /// How many of the columns the first records have. The others were asked for by name.
    known: usize,
}

impl JsonLines {
    pub fn new(source: Source) -> Result<JsonLines> {
        let records = || source.first_lines().filter_map(|line| Object::parse(line).ok());
        let is_caddys = records().any(|record| caddy::wrote(&record));
        let requests = records().filter(|record| !is_caddys || caddy::is_request(record));
        let mut columns = columns_of(requests.take(FIRST_RECORDS));
        if columns.is_empty() && is_caddys {
            columns.push(Column::new("ts"));
        }
        let first = source.first_lines().find(|line| is_record(line));
        if let Err(error) = Object::parse(first.unwrap_or_default()).map(drop) {
            source.for_each_line(|line, _| Object::parse(line).map(drop))?;
            return Err(error);
        }
        let caddy_client = (is_caddys && !column::has(&columns, "client")).then(|| {
            columns.push(Column::new("client"));
            columns.len() - 1
        });
        Ok(JsonLines { source, known: columns.len(), columns, caddy_client, is_caddys })
    }
}

fn columns_of<'a>(records: impl Iterator<Item = Object<'a>>) -> Vec<Column> {
    let (mut columns, mut names) = (Vec::new(), HashSet::new());
    for (index, record) in records.enumerate() {
        for (name, value) in record.fields().into_iter().take(MAX_COLUMNS) {
            if names.insert(name.to_ascii_lowercase()) || index == 0 {
                columns.push(Column {
                    samples: vec![value],
                    is_late: index > 0,
                    ..Column::new(&name)
                });
            }
        }
    }
    columns
}

impl Format for JsonLines {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn add_column(&mut self, name: &str) {
        self.columns.push(Column { is_late: true, ..Column::new(name) });
    }

    fn holds_requests(&self) -> bool {
        self.is_caddys
    }

    fn for_each(self: Box<Self>, visit: &mut Visit<'_>) -> Result<LeftOut> {
        let JsonLines { source, columns, caddy_client, known, is_caddys } = *self;
        let mut unseen: Vec<&Column> = columns[known..].iter().collect();
        let mut notices = 0;
        source.for_each_line(|line, _| {
            let object = Object::parse(line)?;
            unseen.retain(|column| !object.has(&column.name));
            if is_caddys && !caddy::is_request(&object) {
                notices += 1;
                return Ok(());
            }
            visit(&Record { object, columns: &columns, caddy_client })
        })?;
        match unseen.first() {
            Some(column) => Err(column::absent(&columns[..known], &column.name)),
            None => Ok(LeftOut::new(notices, caddy::NOT_REQUESTS)),
        }
    }
}

struct Record<'a> {
    object: Object<'a>,
    columns: &'a [Column],
    caddy_client: Option<usize>,
}

impl Row for Record<'_> {
    fn get(&self, column: usize) -> Result<Option<Cow<'_, [u8]>>> {
        if Some(column) == self.caddy_client {
            caddy::client(&self.object)
        } else {
            self.object.cell(&self.columns[column].name)
        }
    }
}
