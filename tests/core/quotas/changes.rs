//! A key that moves between plans.

use ratesluice::Reason;

use super::{plan, quotas, used};
use crate::gate::refusal;
use crate::support::{DAY, ms, secs};

#[test]
fn usage_belongs_to_the_kind_and_is_never_cut() {
    for kind in
        ["N/month", "N/h", "sliding-log N/h", "weighted-window N/h", "token-bucket 1/h burst N"]
    {
        let (quotas, _) = quotas();
        let [free, pro] = ["1000", "5000"].map(|limit| plan(&kind.replace('N', limit)));
        quotas.key("acme", &free).try_acquire(900).unwrap();
        assert_eq!(quotas.key("acme", &pro).available(), 4_100, "{kind}");
        quotas.key("acme", &pro).try_acquire(3_000).unwrap();

        let downgraded = quotas.key("acme", &free);
        assert_eq!(refusal(downgraded.try_acquire(1)).0, Reason::RateExceeded);
        assert_eq!(refusal(downgraded.try_acquire(1_001)).0, Reason::TooCostly);
        assert_eq!((downgraded.statuses()[0].limit(), used(downgraded)), (1_000, vec![3_900]));
        assert_eq!(quotas.key("acme", &pro).available(), 1_100, "{kind}");
        assert_eq!(quotas.key("acme", &plan("1000/day")).available(), 1_000);
    }
}

#[test]
fn a_faster_rate_applies_from_the_first_call_even_if_that_is_refused() {
    let [slow, fast] =
        ["1", "60"].map(|n| plan(&format!("token-bucket {n}/min burst 5 and 6/day")));
    let (quotas, clock) = quotas();
    quotas.key("acme", &slow).try_acquire(5).unwrap();
    let account = quotas.key("acme", &fast);

    // Neither looking nor a cost that can never pass changes the rate.
    assert_eq!(
        (refusal(account.peek(1)).1, account.statuses()[0].reset_after()),
        (Some(secs(1)), secs(5))
    );
    assert_eq!(
        (account.try_acquire(7).unwrap_err().reason(), account.available()),
        (Reason::TooCostly, 0)
    );
    clock.advance(secs(30));
    assert_eq!(refusal(account.peek(1)).1, Some(ms(500)));

    assert_eq!(account.try_acquire(2).unwrap_err().index(), 1);
    clock.advance(ms(500));
    account.try_acquire(1).unwrap();
}

#[test]
fn a_bucket_keeps_its_rate_while_it_owes_more_than_the_new_burst() {
    let (pro, free) = (plan("token-bucket 10/s burst 100"), plan("token-bucket 1/s burst 10"));
    let (quotas, clock) = quotas();
    quotas.key("acme", &pro).try_acquire(100).unwrap();
    let account = quotas.key("acme", &free);
    assert_eq!(refusal(account.try_acquire(1)).1, Some(ms(9_100)));
    clock.advance(secs(9));
    assert_eq!(refusal(account.try_acquire(1)).1, Some(secs(1)));
    clock.advance(secs(2));
    assert_eq!(account.available(), 2);
}

#[test]
fn a_grant_settles_under_the_rate_that_the_key_has_by_then() {
    let (slow, fast) = (plan("token-bucket 1/s burst 10"), plan("token-bucket 10/s burst 50"));
    let (quotas, clock) = quotas();
    let grant = quotas.key("acme", &slow).try_acquire(5).unwrap();
    quotas.key("acme", &fast).try_acquire(5).unwrap();
    grant.settle(35);
    clock.advance(secs(1));
    assert_eq!(used(quotas.key("acme", &fast)), [30]);

    // A bucket that owes nothing is as new, whether or not it is still stored.
    let grant = quotas.key("other", &slow).try_acquire(1).unwrap();
    quotas.key("other", &fast).try_acquire(1).unwrap();
    clock.advance(secs(1));
    grant.settle(6);
    clock.advance(secs(1));
    assert_eq!(used(quotas.key("other", &fast)), [4]);
}

#[test]
fn pause_and_reset_reach_every_plan() {
    let [first, second, unused] =
        ["10/min", "token-bucket 1/s burst 9 and 8/month", "sliding-log 7/h"].map(plan);
    let (quotas, clock) = quotas();
    quotas.key("acme", &second).try_acquire(8).unwrap();
    quotas.key("acme", &first).pause(secs(60));
    quotas.key("acme", &second).pause(secs(1));
    clock.advance(secs(20));
    for plan in [&first, &unused] {
        let account = quotas.key("acme", plan);
        assert_eq!(refusal(account.peek(1)), (Reason::Paused, Some(secs(40))));
        assert_eq!(refusal(account.try_acquire(1)), (Reason::Paused, Some(secs(40))));
        assert!(account.available() == 0 && quotas.key("other", plan).available() > 0);
    }
    assert_eq!(quotas.key("acme", &second).statuses()[0].remaining(), 0);

    quotas.key("acme", &plan("1/day")).reset();
    assert_eq!(
        [&first, &second, &unused].map(|plan| quotas.key("acme", plan).available()),
        [10, 8, 7]
    );
}

#[test]
fn a_credit_for_a_month_that_is_over_takes_nothing_off_the_next() {
    let (quotas, clock) = (ratesluice::Quotas::builder().max_keys(1), super::dated(DAY * 16));
    let (quotas, monthly) = (quotas.clock(&clock).build().unwrap(), plan("10/month"));
    let late = quotas.key("acme", &monthly).try_acquire(10).unwrap();
    clock.advance(DAY * 2);
    // Strangers take the room, so that the key and its kind are both made anew.
    for stranger in 0..2_000_u64 {
        quotas.key(&stranger, &plan("1/ms")).try_acquire(1).unwrap();
        clock.advance(ms(2));
    }
    quotas.key("acme", &monthly).try_acquire(10).unwrap();
    late.settle(0);
    assert_eq!(quotas.key("acme", &monthly).available(), 0);
}

#[test]
fn a_credit_from_before_a_reset_takes_nothing_off_a_row_that_is_made_anew() {
    let ((quotas, clock), hourly) = (quotas(), plan("10/h"));
    let account = quotas.key("acme", &hourly);
    account.try_acquire(1).unwrap();
    clock.advance(secs(90));
    let late = account.try_acquire(9).unwrap();
    account.reset();
    quotas.key("acme", &plan("10/day")).try_acquire(1).unwrap();
    account.try_acquire(10).unwrap();
    late.settle(0);
    assert_eq!(account.available(), 0);
}
