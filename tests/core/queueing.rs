//! The queue holds back only what its waiters need, and counts in every wait.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::{Context, RawWaker, RawWakerVTable, Waker};
use std::thread;
use std::time::Duration;

use ratesluice::{Algorithm, Clock, Reason};

use crate::gate::{
    Gate, on, on_both_stores, on_every_policy, on_every_policy_but_leaky, per_second, refusal,
};
use crate::support::{eventually, ms, ns, policy, secs};
use crate::tasks::Tasks;

#[test]
fn waiters_whose_turns_have_come_go_without_the_ones_before_them() {
    on_every_policy_but_leaky(|gate, clock| {
        gate.pause(secs(1));
        let mut tasks = Tasks::new(clock);
        let [first, second, third, too_much] =
            [3, 3, 4, 1].map(|cost| tasks.spawn(gate.acquire(cost)));
        tasks.park(first);
        tasks.jump(secs(1));
        assert_eq!(
            [second, third, too_much].map(|task| tasks.granted_at(task)),
            [Some(secs(1)), Some(secs(1)), None]
        );
        tasks.resume(first);
        assert_eq!(tasks.granted_at(first), Some(secs(1)));
    });
}

#[test]
fn a_leaky_buckets_overdue_turns_go_together_too() {
    on("leaky-bucket 20k/s capacity 100", |gate, clock| {
        gate.try_acquire(1).unwrap();
        let mut tasks = Tasks::new(clock);
        let waiters = [(); 21].map(|()| tasks.spawn(gate.acquire(1)));
        tasks.park(waiters[0]);
        tasks.jump(ms(1));
        assert_eq!(waiters.iter().filter(|&&task| tasks.granted_at(task).is_some()).count(), 19);
        tasks.resume(waiters[0]);
        assert_eq!(
            [waiters[0], waiters[20]].map(|task| tasks.granted_at(task)),
            [Some(ms(1)), None]
        );
    });
}

#[test]
fn any_call_takes_what_the_waiters_leave_and_no_more() {
    on_every_policy_but_leaky(|gate, clock| {
        gate.pause(secs(1));
        let mut tasks = Tasks::new(clock);
        let waiter = tasks.spawn(gate.acquire(4));
        tasks.park(waiter);
        tasks.jump(secs(1));

        assert_eq!((gate.available(), gate.status().used(), gate.peek(6)), (6, 0, Ok(())));
        assert_eq!(refusal(gate.try_acquire(7)).0, Reason::RateExceeded);
        gate.try_acquire(1).unwrap();
        assert_eq!(gate.reserve(1, Duration::MAX).unwrap().delay(), Duration::ZERO);
        ratesluice::try_acquire_all([gate.claim(1)]).unwrap();
        gate.acquire_blocking(1, Duration::ZERO).unwrap();
        assert_eq!(gate.try_acquire_some(1..=9).unwrap().cost(), 2);
        tasks.resume(waiter);
        assert_eq!(tasks.granted_at(waiter), Some(secs(1)));
    });
}

#[test]
fn a_waiter_for_a_range_leaves_what_those_behind_it_need() {
    on_every_policy_but_leaky(|gate, clock| {
        gate.pause(secs(1));
        let mut tasks = Tasks::new(clock);
        let some = tasks.spawn(async {
            gate.acquire_some(1..=99).await.map(|grant| assert_eq!(grant.cost(), 7))
        });
        let behind = tasks.spawn(gate.acquire(3));
        tasks.park(behind);
        tasks.jump(secs(1));
        tasks.resume(behind);
        assert_eq!([some, behind].map(|task| tasks.granted_at(task)), [Some(secs(1)); 2]);
    });
}

#[test]
fn a_wait_that_the_queue_rules_out_fails_on_entry() {
    on("token-bucket 10/s burst 5", |gate, clock| {
        let mut tasks = Tasks::new(clock);
        let calls = [(); 500].map(|()| tasks.spawn(gate.acquire_within(1, secs(2))));
        for &call in &calls[25..] {
            let (at, denied) = tasks.refused(call);
            assert_eq!((at, denied.retry_after()), (Duration::ZERO, Some(ms(2_100))));
        }
        tasks.run_until(secs(2));
        assert_eq!(tasks.granted_at(calls[24]), Some(secs(2)));
    });
}

#[test]
fn retry_after_is_when_a_call_behind_the_waiters_has_its_turn() {
    for algorithm in Algorithm::ALL.into_iter().filter(|&it| it != Algorithm::LeakyBucket) {
        on_both_stores(per_second(algorithm, 10), |gate, clock| {
            clock.advance(ms(250));
            let mut tasks = Tasks::new(clock);
            (0..43).for_each(|_| _ = tasks.spawn(gate.acquire(1)));
            let (told, last) = (clock.now() + gate.wait_for(1), tasks.spawn(gate.acquire(1)));
            tasks.run_until(secs(6));
            // A weighted window cannot use all of each period, which the estimate leaves out.
            let slack = if algorithm == Algorithm::WeightedWindow { ms(500) } else { ms(0) };
            assert!((told..=told + slack).contains(&tasks.granted_at(last).unwrap()), "{told:?}");
        });
    }
}

