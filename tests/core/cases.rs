//! Cases with known answers: the textbook's, and faults that other limiters have shipped.

use std::time::Duration;

use ratesluice::Reason;

use crate::gate::{on, refusal};
use crate::support::{YEAR, ms, ns, secs};

#[test]
fn a_token_bucket_passes_its_burst_and_then_its_rate() {
    on("token-bucket 2/s burst 6", |gate, clock| {
        assert_eq!(gate.passes(7), 6);
        clock.advance(secs(1));
        assert_eq!(gate.passes(3), 2);
    });
}

#[test]
fn a_hundred_calls_ten_milliseconds_apart() {
    for (policy, expected) in [("token-bucket 50/s burst 20", 69), ("sliding-window 50/s", 50)] {
        on(policy, |gate, clock| {
            let mut passed = 0;
            for _ in 0..100 {
                passed += gate.passes(1);
                clock.advance(ms(10));
            }
            assert_eq!(passed, expected);
        });
    }
    on("leaky-bucket 50/s capacity 20", |gate, clock| {
        let mut turns = Vec::new();
        for _ in 0..100 {
            turns.extend(gate.reserve(1, Duration::MAX).map(|queued| clock.now() + queued.delay()));
            clock.advance(ms(10));
        }
        assert_eq!(turns, Vec::from_iter((0..70).map(|k| ms(20 * k))));
    });
}

#[test]
fn a_hundred_calls_either_side_of_a_minutes_boundary() {
    for (algorithm, expected) in [
        ("fixed-window", 200),
        ("sliding-window", 100),
        ("sliding-log", 100),
        ("weighted-window", 101),
    ] {
        on(&format!("{algorithm} 100/min"), |gate, clock| {
            clock.advance(secs(59));
            let before = gate.passes(100);
            clock.advance(secs(2));
            assert_eq!(before + gate.passes(100), expected);
        });
    }
}

#[test]
fn idleness_yields_nothing_extra() {
    on("token-bucket 5/s burst 5", |gate, clock| {
        assert_eq!(gate.passes(6), 5);
        clock.advance(secs(2));
        assert_eq!(gate.passes(6), 5);
    });
}

#[test]
fn refill_does_not_overflow() {
    for idle in [Duration::from_hours(12), YEAR * 100] {
        on("token-bucket 1000000/s burst 1000000", |gate, clock| {
            gate.try_acquire(1_000_000).unwrap();
            clock.advance(idle);
            gate.try_acquire(1).unwrap();
            assert_eq!(gate.available(), 999_999);
        });
    }
}

#[test]
fn polling_loses_no_fraction() {
    on("token-bucket 10/s burst 10", |gate, clock| {
        gate.try_acquire(10).unwrap();
        let poll = |_| {
            clock.advance(ms(1));
            gate.passes(1)
        };
        assert_eq!((0..1_000).map(poll).sum::<usize>(), 10);
    });
}

#[test]
fn a_fast_rate_is_not_rounded_to_whole_nanoseconds() {
    for (rate, in_a_millisecond) in [("700M/s", 700_000), ("12.5G/s", 12_500_000)] {
        on(&format!("token-bucket {rate} burst 1G"), |gate, clock| {
            clock.advance(YEAR * 20 - ms(1));
            gate.try_acquire(1_000_000_000).unwrap();
            clock.advance(ms(1));
            assert_eq!(gate.available(), in_a_millisecond);
        });
    }
}

#[test]
fn an_impossible_cost_gets_no_wait() {
    on("token-bucket 3/2s burst 3", |gate, _| {
        assert_eq!(refusal(gate.try_acquire(4)), (Reason::TooCostly, None));
        assert_eq!(gate.available(), 3);
    });
}

#[test]
fn a_refusal_is_not_charged() {
    on("token-bucket 1/10s burst 5", |gate, _| {
        assert_eq!([3, 5, 2].map(|cost| gate.try_acquire(cost).is_ok()), [true, false, true]);
    });
}

