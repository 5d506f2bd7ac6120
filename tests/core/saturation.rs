//! Where debt, pauses and reservations stop growing.

use std::time::Duration;

use crate::gate::{on, on_every_policy};
use crate::support::{DAY, YEAR, ms, secs};

const HORIZON: Duration = DAY.saturating_mul(3_660);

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
