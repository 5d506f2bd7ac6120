//! The queue of waiters: no wake-up is lost, and no one overtakes.

use std::collections::BTreeSet;
use std::task::{Context, Waker};
use std::time::Duration;

use loom_sync::Fault::{LostHandOver, LostUnpark, LostUpdate};
use loom_sync::thread::{JoinHandle, wait_for_quiet};
use ratesluice_loom::{Limiter, ManualClock, acquire_all_blocking};

use crate::model::{HOLD, LOST_WAKE_UP, Model, OVER_ADMITTED, assert_total, spawn};
use crate::script::{keyed, limiter, ms};

const OVERTAKEN: &str = "overtaken";

fn drained(burst: u64, clock: &ManualClock) -> Limiter {
    let limiter = limiter(&format!("token-bucket 1/s burst {burst}"), clock);
    limiter.try_acquire(burst).unwrap();
    limiter
}

fn waiter(limiter: &Limiter, cost: u64) -> JoinHandle<bool> {
    spawn(limiter, move |limiter| limiter.acquire_blocking(cost, Duration::MAX).is_ok())
}

/// The time may come at any point of the waiter's going to sleep.
#[test]
fn the_clock_racing_a_waiter() {
    Model::exhaustive().catches(LostUnpark, LOST_WAKE_UP).check(|| {
        let clock = ManualClock::new();
        let limiter = drained(1, &clock);
        let waiter = waiter(&limiter, 1);
        clock.advance(ms(1000));
        assert!(waiter.join());
        assert_total(1 + limiter.available(), 1..=1);
    });
}

/// The credit needs no lock until the waiter has joined the queue.
#[test]
fn a_credit_racing_a_waiter() {
    Model::exhaustive().catches(LostUnpark, LOST_WAKE_UP).check(|| {
        let limiter = limiter("token-bucket 1/s burst 2", &ManualClock::new());
        let grant = limiter.try_acquire(2).unwrap();
        let waiter = waiter(&limiter, 1);
        grant.settle(0);
        assert!(waiter.join());
        assert_total(1 + limiter.available(), 2..=2);
    });
}

/// The credit wakes both. Either may go first, and the second may join at any point of all this.
#[test]
fn a_credit_racing_two_waiters() {
    Model::with_preemptions(3).catches(LostUnpark, LOST_WAKE_UP).check(|| {
        let limiter = limiter("token-bucket 1/s burst 2", &ManualClock::new());
        let grant = limiter.try_acquire(2).unwrap();
        let first = waiter(&limiter, 1);
        wait_for_quiet();
        let second = waiter(&limiter, 1);
        grant.settle(0);
        assert!(first.join() && second.join());
        assert_total(2 + limiter.available(), 2..=2);
    });
}

/// The credit moves every turn up by a second, but wakes only the first. The second may sleep on an
/// alarm that is now too late, so the first must hand on.
#[test]
fn hand_over() {
    Model::with_preemptions(2).catches(LostHandOver, LOST_WAKE_UP).check(|| {
        let clock = ManualClock::new();
        let limiter = limiter("token-bucket 1/s burst 2", &clock);
        let grant = limiter.try_acquire(2).unwrap();
        let first = waiter(&limiter, 2);
        wait_for_quiet();
        let second = waiter(&limiter, 1);
        grant.settle(1);
        wait_for_quiet();
        clock.advance(ms(1000));
        wait_for_quiet();
        clock.advance(ms(1000));
        assert!(first.join() && second.join());
        assert_total(3 + limiter.available(), 3..=3);
    });
}

/// The waiter's turn has come, and it may not have run yet. The call passes it with what is left.
#[test]
fn a_call_that_passes_a_waiter_does_not_put_off_its_turn() {
    let taken = Model::with_preemptions(3).catches(LostUpdate(HOLD), OVER_ADMITTED).check(|| {
        let clock = ManualClock::new();
        let limiter = limiter("token-bucket 1/s burst 3", &clock);
        limiter.pause(ms(1000));
        let waiter = waiter(&limiter, 2);
        wait_for_quiet();
        let other = spawn(&limiter, |limiter| limiter.try_acquire_some(0..=3).unwrap().cost());
        clock.advance(ms(1000));
        let taken = other.join();
        assert_total(2 + taken, 2..=3);
        assert!(waiter.join());
        assert_total(2 + taken + limiter.available(), 3..=3);
        taken
    });
    assert_eq!(taken, BTreeSet::from([0, 1]));
}

