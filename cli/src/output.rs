//! Figures and tables for people, and lines of JSON for programs.

use std::io::{self, Write};
use std::path::PathBuf;

use indicatif::HumanCount;
use ratesluice::Plan;
use tabwriter::TabWriter;

use crate::trace::Trace;

/// Why a trace has a second set of figures.
pub const WHY_SPREAD: &str = "\
The times are whole seconds, so the requests of one second replay as a clump, which they may not
have been. With each key's requests spread evenly over their second";

/// What `compare` and `replay` can write besides their text.
#[derive(Debug, clap::Args)]
pub struct Outputs {
    /// Print one JSON object for each policy
    #[arg(long)]
    pub json: bool,

    /// Also draw the result in this file
    #[arg(long, value_name = "FILE")]
    pub svg: Option<PathBuf>,
}

pub fn json_line(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    writeln!(out, "{}", serde_json::to_string(value)?)
}

/// Aligns rows whose cells are separated by tabs.
pub fn table(out: &mut dyn Write, rows: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut aligned = Vec::new();
    let mut table = TabWriter::new(&mut aligned).padding(3);
    for row in rows {
        writeln!(table, "{row}")?;
    }
    table.flush()?;
    // Empty cells at the end of a row leave only padding.
    String::from_utf8_lossy(&aligned)
        .lines()
        .try_for_each(|row| writeln!(out, "{}", row.trim_end()))
}

/// `8,819 requests over 57.3 min`, with the cost and the keys if the trace has them.
pub fn summary(trace: &Trace) -> String {
    let requests = trace.requests().len();
    let mut summary = counted(requests, "request");
    if let Some(keys) = trace.keys() {
        summary += &format!(" from {}", counted(keys, "key"));
    }
    summary += &format!(" over {}", duration(trace.end() as f64));
    if trace.requests().iter().any(|request| request.cost != 1) {
        summary += &format!(", costing {}", count(trace.cost()));
    }
    summary
}

/// The summary, the rows left out and where the plans' fixed windows lie, as a paragraph.
pub fn print_summary(out: &mut dyn Write, trace: &Trace, plans: &[Plan]) -> io::Result<()> {
    writeln!(out, "{}", summary(trace))?;
    trace.left_out.print(out)?;
    if let Some(note) = trace.start.note(plans) {
        writeln!(out, "{note}")?;
    }
    writeln!(out)
}

/// `1 key`, `2 keys`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// With commas between the thousands.
pub fn count(number: impl TryInto<u64> + ToString + Copy) -> String {
    number.try_into().map_or_else(|_| number.to_string(), |n| HumanCount(n).to_string())
}

pub fn percent(share: f64) -> String {
    format!("{}%", figure(100.0 * share))
}

/// Nanoseconds, in the largest unit that suits them.
pub fn duration(nanos: f64) -> String {
    let (unit, name) = duration_unit(nanos);
    format!("{} {name}", figure(nanos / unit))
}

/// The nanoseconds in, and the name of, the largest unit that suits a duration.
pub fn duration_unit(nanos: f64) -> (f64, &'static str) {
    match nanos {
        0.0 => (1e9, "s"),
        ..1e3 => (1.0, "ns"),
        ..1e6 => (1e3, "us"),
        ..1e9 => (1e6, "ms"),
        ..180e9 => (1e9, "s"),
        ..10_800e9 => (60e9, "min"),
        ..360_000e9 => (3_600e9, "h"),
        _ => (86_400e9, "days"),
    }
}

/// To three significant digits, or to a whole number if that has more.
pub fn figure(number: f64) -> String {
    if number >= 100.0 || number == 0.0 {
        return count(number.round() as u64);
    }
    let scale = 10_f64.powi(2 - number.log10().floor() as i32);
    ((number * scale).round() / scale).to_string()
}
