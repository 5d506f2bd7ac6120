//! `ratesluice replay`: what policies would have done to recorded traffic.

use std::io::{self, Write};

use anyhow::Result;
use ratesluice::Plan;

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
    /// A policy or a plan to try, such as "token-bucket 5/s burst 40 and 100k/month"; repeat it for more
    #[arg(short, long = "policy", value_name = "TEXT", required = true)]
    plans: Vec<Plan>,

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
        trace.start.check(&self.plans)?;
        if let Some(path) = &self.outputs.svg {
            self.input.refuse_to_overwrite(path)?;
            let chart = timeline::Chart::record(&trace, &self.plans, 0, SVG_BINS);
            timeline::svg::save(path, &output::summary(&trace), &chart)?;
        }
        let reports = self.plans.iter().map(|plan| Report::new(&trace, plan));
        let mut reports: Vec<Report> = reports.collect();
        if !self.outputs.json {
            output::print_summary(out, &trace, &self.plans)?;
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
    let mut rows = vec![heading];
    for report in reports {
        // A plan's policies each have a period, and so a row for their peak.
        let peak = report.policies.is_empty().then(|| count(report.peak_per_period));
        rows.push(format!(
            "{}\t{}\t{}{}\t{}\t{}\t{}",
            report.plan,
            count(report.granted),
            percent(report.refused_share),
            cost_cell(&count(report.granted_cost)),
            peak.unwrap_or_default(),
            duration(report.delay_p50_ms * 1e6),
            duration(report.delay_p99_ms * 1e6),
        ));
        rows.extend(report.policies.iter().map(|part| {
            format!(
                "  {}\t\t{}{}\t{}\t\t",
                part.policy,
                percent(part.refused as f64 / report.requests as f64),
                cost_cell(""),
                count(part.peak_per_period),
            )
        }));
    }
    output::table(out, rows)
}

fn print_keys(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let Some(keys @ [_, ..]) = report.most_refused.as_deref() else {
        return Ok(());
    };
    writeln!(out, "\nRefused most by {}", report.plan)?;
    let rows = keys.iter().map(|key| {
        // A key is a stranger's text: it must not reach the terminal as control codes.
        let name = if key.key.is_empty() { "(empty)" } else { &key.key }.escape_debug();
        format!("  {name}\t{} of {}", count(key.refused), count(key.requests))
    });
    output::table(out, rows)
}
