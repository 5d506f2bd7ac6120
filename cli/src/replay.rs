//! `ratesluice replay`: what policies would have done to recorded traffic.

use std::io::{self, Write};

use anyhow::Result;
use ratesluice::Policy;

use crate::input::Input;
use crate::output::{self, Outputs, count, duration, percent};
use crate::report::Report;
use crate::timeline;
use crate::trace::{Trace, TraceColumns};
use crate::tune::load_test;

/// How many bars a trace is drawn with, at most.
const SVG_BINS: u64 = 200;

#[derive(Debug, clap::Args)]
pub struct Replay {
    /// A policy to try, such as "token-bucket 200/min burst 40"; repeat it for more
    #[arg(short, long = "policy", value_name = "TEXT", required = true)]
    policies: Vec<Policy>,

    #[command(flatten)]
    outputs: Outputs,

    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    columns: TraceColumns,
}

impl Replay {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let mut trace = self.read()?;
        if let Some(path) = &self.outputs.svg {
            self.input.refuse_to_overwrite(path)?;
            let chart = timeline::Chart::record(&trace, &self.policies, 0, SVG_BINS);
            timeline::svg::save(path, &output::summary(&trace), &chart)?;
        }
        let reports = self.policies.iter().map(|&policy| Report::new(&trace, policy));
        let mut reports: Vec<Report> = reports.collect();
        if !self.outputs.json {
            output::print_summary(out, &trace)?;
        }
        let mut if_spread = Vec::new();
        if trace.has_clumps() {
            trace.spread();
            if_spread.extend(reports.iter_mut().map(|report| report.add_spread(&trace)));
        }
        if self.outputs.json {
            return Ok(reports.iter().try_for_each(|report| output::json_line(out, report))?);
        }
        print_figures(out, &reports)?;
        reports.iter().try_for_each(|report| print_keys(out, report))?;
        if reports.iter().zip(&if_spread).any(|(logged, spread)| logged.differs_from(spread)) {
            writeln!(out, "\n{}:\n", output::WHY_SPREAD)?;
            print_figures(out, &if_spread)?;
        }
        Ok(())
    }

    fn read(&self) -> Result<Trace> {
        self.input.read(&|column| self.columns.expects(column), |rows| {
            load_test::ensure_is_not_one(&rows, self.columns.time_is_given())?;
            self.columns.read(rows)
        })
    }
}

fn print_figures(out: &mut dyn Write, reports: &[Report]) -> io::Result<()> {
    let has_costs = reports.iter().any(|report| report.granted_cost != report.granted as u128);
    let cost_cell = |cell: &str| {
        if has_costs { format!("\t{cell}") } else { String::new() }
    };
    let heading = format!(
        "policy\tgranted\trefused{}\tpeak/period\tdelay p50\tp99",
        cost_cell("cost granted")
    );
    let rows = reports.iter().map(|report| {
        format!(
            "{}\t{}\t{}{}\t{}\t{}\t{}",
            report.policy,
            count(report.granted),
            percent(report.refused_share),
            cost_cell(&count(report.granted_cost)),
            count(report.peak_per_period),
            duration(report.delay_p50_ms * 1e6),
            duration(report.delay_p99_ms * 1e6),
        )
    });
    output::table(out, [heading].into_iter().chain(rows))
}

fn print_keys(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let Some(keys @ [_, ..]) = report.most_refused.as_deref() else {
        return Ok(());
    };
    writeln!(out, "\nRefused most by {}", report.policy)?;
    let rows = keys.iter().map(|key| {
        // A key is a stranger's text: it must not reach the terminal as control codes.
        let name = if key.key.is_empty() { "(empty)" } else { &key.key }.escape_debug();
        format!("  {name}\t{} of {}", count(key.refused), count(key.requests))
    });
    output::table(out, rows)
}
