//! `ShardedBucket`: a token bucket whose burst may fall short by a thirty-second, however many
//! threads use it.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use ratesluice::{Algorithm, Limiter, ManualClock, Policy, Rate, Reason, ShardedBucket};

use crate::bound::{self, Turn};
use crate::gate::refusal;
use crate::random;
use crate::support::{YEAR, cases, ms, secs};

fn bucket(rate: Rate, burst: u64) -> (ShardedBucket, ManualClock) {
    let clock = ManualClock::new();
    (ShardedBucket::builder(rate, burst).clock(&clock).build().unwrap(), clock)
}

fn drain(bucket: &ShardedBucket) -> u64 {
    (0..10_000_000).take_while(|_| bucket.try_acquire(1).is_ok()).count() as u64
}

#[track_caller]
fn assert_within_a_thirty_second(granted: u64, burst: u64) {
    assert!((burst - burst / 32..=burst).contains(&granted), "{granted} of a burst of {burst}");
}

#[test]
fn below_a_burst_of_1024_it_is_exactly_a_token_bucket() {
    for seed in 0..cases(100) {
        let mut rng = Rng::with_seed(seed);
        let rate = random::policy(&mut rng, Algorithm::LeakyBucket).rate();
        let policy =
            Policy::token_bucket(rate, random::up_to(&mut rng, 1_023.min(rate.count() * 9)));
        let (sharded, clock) = bucket(rate, policy.limit());
        let plain = Limiter::builder(policy).clock(&clock).build().unwrap();
        for _ in 0..100 {
            let cost = random::cost(&mut rng, policy);
            let answers = [sharded.try_acquire(cost), plain.try_acquire(cost).map(|_| ())];
            let [got, expected] = answers
                .map(|answer| answer.map_err(|denied| (denied.reason(), denied.retry_after())));
            assert_eq!(got, expected, "{policy}, cost {cost}");
            clock.advance(random::interval(&mut rng, policy).min(YEAR / 5) * rng.u32(..2));
        }
    }
}

#[test]
fn it_keeps_a_token_buckets_bound_and_its_advertised_wait_is_enough() {
    for seed in 0..cases(200) {
        let mut rng = Rng::with_seed(seed);
        let policy = random::policy(&mut rng, Algorithm::TokenBucket);
        let ((sharded, clock), mut turns) = (bucket(policy.rate(), policy.limit()), Vec::new());
        for _ in 0..80 {
            let cost = random::cost(&mut rng, policy);
            match sharded.try_acquire(cost).map_err(|denied| denied.retry_after()) {
                Ok(()) => {}
                Err(Some(wait)) if wait < YEAR / 10 => {
                    clock.advance(wait);
                    assert_eq!(
                        sharded.try_acquire(cost),
                        Ok(()),
                        "{policy}: {cost} after {wait:?}"
                    );
                }
                Err(_) => continue,
            }
            turns.push(Turn { earliest: clock.now(), latest: clock.now(), cost });
            clock.advance(random::interval(&mut rng, policy).min(YEAR / 10) * rng.u32(..2));
        }
        bound::check(policy, &turns, &[]).unwrap();
    }
}

#[test]
fn extreme_costs_are_answered() {
    let (sharded, _) = bucket(Rate::per_second(1_000), 32_000);
    for cost in [32_001, u64::MAX] {
        assert_eq!(refusal(sharded.try_acquire(cost)), (Reason::TooCostly, None));
    }
    sharded.try_acquire(31_000).unwrap();
    drain(&sharded);
    sharded.try_acquire(0).unwrap();
}

#[test]
fn racing_threads_share_the_burst() {
    for threads in [1, 4, 64] {
        let ((sharded, _), start) = (bucket(Rate::per_second(1), 200_000), Barrier::new(threads));
        let race = || {
            start.wait();
            drain(&sharded.clone())
        };
        let granted = thread::scope(|scope| {
            let racers = Vec::from_iter((0..threads).map(|_| scope.spawn(race)));
            racers.into_iter().map(|racer| racer.join().unwrap()).sum()
        });
        assert_within_a_thirty_second(granted, 200_000);
    }
}

#[test]
fn leases_held_by_idle_threads_count_against_the_burst() {
    const HOLDERS: usize = 100;
    let ((sharded, clock), step) =
        (bucket(Rate::per_second(1_000), 64_000), Barrier::new(HOLDERS + 1));
    let hold = || {
        let first = sharded.try_acquire(1);
        step.wait();
        step.wait();
        first.map(|()| drain(&sharded))
    };
    thread::scope(|scope| {
        let holders = Vec::from_iter((0..HOLDERS).map(|_| scope.spawn(hold)));
        step.wait();
        clock.advance(secs(1_000));
        let while_they_idle = drain(&sharded);
        step.wait();
        let theirs: u64 = holders.into_iter().map(|holder| holder.join().unwrap().unwrap()).sum();
        assert_within_a_thirty_second(while_they_idle, 64_000);
        assert_within_a_thirty_second(while_they_idle + theirs, 64_000);
    });
}

#[test]
fn threads_that_come_and_go_neither_strand_nor_multiply_allowance() {
    let (sharded, _) = bucket(Rate::per_second(1), 64_000);
    for _ in 0..1_000 {
        let clone = sharded.clone();
        thread::spawn(move || clone.try_acquire(1)).join().unwrap().unwrap();
    }
    assert_within_a_thirty_second(1_000 + drain(&sharded), 64_000);
}

#[test]
fn the_whole_rate_is_delivered_once_the_burst_is_spent() {
    let (sharded, clock) = bucket(Rate::per_second(100_000), 10_000);
    drain(&sharded);
    for step in [Duration::from_micros(10), ms(1), ms(50)] {
        clock.advance(step);
        assert_eq!(u128::from(drain(&sharded)), step.as_micros() / 10);
    }
}

#[test]
fn one_threads_leases_on_several_buckets_stay_apart() {
    for _ in 0..3 {
        let buckets =
            [2_000, 4_000, 8_000].map(|burst| (bucket(Rate::per_second(1), burst).0, burst));
        for _ in 0..100 {
            buckets.iter().for_each(|(sharded, _)| sharded.try_acquire(1).unwrap());
        }
        assert_within_a_thirty_second(100 + drain(&buckets[0].0), buckets[0].1);
        assert_within_a_thirty_second(100 + drain(&buckets[1].0), buckets[1].1);
        // The third is dropped with its lease out, which the next round's buckets must not inherit.
    }
}
