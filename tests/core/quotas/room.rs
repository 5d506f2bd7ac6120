//! A store of accounts that is full.

use std::assert_matches;

use ratesluice::{ManualClock, Plan, Quotas, Reason, RestoreError};

use super::{plan, saved, used};
use crate::support::{DAY, secs};

#[test]
fn max_keys_counts_customers_and_one_that_owes_is_never_refused_for_room() {
    let clock = ManualClock::new();
    let quotas = Quotas::builder().clock(&clock).max_keys(100).build().unwrap();
    let plan_of = |n: u64| plan(&format!("10/s and 10/h and fixed-window 10/day offset {n}s"));
    let answers =
        Vec::from_iter((0..1_000).map(|n| quotas.key(&n, &plan_of(n)).try_acquire(1).map(drop)));
    let admitted = answers.iter().take_while(|answer| answer.is_ok()).count();
    assert!((100..=150).contains(&admitted), "{admitted}");
    assert!(
        answers[admitted..]
            .iter()
            .all(|answer| answer.unwrap_err().reason() == Reason::TooManyKeys)
    );
    assert_eq!((quotas.len(), quotas.turned_away()), (admitted, 1_000 - admitted as u64));

    let upgrade = plan("token-bucket 5/s burst 5 and 5/month");
    assert!((0..100_u64).all(|n| quotas.key(&n, &upgrade).try_acquire(1).is_ok()));
    let stranger = quotas.key("stranger", &upgrade);
    assert_eq!(
        (stranger.peek(1).unwrap_err().reason(), stranger.available()),
        (Reason::TooManyKeys, 0)
    );
    assert_eq!(stranger.acquire_blocking(1, DAY).unwrap_err().reason(), Reason::TooManyKeys);
    assert_eq!(stranger.try_acquire(6).unwrap_err().reason(), Reason::TooCostly);

    clock.advance(DAY * 31);
    assert!((2_000..2_100_u64).all(|n| quotas.key(&n, &upgrade).try_acquire(1).is_ok()));
}

#[test]
fn looking_stores_nothing_and_a_paused_key_is_not_forgotten() {
    let clock = ManualClock::new();
    let (quotas, plan) =
        (Quotas::builder().clock(&clock).max_keys(4).build().unwrap(), plan("2/s and 3/2s"));
    let account = quotas.key("acme", &plan);
    assert_eq!((account.peek(2), account.available(), account.statuses().len()), (Ok(()), 2, 2));
    assert!(account.try_acquire(0).is_ok() && account.try_acquire(3).is_err());
    account.reset();
    assert!(quotas.is_empty());

    account.pause(DAY);
    for stranger in 0..100_u64 {
        quotas.key(&stranger, &plan).try_acquire(1).unwrap();
        clock.advance(secs(3));
    }
    assert_eq!(account.peek(1).unwrap_err().reason(), Reason::Paused);
}

#[test]
fn rows_that_have_gone_idle_make_room_though_their_keys_still_owe() {
    let (clock, plan) = (ManualClock::new(), plan("100/h and 100/month"));
    let quotas = Quotas::builder().clock(&clock).max_bytes(4 << 20).build().unwrap();
    let call = |key: u64| quotas.key(&key, &plan).try_acquire(1).is_ok();
    for _ in 0..40 {
        assert!((0..6_000).all(call));
        clock.advance(secs(60));
    }
    assert!(!call(6_000));
    clock.advance(DAY * 7);
    assert!((6_000..20_000).all(call));
}

/// Calls with new keys until one is refused, and says how many passed.
fn fill(quotas: &Quotas, plan: &Plan) -> u64 {
    (0_u64..).take_while(|key| quotas.key(key, plan).try_acquire(1).is_ok()).count() as u64
}

