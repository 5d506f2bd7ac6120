//! What a policy did to a trace, in figures.

use std::cmp::Reverse;

use ratesluice::Policy;
use serde::{Serialize, Serializer};

use crate::gate;
use crate::input::LeftOut;
use crate::progress;
use crate::trace::{Request, Trace};

/// Stands for the delay of a refused request, so that a request's outcome takes 8 bytes.
const REFUSED: u64 = u64::MAX;

/// How many of the keys refused most are named.
const KEYS_NAMED: usize = 5;

/// Serialises as a line of `--json`.
#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(serialize_with = "as_text")]
    pub policy: Policy,
    pub requests: usize,
    pub granted: usize,
    /// Present if the trace's times are whole seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted_if_spread: Option<usize>,
    pub granted_cost: u128,
    pub refused: usize,
    pub refused_share: f64,
    pub cost: u128,
    /// The most cost that one key was granted in any one period of the policy's rate.
    pub peak_per_period: u128,
    pub delay_p50_ms: f64,
    pub delay_p99_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub most_refused: Option<Vec<RefusedKey>>,
    #[serde(skip_serializing_if = "LeftOut::is_empty")]
    pub left_out: LeftOut,
}

#[derive(Debug, Serialize)]
pub struct RefusedKey {
    pub key: String,
    pub requests: usize,
    pub refused: usize,
}

impl Report {
    pub fn new(trace: &Trace, policy: Policy) -> Report {
        let requests = trace.requests();
        let mut delays = replay(trace, policy);

        let period = gate::nanos(policy.rate().period());
        let peaks =
            trace.groups().map(|group| peak(&requests[group.clone()], &delays[group], period));
        let peak_per_period = peaks.max().unwrap_or(0);
        let granted_cost = grants(requests, &delays).map(|(_, cost)| cost).sum();
        let most_refused = trace.keys().map(|_| most_refused(trace, &delays));

        delays.retain(|&delay| delay != REFUSED);
        let refused = requests.len() - delays.len();
        Report {
            policy,
            requests: requests.len(),
            granted: delays.len(),
            granted_if_spread: trace.in_whole_seconds.then_some(delays.len()),
            granted_cost,
            refused,
            refused_share: refused as f64 / requests.len() as f64,
            cost: trace.cost(),
            peak_per_period,
            delay_p50_ms: percentile(&mut delays, 50) as f64 / 1e6,
            delay_p99_ms: percentile(&mut delays, 99) as f64 / 1e6,
            keys: trace.keys(),
            most_refused,
            left_out: trace.left_out.clone(),
        }
    }

    /// Replays the policy on the trace after it was spread, notes what it grants, and returns all.
    pub fn add_spread(&mut self, spread: &Trace) -> Report {
        let report = Report::new(spread, self.policy);
        self.granted_if_spread = Some(report.granted);
        report
    }

    /// Whether the requests' senders would see a difference.
    pub fn differs_from(&self, other: &Report) -> bool {
        let seen = |it: &Report| (it.granted, it.granted_cost, it.delay_p50_ms, it.delay_p99_ms);
        seen(self) != seen(other)
    }
}

fn as_text<S: Serializer>(policy: &Policy, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(policy)
}

fn replay(trace: &Trace, policy: Policy) -> Vec<u64> {
    let bar = progress::replaying(trace.requests().len());
    let mut delays = Vec::with_capacity(trace.requests().len());
    for answer in gate::answers(trace, policy) {
        delays.push(answer.unwrap_or(REFUSED));
        if delays.len().is_multiple_of(1 << 16) {
            bar.set_position(delays.len() as u64);
        }
    }
    delays
}

/// The turn and cost of each grant, in order of turn. A cost of zero would jump the queue.
fn grants(requests: &[Request], delays: &[u64]) -> impl Iterator<Item = (u64, u128)> {
    let outcomes = requests.iter().zip(delays);
    outcomes
        .filter(|&(request, &delay)| delay != REFUSED && request.cost > 0)
        .map(|(request, delay)| (request.at + delay, request.cost.into()))
}

/// The most cost whose turns fall in any one period, wherever it starts.
fn peak(requests: &[Request], delays: &[u64], period: u64) -> u128 {
    let mut leaving = grants(requests, delays).peekable();
    let (mut inside, mut most) = (0, 0);
    for (turn, cost) in grants(requests, delays) {
        inside += cost;
        while let Some((_, cost)) = leaving.next_if(|&(old, _)| old.saturating_add(period) <= turn)
        {
            inside -= cost;
        }
        most = most.max(inside);
    }
    most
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
    match (values.len() * percent).div_ceil(100) {
        0 => 0,
        rank => *values.select_nth_unstable(rank - 1).1,
    }
}
