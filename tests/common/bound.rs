//! Checks recorded grants against the bound that their policy promises.

use std::time::Duration;

use ratesluice::{Algorithm, Policy};

/// A grant whose turn fell from `earliest` to `latest` after the clock's zero.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub earliest: Duration,
    pub latest: Duration,
    pub cost: u64,
}

/// The most that `policy` may grant from `start` to `end`, both included, if no one cost is above
/// `largest`.
fn bound(policy: Policy, start: u128, end: u128, largest: u64) -> u128 {
    let (n, period) = (u128::from(policy.rate().count()), policy.rate().period().as_nanos());
    // A turn is rounded to a nanosecond, and a bucket may be off by one more.
    let refill = n * (end - start + 2) / period;
    match policy.algorithm() {
        Algorithm::TokenBucket => u128::from(policy.limit()) + refill,
        Algorithm::LeakyBucket => u128::from(largest) + refill,
        Algorithm::SlidingWindow | Algorithm::SlidingLog => n * ((end - start) / period + 1),
        Algorithm::WeightedWindow | Algorithm::FixedWindow => {
            n * (end / period - start / period + 1)
        }
    }
}

/// Looks for an interval that surely holds more than the policy allows, plus the `credits` that may
/// fall in it.
pub fn check(policy: Policy, turns: &[Turn], credits: &[Turn]) -> Result<(), String> {
    let credited = |start, end| -> u128 {
        let within =
            credits.iter().filter(|c| c.latest.as_nanos() >= start && c.earliest.as_nanos() <= end);
        within.map(|credit| u128::from(credit.cost)).sum()
    };
    let mut by_end: Vec<_> =
        turns.iter().map(|t| (t.latest.as_nanos(), t.earliest.as_nanos(), t.cost)).collect();
    by_end.sort_unstable();
    for &(_, start, _) in &by_end {
        let (mut granted, mut largest) = (0, 0);
        for &(end, _, cost) in by_end.iter().filter(|(_, earliest, _)| *earliest >= start) {
            granted += u128::from(cost);
            largest = cost.max(largest);
            let allowed = bound(policy, start, end, largest);
            if granted > allowed && granted > allowed + credited(start, end) {
                return Err(format!(
                    "{policy} granted {granted} from {start} ns to {end} ns; its bound is {allowed}"
                ));
            }
        }
    }
    Ok(())
}
