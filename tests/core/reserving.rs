//! Reserving and cancelling, for every policy in both stores.

use std::time::Duration;

use crate::gate::{on, on_every_policy, on_every_policy_but_leaky};
use crate::support::{ms, secs};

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
fn a_log_that_shrinks_for_a_reservation_still_makes_it_wait() {
    on("sliding-log 100/s", |gate, clock| {
        for _ in 0..100 {
            clock.advance(ms(1));
            gate.try_acquire(1).unwrap();
        }
        assert_eq!(gate.reserve(100, Duration::MAX).unwrap().delay(), ms(1_000));
        assert_eq!(gate.reserve(1, Duration::MAX).unwrap().delay(), ms(2_000));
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
fn a_bucket_cannot_cancel_after_a_new_policy() {
    on("token-bucket 1/s burst 1", |gate, _| {
        gate.try_acquire(1).unwrap();
        let stale = gate.reserve(1, Duration::MAX).unwrap();
        gate.set_policy("token-bucket 100/s burst 1".parse().unwrap()).unwrap();
        stale.cancel();
        assert_eq!(gate.wait_for(1), ms(1_010));
    });
}

#[test]
fn a_weighted_windows_reservation_keeps_its_turn_when_all_before_it_is_credited() {
    on("weighted-window 10/s", |gate, clock| {
        let grant = gate.try_acquire(10).unwrap();
        assert_eq!(gate.reserve(5, Duration::MAX).unwrap().delay(), ms(1_500));
        grant.settle(0);
        clock.advance(ms(1_100));
        assert_eq!(gate.wait_for(1), ms(400));
    });
}