#[test]
fn a_full_store_restores_within_its_own_bound() {
    let (clock, plan) = (ManualClock::new(), plan("token-bucket 1/day burst 99 and 99/day"));
    let builder = Quotas::builder().clock(&clock).max_bytes(4 << 20);
    let quotas = builder.clone().build().unwrap();
    let keys = fill(&quotas, &plan);
    for _ in 0..2 {
        clock.advance(secs(3_600));
        (0..keys).for_each(|key| _ = quotas.key(&key, &plan).try_acquire(1).unwrap());
    }
    let copy = builder.restore(&saved(&quotas)[..]).unwrap();
    assert!(copy.memory_bytes() <= 4 << 20 && keys > 20_000);
    assert!((0..keys).all(|key| used(copy.key(&key, &plan)) == [3, 3]));
}

#[test]
fn a_store_that_a_new_plan_took_past_its_bound_restores_under_that_bound_and_no_smaller() {
    let (old, new) = (plan("9/day"), plan("9/day and 9/week and 9/month and 9/h and 9/min"));
    let builder = Quotas::builder().clock(ManualClock::new());
    let quotas = builder.clone().max_bytes(5 << 20).build().unwrap();
    let keys = fill(&quotas, &old);
    (0..keys).for_each(|key| _ = quotas.key(&key, &new).try_acquire(1).unwrap());
    assert!(quotas.memory_bytes() > 6 << 20);

    let snapshot = saved(&quotas);
    let copy = builder.clone().max_bytes(5 << 20).restore(&snapshot[..]).unwrap();
    assert!((0..keys).all(|key| used(copy.key(&key, &new)) == [2, 1, 1, 1, 1]));
    for smaller in [builder.clone().max_bytes(4 << 20), builder.max_keys(10_000)] {
        assert_matches!(smaller.restore(&snapshot[..]), Err(RestoreError::TooLarge));
    }
}

#[test]
fn keys_that_were_paused_past_the_bound_restore_under_any_that_holds_them() {
    let (builder, plan) = (Quotas::builder().clock(ManualClock::new()), plan("1/day"));
    let quotas = builder.clone().max_keys(100).build().unwrap();
    fill(&quotas, &plan);
    (200..300_u64).for_each(|key| quotas.key(&key, &plan).pause(DAY));
    let snapshot = saved(&quotas);
    for enough in [builder.clone().max_keys(100), builder.clone().max_keys(101), builder.clone()] {
        assert_eq!(enough.restore(&snapshot[..]).unwrap().len(), quotas.len());
    }
    assert_matches!(builder.max_keys(99).restore(&snapshot[..]), Err(RestoreError::TooLarge));
}

#[test]
fn a_full_store_finds_the_room_that_credits_and_resets_make() {
    for resets in [false, true] {
        let quotas = Quotas::builder().clock(ManualClock::new()).max_keys(200).build().unwrap();
        let plan = plan("token-bucket 1/day burst 1 and 1/day");
        let account = |key: u64| quotas.key(&key, &plan);
        let grants = Vec::from_iter((0..).map_while(|key| account(key).try_acquire(1).ok()));
        for (key, grant) in (0..).zip(grants) {
            if resets { account(key).reset() } else { grant.settle(0) }
        }
        assert!((1_000..1_200).all(|key| account(key).try_acquire(1).is_ok()));
    }
}

#[test]
fn a_store_with_room_to_spare_restores_each_booking_in_its_own_slot() {
    let (clock, plan) = (ManualClock::new(), plan("99/day"));
    let builder = Quotas::builder().clock(&clock).max_bytes(4 << 20);
    let quotas = builder.clone().build().unwrap();
    for _ in 0..3 {
        clock.advance(secs(3_600));
        assert!((0..10_000_u64).all(|key| quotas.key(&key, &plan).try_acquire(1).is_ok()));
    }
    let copy = builder.restore(&saved(&quotas)[..]).unwrap();
    clock.advance(DAY - secs(1_800));
    assert!((0..10_000_u64).all(|key| used(copy.key(&key, &plan)) == [1]));
}
