//! What policies did to a trace over time, in bins of equal width.

pub mod svg;
pub mod terminal;

use ratesluice::{Algorithm, Plan, Policy};

use crate::gate::{self, Gate};
use crate::input::unit::SECOND;
use crate::output::count;
use crate::trace::Trace;

/// Several plans' timelines on one axis.
pub struct Chart {
    /// The width of a bin, in nanoseconds.
    bin: u64,
    /// The requests that arrived in each bin.
    arrivals: Vec<f64>,
    timelines: Vec<Timeline>,
    /// Where fixed windows lie, if there are any.
    note: Option<String>,
}

/// One plan's counts of requests in each bin.
struct Timeline {
    plan: Plan,
    granted: Vec<f64>,
    refused: Vec<f64>,
    /// The requests whose turn came, if the plan queues them.
    output: Option<Vec<f64>>,
    /// One for each policy; or none, since many keys have no one level.
    levels: Vec<Level>,
}

/// A policy's level in each bin, when most of its limit was in use.
struct Level {
    policy: Policy,
    values: Vec<f64>,
}

impl Chart {
    /// Replays the trace through each plan, into at most `max_bins` bins that reach `until`.
    pub fn record(trace: &Trace, plans: &[Plan], until: u64, max_bins: u64) -> Chart {
        let queueing = plans.iter().filter(|plan| queues(plan));
        let turns = queueing.flat_map(|plan| {
            let outcomes = trace.requests().iter().zip(gate::answers(trace, plan));
            outcomes.filter_map(|(request, delay)| Some(request.at + delay.ok()?))
        });
        let end = turns.fold(trace.end().max(until), u64::max);
        let bin = round_width(end / max_bins + 1);

        let mut arrivals = vec![0.0; (end / bin) as usize + 1];
        for request in trace.requests() {
            arrivals[(request.at / bin) as usize] += 1.0;
        }
        let record = |plan| Timeline::record(trace, plan, bin, arrivals.len());
        let timelines = plans.iter().map(record).collect();
        Chart { bin, arrivals, timelines, note: trace.start.note(plans) }
    }

    /// The nanoseconds that the axis covers.
    fn span(&self) -> f64 {
        self.bin as f64 * self.arrivals.len() as f64
    }

    /// The most requests in any bin: the scale that all counts share.
    fn tallest(&self) -> f64 {
        let outputs = self.timelines.iter().flat_map(|timeline| timeline.output.iter().flatten());
        self.arrivals.iter().chain(outputs).copied().fold(1.0, f64::max)
    }
}

impl Timeline {
    fn record(trace: &Trace, plan: &Plan, bin: u64, bins: usize) -> Timeline {
        let [mut granted, mut refused, mut output] = [(); 3].map(|()| vec![0.0; bins]);
        for (request, answer) in trace.requests().iter().zip(gate::answers(trace, plan)) {
            let arrived = (request.at / bin) as usize;
            match answer {
                Ok(delay) => {
                    granted[arrived] += 1.0;
                    output[((request.at + delay) / bin) as usize] += 1.0;
                }
                Err(_) => refused[arrived] += 1.0,
            }
        }
        Timeline {
            plan: plan.clone(),
            granted,
            refused,
            output: queues(plan).then_some(output),
            levels: if trace.keys().is_none() {
                levels(trace, plan, bin, bins)
            } else {
                Vec::new()
            },
        }
    }

    /// `69 granted, 31 refused`.
    fn totals(&self) -> String {
        let [granted, refused] =
            [&self.granted, &self.refused].map(|bins| bins.iter().sum::<f64>());
        format!("{} granted, {} refused", count(granted as u64), count(refused as u64))
    }
}

impl Level {
    /// What it measures.
    fn name(&self) -> &'static str {
        match self.policy.algorithm() {
            Algorithm::TokenBucket => "tokens left",
            Algorithm::LeakyBucket => "queued",
            _ => "used in the window",
        }
    }
}

fn queues(plan: &Plan) -> bool {
    plan.policies().iter().copied().any(gate::queues)
}

fn levels(trace: &Trace, plan: &Plan, bin: u64, bins: usize) -> Vec<Level> {
    let gate = Gate::new(plan, trace.start);
    let mut used = vec![vec![0.0_f64; bins]; plan.policies().len()];
    let mut requests = trace.requests().iter().peekable();
    for index in 0..bins {
        let mut sample = |at| {
            for (most, now) in used.iter_mut().zip(gate.used_at(at)) {
                most[index] = most[index].max(now);
            }
        };
        sample(index as u64 * bin);
        while let Some(&request) = requests.next_if(|request| request.at / bin == index as u64) {
            _ = gate.offer(request);
            sample(request.at);
        }
    }
    let level = |(&policy, used): (&Policy, Vec<f64>)| {
        let value = |used| policy.burst().map_or(used, |burst| burst as f64 - used);
        Level { policy, values: used.into_iter().map(value).collect() }
    };
    plan.policies().iter().zip(used).map(level).collect()
}

/// The first round duration of at least `least` nanoseconds.
fn round_width(least: u64) -> u64 {
    let decades =
        |unit: u64| (0..).flat_map(move |power| [1, 2, 5].map(|n| n * unit * 10_u64.pow(power)));
    let below_a_minute = decades(1).take_while(|&width| width < 30 * SECOND);
    let minutes = [1, 2, 5, 10, 20, 30, 60, 120, 180, 360, 720].map(|n| n * 60 * SECOND);
    let mut widths =
        below_a_minute.chain([30 * SECOND]).chain(minutes).chain(decades(86_400 * SECOND));
    widths.find(|&width| width >= least).expect("the widths have no end")
}
