//! Waiting on a plain thread, with no runtime.

use std::thread;
use std::time::{Duration, Instant};

use ratesluice::{Clock, Reason};

use crate::gate::{Gate, on, on_every_policy_but_leaky, refusal};
use crate::support::{eventually, ms, policy, secs};

#[test]
fn a_manual_clock_wakes_a_blocked_thread() {
    on_every_policy_but_leaky(|gate, clock| {
        gate.try_acquire(5).unwrap();
        let wait = gate.wait_for(10);
        thread::scope(|scope| {
            let waiter =
                scope.spawn(|| gate.acquire_some_blocking(10..=99, wait).map(|grant| grant.cost()));
            eventually("the thread joins the line", || gate.available() == 0);
            clock.advance(wait);
            assert_eq!(waiter.join().unwrap(), Ok(10));
        });
        assert_eq!(gate.available(), 0);
    });
}

#[test]
fn a_credit_wakes_a_thread_that_sleeps_on_the_real_clock() {
    for build in [Gate::plain, Gate::keyed] {
        let gate = build(policy("token-bucket 1/day burst 10"), Clock::system());
        let grant = gate.try_acquire(5).unwrap();
        let clone = gate.clone();
        let waiter = thread::spawn(move || {
            clone.acquire_blocking(8, Duration::MAX).map(|grant| grant.cost())
        });
        eventually("the thread joins the line", || gate.available() == 0);
        grant.settle(1);
        eventually("the thread wakes", || waiter.is_finished());
        assert_eq!((waiter.join().unwrap(), gate.available()), (Ok(8), 1));
    }
}

#[test]
fn a_blocked_thread_fails_by_its_deadline_and_leaves_the_line() {
    on("token-bucket 1/s burst 5", |gate, clock| {
        gate.try_acquire(4).unwrap();
        thread::scope(|scope| {
            let waiter = scope.spawn(|| refusal(gate.acquire_blocking(3, secs(3))));
            eventually("the thread joins the line", || gate.available() == 0);
            gate.pause(secs(4));
            clock.advance(secs(3));
            assert_eq!(waiter.join().unwrap().0, Reason::Paused);
        });
        clock.advance(secs(1));
        assert_eq!(gate.available(), 5);
    });
}

#[test]
fn a_blocking_loop_never_runs_ahead_of_the_rate() {
    for clock in [Clock::system(), Clock::coarse(ms(1))] {
        let gate = Gate::plain(policy("token-bucket 10k/s burst 1"), clock.clone());
        let (start, real_start) = (clock.now(), Instant::now());
        for _ in 0..=500 {
            gate.acquire_blocking(1, Duration::MAX).unwrap();
        }
        assert!(clock.now() - start >= ms(49), "500 passed in {:?}", real_start.elapsed());
    }
}
