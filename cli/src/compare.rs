//! `ratesluice compare`: policies side by side on made-up traffic.

use std::io::Write;

use anyhow::Result;
use ratesluice::{Plan, Policy, Rate};

use crate::output::{self, Outputs};
use crate::report::Report;
use crate::timeline::{self, Chart};
use crate::traffic::{Pattern, Traffic};

#[derive(Debug, clap::Args)]
pub struct Compare {
    /// A policy or a plan to show, such as "50/s and 1000/min"; repeat it for more [default: the textbook's]
    #[arg(short, long = "policy", value_name = "TEXT")]
    plans: Vec<Plan>,

    #[command(flatten)]
    outputs: Outputs,

    #[command(flatten)]
    traffic: Traffic,
}

impl Compare {
    pub fn run(mut self, out: &mut dyn Write) -> Result<()> {
        if self.plans.is_empty() {
            self.plans = textbook(self.traffic.pattern).map(Plan::from).into();
        }
        let (trace, title) = self.traffic.generate(self.plans[0].policies()[0])?;
        let until = match self.traffic.pattern {
            // Both windows, to show how each algorithm forgets.
            Pattern::Boundary => trace.end() * 2,
            _ => 0,
        };
        let chart = Chart::record(&trace, &self.plans, until, timeline::terminal::BINS);
        if let Some(path) = &self.outputs.svg {
            timeline::svg::save(path, &title, &chart)?;
        }
        if self.outputs.json {
            for plan in &self.plans {
                output::json_line(out, &Report::new(&trace, plan))?;
            }
        } else {
            timeline::terminal::print(out, &title, &chart)?;
        }
        Ok(())
    }
}

/// The boundary trick is about windows; other traffic is about the three classic algorithms.
fn textbook(pattern: Pattern) -> [Policy; 3] {
    let rate = Rate::per_second(50);
    match pattern {
        Pattern::Boundary => [
            Policy::fixed_window(rate),
            Policy::weighted_window(rate),
            Policy::sliding_window(rate),
        ],
        _ => [
            Policy::token_bucket(rate, 20),
            Policy::leaky_bucket(rate, 20),
            Policy::sliding_window(rate),
        ],
    }
}
