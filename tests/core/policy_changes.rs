//! Changing a running policy, for every policy in both stores.

use std::time::Duration;

use ratesluice::Algorithm;

use crate::bound::{self, Turn};
use crate::gate::{on, on_every_policy, on_every_policy_but_leaky, per_second};
use crate::support::{ms, ns, policy, secs};

#[test]
fn what_was_used_stays_used_under_a_new_policy() {
    on_every_policy_but_leaky(|gate, _| {
        let algorithm = gate.policy().algorithm();
        gate.try_acquire(6).unwrap();
        gate.set_policy(per_second(algorithm, 20)).unwrap();
        assert_eq!((gate.policy(), gate.available()), (per_second(algorithm, 20), 14));
        gate.set_policy(per_second(algorithm, 4)).unwrap();
        assert_eq!(gate.available(), 0);
    });
}

#[test]
fn a_smaller_burst_cuts_what_was_used_but_not_debt() {
    for (actual, wait) in [(100, secs(1)), (107, secs(8))] {
        on("token-bucket 1/s burst 100", |gate, _| {
            gate.try_acquire(100).unwrap().settle(actual);
            gate.set_policy(policy("token-bucket 1/s burst 5")).unwrap();
            assert_eq!(gate.wait_for(1), wait);
        });
    }
}

#[test]
fn the_new_rate_applies_from_the_change_and_not_before() {
    on("token-bucket 1/s burst 100", |gate, clock| {
        gate.try_acquire(100).unwrap();
        clock.advance(secs(10));
        gate.set_policy(policy("token-bucket 5/s burst 100")).unwrap();
        clock.advance(secs(2));
        gate.set_policy(policy("token-bucket 2/s burst 100")).unwrap();
        clock.advance(secs(3));
        assert_eq!(gate.available(), 10 + 10 + 6);
    });
}

#[test]
fn a_new_rate_does_not_take_a_pause_for_debt() {
    for bucket in ["token-bucket RATE burst 10", "leaky-bucket RATE capacity 10"] {
        for cancelled in [false, true] {
            on(&bucket.replace("RATE", "1000/s"), |gate, _| {
                gate.pause(secs(60));
                let reservation = gate.reserve(10, Duration::MAX).unwrap();
                if cancelled {
                    reservation.cancel();
                }
                gate.set_policy(policy(&bucket.replace("RATE", "1/s"))).unwrap();
                assert_eq!(gate.wait_for(10), secs(if cancelled { 60 } else { 70 }));
            });
        }
    }
}

#[test]
fn a_turn_put_off_by_a_pause_still_counts_under_a_faster_rate() {
    for bucket in ["token-bucket RATE burst 10", "leaky-bucket RATE capacity 10"] {
        on(&bucket.replace("RATE", "10/s"), |gate, _| {
            gate.pause(secs(60));
            assert_eq!(gate.reserve(10, Duration::MAX).unwrap().delay(), secs(60));
            gate.set_policy(policy(&bucket.replace("RATE", "20/s"))).unwrap();
            assert_eq!(gate.wait_for(10), ms(60_500));
        });
    }
}

#[test]
fn a_refused_or_merely_checked_policy_changes_nothing() {
    on_every_policy(|gate, _| {
        let current = gate.policy();
        let other_algorithms = Algorithm::ALL.map(|algorithm| per_second(algorithm, 7));
        let out_of_range = per_second(current.algorithm(), u64::MAX);
        for next in other_algorithms.into_iter().chain([
            out_of_range,
            policy("7/min"),
            policy("7/s slots 3"),
        ]) {
            let verdict = gate.check_policy(next);
            assert_eq!(verdict.is_ok(), next == per_second(current.algorithm(), 7), "{next}");
            if verdict.is_err() {
                assert_eq!(gate.set_policy(next), verdict);
            }
            assert_eq!((gate.policy(), gate.available()), (current, 10));
        }
    });
}

#[test]
fn a_new_rate_gives_no_turn_among_the_reservations_that_are_outstanding() {
    for bucket in ["token-bucket RATE burst 1", "leaky-bucket RATE capacity 400"] {
        for (rate, spacing) in [("11/s", ms(91)), ("1000/s", ms(1))] {
            on(&bucket.replace("RATE", "10/s"), |gate, _| {
                let reserve = |_| gate.reserve(1, Duration::MAX).unwrap().delay();
                let mut turns = Vec::from_iter((0..200).map(reserve));
                gate.set_policy(policy(&bucket.replace("RATE", rate))).unwrap();
                turns.extend((0..200).map(reserve));
                assert_eq!(turns[199], ms(19_900));
                assert!((spacing - ms(1)..=spacing + ns(2)).contains(&(turns[200] - turns[199])));
                let turns = turns.iter().map(|&at| Turn { earliest: at, latest: at, cost: 1 });
                bound::check(gate.policy(), &Vec::from_iter(turns), &[]).unwrap();
            });
        }
    }
}

#[test]
fn a_larger_burst_gives_no_turn_among_the_reservations_either() {
    on("token-bucket 1/s burst 10", |gate, _| {
        gate.try_acquire(10).unwrap();
        assert_eq!(gate.reserve(10, Duration::MAX).unwrap().delay(), secs(10));
        gate.set_policy(policy("token-bucket 10/s burst 100")).unwrap();
        assert_eq!(gate.wait_for(1), ms(10_100));
    });
}

#[test]
fn debt_is_repaid_at_the_new_rate_though_reservations_are_not() {
    on("token-bucket 1/s burst 1", |gate, _| {
        gate.try_acquire(1).unwrap().settle(100);
        gate.set_policy(policy("token-bucket 10/s burst 1")).unwrap();
        assert_eq!(gate.wait_for(1), secs(10));
    });
}

#[test]
fn reservations_from_before_a_reset_do_not_hold_a_new_rate_back() {
    on("token-bucket 1/s burst 1", |gate, _| {
        (0..100).for_each(|_| _ = gate.reserve(1, Duration::MAX).unwrap());
        gate.reset();
        gate.try_acquire(1).unwrap().settle(50);
        gate.set_policy(policy("token-bucket 10/s burst 1")).unwrap();
        assert_eq!(gate.wait_for(1), secs(5));
    });
}

#[test]
fn a_cancelled_reservation_does_not_hold_a_new_rate_back() {
    on("token-bucket 1/s burst 10", |gate, _| {
        gate.try_acquire(10).unwrap();
        gate.reserve(10, Duration::MAX).unwrap().cancel();
        gate.set_policy(policy("token-bucket 10/s burst 10")).unwrap();
        assert_eq!(gate.wait_for(1), ms(100));
    });
}

#[test]
fn the_time_that_a_faster_rate_leaves_idle_before_a_reservation_is_not_used() {
    on("token-bucket 1/s burst 10", |gate, clock| {
        gate.try_acquire(10).unwrap();
        gate.reserve(10, Duration::MAX).unwrap().into_grant();
        gate.set_policy(policy("token-bucket 10/s burst 10")).unwrap();
        for (at, used) in [(0, 20), (500, 15), (5_000, 10), (10_500, 5)] {
            clock.advance_to(ms(at));
            assert_eq!(gate.status().used(), used, "at {at} ms");
        }
    });
}
