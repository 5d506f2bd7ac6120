//! Reading the results of a load test: a row for each run, with its load, throughput and latency.

use anyhow::{Context, Result, bail, ensure};

use super::knee::Run;
use super::measure::{Measure, Role};
use super::totals::{self, Labelled};
use crate::input::column::{self, Column, words};
use crate::input::{LeftOut, Rows};

const ROLES: [Role; 3] = [Role::Load, Role::Throughput, Role::Latency];

/// Words in a heading that give a column its role, the surest first. So `target rps` is a load, and
/// a bare `rps` is the throughput unless another column is.
const CLUES: &[(Role, &[&str])] = &[
    (Role::Latency, &["p99", "99", "99th"]),
    (Role::Latency, &["p95", "95", "95th"]),
    (Role::Latency, &["p90", "90", "90th"]),
    (Role::Latency, &["latency", "lat", "responsetime", "rt"]),
    (Role::Latency, &["p50", "50", "50th", "median"]),
    (Role::Load, &["offered", "target", "load"]),
    (Role::Throughput, &["goodput"]),
    (Role::Throughput, &["throughput", "tput", "achieved", "actual", "served", "completedper"]),
    (Role::Load, &["concurrency", "connections", "conns", "clients", "users", "usercount", "vus"]),
    (
        Role::Throughput,
        &["rps", "qps", "tps", "rpm", "krps", "requestsper", "reqper", "reqsper", "opsper"],
    ),
    (Role::Load, &["rate", "rps", "qps", "threads", "workers"]),
    (Role::Latency, &["mean", "avg", "average", "delay"]),
];

/// Words that mark a column as being about something else, whatever its other words.
const OTHER_MATTERS: &[&str] = &["cpu", "error", "errors", "failed", "stdev", "stddev", "success"];

const HOW_TO_TUNE: &str = "give it to `ratesluice tune`, with no option for a trace";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "On a load test")]
pub struct LoadTestColumns {
    /// The column of offered load, as a rate or as connections [default: found by its name]
    #[arg(long, value_name = "COLUMN")]
    load: Option<String>,

    /// The column of throughput, per second unless it says otherwise [default: found by its name]
    #[arg(long, value_name = "COLUMN")]
    throughput: Option<String>,

    /// The column of latency [default: found by its name; p99 if there are several]
    #[arg(long, value_name = "COLUMN")]
    latency: Option<String>,
}

pub struct LoadTest {
    pub runs: Vec<Run>,
    pub left_out: LeftOut,
    /// The headings of load, throughput and latency.
    pub names: [String; 3],
    /// Whether latencies are in nanoseconds. If not, the file gave no unit; only ratios matter.
    pub latency_in_nanos: bool,
}

/// Whether the columns are those of a load test rather than of a trace.
pub fn has_throughput(rows: &Rows) -> bool {
    let mut clues = CLUES.iter().filter(|(role, _)| *role == Role::Throughput);
    !rows.holds_requests()
        && clues.any(|(_, clues)| rows.columns().iter().any(|column| mentions(column, clues)))
}

/// Refuses to take a load test's rows for requests, as a history with times in it would allow.
pub fn ensure_is_not_one(rows: &Rows, time_is_given: bool) -> Result<()> {
    let columns = rows.columns();
    let is_locusts = ["User Count", "Requests/s"].iter().all(|name| column::has(columns, name));
    ensure!(!is_locusts, "this is a load test by Locust, not a trace: {HOW_TO_TUNE}");
    // One request has no percentile.
    let has_percentile =
        columns.iter().any(|column| mentions(column, &["p99", "p95", "p90", "p50", "99", "95"]));
    ensure!(
        time_is_given || !(has_percentile && has_throughput(rows)),
        "this looks like a load test: {HOW_TO_TUNE}; if each row is one request, pass --time"
    );
    Ok(())
}

fn mentions(column: &Column, clues: &[&str]) -> bool {
    let pairs = column.words.windows(2).map(<[String]>::concat);
    let terms: Vec<String> = pairs.chain(column.words.clone()).collect();
    let has_any = |wanted: &[&str]| terms.iter().any(|term| wanted.contains(&term.as_str()));
    !column.is_late && has_any(clues) && !has_any(OTHER_MATTERS)
}

