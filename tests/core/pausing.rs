//! Pausing and resetting, for every policy in both stores.

use std::time::Duration;

use ratesluice::Reason;

use crate::gate::{on, on_every_policy, per_second, refusal};
use crate::support::{ms, secs};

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
fn a_pause_does_not_enlarge_a_leaky_buckets_queue() {
    on("leaky-bucket 1/s capacity 5", |gate, _| {
        gate.try_acquire(3).unwrap();
        gate.pause(secs(60));
        assert_eq!((0..9).filter(|_| gate.reserve(1, Duration::MAX).is_ok()).count(), 2);
    });
}