#[test]
fn a_long_queue_at_a_window_takes_few_polls() {
    for policy in ["100/s", "sliding-log 100/s", "fixed-window 100/s"] {
        on(policy, |gate, clock| {
            let mut tasks = Tasks::new(clock);
            let queue = Vec::from_iter((0..1_000).map(|_| tasks.spawn(gate.acquire(1))));
            tasks.run_until(secs(9));
            for (place, task) in (0..).zip(queue) {
                assert_eq!(
                    (tasks.granted_at(task), tasks.polls(task) <= 4),
                    (Some(secs(place / 100)), true)
                );
            }
        });
    }
}

#[test]
fn waiters_that_leave_wake_only_the_next() {
    on("token-bucket 1/s burst 1", |gate, clock| {
        gate.try_acquire(1).unwrap();
        let mut tasks = Tasks::new(clock);
        let queue = Vec::from_iter((0..200).map(|_| tasks.spawn(gate.acquire(1))));
        queue.iter().step_by(2).for_each(|&task| tasks.abort(task));
        (0..100).for_each(|_| tasks.jump(secs(1)));
        for (turn, &task) in (1..).zip(queue.iter().skip(1).step_by(2)) {
            assert_eq!((tasks.granted_at(task), tasks.polls(task) <= 4), (Some(secs(turn)), true));
        }
    });
}

#[test]
fn a_new_policy_fails_a_waiter_at_once_though_the_first_stays() {
    on("token-bucket 1/s burst 10", |gate, clock| {
        gate.try_acquire(10).unwrap();
        let mut tasks = Tasks::new(clock);
        let [_, costly] = [2, 8].map(|cost| tasks.spawn(gate.acquire(cost)));
        gate.set_policy(policy("token-bucket 1/s burst 5")).unwrap();
        tasks.run();
        assert_eq!(tasks.refused(costly).1.reason(), Reason::TooCostly);
    });
}

#[test]
fn a_pause_past_a_waiters_deadline_fails_it_at_once() {
    on_every_policy(|gate, clock| {
        gate.pause(secs(1));
        let mut tasks = Tasks::new(clock);
        let [patient, hasty] =
            [Duration::MAX, secs(2)].map(|limit| tasks.spawn(gate.acquire_within(1, limit)));
        gate.pause(secs(2) + ns(1));
        tasks.run();
        assert_eq!(
            (tasks.is_waiting(patient), tasks.refused(hasty).1.reason()),
            (true, Reason::Paused)
        );
    });
}

#[test]
fn a_waker_that_panics_when_cloned_leaves_the_limiter_working() {
    static PANICS: RawWakerVTable =
        RawWakerVTable::new(|_| panic!("no clones"), |_| (), |_| (), |_| ());
    // SAFETY: none of its functions touches the pointer.
    let waker = unsafe { Waker::from_raw(RawWaker::new(std::ptr::null(), &PANICS)) };
    on_every_policy(|gate, clock| {
        gate.try_acquire(9).unwrap();
        gate.try_acquire_some(0..=1).unwrap();
        let wait = gate.wait_for(1);
        let poll =
            || Box::pin(gate.acquire(1)).as_mut().poll(&mut Context::from_waker(&waker)).is_ready();
        assert!(catch_unwind(AssertUnwindSafe(poll)).is_err());
        clock.advance(wait);
        gate.try_acquire(1).unwrap();
    });
}

#[test]
fn the_queue_that_a_pause_left_drains_under_full_load() {
    for build in [Gate::plain, Gate::keyed] {
        let gate = build(policy("token-bucket 1G/s burst 1G"), Clock::system());
        let (calls, done) = (AtomicU64::new(0), AtomicBool::new(false));
        let passed = thread::scope(|scope| {
            for _ in 0..16 {
                scope.spawn(|| {
                    while !done.load(SeqCst) && gate.acquire_blocking(1, Duration::MAX).is_ok() {
                        calls.fetch_add(1, SeqCst);
                    }
                });
            }
            gate.pause(ms(20));
            thread::sleep(ms(25));
            let before = calls.load(SeqCst);
            eventually("the threads go on", || calls.load(SeqCst) > before + 1_000);
            let passed = gate.passes(1_000);
            done.store(true, SeqCst);
            passed
        });
        assert_eq!(passed, 1_000);
    }
}

#[test]
fn a_wait_behind_others_counts_a_weighted_windows_debt() {
    on("weighted-window 10/s", |gate, clock| {
        gate.try_acquire(1).unwrap().settle(40);
        let mut tasks = Tasks::new(clock);
        tasks.spawn(gate.acquire(5));
        // Beside the 5 and the 1, there is room for a tenth of the 40.
        assert_eq!(gate.wait_for(1), ms(1_900));
    });
}
