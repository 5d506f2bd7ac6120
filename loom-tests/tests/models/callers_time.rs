//! Calls that share a reading of the clock, or bring their own: batches, and the bare bucket.

use std::collections::BTreeSet;
use std::sync::Arc;

use ratesluice_loom::{AtomicBucket, BucketRule, ManualClock, Rate};

use crate::model::{Model, assert_total, spawn};
use crate::script::{keyed, ms};

/// The second that has passed must be credited once, whichever time comes first.
#[test]
fn a_bare_bucket_with_times_out_of_order() {
    const RULE: BucketRule = BucketRule::token_bucket(Rate::per_second(2), 4);
    let take = |bucket: &AtomicBucket, at| u64::from(bucket.try_acquire(&RULE, 1, ms(at)).is_ok());
    let shares = Model::exhaustive().catches_split_commit().check(move || {
        let bucket = Arc::new(AtomicBucket::default());
        bucket.try_acquire(&RULE, 4, ms(0)).unwrap();
        let stale = spawn(&bucket, move |bucket| take(&bucket, 500));
        let (own, stale) = (take(&bucket, 1000) + take(&bucket, 1000), stale.join());
        assert_total(own + stale + bucket.available(&RULE, ms(1000)), 2..=2);
        stale
    });
    assert_eq!(shares, BTreeSet::from([0, 1]));
}

#[test]
fn a_bare_leaky_bucket_gives_no_turn_twice() {
    const RULE: BucketRule = BucketRule::leaky_bucket(Rate::per_second(1), 2);
    let turn = |bucket: Arc<AtomicBucket>| bucket.reserve(&RULE, 1, ms(9000), ms(0)).unwrap();
    let turns = Model::exhaustive().catches_split_commit().check(move || {
        let bucket = Arc::new(AtomicBucket::default());
        let other = spawn(&bucket, turn);
        let turns = [turn(bucket), other.join()];
        assert_total(turns.iter().filter(|turn| turn.is_zero()).count() as u64, 1..=1);
        turns
    });
    assert_eq!(turns, BTreeSet::from([[ms(0), ms(1000)], [ms(1000), ms(0)]]));
}

/// The batch may read the clock before the other thread moves it on.
#[test]
fn a_batch_racing_a_later_call() {
    let shares = Model::with_preemptions(2).catches_split_commit().check(|| {
        let clock = ManualClock::new();
        let keyed = keyed("token-bucket 1/s burst 2", 4, &clock);
        keyed.key(&0).try_acquire(1).unwrap();
        let other = spawn(&(keyed.clone(), clock), |(keyed, clock)| {
            clock.advance(ms(500));
            u64::from(keyed.key(&0).try_acquire(1).is_ok())
        });
        let mut own = 0;
        keyed.try_acquire_each([(&0, 1); 2], |answer| own += u64::from(answer.is_ok()));
        assert_total(own + other.join(), 1..=1);
        own
    });
    assert_eq!(shares, BTreeSet::from([0, 1]));
}