impl LoadTestColumns {
    fn given(&self) -> [Option<&String>; 3] {
        [&self.load, &self.throughput, &self.latency].map(Option::as_ref)
    }

    pub fn any_given(&self) -> bool {
        self.given().iter().any(Option::is_some)
    }

    /// Whether a heading is one that a load test is expected to have.
    pub fn expects(&self, column: &Column) -> bool {
        CLUES.iter().any(|(_, clues)| mentions(column, clues))
            || self.given().into_iter().flatten().any(|name| column.answers_to(name))
    }

    pub fn read(&self, rows: Rows) -> Result<LoadTest> {
        let found = self.find(rows.columns())?;
        let decimal_mark = rows.decimal_mark(&found);
        let [mut load, mut throughput, mut latency] = ROLES.map(|role| {
            let index = found[role as usize];
            Measure::new(role, index, &rows.columns()[index], decimal_mark)
        });
        let width = rows.columns().len();
        let (mut measured, mut idle_loads) = (Vec::new(), Vec::new());
        let (mut unmeasured, mut partial_totals) = (0, 0);
        let mut fewest_labels = usize::MAX;
        let mut left_out = rows.for_each(|row| {
            let labels = totals::labels_in(row, width)?;
            fewest_labels = labels.min(fewest_labels);
            if labels > fewest_labels && totals::has_gap(row, &found)? {
                partial_totals += 1;
                return Ok(());
            }
            match (load.read(row)?, throughput.read(row)?, latency.read(row)?) {
                (Some(load), Some(throughput), Some(latency)) if load > 0.0 => {
                    measured.push(Labelled { run: Run { load, throughput, latency }, labels });
                }
                (Some(load), Some(0.0), None) => idle_loads.push(load),
                _ => unmeasured += 1,
            }
            Ok(())
        })?;
        let mut runs = totals::runs_among(measured, partial_totals, &mut left_out);

        // Nothing is served before a test gets going. Above the loads that were served, it is a
        // collapse.
        let highest = runs.iter().map(|run| run.load).reduce(f64::max).unwrap_or(f64::INFINITY);
        for load in idle_loads {
            if load > highest {
                runs.push(Run { load, throughput: 0.0, latency: 0.0 });
            } else {
                unmeasured += 1;
            }
        }
        left_out.add(unmeasured, "not runs: no load, or N/A");
        ensure!(!runs.is_empty(), left_out.leaves_no("results"));
        Ok(LoadTest {
            runs,
            left_out,
            latency_in_nanos: latency.has_unit == Some(true),
            names: [load.name, throughput.name, latency.name],
        })
    }

    fn find(&self, columns: &[Column]) -> Result<[usize; 3]> {
        let flag = |role: Role| format!("--{role:?}").to_lowercase();
        let mut found = [None; 3];
        for (slot, name) in found.iter_mut().zip(self.given()) {
            *slot = name.map(|name| column::find(columns, name)).transpose()?;
        }
        for &(role, clues) in CLUES {
            let mut fitting = column::positions(columns, |column| mentions(column, clues));
            fitting.retain(|&index| !found.contains(&Some(index)));
            // Of `p99` and `p99.9`, or `latency` and `max latency`, the plainer is meant.
            let length = |&index: &usize| words(&columns[index].name).len();
            let plainest = fitting.iter().map(length).min();
            fitting.retain(|index| role != Role::Latency || Some(length(index)) == plainest);
            match (found[role as usize], &fitting[..]) {
                (Some(_), _) | (None, []) => {}
                (None, &[index]) => found[role as usize] = Some(index),
                _ => bail!(
                    "pass {} to choose between {}",
                    flag(role),
                    column::list_at(columns, &fitting)
                ),
            }
        }
        let [load, throughput, latency] = ROLES.map(|role| {
            found[role as usize].with_context(|| {
                format!("pass {} to choose among {}", flag(role), column::list(columns))
            })
        });
        Ok([load?, throughput?, latency?])
    }
}
