//! The rows that took no part in a result, counted by reason.

use std::fmt;
use std::io::{self, Write};

use anyhow::{Error, anyhow};
use serde::Serialize;

use crate::output::counted;

/// Serialises as the `left_out` field of `--json`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LeftOut(Vec<Count>);

#[derive(Clone, Debug, Serialize)]
struct Count {
    rows: usize,
    reason: String,
}

impl LeftOut {
    pub fn new(rows: usize, reason: &str) -> LeftOut {
        let mut left_out = LeftOut::default();
        left_out.add(rows, reason);
        left_out
    }

    pub fn add(&mut self, rows: usize, reason: &str) {
        if rows > 0 {
            self.0.push(Count { rows, reason: reason.to_owned() });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        self.0.iter().try_for_each(|count| writeln!(out, "Left out {count}"))
    }

    /// The error for a file of which no row remains.
    pub fn leaves_no(&self, things: &str) -> Error {
        let counts: String = self.0.iter().map(|count| format!("; left out {count}")).collect();
        anyhow!("it holds no {things}{counts}")
    }
}

impl fmt::Display for Count {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", counted(self.rows, "row"), self.reason)
    }
}
