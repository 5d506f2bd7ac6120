//! Telling a load test's runs from the rows that sum them up.

use std::collections::HashSet;

use anyhow::Result;

use super::knee::Run;
use crate::input::{LeftOut, Row};

/// What a cell says to mark its row as a summary of others.
const LABELS: &[&str] = &[
    "aggregate",
    "aggregated",
    "all",
    "average",
    "avg",
    "grand total",
    "mean",
    "overall",
    "subtotal",
    "sum",
    "summary",
    "total",
    "totals",
];

/// How far rounding may take a total throughput from the sum of its rows, as a share of it.
const ROUNDING: f64 = 0.002;

pub struct Labelled {
    pub run: Run,
    /// How many of the row's cells are labels of a total.
    pub labels: usize,
}

pub fn labels_in(row: &dyn Row, width: usize) -> Result<usize> {
    (0..width).try_fold(0, |labels, column| {
        Ok(labels + usize::from(is_label(&row.get(column)?.unwrap_or_default())))
    })
}

/// Whether one of these columns is blank or holds the label, as in a total of only some of them.
pub fn has_gap(row: &dyn Row, columns: &[usize]) -> Result<bool> {
    columns.iter().try_fold(false, |gap, &column| {
        let cell = row.get(column)?.unwrap_or_default();
        Ok(gap || !cell.iter().any(u8::is_ascii_alphanumeric) || is_label(&cell))
    })
}

fn is_label(cell: &[u8]) -> bool {
    let word = cell.trim_suffix(b":");
    LABELS.iter().any(|label| word.eq_ignore_ascii_case(label.as_bytes()))
}

/// The rows that are runs. The others, and the `partial` totals, are added to `left_out`.
pub fn runs_among(rows: Vec<Labelled>, partial: usize, left_out: &mut LeftOut) -> Vec<Run> {
    // A label on every row, such as a scenario named `all`, marks nothing.
    let usual = rows.iter().map(|row| row.labels).min().unwrap_or(0);
    let runs_where = |is_total: bool| -> Vec<Run> {
        rows.iter().filter(|row| (row.labels > usual) == is_total).map(|row| row.run).collect()
    };
    let (mut runs, mut totals) = (runs_where(false), runs_where(true));
    if is_one_for_each_load(&totals, &runs) {
        left_out.add(runs.len(), "not runs: parts of a total at the same load");
        runs = std::mem::take(&mut totals);
    } else if let Some(index) = sum_of_the_others(&runs) {
        totals.push(runs.remove(index));
    }
    left_out.add(partial + totals.len(), "not runs: totals of other rows");
    runs
}

/// Locust and JMeter give a row to each endpoint, and one to the whole of the run.
fn is_one_for_each_load(totals: &[Run], parts: &[Run]) -> bool {
    let loads: HashSet<u64> = totals.iter().map(|run| run.load.to_bits()).collect();
    let covered = parts.iter().filter(|run| loads.contains(&run.load.to_bits()));
    loads.len() >= 3 && 2 * covered.count() > parts.len()
}

/// Finds a total with no label, or one in another language. Among three rows it could be chance.
fn sum_of_the_others(runs: &[Run]) -> Option<usize> {
    let load: f64 = runs.iter().map(|run| run.load).sum();
    let throughput: f64 = runs.iter().map(|run| run.throughput).sum();
    let is_sum = |run: &Run| {
        (load - 2.0 * run.load).abs() < 0.5
            && (throughput - 2.0 * run.throughput).abs() < ROUNDING * run.throughput
    };
    runs.iter().position(is_sum).filter(|_| runs.len() > 3)
}
