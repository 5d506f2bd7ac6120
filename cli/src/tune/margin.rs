//! A policy that keeps a margin below the knee of a load test.

use std::io::{self, Write};

use anyhow::{Context, Result};
use ratesluice::{Policy, Rate};
use serde_json::json;

use super::knee::{self, Knee, Run};
use super::load_test::LoadTest;
use super::share::Share;
use crate::output::{self, duration, figure};

/// The burst is this many seconds of the rate, so the service clears one in less time than that.
const BURST_SECONDS: f64 = 0.1;

/// The steps are listed only if they fit a screen.
const MAX_STEPS_SHOWN: usize = 40;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "On a load test")]
pub struct Margin {
    /// How far to stay below the knee [default: 20%]
    #[arg(long, value_name = "PERCENT")]
    margin: Option<Share>,
}

impl Margin {
    pub fn is_given(&self) -> bool {
        self.margin.is_some()
    }

    pub fn propose(&self, out: &mut dyn Write, test: &LoadTest, json: bool) -> Result<()> {
        let margin = self.margin.unwrap_or(Share::percent(20));
        let steps = knee::steps(&test.runs);
        let found = knee::find(&steps);
        if !json && steps.len() <= MAX_STEPS_SHOWN {
            print_steps(out, test, &steps, found.as_ref().ok())?;
        }
        let knee = match found {
            Ok(knee) => knee,
            Err(why) if json => {
                let line = json!({ "policy": null, "no_knee": why.to_string() });
                return Ok(output::json_line(out, &line)?);
            }
            Err(why) => return Ok(writeln!(out, "The data shows no knee: {why}.")?),
        };
        let policy = policy_for(margin.taken_from(knee.throughput))?;
        if json {
            let line = json!({
                "policy": policy.to_string(),
                "knee_load": knee.load,
                "knee_throughput": knee.throughput,
            });
            return Ok(output::json_line(out, &line)?);
        }
        writeln!(
            out,
            "The knee is at {} a second. Past it, latency climbs from {} to {}.\n\n\
             {margin} below the knee:\n{policy}",
            figure(knee.throughput),
            latency(test, knee.latency_below),
            latency(test, knee.latency_above),
        )?;
        Ok(())
    }
}

/// In the shortest period that loses at most 1% to rounding down.
fn policy_for(per_second: f64) -> Result<Policy> {
    let rates = [Rate::per_second, Rate::per_minute, Rate::per_hour, Rate::per_day].map(|per| {
        let exact = per_second * per(1).period().as_secs_f64();
        // The nudge keeps a float just short of a whole number from losing a whole unit.
        let count = (exact + 1e-9).floor();
        (count >= 1.0 && count >= 0.99 * exact).then(|| per(count as u64))
    });
    let rate =
        rates.into_iter().flatten().next().context("the knee is too low to make a rate of")?;
    let policy = Policy::token_bucket(rate, ((per_second * BURST_SECONDS) as u64).max(1));
    policy.validate()?;
    Ok(policy)
}

fn print_steps(
    out: &mut dyn Write,
    test: &LoadTest,
    steps: &[Run],
    knee: Option<&Knee>,
) -> io::Result<()> {
    let [load, _, latency_name] = test.names.each_ref().map(|name| name.escape_debug());
    let heading = format!("{load}\tthroughput/s\t{latency_name}");
    let rows = steps.iter().map(|step| {
        let at_knee = knee.is_some_and(|knee| knee.load == step.load);
        format!(
            "{}\t{}\t{}{}",
            figure(step.load),
            figure(step.throughput),
            latency(test, step.latency),
            if at_knee { "   <- knee" } else { "" },
        )
    });
    output::table(out, [heading].into_iter().chain(rows))?;
    writeln!(out)
}

fn latency(test: &LoadTest, value: f64) -> String {
    if test.latency_in_nanos { duration(value) } else { figure(value) }
}
