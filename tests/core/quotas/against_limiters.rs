//! An account answers as a stack of `Limiter`s does, while it is evicted, moved, saved and restored.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use ratesluice::{
    Algorithm, Limiter, OwnedAccountGrant, OwnedGrant, Plan, Policy, Quotas, Rate, try_acquire_all,
};

use super::{dated, plan, quotas, saved, used};
use crate::random;
use crate::support::{DAY, cases, ms, ns, secs};

fn random_plan(rng: &mut Rng, period: Duration) -> Plan {
    let mut algorithms = Algorithm::ALL;
    rng.shuffle(&mut algorithms);
    let policies = algorithms[..rng.usize(1..=4)].iter().map(|&algorithm| {
        let most = rng.choice([20, 50, 1_000, 1 << 23]).unwrap();
        let rate = Rate::new(rng.u64(1..=most), period * rng.u32(1..4));
        let size = rng.u64(1..=most.min(rate.count() * 100));
        random::assemble(algorithm, rate, size, rng.choice([1, 7, 60]).unwrap())
    });
    Plan::new(policies).unwrap()
}

#[test]
fn an_account_answers_as_a_stack_of_limiters_does() {
    for seed in 0..cases(120) {
        let rng = &mut Rng::with_seed(seed);
        let period = rng.choice([ms(1), secs(1), secs(60), DAY]).unwrap();
        let (plan, strangers) = (random_plan(rng, period), super::plan("1/ms"));
        println!("seed {seed}: {plan}");
        let start = ns(rng.u64(..1 << 50));
        let clock = dated(start);
        let (mut own_clock, mut quotas) =
            (clock.clone(), Quotas::builder().clock(&clock).build().unwrap());
        let limiter = |&policy: &Policy| Limiter::builder(policy).clock(&clock).build().unwrap();
        let limiters = Vec::from_iter(plan.policies().iter().map(limiter));
        let (mut grants, mut restarts): (Vec<(OwnedAccountGrant, Vec<OwnedGrant>)>, _) =
            (Vec::new(), 0);
        let least = plan.policies().iter().map(Policy::limit).min().unwrap();
        for step in 0..400_u64 {
            let cost = if rng.bool() { 1 } else { random::up_to(rng, least + 1) };
            let stack = || {
                try_acquire_all(Vec::from_iter(limiters.iter().map(|limiter| limiter.claim(cost))))
            };
            let (account, wait) = (quotas.key("acme", &plan), random::duration(rng, period / 4));
            match rng.u8(..60) {
                0 => (account.reset(), limiters.iter().for_each(Limiter::reset)).0,
                1 => {
                    (account.pause(wait), limiters.iter().for_each(|limiter| limiter.pause(wait))).0
                }
                2..7 if !grants.is_empty() => {
                    let (ours, twins) = grants.swap_remove(rng.usize(..grants.len()));
                    let actual = rng.u64(..=2 * ours.cost());
                    ours.settle(actual);
                    twins.into_iter().for_each(|twin| twin.settle(actual));
                }
                7 if seed % 2 == 0 => {
                    let snapshot = saved(&quotas);
                    clock.advance(wait);
                    own_clock = dated(start + clock.now());
                    quotas = Quotas::builder().clock(&own_clock).restore(&snapshot[..]).unwrap();
                    (grants, restarts) = (Vec::new(), restarts + 1);
                }
                8..24 => {
                    let wait = if rng.u8(..20) == 0 { period * 7 } else { wait };
                    clock.advance(wait);
                    own_clock.advance(if restarts > 0 { wait } else { Duration::ZERO });
                }
                _ => {
                    let peeked = account.peek(cost);
                    match (account.try_acquire(cost), stack()) {
                        (Ok(ours), Ok(twins)) => {
                            assert_eq!((peeked, ours.cost()), (Ok(()), cost));
                            grants.push((
                                ours.into_owned(),
                                twins.into_iter().map(|twin| twin.into_owned()).collect(),
                            ));
                        }
                        (ours, twins) => assert_eq!([ours.err(), peeked.err()], [twins.err(); 2]),
                    }
                }
            }
            let account = quotas.key("acme", &plan);
            assert_eq!(
                account.statuses(),
                Vec::from_iter(limiters.iter().map(Limiter::status)),
                "step {step}"
            );
            assert_eq!(Some(account.available()), limiters.iter().map(Limiter::available).min());
            if seed % 8 == 1 {
                (0..12_u64)
                    .for_each(|n| _ = quotas.key(&(step, n), &strangers).try_acquire(1).unwrap());
            }
        }
    }
}

