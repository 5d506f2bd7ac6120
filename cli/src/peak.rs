//! The most cost that a policy let one key have in one period.

use ratesluice::Policy;

use crate::gate;
use crate::input::unit::nanos_in;
use crate::trace::{Request, Trace};

/// `keys` gives each key's granted requests, with their delays.
pub fn per_period<G: Iterator<Item = (Request, u64)> + Clone>(
    trace: &Trace,
    policy: Policy,
    keys: impl Iterator<Item = G>,
) -> u128 {
    // A leaky bucket limits turns. The rest of its plan counts requests as they arrive.
    let queues = gate::queues(policy);
    let charge = move |(request, delay): (Request, u64)| {
        // A cost of zero would jump the queue, and so be out of order.
        (request.cost > 0).then_some((request.at + if queues { delay } else { 0 }, request.cost))
    };
    let keys = keys.map(|grants| grants.filter_map(charge));
    let peak = if policy.is_monthly() {
        let end = trace.end();
        let ends: Vec<u64> = trace.start.window_ends(policy).take_while(|&at| at <= end).collect();
        keys.map(|charges| in_one_month(charges, &ends)).max()
    } else {
        let period = nanos_in(policy.rate().period());
        keys.map(|charges| in_any_period(charges, period)).max()
    };
    peak.unwrap_or(0)
}

/// Of times and costs in order of time, the most in one period, wherever it starts.
fn in_any_period(charges: impl Iterator<Item = (u64, u64)> + Clone, period: u64) -> u128 {
    let mut leaving = charges.clone().peekable();
    let (mut inside, mut most) = (0, 0);
    for (at, cost) in charges {
        inside += u128::from(cost);
        while let Some((_, cost)) = leaving.next_if(|&(old, _)| old.saturating_add(period) <= at) {
            inside -= u128::from(cost);
        }
        most = most.max(inside);
    }
    most
}

/// Months differ in length, so one cannot start anywhere: only those between `ends` count.
fn in_one_month(charges: impl Iterator<Item = (u64, u64)>, ends: &[u64]) -> u128 {
    let (mut current, mut inside, mut most) = (0, 0, 0);
    for (at, cost) in charges {
        let month = ends.partition_point(|&end| end <= at);
        if month != current {
            (current, inside) = (month, 0);
        }
        inside += u128::from(cost);
        most = most.max(inside);
    }
    most
}
