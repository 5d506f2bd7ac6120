//! Stacks that lose a race between their check and their charge.

use std::collections::BTreeSet;

use loom_sync::Fault::SplitSwap;
use ratesluice_loom::{Limiter, ManualClock, try_acquire_all};

use crate::model::{HOLD, Model, OVER_ADMITTED, assert_total, spawn};
use crate::script::{keyed, limiter};

fn pair(first: &str, second: &str) -> (Limiter, Limiter) {
    let clock = ManualClock::new();
    (limiter(first, &clock), limiter(second, &clock))
}

fn take_both(first: &Limiter, second: &Limiter) -> u64 {
    try_acquire_all([first.claim(1), second.claim(1)]).is_ok().into()
}

/// The key is charged first, and gets it back if the shared limit has gone meanwhile.
#[test]
fn a_lost_race_is_undone() {
    let model =
        Model::with_preemptions(3).catches_split_commit().catches(SplitSwap(HOLD), OVER_ADMITTED);
    let passed = model.check(|| {
        let clock = ManualClock::new();
        let everyone = limiter("token-bucket 1/s burst 1", &clock);
        let users = keyed("fixed-window 3/s", 4, &clock);
        users.key(&0).try_acquire(1).unwrap();
        let other = spawn(&(everyone.clone(), users.clone()), |(everyone, users)| {
            [everyone.try_acquire(1).is_ok(), users.key(&0).try_acquire(1).is_ok()].map(u64::from)
        });
        let stack = u64::from(try_acquire_all([everyone.claim(1), users.key(&0).claim(1)]).is_ok());
        let [shared, own] = other.join();
        assert_total(stack + shared + everyone.available(), 1..=1);
        assert_total(stack + own + users.key(&0).available(), 2..=2);
        stack
    });
    assert_eq!(passed, BTreeSet::from([0, 1]));
}

/// Each may hold the charge that the other needs. Both may then fail, but nothing stays charged.
#[test]
fn stacks_in_opposite_orders() {
    let passed = Model::with_preemptions(2).catches_split_commit().check(|| {
        let limits = pair("token-bucket 1/s burst 1", "fixed-window 1/s");
        let other = spawn(&limits, |(bucket, window)| take_both(&window, &bucket));
        let passed = [take_both(&limits.0, &limits.1), other.join()];
        for limit in [limits.0, limits.1] {
            assert_total(passed[0] + passed[1] + limit.available(), 1..=1);
        }
        passed
    });
    assert_eq!(passed, BTreeSet::from([[0, 0], [0, 1], [1, 0]]));
}

/// More than two claims take another path. Two of these are on one cell, and come back together.
#[test]
fn a_long_stack_loses_its_race() {
    let passed = Model::with_preemptions(3).catches_split_commit().check(|| {
        let (window, bucket) = pair("sliding-window 2/2s slots 2", "token-bucket 1/s burst 1");
        let other = spawn(&bucket, |bucket| u64::from(bucket.try_acquire(1).is_ok()));
        let claims = [window.claim(1), bucket.claim(1), window.claim(1)];
        let stack = u64::from(try_acquire_all(claims).is_ok());
        assert_total(stack + other.join() + bucket.available(), 1..=1);
        assert_total(2 * stack + window.available(), 2..=2);
        stack
    });
    assert_eq!(passed, BTreeSet::from([0, 1]));
}

/// A charge from before a reset must not be given back out of what was granted after it.
#[test]
fn an_undo_racing_a_reset() {
    Model::with_preemptions(3).catches(SplitSwap(HOLD), OVER_ADMITTED).check(|| {
        let limits = pair("token-bucket 1/s burst 2", "fixed-window 1/s");
        let other = spawn(&limits, |(bucket, window)| {
            let _ = window.try_acquire(1);
            bucket.reset();
            u64::from(bucket.try_acquire(1).is_ok())
        });
        take_both(&limits.0, &limits.1);
        assert_total(other.join() + limits.0.available(), 1..=2);
    });
}
