//! Columns, and finding one by a name that is spelled another way.

use anyhow::{Error, Result, anyhow, bail};
use heck::ToSnakeCase;

use super::unit;

/// A column takes far more memory than the one byte that it may take in the file.
pub const MAX_COLUMNS: usize = 100_000;

/// A column's heading and first values.
#[derive(Debug)]
pub struct Column {
    pub name: String,
    /// The heading and its unit, in lower case: `P99Latency (ms)` is `p99`, `latency`, `ms`.
    pub words: Vec<String>,
    pub samples: Vec<String>,
    /// Whether the first row lacks it, as a JSON record may.
    pub is_late: bool,
}

impl Column {
    pub fn new(name: &str) -> Column {
        Column { name: name.to_owned(), words: words(name), samples: Vec::new(), is_late: false }
    }

    /// The heading without case, punctuation or unit: `Arrival time (ms)` is `arrivaltime`.
    pub fn stem(&self) -> String {
        let is_note = |word: &&String| unit::is_unit(word);
        let notes = self.words.iter().skip(1).rev().take_while(is_note).count();
        self.words[..self.words.len() - notes].concat()
    }

    /// The nanoseconds in the unit of time that the heading states.
    pub fn time_unit(&self) -> Option<u64> {
        // A first word is a name, not a unit: nginx's `msec` holds seconds.
        self.words.get(1..)?.last().and_then(|word| unit::nanos(word))
    }

    /// Whether a user who typed `name` may mean this column.
    pub fn answers_to(&self, name: &str) -> bool {
        let wanted = words(name).concat();
        self.name == name || wanted == words(&self.name).concat() || wanted == self.stem()
    }

    /// Whether this is one of the columns in `COLUMN[+COLUMN]`.
    pub fn is_among(&self, names: &str) -> bool {
        self.answers_to(names) || names.split('+').any(|name| self.answers_to(name))
    }
}

/// Splits at punctuation and at changes of case. A slash is the word `per`.
pub fn words(text: &str) -> Vec<String> {
    // A byte that is not UTF-8 must stay a letter, or Latin-1's `µs` would be read as `s`.
    let text = text.replace('/', " per ").replace('\u{fffd}', "x");
    // In a unit a change of case is no break: `(mS)` is not `m`, `s`.
    let (name, unit) = text.split_at(text.find(['(', '[']).unwrap_or(text.len()));
    let words = format!("{name}{}", unit.to_lowercase()).to_snake_case();
    words.split_terminator('_').map(str::to_owned).collect()
}

/// The column that `name` stands for.
pub fn find(columns: &[Column], name: &str) -> Result<usize> {
    let mut found = positions(columns, |column| column.name == name);
    if found.is_empty() {
        found = positions(columns, |column| column.answers_to(name));
    }
    match found[..] {
        [index] => Ok(index),
        [] => Err(absent(columns, name)),
        _ => bail!("{name:?} could be any of {}", list_at(columns, &found)),
    }
}

/// The error for a name that stands for no column.
pub fn absent(columns: &[Column], name: &str) -> Error {
    anyhow!("no column is named {name:?}; there are {}", list(columns))
}

/// Whether `name` stands for some column.
pub fn has(columns: &[Column], name: &str) -> bool {
    columns.iter().any(|column| column.answers_to(name))
}

/// The columns in `COLUMN[+COLUMN]`.
pub fn find_all(columns: &[Column], names: &str) -> Result<Vec<usize>> {
    if columns.iter().any(|column| column.name == names) {
        return Ok(vec![find(columns, names)?]);
    }
    let names = names.split('+');
    names.map(|name| find(columns, name.trim())).collect()
}

/// The positions of the columns that pass a test.
pub fn positions(columns: &[Column], test: impl Fn(&Column) -> bool) -> Vec<usize> {
    (0..columns.len()).filter(|&i| test(&columns[i])).collect()
}

/// The columns' names, for a message.
pub fn list<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    let names = columns.into_iter().map(|column| format!("{:?}", column.name));
    names.collect::<Vec<_>>().join(", ")
}

/// The names of the columns at some positions, for a message.
pub fn list_at(columns: &[Column], positions: &[usize]) -> String {
    list(positions.iter().map(|&index| &columns[index]))
}
