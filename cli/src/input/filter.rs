//! Choosing rows by the value of a cell.

use std::str::FromStr;

use anyhow::{Context, Error, Result};

use super::Row;

/// `COLUMN=VALUE` or `COLUMN!=VALUE`, as given to `--where`.
#[derive(Clone, Debug)]
pub struct Condition {
    pub column: String,
    value: String,
    equal: bool,
}

impl Condition {
    pub fn on(&self, column: usize) -> Filter {
        let Condition { column: name, value, equal } = self.clone();
        let verb = if equal { "is not" } else { "is" };
        let reason = format!("{} {verb} {value:?}", name.escape_debug());
        Filter { column, value, equal, reason }
    }
}

impl FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Condition> {
        let (name, value) =
            text.split_once('=').context("expected COLUMN=VALUE or COLUMN!=VALUE")?;
        Ok(Condition {
            column: name.trim_end_matches('!').trim().to_owned(),
            value: value.trim().to_owned(),
            equal: !name.ends_with('!'),
        })
    }
}

/// A condition on one of an open file's columns.
pub struct Filter {
    pub column: usize,
    pub value: String,
    pub equal: bool,
    /// Why a row that fails is left out.
    pub reason: String,
}

impl Filter {
    pub fn keeps(&self, row: &dyn Row) -> Result<bool> {
        let cell = row.get(self.column)?.unwrap_or_default();
        Ok((*cell == *self.value.as_bytes()) == self.equal)
    }
}
