//! CSV and its relatives: finding the separator and the header among whatever else was saved.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, ReaderBuilder};
use regex::bytes::Regex;

use super::column::{Column, MAX_COLUMNS, words};
use super::date::Moment;
use super::number::{DecimalMark, is_number};
use super::source::{MAX_LINE_BYTES, Source, too_long};
use super::{Format, HOW_TO_GIVE_A_FORMAT, LeftOut, Row, Visit, text, unit};

/// The last wins a tie. Commas come first because they also occur inside numbers.
const SEPARATORS: [u8; 4] = *b",|;\t";

/// How many rows are searched for the header, and kept as samples.
const FIRST_ROWS: usize = 200;

pub struct Table {
    source: Source,
    separator: u8,
    columns: Vec<Column>,
    /// The title, header and units: how many rows that are not blank come before the data.
    rows_above: usize,
    is_a_guess: bool,
}

impl Table {
    pub fn new(source: Source, expected: &dyn Fn(&Column) -> bool) -> Result<Table> {
        let Layout { separator, rows, header, .. } = Layout::best(source.head(), expected);
        ensure!(!rows.is_empty(), "it is empty, or has over {MAX_COLUMNS} columns");
        ensure!(!is_log(&rows, header), "its format is unknown. {HOW_TO_GIVE_A_FORMAT}");
        let has_values = rows.iter().any(FirstRow::has_values);

        let mut rows_above = header.map_or(0, |header| header + 1);
        let mut columns: Vec<Column> = match header {
            Some(header) => rows[header].cells.iter().map(|name| Column::new(name)).collect(),
            None => (1..=rows[0].cells.len()).map(|n| Column::new(&n.to_string())).collect(),
        };
        if let Some(units) = rows.get(rows_above).filter(|row| row.holds_units()) {
            for (column, unit) in columns.iter_mut().zip(&units.cells) {
                column.words.extend(words(&unit.to_lowercase()));
            }
            rows_above += 1;
        }
        let (above, data) = rows.split_at(rows_above);
        if let Some(first) = data.first().filter(|row| row.has_values())
            && let Some(stray) = above.iter().find(|row| row.kinds == first.kinds)
        {
            let header = rows[header.unwrap_or(0)].line;
            bail!("line {} looks like data, but line {header} like the header", stray.line);
        }
        for row in data {
            for (column, cell) in columns.iter_mut().zip(&row.cells) {
                column.samples.push(cell.clone());
            }
        }
        let is_a_guess = header.is_none() || !has_values && !data.is_empty();
        Ok(Table { source, separator, columns, rows_above, is_a_guess })
    }
}

impl Format for Table {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn usual_decimal_mark(&self) -> Option<DecimalMark> {
        (self.separator == b',').then_some(DecimalMark::Point)
    }

    fn is_a_guess(&self) -> bool {
        self.is_a_guess
    }

    fn for_each(self: Box<Self>, visit: &mut Visit<'_>) -> Result<LeftOut> {
        let named = self.columns.iter().rposition(|column| !column.name.is_empty());
        let (least, most) = (named.map_or(0, |last| last + 1), self.columns.len());
        let mut rows_above = self.rows_above;
        for_each_record(self.source.into_reader(), self.separator, |record, _| {
            if rows_above > 0 {
                rows_above -= 1;
                return Ok(());
            }
            // With a cell too many or too few, the others may have slid into the wrong columns.
            let cells = record.len();
            let fits = cells == most || cells >= least && record.iter().skip(most).all(is_blank);
            ensure!(fits, "expected {least} cells, found {cells}");
            visit(record)
        })?;
        Ok(LeftOut::default())
    }
}

impl Row for ByteRecord {
    fn get(&self, column: usize) -> Result<Option<Cow<'_, [u8]>>> {
        Ok(Some(Cow::Borrowed(trim(ByteRecord::get(self, column).unwrap_or_default()))))
    }
}

/// Whether the file starts with a header, as an export does that has log lines in one column.
pub fn starts_with_header(head: &[u8], expected: &dyn Fn(&Column) -> bool) -> bool {
    let Layout { rows, header, expected_names, .. } = Layout::best(head, expected);
    header == Some(0) && expected_names > 0 && rows[0].cells.len() > 1 && !is_log(&rows, header)
}

/// Whether the rows are the lines of some log, which merely have separators in them.
fn is_log(rows: &[FirstRow], header: Option<usize>) -> bool {
    // A time of day, a Unix time or an address is no heading.
    const DATA: &str = r"(?-u)\d:\d\d:\d\d|\d{10}|\d(\.\d+){3}";
    // Python and Java put a comma before the milliseconds.
    const SPLIT_TIME: &str = r"(?-u):\d\d:\d\d,\d{3} ";
    let holds = |row: &FirstRow, pattern| {
        Regex::new(pattern).expect("the pattern is valid").is_match(row.cells.join(",").as_bytes())
    };
    let Some(header) = header.map(|header| &rows[header]) else {
        return holds(&rows[0], SPLIT_TIME);
    };
    let data = rows.iter().filter(|row| row.has_values() && row.cells.len() == header.cells.len());
    2 * data.count() < rows.len() && holds(header, DATA)
}

