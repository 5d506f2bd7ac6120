//! A plan's rows are charged, moved and evicted, while others call the same key.

use std::collections::BTreeSet;

use loom_sync::Fault::{SplitCas, SplitSwap};
use ratesluice_loom::{ManualClock, Plan, Quotas};

use crate::model::{HOLD, Model, OVER_ADMITTED, assert_total, spawn};
use crate::script::ms;

const ENTRY: &str = "keys/entry.rs";

fn quotas(max_keys: usize, clock: &ManualClock) -> Quotas {
    Quotas::builder().clock(clock).max_keys(max_keys).build().unwrap()
}

fn plan(text: &str) -> Plan {
    text.parse().unwrap()
}

fn take(quotas: &Quotas, key: u64, text: &str) -> u64 {
    quotas.key(&key, &plan(text)).try_acquire(1).is_ok().into()
}

fn left(quotas: &Quotas, text: &str) -> u64 {
    quotas.key(&0_u64, &plan(text)).available()
}

/// Both find room for the last call. The loser has charged the first bucket by then, behind the winner or before.
#[test]
fn the_loser_of_a_race_is_charged_to_none() {
    const PLAN: &str = "token-bucket 1/s burst 5 and token-bucket 1/min burst 2";
    let winners = Model::with_preemptions(2).catches_split_commit().check(|| {
        let quotas = quotas(4, &ManualClock::new());
        take(&quotas, 0, PLAN);
        let other = spawn(&quotas, |quotas| (left(&quotas, PLAN), take(&quotas, 0, PLAN)).1);
        let own = take(&quotas, 0, PLAN);
        assert_total(own + other.join(), 1..=1);
        assert_total(left(&quotas, "token-bucket 1/s burst 5"), 3..=3);
        own
    });
    assert_eq!(winners, BTreeSet::from([0, 1]));
}

/// The rows move to a larger block, while the other call books in the old one.
#[test]
fn a_new_row_racing_a_decision() {
    const PLAN: &str = "fixed-window 3/s";
    let model = Model::with_preemptions(2).catches(SplitCas(ENTRY), OVER_ADMITTED);
    model.check(|| {
        let quotas = quotas(4, &ManualClock::new());
        take(&quotas, 0, PLAN);
        let other = spawn(&quotas, |quotas| take(&quotas, 0, "fixed-window 3/min"));
        let own = take(&quotas, 0, PLAN);
        assert_total(own + other.join() + left(&quotas, PLAN), 3..=3);
    });
}

/// The word changes its meaning, so a call under the old rate must land before that or not at all.
#[test]
fn a_new_rate_racing_a_decision() {
    const SLOW: &str = "token-bucket 1/s burst 3";
    const FAST: &str = "token-bucket 9/s burst 3";
    Model::with_preemptions(2).catches(SplitSwap(HOLD), OVER_ADMITTED).check(|| {
        let quotas = quotas(4, &ManualClock::new());
        take(&quotas, 0, SLOW);
        let other = spawn(&quotas, |quotas| take(&quotas, 0, FAST));
        let own = take(&quotas, 0, SLOW);
        assert_total(own + other.join() + left(&quotas, FAST), 2..=2);
    });
}

/// There is room for one key. Key 0 owes nothing, so whichever calls first gets the room.
#[test]
fn evicting_an_account_racing_its_key() {
    const PLAN: &str = "fixed-window 1/s and token-bucket 1/s burst 1";
    let winners = Model::with_preemptions(1).catches(SplitCas(ENTRY), OVER_ADMITTED).check(|| {
        let clock = ManualClock::new();
        let quotas = quotas(1, &clock);
        take(&quotas, 0, PLAN);
        clock.advance(ms(1000));
        let other = spawn(&quotas, |quotas| take(&quotas, 1, PLAN));
        // This saves the one preemption for the middle of the eviction.
        loom_sync::thread::yield_now();
        let (own, other) = (take(&quotas, 0, PLAN), other.join());
        assert_total(own + other, 1..=1);
        // Each row is evicted by itself, so one could be lost while the other keeps the key.
        assert_total(PLAN.split(" and ").map(|policy| left(&quotas, policy)).sum(), 0..=0);
        own
    });
    assert_eq!(winners, BTreeSet::from([0, 1]));
}

/// A snapshot holds each row for a moment, and must put back what a decision has written meanwhile.
#[test]
fn saving_racing_a_decision() {
    const PLAN: &str = "sliding-window 3/3s slots 3";
    let saved = Model::with_preemptions(2).catches(SplitSwap(HOLD), OVER_ADMITTED).check(|| {
        let clock = ManualClock::new();
        let quotas = quotas(4, &clock);
        take(&quotas, 0, PLAN);
        let saver = spawn(&quotas, |quotas| {
            let mut snapshot = Vec::new();
            quotas.save(&mut snapshot).map(|()| snapshot).unwrap()
        });
        let (own, snapshot) = (take(&quotas, 0, PLAN), saver.join());
        assert_total(own + left(&quotas, PLAN), 2..=2);
        left(&Quotas::builder().clock(&clock).restore(&snapshot[..]).unwrap(), PLAN)
    });
    assert_eq!(saved, BTreeSet::from([1, 2]));
}
