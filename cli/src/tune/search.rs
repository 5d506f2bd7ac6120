//! The smallest policy that refuses at most a share of a trace. Every candidate is replayed.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::ProgressBar;
use ratesluice::{Plan, Rate};
use serde::Serialize;

use super::shape::{Family, Period, Shape};
use super::share::Share;
use super::smallest::smallest;
use crate::input::unit::SECOND;
use crate::output::{self, WHY_SPREAD, count, percent};
use crate::report::Report;
use crate::trace::Trace;
use crate::{gate, progress};

/// How many decisions one round of probing may take: about half a second's worth.
const PROBING_DECISIONS: u64 = 30_000_000;

/// The multiples of the smallest rate for which the smallest burst is shown too.
const FASTER: [u64; 2] = [2, 4];

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "On a trace")]
pub struct Goal {
    /// The share of requests that may be refused [default: 1%]
    #[arg(long, value_name = "PERCENT")]
    refuse: Option<Share>,

    /// The algorithm to size [default: token-bucket, or fixed-window for a month or an offset]
    #[arg(long, value_name = "NAME")]
    algorithm: Option<Family>,

    /// The rate's period, such as s, 30s, month or 'day offset 8h' [default: s, or min for a long and light trace]
    #[arg(long, value_name = "PERIOD")]
    per: Option<Period>,

    /// Keep this rate, and find the smallest burst
    #[arg(long, conflicts_with_all = ["per", "burst"])]
    rate: Option<Rate>,

    /// Keep this burst or capacity, and find the smallest rate
    #[arg(long, value_name = "N")]
    burst: Option<u64>,
}

/// Serialises as a line of `--json`.
#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    report: Report,
    /// Only the first line has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    policy_if_spread: Option<String>,
}

impl Goal {
    pub fn propose(&self, out: &mut dyn Write, trace: &Trace, json: bool) -> Result<()> {
        let refuse = self.refuse.unwrap_or(Share::percent(1));
        let spread = trace.has_clumps().then(|| {
            let mut copy = trace.clone();
            copy.spread();
            copy
        });
        let period = self.rate.map(|rate| Period::Plain(rate.period())).or(self.per);
        let period = period.unwrap_or_else(|| Period::Plain(suitable_period(trace)));
        let shape = Shape::new(self.algorithm, period)?;
        ensure!(
            shape.family.is_bucket() || self.rate.is_none() && self.burst.is_none(),
            "a window has no burst to trade for its rate: leave out --rate and --burst"
        );
        let least = shape.policy(self.rate.map_or(1, |rate| rate.count()), 1);
        least.validate()?;
        trace.start.check(&[least.into()])?;
        let search = |traces: &[&Trace]| self.search(traces, shape, refuse);

        let if_spread =
            spread.as_ref().and_then(|spread| search(&[spread]).ok()?.into_iter().next());
        // Nobody knows which reading is true, so a safe policy meets the goal in both.
        let readings: Vec<&Trace> = [trace].into_iter().chain(&spread).collect();
        let policies = search(&readings).map_err(|error| match &if_spread {
            Some(policy) => anyhow!("{error}.\n{WHY_SPREAD}, {policy} would do"),
            None => error,
        })?;
        let if_spread = if_spread.filter(|policy| *policy != policies[0]);
        let reports: Vec<Report> =
            policies.iter().map(|policy| Report::new(trace, policy)).collect();
        if json {
            let mut policy_if_spread = if_spread.map(|policy| policy.to_string());
            for mut report in reports {
                if let Some(spread) = &spread {
                    report.add_spread(spread);
                }
                output::json_line(
                    out,
                    &Line { report, policy_if_spread: policy_if_spread.take() },
                )?;
            }
            return Ok(());
        }
        let refusals = |report: &Report| {
            format!("refuses {} ({})", count(report.refused), percent(report.refused_share))
        };
        let (best, others) = (&reports[0], &reports[1..]);
        output::print_summary(out, trace, &policies)?;
        if !others.is_empty() {
            writeln!(out, "A higher rate needs less burst:")?;
            let rows = others.iter().map(|other| format!("  {}\t{}", other.plan, refusals(other)));
            output::table(out, rows)?;
            writeln!(out)?;
        }
        if let Some(policy) = if_spread {
            writeln!(out, "{WHY_SPREAD}, this would do:")?;
            let as_logged = refusals(&Report::new(trace, &policy));
            writeln!(out, "  {policy}   but as logged it {as_logged}")?;
            writeln!(out, "The policy below is safe either way.\n")?;
        }
        writeln!(out, "Within {refuse}, the smallest policy found {}:", refusals(best))?;
        Ok(writeln!(out, "{}", best.plan)?)
    }

