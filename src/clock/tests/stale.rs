//! Readings that step back.

use std::time::Duration;

use crate::{Keyed, Limiter, ManualClock};

/// How many of the calls, each a reading in milliseconds and a cost, pass; in units of cost.
fn granted(policy: &str, calls: impl IntoIterator<Item = (u64, u64)>) -> u64 {
    let (clock, policy) = (ManualClock::new(), policy.parse().unwrap());
    let limiter = Limiter::builder(policy).clock(&clock).build().unwrap();
    let keyed: Keyed<u8> = Keyed::builder(policy).clock(&clock).build().unwrap();
    let mut granted = 0;
    for (reading, cost) in calls {
        clock.set(Duration::from_millis(reading));
        let passed = limiter.try_acquire(cost).is_ok();
        assert_eq!(keyed.key(&0).try_acquire(cost).is_ok(), passed, "the stores differ");
        granted += if passed { cost } else { 0 };
    }
    granted
}

#[test]
fn stale_time_is_not_credited_twice() {
    assert_eq!(granted("token-bucket 10/s burst 10", [(1000, 9), (500, 1), (1000, 1)]), 10);
}

#[test]
fn cores_that_disagree_add_no_allowance() {
    for policy in [
        "token-bucket 1/s burst 5",
        "leaky-bucket 1/s capacity 5",
        "sliding-window 5/s",
        "sliding-log 5/s",
        "weighted-window 5/s",
        "fixed-window 5/s",
    ] {
        let in_turn = [(8400, 1), (10_000, 1)].into_iter().cycle().take(100);
        assert_eq!(granted(policy, [(10_000, 5)].into_iter().chain(in_turn)), 5, "{policy}");
    }
}

/// The step of 1.6 s counts as 1.6 tokens owed, on top of the one that was taken.
#[test]
fn a_step_back_costs_a_bucket_what_would_have_flowed() {
    let calls = [(10_000, 1)].into_iter().chain([(8400, 1); 5]);
    assert_eq!(granted("token-bucket 1/s burst 5", calls), 1 + 2);
}
