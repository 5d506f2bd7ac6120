//! The waiters' line, as tasks see it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{join_all, try_join3};
use ratesluice::{Algorithm, Clock, Rate, Reason};
use tokio::time::{Instant, timeout};

use crate::bound::{self, Turn};
use crate::gate::{
    Gate, on, on_both_stores, on_every_policy, on_every_policy_but_leaky, per_second, refusal,
};
use crate::random::assemble;
use crate::support::{cases, eventually, ms, ns, policy, secs};
use crate::tasks::Tasks;

#[test]
fn a_waiter_is_granted_exactly_when_the_advertised_wait_is_over() {
    on_every_policy(|gate, clock| {
        gate.try_acquire(6).unwrap();
        clock.advance(ms(300));
        gate.pause(ms(1));
        let (wait, mut tasks) = (gate.wait_for(7), Tasks::new(clock));
        let waiter = tasks.spawn(gate.acquire(7));
        tasks.jump(wait - ns(1));
        tasks.jump(ns(1));
        assert_eq!(tasks.granted_at(waiter), Some(ms(300) + wait));
        assert!(gate.available() <= 3);
    });
}

#[test]
fn the_wait_is_for_the_shortfall_not_the_cost() {
    on("token-bucket 1/s burst 3", |gate, clock| {
        gate.try_acquire(1).unwrap();
        let mut tasks = Tasks::new(clock);
        let waiter = tasks.spawn(gate.acquire(3));
        tasks.run_until(secs(3));
        assert_eq!(tasks.granted_at(waiter), Some(secs(1)));
    });
}

#[test]
fn a_dropped_waiter_keeps_no_share() {
    on("token-bucket 10/s burst 20", |gate, clock| {
        gate.try_acquire(15).unwrap();
        let mut tasks = Tasks::new(clock);
        tasks.run_until(ms(100));
        let first = tasks.spawn(gate.acquire(10));
        tasks.run_until(ms(200));
        let second = tasks.spawn(gate.acquire(2));
        tasks.run_until(ms(300));
        tasks.abort(first);
        assert_eq!((tasks.granted_at(second), gate.available()), (Some(ms(300)), 6));
    });
}

#[test]
fn a_waiter_dropped_after_its_wake_up_passes_the_turn_on() {
    on("token-bucket 1/s burst 1", |gate, clock| {
        gate.try_acquire(1).unwrap();
        let mut tasks = Tasks::new(clock);
        let [first, second] = [(); 2].map(|()| tasks.spawn(gate.acquire(1)));
        clock.advance(secs(1));
        tasks.abort(first);
        assert_eq!(tasks.granted_at(second), Some(secs(1)));
    });
}

#[test]
fn waits_joined_in_one_task_do_not_freeze() {
    on("token-bucket 10/s burst 10", |gate, clock| {
        gate.try_acquire(10).unwrap();
        let granted_at = async || gate.acquire(10).await.map(|_| clock.now());
        let mut tasks = Tasks::new(clock);
        let joined = tasks.spawn(async {
            let times = try_join3(granted_at(), granted_at(), granted_at()).await;
            times.map(|times| assert_eq!(times, (secs(1), secs(2), secs(3))))
        });
        tasks.run_until(secs(4));
        assert_eq!(tasks.granted_at(joined), Some(secs(3)));
    });
}

#[test]
fn a_thousand_tasks_go_in_order_with_few_polls() {
    for policy in ["token-bucket 500/s burst 1", "leaky-bucket 500/s capacity 1000"] {
        on(policy, |gate, clock| {
            let mut tasks = Tasks::new(clock);
            let line = Vec::from_iter((0..1_000).map(|_| tasks.spawn(gate.acquire(1))));
            tasks.run_until(secs(2));
            for (place, task) in (0..).zip(line) {
                assert_eq!(tasks.granted_at(task), Some(ms(2 * place)));
                assert!(tasks.polls(task) <= 4, "{} polls", tasks.polls(task));
            }
        });
    }
}

