//! What the accounts of a `Quotas` take.

use super::*;

#[test]
fn kinds_count_against_the_bound_and_are_freed() {
    const BOUND: usize = 4 << 20;
    let (held, clock, mut peak) = (meter(), ManualClock::new(), 0);
    let quotas = Quotas::builder().clock(&clock).max_bytes(BOUND).build().unwrap();
    let (daily, regular) = (Policy::fixed_window(Rate::per_day(5)), plan("1M/month"));
    let kind = |n: u64| Plan::from(daily.with_offset(n as i64));
    // The first key stays, and the kinds that it no longer owes under must go all the same.
    quotas.key(&0_u64, &regular).try_acquire(1).unwrap();
    for n in 0..20_000_u64 {
        let _ = quotas.key(&n.saturating_sub(300), &kind(n)).try_acquire(1);
        peak = held().max(peak);
    }
    assert!(
        quotas.turned_away() > 10_000 && (BOUND * 3 / 4..=BOUND).contains(&peak),
        "{peak} bytes"
    );
    clock.advance(DAY * 2);
    for _ in 0..200 {
        clock.advance(SECOND / 10);
        quotas.key(&0_u64, &regular).try_acquire(1).unwrap();
    }
    assert!(held() < 96 << 10, "{} bytes", held());
    drop((quotas, regular));
    assert!(held() < 1_024, "{} bytes", held());
}

#[test]
fn a_key_that_moves_from_kind_to_kind_keeps_only_those_that_it_owes_under() {
    let clock = ManualClock::new();
    let (quotas, held) = (Quotas::builder().clock(&clock).build().unwrap(), meter());
    for seconds in 1..=100 {
        let plan = plan(&format!("1M/month and fixed-window 5/{seconds}s"));
        quotas.key("acme", &plan).try_acquire(1).unwrap();
        clock.advance(SECOND * 100);
    }
    assert!(held() < 8_192, "{} bytes", held());
}

#[test]
fn a_call_that_charges_nothing_adds_no_kind_to_a_key() {
    let quotas = Quotas::builder().clock(ManualClock::new()).build().unwrap();
    let (own, other) = (plan("1/day"), plan("token-bucket 1/s burst 5 and 5/h"));
    quotas.key("acme", &own).try_acquire(1).unwrap();
    let (account, before) = (quotas.key("acme", &other), quotas.memory_bytes());
    assert_eq!((account.peek(1), account.available()), (Ok(()), 5));
    assert!(account.try_acquire(6).is_err() && account.acquire_blocking(6, DAY).is_err());
    assert_eq!(quotas.memory_bytes(), before);
}

#[test]
fn a_kind_that_is_idle_between_calls_is_kept_for_the_next() {
    let (clock, plan) = (ManualClock::new(), plan("token-bucket 10/s burst 10 and 1M/month"));
    let quotas = Quotas::builder().clock(&clock).build().unwrap();
    let call_all = |_| {
        clock.advance(SECOND * 20);
        assert!((0..5_000_u64).all(|key| quotas.key(&key, &plan).try_acquire(1).is_ok()));
    };
    (0..4).for_each(call_all);
    assert!(allocations(|| (0..4).for_each(call_all)) < 10);
}
