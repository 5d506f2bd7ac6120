//! A store of accounts that is full.

use ratesluice::{ManualClock, Quotas, Reason};

use super::plan;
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
