//! What a policy or a plan did to a trace, in figures.

use std::cmp::Reverse;
use std::fmt::Display;

use ratesluice::{Plan, Policy};
use serde::{Serialize, Serializer};

use crate::input::LeftOut;
use crate::trace::{Request, Trace};
use crate::{gate, peak, progress};

/// Stands for the delay of a refused request, so that a request's outcome takes 8 bytes.
const REFUSED: u64 = u64::MAX;

/// How many of the keys refused most are named.
const KEYS_NAMED: usize = 5;

/// Serialises as a line of `--json`.
#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(rename = "policy", serialize_with = "as_text")]
    pub plan: Plan,
    pub requests: usize,
    pub granted: usize,
    /// Present if the trace's times are whole seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted_if_spread: Option<usize>,
    pub granted_cost: u128,
    pub refused: usize,
    pub refused_share: f64,
    pub cost: u128,
    /// That of the plan's first policy.
    pub peak_per_period: u128,
    pub delay_p50_ms: f64,
    pub delay_p99_ms: f64,
    /// Present if the plan has a fixed window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_calendar: Option<bool>,
    /// Empty for a plan of one policy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<PolicyReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub most_refused: Option<Vec<RefusedKey>>,
    #[serde(skip_serializing_if = "LeftOut::is_empty")]
    pub left_out: LeftOut,
}

/// One policy's part in what its plan did.
#[derive(Debug, Serialize)]
pub struct PolicyReport {
    #[serde(serialize_with = "as_text")]
    pub policy: Policy,
    /// The requests that it had no room for, whatever the others had.
    pub refused: usize,
    /// The most cost that one key was granted in one of its periods.
    pub peak_per_period: u128,
}

#[derive(Debug, Serialize)]
pub struct RefusedKey {
    pub key: String,
    pub requests: usize,
    pub refused: usize,
}

impl Report {
    pub fn new(trace: &Trace, plan: &Plan) -> Report {
        let requests = trace.requests();
        let (mut delays, refusals) = replay(trace, plan);

        let policies = plan.policies().iter().zip(refusals).map(|(&policy, refused)| {
            let keys = trace.groups().map(|key| grants(&requests[key.clone()], &delays[key]));
            PolicyReport { policy, refused, peak_per_period: peak::per_period(trace, policy, keys) }
        });
        let policies: Vec<PolicyReport> = policies.collect();
        let granted_cost = grants(requests, &delays).map(|(it, _)| u128::from(it.cost)).sum();
        let most_refused = trace.keys().map(|_| most_refused(trace, &delays));

        delays.retain(|&delay| delay != REFUSED);
        let refused = requests.len() - delays.len();
        Report {
            plan: plan.clone(),
            requests: requests.len(),
            granted: delays.len(),
            granted_if_spread: trace.in_whole_seconds.then_some(delays.len()),
            granted_cost,
            refused,
            refused_share: refused as f64 / requests.len() as f64,
            cost: trace.cost(),
            peak_per_period: policies[0].peak_per_period,
            delay_p50_ms: percentile(&mut delays, 50) as f64 / 1e6,
            delay_p99_ms: percentile(&mut delays, 99) as f64 / 1e6,
            on_calendar: trace.start.is_on_calendar(plan),
            policies: if policies.len() > 1 { policies } else { Vec::new() },
            keys: trace.keys(),
            most_refused,
            left_out: trace.left_out.clone(),
        }
    }

    /// Replays the plan on the trace after it was spread, notes what it grants, and returns all.
    pub fn add_spread(&mut self, spread: &Trace) -> Report {
        let report = Report::new(spread, &self.plan);
        self.granted_if_spread = Some(report.granted);
        report
    }

    /// Whether the requests' senders would see a difference.
    pub fn differs_from(&self, other: &Report) -> bool {
        let seen = |it: &Report| (it.granted, it.granted_cost, it.delay_p50_ms, it.delay_p99_ms);
        seen(self) != seen(other)
    }
}

fn as_text<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

/// The delay of each request, and how many each policy refused.
fn replay(trace: &Trace, plan: &Plan) -> (Vec<u64>, Vec<usize>) {
    let bar = progress::replaying(trace.requests().len());
    let mut delays = Vec::with_capacity(trace.requests().len());
    let mut refusals = vec![0; plan.policies().len()];
    // `for_each` makes one tight loop of each key, which saves a tenth of a replay.
    gate::answers(trace, plan).for_each(|answer| {
        if let Err(refusers) = answer {
            for (index, refused) in refusals.iter_mut().enumerate() {
                *refused += usize::from(refusers.has(index));
            }
        }
        delays.push(answer.unwrap_or(REFUSED));
        if delays.len().is_multiple_of(1 << 16) {
            bar.set_position(delays.len() as u64);
        }
    });
    (delays, refusals)
}

/// The requests that were granted, each with its delay.
fn grants(requests: &[Request], delays: &[u64]) -> impl Iterator<Item = (Request, u64)> + Clone {
    let outcomes = requests.iter().copied().zip(delays.iter().copied());
    outcomes.filter(|&(_, delay)| delay != REFUSED)
}

/// Ties go by name, so that the order of a file's rows does not show.
fn most_refused(trace: &Trace, delays: &[u64]) -> Vec<RefusedKey> {
    let mut worst: Vec<RefusedKey> = Vec::new();
    for (index, group) in trace.groups().enumerate() {
        let requests = group.len();
        let refused = delays[group].iter().filter(|&&delay| delay == REFUSED).count();
        let to_beat = worst.get(KEYS_NAMED - 1).map_or(1, |last| last.refused);
        if refused >= to_beat {
            let key = trace.key_name(index).unwrap_or_default();
            let rank = (Reverse(refused), &key);
            let place = worst.partition_point(|other| (Reverse(other.refused), &other.key) < rank);
            worst.insert(place, RefusedKey { key, requests, refused });
            worst.truncate(KEYS_NAMED);
        }
    }
    worst
}

/// By nearest rank; zero if there are no values.
fn percentile(values: &mut [u64], percent: usize) -> u64 {
    // Only a leaky bucket has delays, and to see that there are none is quicker than to rank them.
    if values.iter().all(|&value| value == 0) {
        return 0;
    }
    let rank = (values.len() * percent).div_ceil(100);
    *values.select_nth_unstable(rank - 1).1
}
