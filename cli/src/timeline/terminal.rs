//! A chart as rows of block characters.

use std::io::{self, Write};

use clap::builder::styling::{AnsiColor, Style};

use super::Chart;
use crate::output::{counted, duration};

/// With the labels, this many columns fit a terminal of 80.
pub const BINS: u64 = 70;

const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const BOLD: Style = Style::new().bold();

pub fn print(out: &mut dyn Write, title: &str, chart: &Chart) -> io::Result<()> {
    let tallest = chart.tallest();
    writeln!(out, "{BOLD}{title}{BOLD:#}")?;
    row(out, "arrivals", &chart.arrivals, tallest, AnsiColor::BrightBlack)?;

    for timeline in &chart.timelines {
        writeln!(out, "\n{BOLD}{}{BOLD:#}: {}", timeline.plan, timeline.totals())?;
        row(out, "granted", &timeline.granted, tallest, AnsiColor::Green)?;
        row(out, "refused", &timeline.refused, tallest, AnsiColor::Red)?;
        if let Some(output) = &timeline.output {
            row(out, "output", output, tallest, AnsiColor::Cyan)?;
        }
        for level in &timeline.levels {
            if timeline.levels.len() > 1 {
                writeln!(out, "{:9}{}:", "", level.policy)?;
            }
            let label = level.name().split(' ').next().unwrap_or_default();
            row(out, label, &level.values, level.policy.limit() as f64, AnsiColor::Blue)?;
        }
    }

    let width = chart.arrivals.len().saturating_sub(2);
    writeln!(out, "\n{:9}0 {:>width$}", "time", duration(chart.span()))?;
    writeln!(
        out,
        "A column is {}. A full block is {}, or for a level the whole limit.",
        duration(chart.bin as f64),
        counted(tallest as usize, "request"),
    )?;
    chart.note.iter().try_for_each(|note| writeln!(out, "{note}"))
}

fn row(
    out: &mut dyn Write,
    label: &str,
    values: &[f64],
    full: f64,
    colour: AnsiColor,
) -> io::Result<()> {
    // Rounding up keeps a single request visible.
    let block = |value: &f64| BLOCKS[((value / full * 8.0).ceil() as usize).min(8)];
    let blocks: String = values.iter().map(block).collect();
    let style = colour.on_default();
    match blocks.trim_end() {
        "" => writeln!(out, "{label}"),
        blocks => writeln!(out, "{label:9}{style}{blocks}{style:#}"),
    }
}
