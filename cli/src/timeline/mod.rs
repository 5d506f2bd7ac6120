//! What policies did to a trace over time, in bins of equal width.

pub mod svg;
pub mod terminal;

use ratesluice::{Algorithm, Policy};

use crate::gate::{self, Gate};
use crate::input::unit::SECOND;
use crate::output::count;
use crate::trace::Trace;

/// Several policies' timelines on one axis.
pub struct Chart {
    /// The width of a bin, in nanoseconds.
    bin: u64,
    /// The requests that arrived in each bin.
    arrivals: Vec<f64>,
    timelines: Vec<Timeline>,
}

/// One policy's counts of requests in each bin.
struct Timeline {
    policy: Policy,
    granted: Vec<f64>,
    refused: Vec<f64>,
    /// The requests whose turn came, if the policy queues them.
    output: Option<Vec<f64>>,
    /// The level when most of the limit was in use. Many keys have no one level.
    level: Option<Vec<f64>>,
}

impl Chart {
    /// Replays the trace through each policy, into at most `max_bins` bins that reach `until`.
    pub fn record(trace: &Trace, policies: &[Policy], until: u64, max_bins: u64) -> Chart {
        let queueing = policies.iter().filter(|&&policy| gate::queues(policy));
        let turns = queueing.flat_map(|&policy| {
            let outcomes = trace.requests().iter().zip(gate::answers(trace, policy));
            outcomes.filter_map(|(request, delay)| Some(request.at + delay?))
        });
        let end = turns.fold(trace.end().max(until), u64::max);
        let bin = round_width(end / max_bins + 1);

        let mut arrivals = vec![0.0; (end / bin) as usize + 1];
        for request in trace.requests() {
            arrivals[(request.at / bin) as usize] += 1.0;
        }
        let record = |&policy| Timeline::record(trace, policy, bin, arrivals.len());
        let timelines = policies.iter().map(record).collect();
        Chart { bin, arrivals, timelines }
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
    fn record(trace: &Trace, policy: Policy, bin: u64, bins: usize) -> Timeline {
        let [mut granted, mut refused, mut output] = [(); 3].map(|()| vec![0.0; bins]);
        for (request, answer) in trace.requests().iter().zip(gate::answers(trace, policy)) {
            let arrived = (request.at / bin) as usize;
            match answer {
                Some(delay) => {
                    granted[arrived] += 1.0;
                    output[((request.at + delay) / bin) as usize] += 1.0;
                }
                None => refused[arrived] += 1.0,
            }
        }
        Timeline {
            policy,
            granted,
            refused,
            output: gate::queues(policy).then_some(output),
            level: trace.keys().is_none().then(|| levels(trace, policy, bin, bins)),
        }
    }

    /// `69 granted, 31 refused`.
    fn totals(&self) -> String {
        let [granted, refused] =
            [&self.granted, &self.refused].map(|bins| bins.iter().sum::<f64>());
        format!("{} granted, {} refused", count(granted as u64), count(refused as u64))
    }

    /// What the level measures.
    fn level_name(&self) -> &'static str {
        match self.policy.algorithm() {
            Algorithm::TokenBucket => "tokens left",
            Algorithm::LeakyBucket => "queued",
            _ => "used in the window",
        }
    }
}

fn levels(trace: &Trace, policy: Policy, bin: u64, bins: usize) -> Vec<f64> {
    let mut gate = Gate::new(policy);
    let mut requests = trace.requests().iter().peekable();
    let level_in = |index| {
        let mut used = gate.used_at(index * bin);
        while let Some(&request) = requests.next_if(|request| request.at / bin == index) {
            gate.offer(request);
            used = used.max(gate.used_at(request.at));
        }
        policy.burst().map_or(used, |burst| burst as f64 - used)
    };
    (0..bins as u64).map(level_in).collect()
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
