//! What the verbs promise, for every policy in both stores.

use std::ops::RangeInclusive;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use ratesluice::{Algorithm, Reason};

use crate::gate::{
    on, on_both_stores, on_every_policy, on_every_policy_but_leaky, per_second, refusal,
};
use crate::support::{ALGORITHMS, DAY, YEAR, ms, ns, policy, secs};

const HORIZON: Duration = DAY.saturating_mul(3_660);

#[test]
fn a_new_limiter_has_its_whole_limit() {
    on_every_policy(|gate, _| {
        let status = gate.status();
        assert_eq!(
            (status.limit(), status.remaining(), status.reset_after()),
            (10, 10, Duration::ZERO)
        );
        assert_eq!(gate.try_acquire(10).unwrap().cost(), 10);
        assert_eq!(gate.available(), 0);
    });
}

#[test]
fn a_cost_above_the_limit_never_passes_by_any_verb() {
    on_every_policy(|gate, _| {
        gate.pause(secs(1));
        for cost in [11, u64::MAX] {
            let never = (Reason::TooCostly, None);
            assert_eq!(refusal(gate.peek(cost)), never);
            assert_eq!(refusal(gate.try_acquire(cost)), never);
            assert_eq!(refusal(gate.try_acquire_some(cost..=u64::MAX)), never);
            assert_eq!(refusal(gate.reserve(cost, Duration::MAX)), never);
            assert_eq!(refusal(gate.acquire_blocking(cost, Duration::MAX)), never);
        }
        assert_eq!(
            refusal(gate.try_acquire_some(RangeInclusive::new(3, 2))),
            (Reason::TooCostly, None)
        );
    });
}

#[test]
fn cost_zero_always_passes() {
    on_every_policy(|gate, _| {
        gate.try_acquire(10).unwrap().settle(1_000);
        gate.pause(secs(5));
        gate.peek(0).unwrap();
        gate.try_acquire(0).unwrap();
        gate.acquire_blocking(0, Duration::ZERO).unwrap();
        assert_eq!(gate.reserve(0, Duration::ZERO).unwrap().delay(), Duration::ZERO);
        assert_eq!(gate.try_acquire_some(0..=5).unwrap().cost(), 0);
    });
}

#[test]
fn every_verb_advertises_the_same_wait_and_a_refusal_changes_nothing() {
    on_every_policy(|gate, clock| {
        gate.try_acquire(10).unwrap();
        let expected = refusal(gate.peek(4));
        let wait = expected.1.unwrap();
        assert_eq!(refusal(gate.try_acquire(4)), expected);
        assert_eq!(refusal(gate.try_acquire_some(4..=9)), expected);
        assert_eq!(refusal(gate.reserve(4, wait - ns(1))), expected);
        assert_eq!(refusal(gate.acquire_blocking(4, wait - ns(1))), expected);
        assert_eq!(refusal(ratesluice::try_acquire_all([gate.claim(4)])), expected);
        assert_eq!(gate.peek(4).unwrap_err().index(), 0);
        clock.advance(wait);
        gate.try_acquire(4).unwrap();
    });
}

#[test]
fn a_refusal_keeps_the_wait_of_its_own_moment() {
    on_every_policy(|gate, clock| {
        gate.try_acquire(10).unwrap();
        let (denied, wait) = (gate.try_acquire(1).unwrap_err(), gate.wait_for(1));
        clock.advance(ms(50));
        gate.set_policy(per_second(gate.policy().algorithm(), 999)).unwrap();
        assert_eq!(denied.retry_after(), Some(wait));
    });
}

#[test]
fn try_acquire_some_takes_as_much_as_fits() {
    on_every_policy_but_leaky(|gate, _| {
        assert_eq!(gate.try_acquire_some(1..=3).unwrap().cost(), 3);
        assert!(gate.try_acquire_some(8..=9).is_err());
        assert_eq!(gate.try_acquire_some(2..=u64::MAX).unwrap().cost(), 7);
    });
}

