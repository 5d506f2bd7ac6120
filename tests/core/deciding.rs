//! The verbs that answer at once, for every policy in both stores.

use std::ops::RangeInclusive;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use ratesluice::{Algorithm, Reason};

use crate::gate::{
    on, on_both_stores, on_every_policy, on_every_policy_but_leaky, per_second, refusal,
};
use crate::support::{ms, ns, secs};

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
fn racing_threads_share_exactly_the_limit() {
    const LIMIT: u64 = 20_000;
    for algorithm in Algorithm::ALL {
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
fn a_call_on_a_slots_very_end_adds_to_those_before_it() {
    on("sliding-window 10/min", |gate, clock| {
        clock.advance(ms(500));
        gate.try_acquire(3).unwrap();
        clock.advance(ms(500));
        gate.try_acquire(4).unwrap();
        assert_eq!((gate.available(), gate.wait_for(10)), (3, secs(60)));
    });
}