#[test]
fn a_costly_waiter_is_not_overtaken() {
    on_every_policy_but_leaky(|gate, clock| {
        gate.try_acquire(5).unwrap();
        let (wait, mut tasks) = (gate.wait_for(10), Tasks::new(clock));
        let [costly, cheap] = [10, 1].map(|cost| tasks.spawn(gate.acquire(cost)));

        assert_eq!((gate.available(), gate.status().remaining()), (0, 0));
        let (reason, at_least) = refusal(gate.try_acquire(1));
        assert!(reason == Reason::RateExceeded && at_least.is_some());
        assert!(gate.peek(1).is_err() && gate.try_acquire_some(1..=2).is_err());
        assert!(gate.reserve(1, Duration::MAX).is_err());
        assert!(ratesluice::try_acquire_all([gate.claim(1)]).is_err());
        assert_eq!(refusal(gate.try_acquire(11)), (Reason::TooCostly, None));
        gate.try_acquire(0).unwrap();
        let free = tasks.spawn(gate.acquire(0));

        tasks.run_until(secs(5));
        assert_eq!(
            (tasks.granted_at(free), tasks.granted_at(costly)),
            (Some(Duration::ZERO), Some(wait))
        );
        assert!(tasks.granted_at(cheap) > Some(wait) && at_least >= Some(wait));
    });
}

#[test]
fn random_waiters_go_in_order_within_the_bound_and_leave_the_limiter_open() {
    for (seed, algorithm) in
        (0..cases(10)).flat_map(|seed| Algorithm::ALL.map(|algorithm| (seed, algorithm)))
    {
        on_both_stores(per_second(algorithm, 40), |gate, clock| {
            let (mut rng, mut tasks, mut line) =
                (Rng::with_seed(seed), Tasks::new(clock), Vec::new());
            for _ in 0..40 {
                let (cost, max_wait) = (rng.u64(1..=12), ms(rng.u64(..3_000)));
                line.push((
                    tasks.spawn(gate.acquire_within(cost, max_wait)),
                    cost,
                    clock.now() + max_wait,
                ));
                match rng.u8(..8) {
                    0 | 1 => tasks.abort(rng.choice(&line).unwrap().0),
                    2 => gate.pause(ms(rng.u64(..200))),
                    _ => tasks.run_until(clock.now() + ms(rng.u64(..100))),
                }
            }
            tasks.run_until(clock.now() + secs(5));
            let mut turns = Vec::new();
            for (task, cost, deadline) in line {
                let Some(at) = tasks.granted_at(task) else { continue };
                assert!(at <= deadline, "seed {seed}");
                turns.push(Turn { earliest: at.saturating_sub(ms(2)), latest: at, cost });
            }
            assert!(
                turns.len() > 5 && turns.is_sorted_by_key(|turn| turn.latest),
                "seed {seed}: {turns:?}"
            );
            bound::check(gate.policy(), &turns, &[]).unwrap();
            assert_eq!(gate.available(), 40, "seed {seed}");
        });
    }
}

