//! Waiting for a turn. Real time passes here, so only order and lower bounds are asserted.

use std::assert_matches;
use std::sync::Mutex;
use std::time::Instant;

use futures_util::future::join_all;
use ratesluice::Reason;
use ratesluice::redis::{AcquireError, RedisGrant, RedisLimiter};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::rig::{PATIENCE, Rig, answer, denial, eventually, ms, passes, secs};

type Waiter = JoinHandle<Result<RedisGrant<'static>, AcquireError>>;

/// Starts a waiter, and returns once Redis has answered `calls` of its calls.
async fn waiter(rig: &Rig, limiter: &RedisLimiter, cost: u64, calls: usize) -> Waiter {
    let (own, before) = (limiter.clone(), rig.calls());
    let waiter = tokio::spawn(async move { own.acquire(cost).await });
    eventually("it is in line", async || rig.calls() >= before + calls).await;
    limiter.status().await.unwrap();
    tokio::task::yield_now().await;
    waiter
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn waiters_in_two_processes_are_paced_together() {
    let rig = Rig::live();
    for policy in [
        "token-bucket 200/s burst 1",
        "leaky-bucket 200/s capacity 50",
        "sliding-log 1/5ms",
        "1/5ms",
    ] {
        let nodes = [rig.limiter(policy, policy), rig.limiter(policy, policy)];
        let began = Instant::now();
        let grants = join_all(nodes.iter().cycle().take(41).map(|node| node.acquire(1))).await;
        assert_eq!(grants.iter().flatten().count(), 41, "{policy}");
        assert!(began.elapsed() >= ms(200), "{policy}");
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_small_cost_does_not_pass_a_large_one_and_a_credit_reaches_both() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("api", "token-bucket 1/day burst 10");
    let grant = limiter.try_acquire(9).await.unwrap();
    let large = waiter(&rig, &limiter, 5, 3).await;
    let small = waiter(&rig, &limiter, 1, 1).await;
    assert_eq!(limiter.status().await.unwrap().remaining(), 1);

    grant.settle(0).await.unwrap();
    for waiter in [large, small] {
        timeout(PATIENCE, waiter).await.unwrap().unwrap().unwrap();
    }
    assert_eq!(limiter.status().await.unwrap().remaining(), 4);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_call_that_cannot_make_its_deadline_fails_on_entry() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("api", "token-bucket 1/h burst 3");
    assert_eq!(passes(&limiter, 3).await, 3);
    assert_eq!(
        denial(limiter.acquire_within(1, secs(3_000)).await).retry_after(),
        Some(secs(3_600))
    );
    assert_eq!(denial(limiter.acquire(4).await).reason(), Reason::TooCostly);
    let spent = rig.limiter("spent", "token-bucket 0/s burst 1");
    spent.acquire(1).await.unwrap();
    assert_eq!(denial(spent.acquire(1).await).retry_after(), None);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_waiter_stuck_behind_another_fails_by_its_deadline() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("api", "token-bucket 1/day burst 10");
    limiter.try_acquire(9).await.unwrap();
    let _first = waiter(&rig, &limiter, 5, 3).await;
    assert_eq!(denial(limiter.acquire_within(1, ms(30)).await).reason(), Reason::RateExceeded);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn dropped_waiters_cost_nothing() {
    let rig = Rig::frozen();
    let nodes = [(); 2].map(|()| rig.limiter("api", "token-bucket 1/h burst 1"));
    nodes[0].try_acquire(1).await.unwrap();
    let impatient = nodes.iter().cycle().take(50).map(|node| timeout(ms(100), node.acquire(1)));
    assert!(join_all(impatient).await.iter().all(Result::is_err));
    assert_eq!(denial(nodes[0].try_acquire(1).await).retry_after(), Some(secs(3_600)));
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_waiter_that_was_passed_books_its_turn_and_gives_it_back_if_dropped() {
    let rig = Rig::frozen();
    let [slow, greedy] = [(); 2].map(|()| rig.limiter("api", "token-bucket 10/s burst 10"));
    let grant = greedy.try_acquire(10).await.unwrap();
    let waiter = waiter(&rig, &slow, 10, 3).await;
    grant.settle(1_000).await.unwrap();
    let owes = async |time| greedy.status().await.unwrap().reset_after() == time;
    eventually("it books", async || owes(secs(101)).await).await;
    waiter.abort();
    eventually("it cancels", async || owes(secs(100)).await).await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_leaky_buckets_capacity_counts_the_waiters_of_all_processes() {
    let rig = Rig::frozen();
    let nodes = [(); 3].map(|()| rig.limiter("api", "leaky-bucket 1/h capacity 4"));
    let has_room = async || denial(nodes[2].peek(1).await).reason() != Reason::QueueFull;
    nodes[0].acquire(1).await.unwrap();
    let refused = Mutex::new(Vec::new());
    let mut crowd = Box::pin(join_all(nodes.iter().cycle().take(9).map(async |node| {
        let denied = denial(node.acquire(1).await);
        refused.lock().unwrap().push(denied.reason());
    })));
    let six_are_refused =
        eventually("six are refused", async || refused.lock().unwrap().len() >= 6);
    tokio::select! {
        _ = &mut crowd => panic!("none was queued"),
        () = six_are_refused => assert!(!has_room().await),
    }
    drop(crowd);
    assert_eq!(*refused.lock().unwrap(), [Reason::QueueFull; 6]);
    eventually("the three places are free", async || {
        answer(nodes[1].reserve(3, secs(3_600)).await).is_ok()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn the_place_of_a_waiter_that_crashed_lapses() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("api", "leaky-bucket 1/h capacity 2");
    limiter.acquire(1).await.unwrap();
    let is_full = async || denial(limiter.peek(1).await).reason() == Reason::QueueFull;
    let mut crashed = Box::pin(limiter.acquire(1));
    tokio::select! {
        _ = &mut crashed => panic!("it did not wait"),
        () = eventually("it has joined", is_full) => std::mem::forget(crashed),
    }
    assert!(is_full().await);
    rig.at(secs(3));
    assert!(!is_full().await);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn one_failure_answers_the_whole_line() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("api", "1/day");
    limiter.acquire(1).await.unwrap();
    let mut waiters = vec![waiter(&rig, &limiter, 1, 3).await];
    for _ in 0..5 {
        waiters.push(waiter(&rig, &limiter, 1, 1).await);
    }
    rig.proxy.controls().lose_next_reply = Some(crate::proxy::Loss::Disconnect);
    for waiter in waiters {
        assert_matches!(timeout(PATIENCE, waiter).await, Ok(Ok(Err(AcquireError::Store(_)))));
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_waiter_that_is_dropped_while_redis_answers_gives_its_charge_back() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("api", "5/day");
    limiter.status().await.unwrap();
    let mut waiter = Box::pin(limiter.acquire(2));
    assert!(futures_util::poll!(&mut waiter).is_pending());
    eventually("it is charged", async || !rig.server.keys().is_empty()).await;
    drop(waiter);
    eventually("it is refunded", async || rig.server.keys().is_empty()).await;
}