/// The first is never polled again. The watchdog may fire at any point of the second one's joining.
#[test]
fn a_lapse_racing_a_waiter() {
    Model::with_preemptions(3).catches(LostUnpark, LOST_WAKE_UP).check(|| {
        let clock = ManualClock::new();
        let limiter = drained(1, &clock);
        let mut parked = Box::pin(limiter.acquire(1));
        assert!(parked.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let second = waiter(&limiter, 1);
        clock.advance(ms(1010));
        assert!(second.join());
        assert_total(1 + limiter.available(), 1..=1);
    });
}

/// There is enough for either of the late, cheap calls a second before the first waiter's turn.
#[test]
fn no_one_overtakes() {
    Model::with_preemptions(2).catches(LostUpdate(HOLD), OVERTAKEN).check(|| {
        let clock = ManualClock::new();
        let limiter = drained(2, &clock);
        let first = waiter(&limiter, 2);
        wait_for_quiet();
        let second = waiter(&limiter, 1);
        clock.advance(ms(1000));
        assert!(limiter.try_acquire(1).is_err(), "{OVERTAKEN} by a call that does not wait");
        clock.advance(ms(1000));
        assert!(!second.has_ended(), "{OVERTAKEN} by a later waiter");
        assert!(first.join());
        clock.advance(ms(1000));
        assert!(second.join());
    });
}

#[test]
fn a_dropped_waiter_hands_over() {
    Model::exhaustive().catches(LostUnpark, LOST_WAKE_UP).check(|| {
        let clock = ManualClock::new();
        let limiter = drained(2, &clock);
        clock.advance(ms(1000));
        let mut first = Box::pin(limiter.acquire(2));
        assert!(first.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let second = waiter(&limiter, 1);
        drop(first);
        assert!(second.join());
        assert_total(1 + limiter.available(), 1..=1);
    });
}

#[test]
fn stacks_in_opposite_orders_do_not_deadlock() {
    let firsts = Model::with_preemptions(1).catches(LostUnpark, LOST_WAKE_UP).check(|| {
        let clock = ManualClock::new();
        let (a, b) = (drained(1, &clock), drained(1, &clock));
        let stacks = [(a.clone(), b.clone()), (b.clone(), a.clone())].map(|limits| {
            spawn(&limits, |(a, b)| {
                acquire_all_blocking([a.claim(1), b.claim(1)], Duration::MAX).is_ok()
            })
        });
        wait_for_quiet();
        clock.advance(ms(1000));
        let passed = stacks.each_ref().map(JoinHandle::has_ended);
        clock.advance(ms(1000));
        assert!(stacks.into_iter().all(JoinHandle::join));
        assert_total(2 + a.available() + b.available(), 2..=2);
        passed
    });
    assert_eq!(firsts, BTreeSet::from([[false, true], [true, false]]));
}

/// The key's queue is moved to a new table as the waiter joins it, or is woken from it.
#[test]
fn growth_racing_a_waiter() {
    Model::with_preemptions(2).catches(LostUnpark, LOST_WAKE_UP).check(|| {
        let keys = keyed("token-bucket 1/s burst 1", 4, &ManualClock::new());
        let grant = keys.key(&0).try_acquire(1).unwrap();
        keys.key(&1).try_acquire(1).unwrap();
        let waiter = spawn(&keys, |keys| keys.key(&0).acquire_blocking(1, Duration::MAX).is_ok());
        keys.key(&2).try_acquire(1).unwrap();
        grant.settle(0);
        assert!(waiter.join());
        assert_total(1 + keys.key(&0).available(), 1..=1);
    });
}
