//! A policy that keeps a margin below the knee of a load test.

use std::io::{self, Write};

use anyhow::{Context, Result};
use ratesluice::{Policy, Rate};
use serde_json::json;

use super::knee::{self, Knee, Run};
use super::load_test::LoadTest;
use super::share::Share;
use crate::input::column::words;
use crate::output::{self, counted, duration, figure};

/// The burst is this many seconds of the rate, so the service clears one in less time than that.
const BURST_SECONDS: f64 = 0.1;

/// The steps are listed only if they fit a screen.
const MAX_STEPS_SHOWN: usize = 40;

/// What a load may be a count of.
const LOAD_NOUNS: [&str; 5] = ["user", "connection", "client", "thread", "worker"];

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
        let collapse = knee::collapse(&steps).map(|at| (steps[at - 1], steps[at]));
        let policy_below = |knee: &Knee| policy_for(margin.taken_from(knee.throughput));
        if json {
            let mut line = match (&found, collapse) {
                (Ok(knee), _) => json!({
                    "policy": policy_below(knee)?.to_string(),
                    "knee_load": knee.load,
                    "knee_throughput": knee.throughput,
                }),
                (Err(why), None) => json!({ "policy": null, "no_knee": why.to_string() }),
                (Err(why), Some(fall)) => {
                    json!({ "policy": null, "no_knee": format!("{why}. {}", describe(test, fall)) })
                }
            };
            if let Some((last, _)) = collapse {
                line["collapses_after"] = json!(last.load);
            }
            if !test.left_out.is_empty() {
                line["left_out"] = json!(test.left_out);
            }
            return Ok(output::json_line(out, &line)?);
        }
        if steps.len() <= MAX_STEPS_SHOWN {
            print_steps(out, test, &steps, found.as_ref().ok())?;
        }
        test.left_out.print(out)?;
        if let Some(fall) = collapse {
            writeln!(out, "{}.", describe(test, fall))?;
        }
        let knee = match found {
            Ok(knee) => knee,
            Err(why) => return Ok(writeln!(out, "The data shows no knee: {why}.")?),
        };
        let policy = policy_below(&knee)?;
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

/// Tells of a collapse, from the steps on either side of it.
fn describe(test: &LoadTest, (last, collapsed): (Run, Run)) -> String {
    let heading = words(&test.names[0]);
    let noun = LOAD_NOUNS.iter().find(|noun| heading.iter().any(|word| word.starts_with(*noun)));
    let load = match noun {
        Some(noun) => counted(last.load as usize, noun),
        None => format!("a load of {}", figure(last.load)),
    };
    let [from, to] = [last, collapsed].map(|run| figure(run.throughput));
    format!("The throughput collapses after {load}, from {from} to {to} a second")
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
