//! Leases, with their real thread indices. At this burst a `ShardedBucket` has four leases of 4, and 1,008 to share.

use std::collections::BTreeSet;

use loom_sync::Fault::{NoLock, SharedLocals, SplitCas, SplitSwap};
use loom_sync::thread::set_clock_lag;
use ratesluice_loom::{ManualClock, Rate, ShardedBucket, ShardedWindow};

use crate::model::{HOLD, Model, OVER_ADMITTED, WORD, assert_total, spawn};
use crate::script::ms;

const SHARED_BURST: u64 = 1008;

/// A bucket of 2/s with `left` in it, none of it leased.
fn bucket_with(left: u64, clock: &ManualClock) -> ShardedBucket {
    let bucket = ShardedBucket::builder(Rate::per_second(2), 1024).clock(clock).build().unwrap();
    bucket.try_acquire(SHARED_BURST).unwrap();
    clock.advance(ms(500 * left));
    bucket
}

/// Calls until it is refused, which leaves the thread's lease empty.
fn drain(bucket: &ShardedBucket) -> u64 {
    (0..).take_while(|_| bucket.try_acquire(1).is_ok()).count() as u64
}

/// One lease and its call take 5, and the other thread gets the rest.
#[test]
fn racing_calls() {
    let model = Model::exhaustive().catches_split_commit().catches(SharedLocals, OVER_ADMITTED);
    let shares = model.check(|| {
        let bucket = bucket_with(7, &ManualClock::new());
        let other = spawn(&bucket, |bucket| drain(&bucket));
        let (own, other) = (drain(&bucket), other.join());
        assert_total(own + other, 7..=7);
        own
    });
    assert_eq!(shares, BTreeSet::from([0, 2, 5, 7]));
}

#[test]
fn while_time_moves() {
    let shares = Model::exhaustive().catches_split_commit().check(|| {
        let clock = ManualClock::new();
        let bucket = bucket_with(1, &clock);
        let other = spawn(&bucket, |bucket| drain(&bucket));
        clock.advance(ms(1000));
        let (own, other) = (drain(&bucket), other.join());
        assert_total(own + other, 3..=3);
        own
    });
    assert_eq!(shares, BTreeSet::from([0, 2, 3]));
}

#[test]
fn with_a_stale_clock() {
    let shares = Model::exhaustive().catches_split_commit().check(|| {
        let bucket = bucket_with(3, &ManualClock::new());
        let lagging = spawn(&bucket, |bucket| {
            set_clock_lag(ms(1000));
            drain(&bucket)
        });
        let (own, lagging) = (drain(&bucket), lagging.join());
        assert_total(own + lagging, 3..=3);
        lagging
    });
    assert_eq!(shares, BTreeSet::from([0, 1]));
}

/// A thread ends with most of its lease unspent, while another takes an index.
#[test]
fn a_lease_changes_hands() {
    let model = Model::exhaustive().catches(NoLock("sync/thread_index.rs"), OVER_ADMITTED);
    let inherited = model.check(|| {
        let bucket = bucket_with(5, &ManualClock::new());
        let [leaving, coming] = [2, 5].map(|calls| {
            spawn(&bucket, move |bucket| {
                (0..calls).take_while(|_| bucket.try_acquire(1).is_ok()).count() as u64
            })
        });
        let (leaving, coming) = (leaving.join(), coming.join());
        // What is still leased lies in the lease of a free index, and the first thread's own is empty.
        assert_total(leaving + coming, 2..=5);
        coming
    });
    assert_eq!(inherited, BTreeSet::from([0, 3, 5]));
}

/// This window has four leases of 2, and 1,016 to share. The last 4 are taken across a slot's boundary.
#[test]
fn a_window_while_time_moves() {
    let drain =
        |window: &ShardedWindow| (0..).take_while(|_| window.try_acquire(1).is_ok()).count() as u64;
    let model = Model::with_preemptions(2)
        .catches(SplitCas(WORD), OVER_ADMITTED)
        .catches(SharedLocals, OVER_ADMITTED);
    let shares = model.check(move || {
        let clock = ManualClock::new();
        let window = ShardedWindow::builder(Rate::per_minute(1024)).clock(&clock).build().unwrap();
        window.try_acquire(1010).unwrap();
        window.try_acquire(2).unwrap();
        let other = spawn(&window, move |window| drain(&window));
        clock.advance(ms(1000));
        let (own, other) = (drain(&window), other.join());
        assert_total(own + other, 4..=4);
        own
    });
    assert_eq!(shares, BTreeSet::from([0, 1, 3, 4]));
}

/// Whenever the lease is taken, the lower burst hands out nothing that was not there.
#[test]
fn a_new_rate_racing_a_refill() {
    let model = Model::with_preemptions(2).catches(SplitSwap(HOLD), OVER_ADMITTED);
    model.check(|| {
        let bucket = bucket_with(5, &ManualClock::new());
        let other =
            spawn(&bucket, |bucket| bucket.set_rate(Rate::per_second(1), SHARED_BURST).unwrap());
        let before = u64::from(bucket.try_acquire(1).is_ok());
        other.join();
        assert_total(before + drain(&bucket), 5..=5);
    });
}