#[test]
fn a_reservation_holds_its_turn_against_later_calls() {
    on_every_policy_but_leaky(|gate, _| {
        gate.try_acquire(5).unwrap();
        let wait = gate.wait_for(8);
        assert_eq!(gate.reserve(8, wait).unwrap().delay(), wait);
        assert_eq!(gate.available(), 0);
        assert!(gate.reserve(1, Duration::MAX).unwrap().delay() >= wait);
    });
}

#[test]
fn cancelling_in_reverse_order_gives_back_all() {
    on_every_policy(|gate, clock| {
        gate.try_acquire(4).unwrap();
        let (wait, costs) = (gate.wait_for(10), [3, 2, 1]);
        gate.pause(ms(1));
        let booked = costs.map(|cost| gate.reserve(cost, Duration::MAX).unwrap());
        booked.into_iter().rev().for_each(|reservation| reservation.cancel());
        clock.advance(wait + ms(1));
        assert_eq!(gate.available(), 10);
    });
}

#[test]
fn a_bucket_keeps_a_cancelled_cost_that_others_are_booked_behind() {
    for policy in ["token-bucket 1/s burst 1", "leaky-bucket 1/s capacity 9"] {
        on(policy, |gate, _| {
            let [_, second, _] = [(); 3].map(|()| gate.reserve(1, Duration::MAX).unwrap());
            second.cancel();
            assert_eq!(gate.wait_for(1), secs(3));
        });
    }
}

#[test]
fn cancelling_after_the_turn_gives_nothing_back() {
    on_every_policy(|gate, clock| {
        let reservation = gate.reserve(10, Duration::ZERO).unwrap();
        clock.advance(ms(1));
        reservation.cancel();
        assert_eq!(gate.available(), 0);
    });
}

#[test]
fn cancelling_after_a_reset_does_not_refund_what_came_since() {
    on_every_policy(|gate, _| {
        gate.try_acquire(6).unwrap();
        gate.pause(ms(1));
        let stale = gate.reserve(4, Duration::MAX).unwrap();
        gate.reset();
        gate.try_acquire(10).unwrap();
        let wait = gate.wait_for(10);
        stale.cancel();
        assert_eq!((gate.available(), gate.wait_for(10)), (0, wait));
    });
}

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
fn an_owned_reservation_becomes_an_owned_grant() {
    on_every_policy(|gate, _| {
        gate.pause(ms(5));
        let reservation = gate.reserve(10, secs(1)).unwrap().into_owned();
        assert_eq!((reservation.cost(), reservation.delay()), (10, ms(5)));
        reservation.into_grant().settle(0);
        assert_eq!(gate.wait_for(10), ms(5));
    });
}

#[test]
fn no_turn_falls_within_a_pause_and_refill_goes_on() {
    on_every_policy(|gate, clock| {
        gate.try_acquire(3).unwrap();
        gate.pause(secs(5));
        assert_eq!(refusal(gate.try_acquire(1)), (Reason::Paused, Some(secs(5))));
        assert_eq!((gate.available(), gate.status().reset_after()), (0, secs(5)));
        clock.advance(secs(5));
        assert_eq!(gate.available(), 10);
    });
}

#[test]
fn turns_reserved_during_a_pause_are_paced_from_its_end() {
    on("token-bucket 10/s burst 2", |gate, _| {
        gate.pause(secs(5));
        let delays = [(); 4].map(|()| gate.reserve(1, Duration::MAX).unwrap().delay());
        assert_eq!(delays, [5_000, 5_000, 5_100, 5_200].map(ms));
    });
    on("leaky-bucket 10/s capacity 3", |gate, _| {
        gate.pause(secs(5));
        let delays =
            [(); 4].map(|()| gate.reserve(1, Duration::MAX).ok().map(|queued| queued.delay()));
        assert_eq!(delays, [Some(ms(5_000)), Some(ms(5_100)), Some(ms(5_200)), None]);
    });
}

