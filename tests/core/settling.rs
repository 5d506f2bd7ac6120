//! Credits and debt, for every policy in both stores.

use std::thread;

use crate::gate::{on, on_every_policy, on_every_policy_but_leaky};
use crate::support::{ms, secs};

#[test]
fn a_credit_comes_back_at_once() {
    on_every_policy_but_leaky(|gate, _| {
        gate.try_acquire(10).unwrap().settle(4);
        assert_eq!(gate.available(), 6);
    });
    on("leaky-bucket 10/s capacity 10", |gate, _| {
        gate.try_acquire(10).unwrap().settle(4);
        assert_eq!(gate.wait_for(1), ms(400));
    });
}

#[test]
fn a_credit_never_lifts_a_limiter_above_its_limit() {
    on_every_policy(|gate, clock| {
        let grant = gate.try_acquire(10).unwrap();
        clock.advance(ms(500));
        grant.settle(0);
        assert_eq!(gate.try_acquire_some(1..=99).unwrap().cost(), 10);
        assert_eq!(gate.available(), 0);
    });
}

#[test]
fn a_windows_credit_from_before_a_reset_does_not_touch_what_came_after() {
    for algorithm in ["sliding-window", "sliding-log", "weighted-window", "fixed-window"] {
        on(&format!("{algorithm} 10/s"), |gate, _| {
            let old = gate.try_acquire(10).unwrap();
            gate.reset();
            gate.try_acquire(10).unwrap();
            old.settle(0);
            assert_eq!(gate.available(), 0);
        });
    }
}

#[test]
fn more_than_the_estimate_is_charged_into_debt() {
    for (policy, wait) in [
        ("token-bucket 10/s burst 10", ms(1_600)),
        ("leaky-bucket 10/s capacity 10", ms(2_500)),
        ("sliding-window 10/s", secs(1)),
        ("sliding-log 10/s", secs(1)),
        ("weighted-window 10/s", ms(1_640)),
        ("fixed-window 10/s", secs(1)),
    ] {
        on(policy, |gate, _| {
            gate.try_acquire(1).unwrap().settle(25);
            assert_eq!((gate.available(), gate.wait_for(1)), (0, wait));
        });
    }
}

#[test]
fn an_owned_grant_settles_from_another_thread() {
    on_every_policy(|gate, _| {
        let grant = gate.try_acquire(10).unwrap().into_owned();
        assert_eq!(grant.cost(), 10);
        thread::spawn(move || grant.settle(0)).join().unwrap();
        assert_eq!(gate.available(), 10);
    });
}
