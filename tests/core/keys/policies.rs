//! A key's own policy, and changes to the table's.

use std::time::Duration;

use super::{spend, table};
use crate::gate::refusal;
use crate::support::{ms, policy, secs};

#[test]
fn a_keys_own_policy_carries_over_what_it_used_and_outlasts_the_stores() {
    let (keyed, _) = table(policy("10/min"), 100);
    let (paid, free) = (keyed.key(&1), keyed.key(&2));
    paid.try_acquire(8).unwrap();
    paid.set_policy(policy("100/min")).unwrap();
    assert_eq!(
        (paid.policy(), paid.available(), paid.status().limit()),
        (policy("100/min"), 92, 100)
    );
    assert_eq!((free.policy(), free.available()), (policy("10/min"), 10));

    keyed.set_policy(policy("60/min")).unwrap();
    paid.try_acquire(42).unwrap();
    assert_eq!((paid.available(), free.available()), (50, 60));
    assert!(paid.set_policy(policy("fixed-window 100/min")).is_err());

    paid.clear_policy();
    assert_eq!((paid.policy(), paid.available()), (policy("60/min"), 10));
}

#[test]
fn a_keys_own_rate_does_not_take_a_pause_for_debt() {
    let (keyed, _) = table(policy("token-bucket 1000/s burst 10"), 100);
    let key = keyed.key(&1);
    key.pause(secs(60));
    key.reserve(10, Duration::MAX).unwrap().into_grant();
    key.set_policy(policy("token-bucket 1/s burst 10")).unwrap();
    assert_eq!(refusal(key.peek(10)).1, Some(secs(70)));
    key.clear_policy();
    assert_eq!(refusal(key.peek(10)).1, Some(ms(60_010)));
}

#[test]
fn reset_keeps_a_keys_own_policy() {
    let (keyed, _) = table(policy("10/min"), 100);
    keyed.key(&1).set_policy(policy("2/min")).unwrap();
    keyed.key(&1).reset();
    assert_eq!(keyed.key(&1).available(), 2);
}

#[test]
fn a_new_policy_reaches_every_key_as_of_the_change() {
    let (keyed, clock) = table(policy("token-bucket 1/s burst 100"), 10_000);
    spend(&keyed, 0..5_000);
    for rate in [5, 2, 0] {
        clock.advance(secs(2));
        keyed.set_policy(policy(&format!("token-bucket {rate}/s burst 100"))).unwrap();
    }
    clock.advance(secs(1_000));
    assert!((0..5_000).all(|key| keyed.key(&key).available() == 2 + 10 + 4));
}

#[test]
fn a_key_with_its_own_policy_can_cancel_after_the_tables_has_changed() {
    let (keyed, _) = table(policy("token-bucket 1/s burst 1"), 100);
    let key = keyed.key(&1);
    key.set_policy(policy("token-bucket 1/s burst 2")).unwrap();
    key.try_acquire(2).unwrap();
    let reservation = key.reserve(1, Duration::MAX).unwrap();
    keyed.set_policy(policy("token-bucket 2/s burst 1")).unwrap();
    reservation.cancel();
    assert_eq!(refusal(key.peek(1)).1, Some(secs(1)));
}

#[test]
fn no_reset_key_can_cancel_however_many_there_are() {
    let (keyed, _) = table(policy("token-bucket 1/s burst 1"), 10_000);
    let reserve = |key| {
        keyed.key(&key).try_acquire(1).unwrap();
        keyed.key(&key).reserve(1, Duration::MAX).unwrap()
    };
    let mut stale = Vec::new();
    for key in 1..3_000 {
        stale.push(reserve(key));
        keyed.key(&key).reset();
        keyed.key(&key).try_acquire(1).unwrap();
    }
    stale.into_iter().for_each(|reservation| reservation.cancel());
    assert!((1..3_000).all(|key| keyed.key(&key).available() == 0));

    let fresh = reserve(0);
    keyed.key(&1).reset();
    fresh.cancel();
    assert_eq!(refusal(keyed.key(&0).peek(1)).1, Some(secs(1)));
}

#[test]
fn a_credit_from_before_a_reset_misses_a_key_that_was_dropped_and_came_back() {
    for algorithm in ["sliding-window", "fixed-window", "weighted-window", "sliding-log"] {
        for has_own_policy in [false, true] {
            let policy = policy(&format!("{algorithm} 10/min"));
            let (keyed, _) = table(policy, 1);
            let key = keyed.key(&0);
            if has_own_policy {
                key.set_policy(policy).unwrap();
            }
            let stale = key.try_acquire(4).unwrap();
            key.reset();
            keyed.key(&1).try_acquire(1).unwrap().settle(0);
            assert_eq!(keyed.len(), 1);
            key.try_acquire(10).unwrap();
            stale.settle(0);
            assert_eq!(key.available(), 0, "{policy}");
        }
    }
}

#[test]
fn reservations_keep_their_turns_through_two_new_rates_and_the_resets_of_other_keys() {
    let bucket = |rate: u64| policy(&format!("token-bucket {rate}/s burst 1"));
    for others in [10, 10_000] {
        let (keyed, _) = table(bucket(1), 100_000);
        let reserve = |key| keyed.key(&key).reserve(1, Duration::MAX).unwrap().delay();
        spend(&keyed, 1..=others);
        assert_eq!([0; 3].map(reserve), [0, 1, 2].map(secs));
        (1..=others).for_each(|other| keyed.key(&other).reset());
        keyed.set_policy(policy("token-bucket 1/2s burst 1")).unwrap();
        keyed.set_policy(bucket(100)).unwrap();
        assert_eq!(reserve(0), ms(2_010), "beside {others} keys");
    }
}