/// Whichever policy refuses, and however the threads meet, the others are charged for the grants alone.
#[test]
fn racing_calls_are_charged_to_all_or_none() {
    for text in [
        "fixed-window 200/day and token-bucket 1/min burst 50",
        "token-bucket 1/s burst 200 and token-bucket 1/min burst 50",
        "token-bucket 1/s burst 200 and sliding-log 200/h and weighted-window 200/h and 50/min",
    ] {
        let ((quotas, _), plan, start) = (quotas(), plan(text), Barrier::new(4));
        let granted: Vec<[u64; 40]> = thread::scope(|scope| {
            let call = |key: usize| {
                start.wait();
                // What happens to another key must not keep a loser's charge from being undone.
                quotas.key("other", &plan).pause(secs(1));
                quotas.key("other", &plan).reset();
                (0..30).map(|_| u64::from(quotas.key(&key, &plan).try_acquire(1).is_ok())).sum()
            };
            let threads = [(); 4].map(|()| scope.spawn(move || std::array::from_fn(call)));
            threads.map(|thread| thread.join().unwrap()).into()
        });
        for key in 0..40 {
            assert_eq!(granted.iter().map(|counts| counts[key]).sum::<u64>(), 50, "{text}");
            assert!(used(quotas.key(&key, &plan)).iter().all(|&used| used == 50), "{text}");
        }
    }
}

/// Rows are added, dropped and given other rates, and tables are rebuilt, all while the key is called.
#[test]
fn racing_changes_of_plan_lose_no_call() {
    let (quotas, clock) = quotas();
    let plans = Vec::from_iter((1..6).map(|n| {
        plan(&format!("1M/h and token-bucket 0/s burst {n}M and sliding-log 1M/{n}ms and 1M/month"))
    }));
    thread::scope(|scope| {
        for thread in 0..3_usize {
            let (quotas, plans, clock) = (&quotas, &plans, &clock);
            scope.spawn(move || {
                for call in 0..3_000 {
                    quotas
                        .key("acme", &plans[(call / 7 + thread) % 5])
                        .try_acquire(2)
                        .unwrap()
                        .settle(1);
                    quotas.key(&(thread, call), &plans[0]).try_acquire(1).unwrap();
                    clock.advance(ms(100));
                }
            });
        }
    });
    assert_eq!(used(quotas.key("acme", &plans[0])), [9_000, 9_000, 0, 9_000]);
}

#[test]
fn a_range_takes_what_the_tightest_policy_has() {
    let ((quotas, _), plan) = (quotas(), plan("100/min and 30/day"));
    let account = quotas.key("acme", &plan);
    assert_eq!(account.try_acquire_some(5..=20).unwrap().cost(), 20);
    assert_eq!(account.try_acquire_some(11..=20).unwrap_err().index(), 1);
    assert_eq!(account.acquire_some_blocking(5..=20, DAY).unwrap().cost(), 10);
    assert_eq!(
        (account.try_acquire_some(0..=20).unwrap().cost(), used(account)),
        (0, vec![30, 30])
    );
}

#[test]
fn keys_of_different_types_are_different_keys() {
    let ((quotas, _), plan) = (quotas(), plan("1/day"));
    let address: std::net::IpAddr = [7, 0, 0, 0].into();
    for account in [
        quotas.key("7", &plan),
        quotas.key(&7_u64, &plan),
        quotas.key(&-7_i64, &plan),
        quotas.key("%n-7", &plan),
        quotas.key(&(-7_i128).cast_unsigned(), &plan),
        quotas.key(&7_u64.to_le_bytes(), &plan),
        quotas.key(&(7_u128 << 64 | 7), &plan),
        quotas.key(&address, &plan),
        quotas.key(&[7_u8, 0, 0, 0], &plan),
        quotas.key(&("a:b", "c"), &plan),
        quotas.key(&("a", "b:c"), &plan),
        quotas.key("a%3Ab:c", &plan),
    ] {
        account.try_acquire(1).unwrap();
    }
    assert_eq!(
        (quotas.key(&7_u16, &plan).available(), quotas.key(b"7", &plan).available()),
        (0, 0)
    );
    assert_eq!([7_i32, -7, 8].map(|id| quotas.key(&id, &plan).available()), [0, 0, 1]);
}