#[test]
fn nothing_but_reset_shortens_a_pause() {
    on_every_policy(|gate, _| {
        let grant = gate.try_acquire(5).unwrap();
        gate.pause(secs(5));
        gate.pause(secs(1));
        grant.settle(0);
        gate.reserve(1, Duration::MAX).unwrap().cancel();
        gate.set_policy(per_second(gate.policy().algorithm(), 1_000)).unwrap();
        assert!(gate.wait_for(1) >= secs(5));
        gate.reset();
        assert_eq!(gate.available(), 1_000);
    });
}

#[test]
fn reset_forgets_use_debt_and_reservations() {
    on_every_policy(|gate, _| {
        let grant = gate.try_acquire(5).unwrap();
        let _booked = gate.reserve(5, Duration::MAX).unwrap();
        grant.settle(u64::MAX);
        gate.reset();
        assert_eq!((gate.available(), gate.status().reset_after()), (10, Duration::ZERO));
    });
}

#[test]
fn pauses_and_a_buckets_debt_saturate_at_the_horizon() {
    on_every_policy(|gate, clock| {
        gate.pause(Duration::MAX);
        assert_eq!(gate.wait_for(1), HORIZON);
        clock.advance(HORIZON);
        assert_eq!(gate.available(), 10);
    });
    for policy in [
        "token-bucket 10/s burst 10",
        "leaky-bucket 1/day capacity 1",
        "token-bucket 12.5G/s burst 1",
    ] {
        on(policy, |gate, _| {
            (0..100).for_each(|_| gate.try_acquire(0).unwrap().settle(u64::MAX));
            assert!(
                (YEAR * 10..=HORIZON + DAY).contains(&gate.wait_for(1)),
                "{:?}",
                gate.wait_for(1)
            );
        });
    }
}

#[test]
fn reservations_reach_ten_years_ahead_and_then_are_refused() {
    for algorithm in ["sliding-window", "sliding-log", "fixed-window"] {
        on(&format!("{algorithm} 1/day"), |gate, _| {
            let delays = (0..9_999)
                .map_while(|_| gate.reserve(1, Duration::MAX).ok())
                .map(|booked| booked.delay());
            let booked =
                delays.zip(0..).inspect(|(delay, day)| assert_eq!(*delay, DAY * *day)).count();
            assert!((3_653..=3_661).contains(&booked), "{booked} days were booked");
        });
    }
}

#[test]
fn a_saturated_window_stays_shut_when_part_of_its_debt_is_credited() {
    for algorithm in ["sliding-window", "sliding-log", "weighted-window", "fixed-window"] {
        on(&format!("{algorithm} 10/s"), |gate, clock| {
            let grant = gate.try_acquire(5).unwrap();
            for _ in 0..3 {
                gate.try_acquire(0).unwrap().settle(u64::MAX);
                clock.advance(ms(100));
            }
            grant.settle(0);
            assert_eq!(gate.available(), 0);
            clock.advance(secs(2));
            assert_eq!(gate.available(), 10);
        });
    }
}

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
        let other_algorithms = ALGORITHMS.map(|algorithm| per_second(algorithm, 7));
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
fn racing_threads_share_exactly_the_limit() {
    const LIMIT: u64 = 20_000;
    for algorithm in ALGORITHMS {
        on_both_stores(per_second(algorithm, LIMIT), |gate, _| {
            let max_wait =
                if algorithm == Algorithm::LeakyBucket { Duration::MAX } else { Duration::ZERO };
            let start = Barrier::new(4);
            let take_all = || {
                let clone = gate.clone();
                start.wait();
                (0..LIMIT / 2).filter(|_| clone.reserve(1, max_wait).is_ok()).count()
            };
            let granted: usize = thread::scope(|scope| {
                [(); 4].map(|()| scope.spawn(take_all)).map(|t| t.join().unwrap()).iter().sum()
            });
            assert_eq!(granted as u64, LIMIT);
        });
    }
}

#[test]
fn a_pause_does_not_enlarge_a_leaky_buckets_queue() {
    on("leaky-bucket 1/s capacity 5", |gate, _| {
        gate.try_acquire(3).unwrap();
        gate.pause(secs(60));
        assert_eq!((0..9).filter(|_| gate.reserve(1, Duration::MAX).is_ok()).count(), 2);
    });
}
