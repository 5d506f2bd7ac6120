//! Credits and debt, for every policy in both stores.

use std::thread;
use std::time::Duration;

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

#[test]
fn used_counts_what_was_charged_whatever_a_pause_holds_back() {
    on_every_policy(|gate, _| {
        let grant = gate.try_acquire(4).unwrap();
        gate.pause(secs(60));
        assert_eq!((gate.status().used(), gate.status().remaining()), (4, 0));
        grant.settle(25);
        assert_eq!(gate.status().used(), 25);
    });
}

#[test]
fn the_gap_before_a_turn_that_a_pause_put_off_is_not_used() {
    on("token-bucket 10/s burst 10", |gate, _| {
        gate.pause(secs(60));
        gate.reserve(3, Duration::MAX).unwrap().into_grant();
        assert_eq!(gate.status().used(), 3);
        gate.cap_remaining(2);
        assert_eq!(gate.status().used(), 8);
    });
}

#[test]
fn cap_remaining_charges_the_difference_and_never_gives_back() {
    for pause in [Duration::ZERO, secs(60)] {
        on_every_policy(|gate, _| {
            gate.pause(pause);
            let used_after = |remaining| {
                gate.cap_remaining(remaining);
                gate.status().used()
            };
            assert_eq!([u64::MAX, 10, 7, 7, 9, 2, 0].map(used_after), [0, 0, 3, 3, 3, 8, 10]);
        });
    }
}

#[test]
fn racing_caps_charge_the_difference_once() {
    on("token-bucket 1/s burst 1000", |gate, _| {
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (100..1_000).rev().for_each(|left| gate.cap_remaining(left)));
            }
        });
        assert_eq!(gate.available(), 100);
    });
}

#[test]
fn what_was_owed_before_a_pause_drains_while_a_turn_waits_for_its_end() {
    on("token-bucket 1/s burst 10", |gate, clock| {
        clock.advance(secs(100));
        gate.try_acquire(4).unwrap();
        gate.pause(secs(60));
        gate.reserve(1, secs(60)).unwrap().into_grant();
        let used_after = |seconds| {
            clock.advance(secs(seconds));
            gate.status().used()
        };
        assert_eq!([0, 3, 10].map(used_after), [5, 2, 1]);
    });
}
