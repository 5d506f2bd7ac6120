//! `AtomicBucket`: a `Limiter`'s bucket, on the caller's rule and time.

use std::sync::atomic::AtomicU64;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use ratesluice::{Algorithm, AtomicBucket, BucketRule, Limiter, ManualClock, Policy, Rate, Reason};

use crate::gate::refusal;
use crate::model::{Answer, Model};
use crate::random;
use crate::support::{DAY, YEAR, cases, ms, ns, policy, secs};

const UNIX_TIME: Duration = secs(1_800_000_000);

#[test]
fn it_answers_as_the_model_and_a_limiter_do() {
    for seed in 0..cases(200) {
        let rng = &mut Rng::with_seed(seed);
        let policy = random::policy(rng, Algorithm::ALL[seed as usize % 2]);
        println!("seed {seed}: {policy}");
        let (rule, clock) = (BucketRule::try_from(policy).unwrap(), ManualClock::new());
        clock.advance(random::duration(rng, YEAR));
        let limiter = Limiter::builder(policy).clock(&clock).build().unwrap();
        let (mut bucket, mut model) = (AtomicBucket::default(), Model::new(policy, clock.now()));
        for step in 0..60 {
            let (cost, now) = (random::cost(rng, policy), clock.now());
            let max_wait = random::interval(rng, policy).min(YEAR) * rng.u32(..2);
            assert_eq!(bucket.available(&rule, now), limiter.available());
            let answer = match (max_wait.is_zero(), rng.bool()) {
                (true, true) => bucket.try_acquire(&rule, cost, now).map(|()| Duration::ZERO),
                (true, false) => bucket.try_acquire_mut(&rule, cost, now).map(|()| Duration::ZERO),
                (false, _) => bucket.reserve(&rule, cost, max_wait, now),
            };
            assert_eq!(answer, limiter.reserve(cost, max_wait).map(|turn| turn.delay()));
            assert!(model.allows(cost, max_wait, &Answer::of(answer)), "step {step}: {answer:?}");
            if let Ok(delay) = answer {
                model.charge(step, cost, delay);
            }
            let pause = random::interval(rng, policy).min(YEAR / 10) * rng.u32(..2);
            clock.advance(pause);
            model.advance(pause);
        }
    }
}

#[test]
fn threads_share_a_static_one_and_a_stale_time_adds_nothing() {
    const RULE: BucketRule = BucketRule::token_bucket(Rate::per_second(1_000), 5_000);
    static BUCKET: AtomicBucket = AtomicBucket::new();
    assert_eq!(
        [size_of::<AtomicBucket>(), align_of::<AtomicBucket>()],
        [8, align_of::<AtomicU64>()]
    );
    let drain = |now| (0..9_000).filter(|_| BUCKET.try_acquire(&RULE, 1, now).is_ok()).count();
    assert_eq!(drain(UNIX_TIME), 5_000);
    let granted: usize = thread::scope(|scope| {
        let threads = [2, 0, 1, 2].map(|late| scope.spawn(move || drain(UNIX_TIME + secs(late))));
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    });
    assert_eq!((granted, drain(Duration::ZERO)), (2_000, 0));
}

#[test]
fn unix_time_is_in_range_up_to_two_billion_a_second() {
    let (rule, bucket) =
        (BucketRule::token_bucket(Rate::per_second(2_000_000_000), 1_000), AtomicBucket::new());
    let now = UNIX_TIME + YEAR * 60;
    bucket.try_acquire(&rule, 1_000, now).unwrap();
    assert_eq!(refusal(bucket.try_acquire(&rule, 200, now)).1, Some(ns(100)));
    assert_eq!(bucket.available(&rule, now + ns(100)), 200);
}

#[test]
fn a_refill_that_the_range_has_no_room_for_is_not_promised() {
    let policy = policy("token-bucket 10G/s burst 100G");
    let (rule, clock) = (BucketRule::try_from(policy).unwrap(), ManualClock::new());
    // The last instant at which it refills, to the millisecond.
    let refills = |time| {
        let bucket = AtomicBucket::new();
        bucket.try_acquire(&rule, policy.limit(), time).unwrap();
        bucket.available(&rule, time + ms(1)) > 0
    };
    let mut end = YEAR * 20;
    for step in [YEAR, DAY, secs(300), secs(1), ms(1)] {
        while refills(end + step) {
            end += step;
        }
    }
    for (now, soon) in
        [(end - secs(2), Some(secs(1))), (secs(1_798_000_000), None), (Duration::MAX, None)]
    {
        clock.advance_to(now);
        let (bucket, limiter) =
            (AtomicBucket::new(), Limiter::builder(policy).clock(&clock).build().unwrap());
        bucket.try_acquire(&rule, policy.limit(), now).unwrap();
        limiter.try_acquire(policy.limit()).unwrap();
        for (cost, wait) in [(10_000_000_000, soon), (30_000_000_000, None)] {
            assert_eq!(refusal(bucket.try_acquire(&rule, cost, now)), (Reason::RateExceeded, wait));
            assert_eq!(refusal(limiter.try_acquire(cost)), (Reason::RateExceeded, wait));
        }
        assert!(bucket.reserve(&rule, 30_000_000_000, Duration::MAX, now).is_err());
        assert!(limiter.acquire_blocking(30_000_000_000, Duration::MAX).is_err());
    }
}

#[test]
fn a_rule_is_a_valid_bucket() {
    let error = |policy: Policy| BucketRule::try_from(policy).unwrap_err().to_string();
    assert!(error(policy("30/min")).contains("needs a token-bucket or a leaky-bucket"));
    assert!(
        error(Policy::token_bucket(Rate::per_second(1 << 40), 1)).contains("at most 12500000000/s")
    );
    assert!(
        std::panic::catch_unwind(|| BucketRule::token_bucket(Rate::per_day(1), u64::MAX)).is_err()
    );
}