#[test]
fn a_hundred_thousand_waiters_dropped_in_random_order_cost_nothing() {
    on("token-bucket 1/s burst 2", |gate, _| {
        gate.try_acquire(1).unwrap();
        let mut waiters = Vec::from_iter((0..100_000).map(|_| Box::pin(gate.acquire(2))));
        for waiter in &mut waiters {
            assert!(waiter.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        Rng::with_seed(1).shuffle(&mut waiters);
        drop(waiters);
        assert_eq!(gate.available(), 1);
    });
}

#[test]
fn a_waiter_that_moves_to_another_task_wakes_the_new_one() {
    on("token-bucket 1/s burst 1", |gate, clock| {
        gate.try_acquire(1).unwrap();
        let mut waiters = [(); 2].map(|()| Box::pin(gate.acquire(1)));
        for waiter in &mut waiters {
            assert!(waiter.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        let mut tasks = Tasks::new(clock);
        let moved = waiters.map(|waiter| tasks.spawn(waiter));
        tasks.run_until(secs(2));
        assert_eq!(moved.map(|task| tasks.granted_at(task)), [Some(secs(1)), Some(secs(2))]);
    });
}

#[test]
fn a_deadline_fails_on_entry_if_the_limiters_own_wait_is_too_long() {
    on("token-bucket 1/s burst 1", |gate, clock| {
        gate.try_acquire(1).unwrap();
        let mut tasks = Tasks::new(clock);
        let [hasty, just_in_time] =
            [secs(1) - ns(1), secs(1)].map(|limit| tasks.spawn(gate.acquire_within(1, limit)));
        let (at, denied) = tasks.refused(hasty);
        assert_eq!((at, denied.retry_after()), (Duration::ZERO, Some(secs(1))));
        tasks.run_until(secs(1));
        assert_eq!(tasks.granted_at(just_in_time), Some(secs(1)));
    });
}

#[test]
fn a_waiter_behind_others_fails_by_its_deadline_and_delays_no_one() {
    on("token-bucket 1/s burst 5", |gate, clock| {
        gate.try_acquire(5).unwrap();
        let mut tasks = Tasks::new(clock);
        tasks.spawn(gate.acquire(5));
        let [hasty, patient] =
            [secs(2), Duration::MAX].map(|limit| tasks.spawn(gate.acquire_within(1, limit)));
        tasks.run_until(secs(7));
        assert!(tasks.refused(hasty).0 <= secs(2));
        assert_eq!(tasks.granted_at(patient), Some(secs(6)));
    });
}

#[test]
fn a_credit_a_reset_or_a_new_policy_reaches_those_who_wait() {
    for relief in ["credit", "reset", "policy"] {
        on_every_policy_but_leaky(|gate, clock| {
            let (grant, mut tasks) = (gate.try_acquire(10).unwrap(), Tasks::new(clock));
            let waiters = [(); 2].map(|()| tasks.spawn(gate.acquire(4)));
            match relief {
                "credit" => grant.settle(2),
                "reset" => gate.reset(),
                _ => gate.set_policy(per_second(gate.policy().algorithm(), 18)).unwrap(),
            }
            tasks.run();
            assert_eq!(
                waiters.map(|task| tasks.granted_at(task)),
                [Some(Duration::ZERO); 2],
                "{relief}"
            );
        });
    }
}

#[test]
fn a_cancelled_reservation_reaches_those_who_wait() {
    on("token-bucket 1/s burst 5", |gate, clock| {
        gate.try_acquire(5).unwrap();
        let (reservation, mut tasks) = (gate.reserve(5, Duration::MAX).unwrap(), Tasks::new(clock));
        let waiter = tasks.spawn(gate.acquire(1));
        reservation.cancel();
        tasks.run_until(secs(1));
        assert_eq!(tasks.granted_at(waiter), Some(secs(1)));
    });
}

#[test]
fn a_pause_holds_those_who_already_wait() {
    on_every_policy(|gate, clock| {
        gate.try_acquire(9).unwrap();
        gate.pause(ms(1));
        let mut tasks = Tasks::new(clock);
        let waiter = tasks.spawn(gate.acquire(1));
        gate.pause(secs(3));
        tasks.run_until(secs(3));
        assert_eq!(tasks.granted_at(waiter), Some(secs(3)));
    });
}

#[test]
fn a_waiter_that_a_new_policy_makes_impossible_fails_at_once() {
    on_every_policy_but_leaky(|gate, clock| {
        gate.try_acquire(10).unwrap();
        let mut tasks = Tasks::new(clock);
        let [never, first, stuck, last] = [11, 2, 8, 1].map(|cost| tasks.spawn(gate.acquire(cost)));
        gate.set_policy(per_second(gate.policy().algorithm(), 5)).unwrap();
        tasks.run_until(secs(4));
        for task in [never, stuck] {
            let (at, denied) = tasks.refused(task);
            assert_eq!(
                (at, denied.reason(), denied.retry_after()),
                (Duration::ZERO, Reason::TooCostly, None)
            );
        }
        assert!(tasks.granted_at(first).is_some() && tasks.granted_at(last).is_some());
    });
}

#[test]
fn waiters_count_against_a_leaky_buckets_capacity() {
    on("leaky-bucket 10/s capacity 5", |gate, clock| {
        let mut tasks = Tasks::new(clock);
        let [_, leaving, staying, overflowing] =
            [1, 2, 2, 1].map(|cost| tasks.spawn(gate.acquire(cost)));
        assert_eq!(tasks.refused(overflowing).1.reason(), Reason::QueueFull);
        assert_eq!(refusal(gate.try_acquire(1)).0, Reason::QueueFull);
        tasks.abort(leaving);
        let latecomer = tasks.spawn(gate.acquire(2));
        tasks.run_until(secs(1));
        assert_eq!(
            [staying, latecomer].map(|task| tasks.granted_at(task)),
            [Some(ms(100)), Some(ms(300))]
        );
    });
}

#[test]
fn acquire_some_waits_for_the_least_and_takes_what_fits() {
    on("token-bucket 10/s burst 10", |gate, clock| {
        let (grant, taken, mut tasks) =
            (gate.try_acquire(10).unwrap(), AtomicU64::new(0), Tasks::new(clock));
        let take = async || {
            gate.acquire_some(3..=99).await.map(|grant| taken.store(grant.cost(), Ordering::SeqCst))
        };
        let first = tasks.spawn(take());
        tasks.run_until(ms(300));
        assert_eq!((tasks.granted_at(first), taken.load(Ordering::SeqCst)), (Some(ms(300)), 3));
        tasks.spawn(take());
        grant.settle(3);
        tasks.run();
        assert_eq!(taken.load(Ordering::SeqCst), 7);
    });
}

#[test]
fn tasks_and_threads_share_one_line() {
    on("token-bucket 1/s burst 3", |gate, clock| {
        gate.try_acquire(2).unwrap();
        let mut tasks = Tasks::new(clock);
        thread::scope(|scope| {
            let first =
                scope.spawn(|| gate.acquire_blocking(3, Duration::MAX).map(|_| clock.now()));
            eventually("the thread joins the line", || gate.available() == 0);
            let second = tasks.spawn(gate.acquire(2));
            let third =
                scope.spawn(|| gate.acquire_blocking(1, Duration::MAX).map(|_| clock.now()));

            tasks.run_until(secs(2));
            assert_eq!(first.join().unwrap(), Ok(secs(2)));
            tasks.run_until(secs(4));
            assert_eq!(tasks.granted_at(second), Some(secs(4)));
            tasks.run_until(secs(5));
            assert_eq!(third.join().unwrap(), Ok(secs(5)));
        });
    });
}

#[tokio::test(start_paused = true)]
async fn waiters_that_time_out_do_not_shut_the_limiter() {
    for build in [Gate::plain, Gate::keyed] {
        let (gate, start) =
            (build(policy("token-bucket 10/s burst 1"), Clock::tokio()), Instant::now());
        let results = join_all((0..100).map(|_| timeout(ms(250), gate.acquire(1)))).await;
        assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 3);
        gate.acquire(1).await.unwrap();
        assert_eq!(start.elapsed(), ms(300));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn every_task_and_thread_gets_through_on_the_real_clock() {
    for algorithm in Algorithm::ALL {
        let policy = assemble(algorithm, Rate::new(100, ms(10)), 100, 10);
        for gate in [Gate::plain(policy, Clock::system()), Gate::keyed(policy, Clock::system())] {
            let start = Instant::now();
            let tasks = (0..16).map(|caller| {
                let gate = gate.clone();
                if caller % 4 == 0 {
                    return tokio::task::spawn_blocking(move || {
                        assert!((0..50).all(|_| gate.acquire_blocking(1, Duration::MAX).is_ok()));
                    });
                }
                tokio::spawn(async move {
                    for _ in 0..50 {
                        gate.acquire(1).await.unwrap();
                    }
                })
            });
            let ended =
                timeout(secs(120), join_all(tasks)).await.expect("a waiter was never woken");
            assert!(ended.iter().all(Result::is_ok));
            assert!(start.elapsed() >= ms(55), "{policy} passed 800 in {:?}", start.elapsed());
        }
    }
}

#[test]
fn a_waiter_fails_at_once_when_a_zero_rate_is_spent() {
    on("token-bucket 1/s burst 2", |gate, clock| {
        gate.try_acquire(2).unwrap();
        let mut tasks = Tasks::new(clock);
        let [first, second] = [(); 2].map(|()| tasks.spawn(gate.acquire(1)));
        gate.set_policy(policy("token-bucket 0/s burst 2")).unwrap();
        let newcomer = tasks.spawn(gate.acquire(1));
        for task in [first, second, newcomer] {
            assert_eq!(tasks.refused(task).1.retry_after(), None);
        }
    });
}
