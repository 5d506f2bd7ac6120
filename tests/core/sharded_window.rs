//! What `ShardedWindow` promises, and the verbs that it shares with `ShardedBucket`.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use ratesluice::{Algorithm, ManualClock, Policy, Rate, Reason, ShardedBucket, ShardedWindow};

use crate::bound::{self, Turn};
use crate::gate::refusal;
use crate::model::{Answer, Model};
use crate::random;
use crate::support::{YEAR, cases, ms, secs};

fn window(rate: Rate) -> (ShardedWindow, ManualClock) {
    let clock = ManualClock::new();
    (ShardedWindow::builder(rate).clock(&clock).build().unwrap(), clock)
}

fn drain(window: &ShardedWindow) -> u64 {
    (0..).take_while(|_| window.try_acquire(1).is_ok()).count() as u64
}

#[test]
fn a_window_keeps_its_bound_and_below_1024_is_exact() {
    for seed in 0..cases(200) {
        let rng = &mut Rng::with_seed(seed);
        let rate = random::policy(rng, Algorithm::SlidingWindow).rate();
        let count = if rng.bool() { rate.count() % 1_024 } else { rate.count().max(1_024) };
        let policy = Policy::sliding_window(Rate::new(count, rate.period()));
        let ((window, clock), mut turns) = (window(policy.rate()), Vec::new());
        let mut model = Model::new(policy, Duration::ZERO);
        for step in 0..80 {
            let (cost, available) = (random::cost(rng, policy), window.available());
            let answer = window.try_acquire(cost);
            assert_eq!(answer.is_ok(), cost <= available, "seed {seed}: {policy}");
            let exact = Answer::of(answer.map(|()| Duration::ZERO));
            assert!(count >= 1_024 || model.allows(cost, Duration::ZERO, &exact), "seed {seed}");
            let wait = answer.err().and_then(|denied| denied.retry_after());
            if answer.is_ok() {
                model.charge(step, cost, Duration::ZERO);
                turns.push(Turn { earliest: clock.now(), latest: clock.now(), cost });
            }
            let pause =
                wait.unwrap_or_else(|| random::interval(rng, policy).min(YEAR) * rng.u32(..2));
            clock.advance(pause);
            model.advance(pause);
            assert!(
                wait.is_none() || window.available() >= cost,
                "seed {seed}: the wait was too short"
            );
        }
        bound::check(policy, &turns, &[]).unwrap();
    }
}

#[test]
fn leases_that_sit_idle_for_a_period_count_against_the_next() {
    const HOLDERS: usize = 70;
    let ((window, clock), step) = (window(Rate::per_second(640_000)), Barrier::new(HOLDERS + 1));
    let hold = || {
        window.try_acquire(1).unwrap();
        step.wait();
        step.wait();
        drain(&window)
    };
    thread::scope(|scope| {
        let holders = Vec::from_iter((0..HOLDERS).map(|_| scope.spawn(hold)));
        step.wait();
        clock.advance(secs(5));
        let while_they_idle = drain(&window);
        step.wait();
        let theirs: u64 = holders.into_iter().map(|holder| holder.join().unwrap()).sum();
        assert!(while_they_idle >= 620_000 && while_they_idle + theirs <= 640_000);
    });
}

#[test]
fn steady_demand_gets_31_of_each_32() {
    let (window, clock) = window(Rate::per_second(64_000));
    let granted = (0..61_000).map(|_| {
        clock.advance(ms(1));
        window.try_acquire_some(0..=u64::MAX).unwrap()
    });
    assert!(granted.sum::<u64>() >= 61 * 62_000);
}

#[test]
fn a_range_takes_the_lease_and_the_shared_limit_together() {
    let (window, _) = window(Rate::per_second(128_000));
    assert_eq!((window.try_acquire_some(1..=3), window.available()), (Ok(3), 127_005));
    assert_eq!(window.try_acquire_some(5..=127_000), Ok(127_000));
    assert_eq!(refusal(window.try_acquire_some(6..=9)), (Reason::RateExceeded, Some(secs(1))));
    assert_eq!([0..=u64::MAX, 0..=1].map(|cost| window.try_acquire_some(cost)), [Ok(5), Ok(0)]);
    let (least, most) = (2, 1);
    for never in [least..=most, 128_000..=u64::MAX] {
        assert_eq!(refusal(window.try_acquire_some(never)), (Reason::TooCostly, None));
    }
}

#[test]
fn a_new_rate_refills_nothing_and_leaves_leases_valid() {
    let clock = ManualClock::new();
    let bucket =
        ShardedBucket::builder(Rate::per_second(1_000), 64_000).clock(&clock).build().unwrap();
    bucket.try_acquire(60_000).unwrap();
    bucket.set_rate(Rate::per_second(10), 500).unwrap();
    let lease = bucket.try_acquire_some(0..=u64::MAX).unwrap();
    assert!((1..=64_000 / 64).contains(&lease) && bucket.available() == 0);
    clock.advance(secs(2));
    assert_eq!(bucket.available(), 20);
    assert!(bucket.set_rate(Rate::per_second(u64::MAX), 1).is_err() && bucket.available() == 20);

    let (window, clock) = window(Rate::per_second(1_000));
    assert_eq!(drain(&window), 1_000);
    window.set_rate(Rate::per_second(640_000)).unwrap();
    assert!((620_000..=639_000).contains(&drain(&window)));
    window.set_rate(Rate::per_second(64_000)).unwrap();
    assert_eq!(drain(&window), 0);
    clock.advance(secs(1));
    assert!((62_000..=64_000).contains(&drain(&window)));
    assert!(window.set_rate(Rate::per_minute(64_000)).unwrap_err().to_string().contains("period"));
}

#[test]
fn the_leases_that_are_out_count_against_a_higher_limit() {
    let ((window, clock), step) = (window(Rate::per_minute(10_239)), Barrier::new(9));
    let hold = |is_early: bool| {
        (!is_early).then(|| [step.wait(), step.wait()]);
        window.try_acquire(1).unwrap();
        is_early.then(|| [step.wait(), step.wait()]);
        step.wait();
        step.wait();
        drain(&window)
    };
    let granted: u64 = thread::scope(|scope| {
        let holders = Vec::from_iter((0..8).map(|thread| scope.spawn(move || hold(thread < 4))));
        step.wait();
        window.set_rate(Rate::per_minute(10_240)).unwrap();
        step.wait();
        step.wait();
        clock.advance(secs(600));
        step.wait();
        holders.into_iter().map(|holder| holder.join().unwrap()).sum()
    });
    assert!((9_920..=10_240).contains(&granted), "{granted}");
}
