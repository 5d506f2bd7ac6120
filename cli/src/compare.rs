//! `ratesluice compare`: policies side by side on made-up traffic.

use std::io::Write;

use anyhow::Result;
use ratesluice::{Policy, Rate};

use crate::output::{self, Outputs};
use crate::report::Report;
use crate::timeline::{self, Chart};
use crate::traffic::{Pattern, Traffic};

#[derive(Debug, clap::Args)]
pub struct Compare {
    /// A policy to show, such as "fixed-window 50/s"; repeat it for more [default: the textbook's]
    #[arg(short, long = "policy", value_name = "TEXT")]
    policies: Vec<Policy>,

    #[command(flatten)]
    outputs: Outputs,

    #[command(flatten)]
    traffic: Traffic,
}

impl Compare {
    pub fn run(mut self, out: &mut dyn Write) -> Result<()> {
        if self.policies.is_empty() {
            self.policies = textbook(self.traffic.pattern);
        }
        let (trace, title) = self.traffic.generate(self.policies[0])?;
        let until = match self.traffic.pattern {
            // Both windows, to show how each algorithm forgets.
            Pattern::Boundary => trace.end() * 2,
            _ => 0,
        };
        let chart = Chart::record(&trace, &self.policies, until, timeline::terminal::BINS);
        if let Some(path) = &self.outputs.svg {
            timeline::svg::save(path, &title, &chart)?;
        }
        if self.outputs.json {
            for &policy in &self.policies {
                output::json_line(out, &Report::new(&trace, policy))?;
            }
        } else {
            timeline::terminal::print(out, &title, &chart)?;
        }
        Ok(())
    }
}

/// The boundary trick is about windows; other traffic is about the three classic algorithms.
fn textbook(pattern: Pattern) -> Vec<Policy> {
    let rate = Rate::per_second(50);
    match pattern {
        Pattern::Boundary => vec![
            Policy::fixed_window(rate),
            Policy::weighted_window(rate),
            Policy::sliding_window(rate),
        ],
        _ => vec![
            Policy::token_bucket(rate, 20),
            Policy::leaky_bucket(rate, 20),
            Policy::sliding_window(rate),
        ],
    }
}
