//! `ratesluice tune`: a policy from a trace, or from the results of a load test.

mod knee;
pub mod load_test;
mod margin;
mod measure;
mod search;
mod shape;
mod share;
mod smallest;
mod totals;

use std::io::Write;

use anyhow::{Result, ensure};

use crate::input::{Input, Rows};
use crate::trace::{Trace, TraceColumns};
use load_test::{LoadTest, LoadTestColumns};
use margin::Margin;
use search::Goal;

#[derive(Debug, clap::Args)]
#[command(mut_group("LoadTestColumns", |group| group.conflicts_with_all(["Goal", "TraceColumns"])))]
#[command(mut_group("Margin", |group| group.conflicts_with_all(["Goal", "TraceColumns"])))]
pub struct Tune {
    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    goal: Option<Goal>,

    #[command(flatten)]
    trace_columns: TraceColumns,

    #[command(flatten)]
    margin: Margin,

    #[command(flatten)]
    load_test_columns: LoadTestColumns,
}

enum Evidence {
    Trace(Trace),
    LoadTest(LoadTest),
}

impl Tune {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let expected = |column: &_| {
            self.trace_columns.expects(column) || self.load_test_columns.expects(column)
        };
        match self.input.read(&expected, |rows| self.read(rows))? {
            Evidence::Trace(trace) => self.goal.unwrap_or_default().propose(out, &trace, self.json),
            Evidence::LoadTest(test) => self.margin.propose(out, &test, self.json),
        }
    }

    /// The options say which kind of file it is; failing that, a throughput column does.
    fn read(&self, rows: Rows) -> Result<Evidence> {
        let (trace, load_test) = (&self.trace_columns, &self.load_test_columns);
        let columns = rows.columns();
        let has_throughput = load_test::has_throughput(&rows);
        let may_be_trace = trace.any_given() || columns.iter().any(|column| trace.expects(column));
        if self.margin.is_given() || load_test.any_given() {
            return load_test.read(rows).map(Evidence::LoadTest);
        }
        if has_throughput && self.goal.is_none() && !trace.any_given() {
            return match load_test.read(rows) {
                Err(error) if may_be_trace => {
                    Err(error.context("as a load test (for a trace, pass --time)"))
                }
                read => read.map(Evidence::LoadTest),
            };
        }
        ensure!(
            may_be_trace || !has_throughput,
            "this is a load test, which takes --margin; the options given are for a trace"
        );
        load_test::ensure_is_not_one(&rows, trace.time_is_given())?;
        match trace.read(rows) {
            Err(error) if !may_be_trace && self.goal.is_none() => {
                Err(error.context("as a trace (for a load test, pass --throughput)"))
            }
            read => read.map(Evidence::Trace),
        }
    }
}