/// The first rows of a file, as one separator splits them.
struct Layout {
    separator: u8,
    rows: Vec<FirstRow>,
    header: Option<usize>,
    expected_names: usize,
}

impl Layout {
    fn best(head: &[u8], expected: &dyn Fn(&Column) -> bool) -> Layout {
        let layouts = SEPARATORS.map(|separator| Layout::of(head, separator, expected));
        layouts.into_iter().max_by_key(Layout::merit).expect("there are separators")
    }

    fn of(head: &[u8], separator: u8, expected: &dyn Fn(&Column) -> bool) -> Layout {
        let mut rows = Vec::new();
        // The head may end inside a quoted cell. Real faults are met again when the file is read.
        let _ = for_each_record(head, separator, |record, next_line| {
            ensure!(record.len() <= MAX_COLUMNS);
            rows.push(FirstRow::new(record, first_line(record, next_line)));
            ensure!(rows.len() < FIRST_ROWS);
            Ok(())
        });
        let headings = rows.iter().enumerate().filter(|(_, row)| !row.has_values());
        let best = headings
            .map(|(index, row)| {
                let names = row.cells.iter().filter(|name| !name.is_empty());
                let known = names.clone().filter(|name| expected(&Column::new(name)));
                (known.count(), names.count(), Reverse(index))
            })
            .max();
        Layout {
            separator,
            rows,
            header: best.map(|(_, _, Reverse(index))| index),
            expected_names: best.map_or(0, |(known, ..)| known),
        }
    }

    /// The right separator brings out the names, then the values, and gives rows of one width.
    fn merit(&self) -> (usize, bool, usize) {
        let rows = &self.rows[self.header.unwrap_or(0)..];
        let width = rows.first().map_or(0, |row| row.cells.len());
        let even = rows.iter().filter(|row| row.cells.len() == width);
        let has_values = even.clone().any(FirstRow::has_values);
        let split_evenly = if width > 1 { even.count() } else { 0 };
        (self.expected_names, has_values, split_evenly)
    }
}

struct FirstRow {
    line: u64,
    cells: Vec<String>,
    kinds: Vec<Kind>,
}

#[derive(PartialEq)]
enum Kind {
    Empty,
    Text,
    Number,
    Date,
}

impl FirstRow {
    fn new(record: &ByteRecord, line: u64) -> FirstRow {
        let cells: Vec<String> = record.iter().map(|cell| text(trim(cell)).into()).collect();
        let kinds = cells.iter().map(|cell| match cell.as_str() {
            "" => Kind::Empty,
            cell if is_number(cell) => Kind::Number,
            cell if Moment::parse(cell).is_some() => Kind::Date,
            _ => Kind::Text,
        });
        let kinds = kinds.collect();
        FirstRow { line, cells, kinds }
    }

    fn has_values(&self) -> bool {
        self.kinds.contains(&Kind::Number) || self.kinds.contains(&Kind::Date)
    }

    fn holds_units(&self) -> bool {
        self.cells.iter().flat_map(|cell| words(cell)).all(|word| unit::is_unit(&word))
    }
}

/// Visits each record that is not blank, with the number of the line after it.
fn for_each_record(
    bytes: impl Read,
    separator: u8,
    mut visit: impl FnMut(&ByteRecord, u64) -> Result<()>,
) -> Result<()> {
    // The parser lets a quote that is never closed swallow the rest of the file. It would swallow
    // this last row too, which is how that is noticed.
    const LAST_ROW: &[u8] = b"\n\0\n";
    let mut reader = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(bytes.take(MAX_LINE_BYTES).chain(LAST_ROW));
    let mut record = ByteRecord::new();
    while reader.read_byte_record(&mut record)? {
        let next_line = reader.position().line();
        if record.as_slice().ends_with(LAST_ROW) {
            bail!("line {}: a quote is never closed", first_line(&record, next_line) + 1);
        }
        let (allowance, _) = reader.get_mut().get_mut();
        ensure!(allowance.limit() > 0, too_long(first_line(&record, next_line)));
        allowance.set_limit(MAX_LINE_BYTES);
        if record.as_slice() != b"\0" && !record.iter().all(is_blank) {
            visit(&record, next_line)
                .with_context(|| format!("line {}", first_line(&record, next_line)))?;
        }
    }
    Ok(())
}

/// Counts back from the record's end: the parser's own start includes the empty lines before it.
fn first_line(record: &ByteRecord, next_line: u64) -> u64 {
    next_line - 1 - memchr::memchr_iter(b'\n', record.as_slice()).count() as u64
}

fn is_blank(cell: &[u8]) -> bool {
    trim(cell).is_empty()
}

/// The parser leaves the quotes on a cell that follows a space.
fn trim(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', quoted @ .., b'"'] if cell[0] == b' ' => quoted,
        bare => bare,
    }
}
