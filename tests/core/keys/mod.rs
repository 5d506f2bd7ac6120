//! What is particular to `Keyed`.

mod against_limiters;
mod batches;
mod bound;
mod identity;
mod policies;
mod room;

use ratesluice::{Keyed, ManualClock, Policy};

fn table(policy: Policy, max_keys: usize) -> (Keyed<u64>, ManualClock) {
    println!("{policy}, max_keys {max_keys}");
    let clock = ManualClock::new();
    (Keyed::builder(policy).clock(&clock).max_keys(max_keys).build().unwrap(), clock)
}

/// Takes the whole limit of each key, and counts those that got it.
fn spend(keyed: &Keyed<u64>, keys: impl Iterator<Item = u64>) -> usize {
    keys.filter(|key| keyed.key(key).try_acquire(keyed.policy().limit()).is_ok()).count()
}