#[test]
fn a_zero_limit_admits_nothing() {
    let buckets =
        ["token-bucket 0/s burst 0", "token-bucket 9/s burst 0", "leaky-bucket 9/s capacity 0"];
    for policy in buckets.into_iter().chain([
        "0/s",
        "sliding-log 0/s",
        "weighted-window 0/s",
        "fixed-window 0/s",
    ]) {
        on(policy, |gate, clock| {
            assert_eq!(gate.passes(1_000), 0);
            clock.advance(YEAR);
            assert_eq!(refusal(gate.reserve(1, Duration::MAX)), (Reason::TooCostly, None));
            gate.try_acquire(0).unwrap();
        });
    }
}

#[test]
fn a_zero_rate_spends_its_burst_once() {
    on("token-bucket 0/s burst 3", |gate, clock| {
        assert_eq!(gate.passes(4), 3);
        clock.advance(YEAR * 100);
        assert_eq!(refusal(gate.reserve(1, Duration::MAX)), (Reason::RateExceeded, None));
        assert_eq!(refusal(gate.acquire_blocking(1, Duration::MAX)), (Reason::RateExceeded, None));
        assert_eq!(gate.status().reset_after(), Duration::MAX);
    });
}

#[test]
fn a_logs_wait_comes_from_its_oldest_entry() {
    on("sliding-log 2/min", |gate, clock| {
        for _ in 0..2 {
            gate.try_acquire(1).unwrap();
            clock.advance(secs(10));
        }
        assert_eq!(gate.wait_for(1), secs(40));
    });
}

#[test]
fn a_sliding_window_books_at_the_next_slot_boundary() {
    for (at, leaves) in
        [(secs(1), secs(11)), (secs(1) + ns(1), secs(12)), (secs(2) - ns(1), secs(12))]
    {
        on("sliding-window 1/10s slots 10", |gate, clock| {
            clock.advance(at);
            gate.try_acquire(1).unwrap();
            assert_eq!(at + gate.wait_for(1), leaves);
        });
    }
}

#[test]
fn a_weighted_window_counts_the_previous_one() {
    on("weighted-window 100/min", |gate, clock| {
        gate.try_acquire(50).unwrap();
        clock.advance(secs(66));
        gate.try_acquire(10).unwrap();
        assert_eq!(gate.available(), 45);
    });
}

#[test]
fn a_late_credit_does_not_reach_a_new_window() {
    for algorithm in ["sliding-window", "sliding-log", "weighted-window", "fixed-window"] {
        for calls_before_the_credit in [0, 1] {
            on(&format!("{algorithm} 2/min"), |gate, clock| {
                clock.advance(secs(59));
                let grant = gate.try_acquire(1).unwrap();
                clock.advance(secs(62));
                let before = gate.passes(calls_before_the_credit);
                grant.settle(0);
                assert_eq!(before + gate.passes(3), 2);
            });
        }
    }
}

#[test]
fn a_new_rate_does_not_refill_the_bucket() {
    on("token-bucket 10/s burst 10", |gate, _| {
        gate.try_acquire(10).unwrap();
        gate.set_policy("token-bucket 20/s burst 10".parse().unwrap()).unwrap();
        assert_eq!(refusal(gate.try_acquire(1)), (Reason::RateExceeded, Some(ms(50))));
    });
}

#[test]
fn a_leaky_bucket_passes_one_of_twenty_and_queues_the_rest() {
    on("leaky-bucket 50/s capacity 20", |gate, _| {
        assert_eq!(gate.passes(20), 1);
        assert_eq!(refusal(gate.try_acquire(1)), (Reason::RateExceeded, Some(ms(20))));
        for place in 1..20 {
            assert_eq!(gate.reserve(1, Duration::MAX).unwrap().delay(), ms(20 * place));
        }
        assert_eq!(refusal(gate.reserve(1, Duration::MAX)), (Reason::QueueFull, Some(ms(400))));
    });
}
