//! Which waiters are woken before their timers.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use ratesluice::{Clock, ManualClock, Plan, Quotas};

use crate::gate::{Gate, on};
use crate::support::{ms, policy, secs};
use crate::tasks::Tasks;

fn quotas<const N: usize>(texts: [&str; N]) -> (Quotas, [Plan; N], ManualClock) {
    let clock = ManualClock::new();
    let quotas = Quotas::builder().clock(&clock).build().unwrap();
    (quotas, texts.map(|text| text.parse().unwrap()), clock)
}

#[test]
fn a_credit_wakes_those_that_it_covers_and_the_next_and_no_more() {
    on("token-bucket 1/s burst 3", |gate, clock| {
        let (estimate, mut tasks) = (gate.try_acquire(3).unwrap(), Tasks::new(clock));
        let waiters = [(); 6].map(|()| tasks.spawn(gate.acquire(1)));
        estimate.settle(0);
        assert_eq!(
            waiters.map(|task| tasks.is_woken(task)),
            [true, true, true, true, false, false]
        );
    });
}

#[test]
fn each_of_an_accounts_waiters_learns_of_a_credit_in_time() {
    let (quotas, [plan], clock) = quotas(["token-bucket 1/s burst 3"]);
    let (account, mut tasks) = (quotas.key("acme", &plan), Tasks::new(&clock));
    let estimate = account.try_acquire(3).unwrap();
    let waiters = [(); 7].map(|()| tasks.spawn(account.acquire(1)));
    estimate.settle(0);
    tasks.run_until(secs(4));
    let expected = [0, 0, 0, 1, 2, 3, 4].map(|at| Some(secs(at)));
    assert_eq!(waiters.map(|task| tasks.granted_at(task)), expected);
}

#[test]
fn a_credit_under_a_plan_that_is_still_spent_wakes_a_waiter_under_a_larger_one() {
    let (quotas, plans, clock) = quotas(["2/day", "5/day"]);
    let [small, large] = plans.each_ref().map(|plan| quotas.key("acme", plan));
    let (estimate, mut tasks) = (small.try_acquire(2).unwrap(), Tasks::new(&clock));
    large.try_acquire(3).unwrap();
    let waiter = tasks.spawn(large.acquire(1));
    estimate.settle(1);
    tasks.run();
    assert_eq!(tasks.granted_at(waiter), Some(Duration::ZERO));
}

#[test]
fn a_waiter_that_another_limit_puts_off_lets_the_next_have_its_turn() {
    let bucket = "token-bucket 1/s burst 1";
    let (quotas, plans, clock) = quotas([&format!("{bucket} and 3/day"), bucket, "3/day"]);
    let [both, bucket, day] = plans.each_ref().map(|plan| quotas.key("acme", plan));
    let mut tasks = Tasks::new(&clock);
    bucket.try_acquire(1).unwrap();
    let estimate = day.try_acquire(1).unwrap();
    let waiters = [both, bucket].map(|account| tasks.spawn(account.acquire(1)));
    estimate.settle(3);
    tasks.run_until(ms(1_500));
    assert_eq!(waiters.map(|task| tasks.granted_at(task)), [None, Some(secs(1))]);
}

/// How often a waiter is polled in five of tokio's seconds.
async fn polls<T>(waiter: impl Future<Output = T>) -> usize {
    let (mut waiter, mut polls) = (pin!(waiter), 0);
    let counted = poll_fn(|context| {
        polls += 1;
        waiter.as_mut().poll(context)
    });
    assert!(tokio::time::timeout(secs(5), counted).await.is_err());
    polls
}

#[tokio::test(start_paused = true)]
async fn only_a_waiter_on_the_calendar_keeps_looking_for_a_step_of_the_wall_clock() {
    for (text, clock, looks) in [
        ("fixed-window 1/366day", Clock::system(), true),
        ("fixed-window 1/366day", Clock::tokio(), false),
        ("token-bucket 1/day burst 1", Clock::system(), false),
    ] {
        let (gate, plan) = (Gate::plain(policy(text), clock.clone()), text.parse().unwrap());
        let quotas = Quotas::builder().clock(clock).build().unwrap();
        let account = quotas.key("acme", &plan);
        assert!(gate.try_acquire(1).is_ok() && account.try_acquire(1).is_ok());
        for polls in [polls(gate.acquire(1)).await, polls(account.acquire(1)).await] {
            assert!(if looks { polls >= 9 } else { polls <= 2 }, "{text}: {polls} polls");
        }
    }
}