    /// The proposal, then any that trade a higher rate for a smaller burst.
    fn search(&self, readings: &[&Trace], shape: Shape, refuse: Share) -> Result<Vec<Plan>> {
        let search = Search::new(readings, shape, refuse);
        let sizes = match (self.rate, self.burst) {
            (Some(rate), _) => {
                search.burst_for(rate.count(), None).map(|burst| vec![(rate.count(), burst)])
            }
            (_, Some(burst)) => search.count_for(burst, None).map(|count| vec![(count, burst)]),
            _ => search.frontier(),
        };
        let sizes = sizes.with_context(|| match self.burst {
            Some(burst) => {
                format!("with a burst of {burst}, no rate refuses as little as {refuse}")
            }
            None => format!("no policy in the library's range refuses as little as {refuse}"),
        })?;
        Ok(sizes.into_iter().map(|(count, burst)| shape.policy(count, burst).into()).collect())
    }
}

/// Seconds, unless whole requests a second would be too coarse and the trace has minutes to spare.
fn suitable_period(trace: &Trace) -> Duration {
    let seconds = trace.end() / SECOND;
    let busiest = trace.groups().map(|group| group.len() as u64).max().unwrap_or(0);
    let long_and_light = seconds >= 600 && busiest < 10 * seconds;
    Duration::from_secs(if long_and_light { 60 } else { 1 })
}

struct Search<'a> {
    /// The same requests, at each set of times that they may have had.
    readings: &'a [&'a Trace],
    shape: Shape,
    refusals_allowed: usize,
    probes: u64,
    bar: ProgressBar,
}

impl<'a> Search<'a> {
    fn new(readings: &'a [&'a Trace], shape: Shape, refuse: Share) -> Search<'a> {
        let trace = readings[0];
        let requests = trace.requests();
        let equal_costs = requests.iter().all(|request| request.cost == requests[0].cost);
        // Building a limiter takes as long as some tens of decisions.
        let decisions = (requests.len() + 20 * trace.groups().len()) as u64;
        let probes = if equal_costs && shape.family.is_monotonic_on_equal_costs() {
            0
        } else {
            (PROBING_DECISIONS / decisions).max(8)
        };
        Search {
            readings,
            shape,
            refusals_allowed: refuse.of(requests.len()),
            probes,
            bar: progress::searching(),
        }
    }

    fn passes(&self, count: u64, burst: u64) -> bool {
        self.bar.inc(1);
        Plan::new([self.shape.policy(count, burst)]).is_ok_and(|plan| {
            let refusals = |trace| gate::answers(trace, &plan).filter(Result::is_err);
            self.readings.iter().all(|trace| refusals(trace).nth(self.refusals_allowed).is_none())
        })
    }

    fn count_for(&self, burst: u64, known: Option<u64>) -> Option<u64> {
        smallest(known, self.probes, |count| self.passes(count, burst))
    }

    fn burst_for(&self, count: u64, known: Option<u64>) -> Option<u64> {
        smallest(known, self.probes, |burst| self.passes(count, burst))
    }

    /// Pairs of count and burst, from the lowest rate up.
    ///
    /// Any rate would do with a large enough burst, so the search starts from a bucket that holds
    /// one period's worth.
    fn frontier(&self) -> Option<Vec<(u64, u64)>> {
        let count = smallest(None, self.probes, |count| self.passes(count, count))?;
        if !self.shape.family.is_bucket() {
            return Some(vec![(count, count)]);
        }
        let lowest = self.tighten(count, count)?;
        let mut frontier = vec![lowest];
        for count in FASTER.map(|factor| lowest.0.saturating_mul(factor)) {
            let to_beat = frontier[frontier.len() - 1].1;
            let burst = self.burst_for(count, None).filter(|&burst| burst < to_beat);
            frontier.extend(burst.map(|burst| (count, burst)));
        }
        Some(frontier)
    }

    /// Lowers the burst and the count in turn, until neither will go lower.
    fn tighten(&self, mut count: u64, mut burst: u64) -> Option<(u64, u64)> {
        loop {
            burst = self.burst_for(count, Some(burst))?;
            match self.count_for(burst, Some(count))? {
                lower if lower < count => count = lower,
                _ => return Some((count, burst)),
            }
        }
    }
}
