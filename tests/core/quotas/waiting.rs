//! Waiting for a plan.

use std::time::Duration;

use ratesluice::{Clock, Quotas, Reason};
use tokio::time::{Instant, sleep, timeout};

use super::{plan, saved, used};
use crate::support::{ms, secs};

fn quotas() -> Quotas {
    Quotas::builder().clock(Clock::tokio()).build().unwrap()
}

/// When the call passed, to the tenth of a second.
async fn tenths<T, E: std::fmt::Debug>(
    start: Instant,
    call: impl Future<Output = Result<T, E>>,
) -> u128 {
    call.await.unwrap();
    start.elapsed().as_millis() / 100
}

#[tokio::test(start_paused = true)]
async fn waiters_pass_in_order_when_the_slowest_policy_allows() {
    let (quotas, plan) = (quotas(), plan("token-bucket 10/s burst 1 and fixed-window 3/s"));
    let (account, start) = (quotas.key("acme", &plan), Instant::now());
    let calls = (0..7).map(|_| tenths(start, account.acquire(1)));
    assert_eq!(futures_util::future::join_all(calls).await, [0, 1, 2, 10, 11, 12, 20]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_fails_or_is_dropped_charges_nothing() {
    let (quotas, plan) = (quotas(), plan("100/h and fixed-window 2/min"));
    let account = quotas.key("acme", &plan);
    account.acquire(2).await.unwrap();
    assert_eq!(account.acquire_within(1, secs(59)).await.unwrap_err().index(), 1);
    assert_eq!(account.acquire(3).await.unwrap_err().reason(), Reason::TooCostly);
    assert!(timeout(secs(5), account.acquire(1)).await.is_err());
    assert_eq!(used(account), [2, 2]);
    assert_eq!(
        (account.acquire_some(1..=50).await.unwrap().cost(), used(account)),
        (2, vec![4, 2])
    );
}

#[tokio::test(start_paused = true)]
async fn a_pause_or_a_reset_under_another_plan_reaches_those_who_wait() {
    let (quotas, plans) = (quotas(), ["token-bucket 1/s burst 1", "1/day"].map(plan));
    let ([account, other], start) =
        (plans.each_ref().map(|plan| quotas.key("acme", plan)), Instant::now());
    account.try_acquire(1).unwrap();
    let meddle = async {
        sleep(ms(500)).await;
        other.pause(secs(60));
        sleep(secs(3)).await;
        other.reset();
    };
    assert_eq!(tokio::join!(tenths(start, account.acquire(1)), meddle).0, 35);
}

/// Time stands still here for as long as any task is being woken.
#[tokio::test(start_paused = true)]
async fn waiters_on_different_plans_do_not_wake_each_other_for_ever() {
    for texts in [
        ["token-bucket 1/s burst 2", "token-bucket 2/s burst 2", "token-bucket 0/s burst 0"],
        ["2/s", "3/s", "0/s"],
    ] {
        let (quotas, plans) = (quotas(), texts.map(plan));
        let [free, pro, shut] = plans.each_ref().map(|plan| quotas.key("acme", plan));
        let start = Instant::now();
        let calls = [free, pro, free, pro, pro].map(|account| tenths(start, account.acquire(2)));
        let look = async { (shut.available(), shut.peek(1).unwrap_err().reason()) };
        let (times, seen) = tokio::join!(futures_util::future::join_all(calls), look);
        assert!(times.is_sorted() && (30..=80).contains(&times[4]), "{texts:?}: {times:?}");
        assert_eq!(seen, (0, Reason::TooCostly));
    }
}

#[tokio::test]
async fn a_restored_store_wakes_its_waiters_by_its_own_time() {
    let (plan, before) = (plan("token-bucket 1/h burst 1"), super::dated(Duration::ZERO));
    let quotas = Quotas::builder().clock(&before).build().unwrap();
    before.advance(secs(5_000));
    quotas.key("acme", &plan).try_acquire(1).unwrap();

    let after = super::dated(secs(8_000));
    let quotas = Quotas::builder().clock(&after).restore(&saved(&quotas)[..]).unwrap();
    let mut call = std::pin::pin!(quotas.key("acme", &plan).acquire(1));
    after.advance(secs(599));
    assert!(futures_util::poll!(&mut call).is_pending());
    let (grant, ()) = tokio::join!(timeout(secs(60), call), async { after.advance(secs(1)) });
    grant.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_credit_reaches_every_waiter_that_it_covers() {
    let (quotas, plan) = (quotas(), plan("3/day"));
    let (account, start) = (quotas.key("acme", &plan), Instant::now());
    let estimate = account.try_acquire(3).unwrap();
    let settle = async {
        sleep(secs(2)).await;
        estimate.settle(0);
    };
    let waiters = futures_util::future::join_all((0..3).map(|_| tenths(start, account.acquire(1))));
    assert_eq!(tokio::join!(waiters, settle).0, [20; 3]);
}
