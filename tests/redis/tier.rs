//! The local tier.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ratesluice::Reason;
use ratesluice::redis::{AcquireError, Outage, RedisLimiter};
use tokio::time::sleep;

use crate::rig::{Rig, answer, denial, eventually, ms, open, passes, secs};

/// Long enough that nothing local lapses while a test runs.
const LONG: Duration = Duration::from_secs(300);

fn node(rig: &Rig, policy: &str, hold: Duration) -> RedisLimiter {
    rig.builder("api", policy).local_tier(hold).build().unwrap()
}

async fn remaining(limiter: &RedisLimiter) -> u64 {
    limiter.status().await.unwrap().remaining()
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn far_fewer_than_one_decision_in_a_hundred_reaches_redis() {
    let rig = Rig::live();
    let users = rig
        .builder("api", "token-bucket 100000/s burst 100000000")
        .local_tier(LONG)
        .build_keyed()
        .unwrap();
    for _ in 0..20_000 {
        users.key("alice").try_acquire(1).await.unwrap();
    }
    assert!(rig.calls() < 50, "{}", rig.calls());
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn the_next_lease_arrives_before_it_is_needed() {
    let rig = Rig::frozen();
    let limiter = node(&rig, "token-bucket 1/day burst 640", LONG);
    assert_eq!(passes(&limiter, 100).await, 100);
    // A lease is 10 units here.
    eventually("it holds a whole lease", async || remaining(&limiter).await < 640 - 100 - 9).await;
    let in_hand = 640 - 100 - remaining(&limiter).await;
    assert!(in_hand <= 20, "an idle process wastes two leases at most, not {in_hand} units");
    rig.server.hang();
    assert_eq!(passes(&limiter, in_hand as usize).await, in_hand as usize);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_small_limit_is_not_leased_and_stays_exact() {
    let rig = Rig::frozen();
    let nodes = [(); 3].map(|()| node(&rig, "token-bucket 10/s burst 30", ms(200)));
    assert_eq!(
        passes(&nodes[0], 12).await + passes(&nodes[1], 12).await + passes(&nodes[2], 12).await,
        30
    );
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_lease_is_void_after_its_life() {
    let rig = Rig::frozen();
    let limiter = node(&rig, "token-bucket 1000/s burst 10000", ms(300));
    eventually("it holds a lease", async || {
        let before = rig.calls();
        passes(&limiter, 20).await == 20 && rig.calls() == before
    })
    .await;
    rig.limiter("api", "token-bucket 1000/s burst 10000").pause(secs(60)).await.unwrap();
    sleep(ms(300)).await;
    assert_eq!(denial(limiter.try_acquire(1).await).reason(), Reason::Paused);
}

/// The worst case for the bound: leases are held while the bucket refills, then spent along with
/// all of it.
#[tokio::test]
#[ignore = "needs a Redis server"]
async fn leases_count_against_the_burst() {
    let rig = Rig::frozen();
    let policy = "token-bucket 1/s burst 1000";
    let nodes = [(); 3].map(|()| node(&rig, policy, LONG));
    for node in &nodes {
        assert_eq!(passes(node, 30).await, 30);
    }
    rig.at(LONG - secs(1));
    let mut at_once =
        rig.limiter("api", policy).try_acquire_some(0..=1000).await.unwrap().cost() as usize;
    let direct = at_once;
    for node in &nodes {
        at_once += passes(node, 200).await;
    }
    assert!(direct < at_once && at_once <= 1000, "{direct} direct, {at_once} in all");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Redis server"]
async fn a_fleet_that_keeps_crashing_stays_within_the_policy() {
    let rig = Rig::live();
    let (rate, burst) = (20_000.0, 2_000.0);
    let began = Instant::now();
    let nodes = (0..4).map(|seed| {
        let (store, mut rng) = (open(&rig.server.url()), fastrand::Rng::with_seed(seed));
        tokio::spawn(async move {
            let mut grants = Vec::new();
            for _ in 0..10 {
                let policy = "token-bucket 20000/s burst 2000".parse().unwrap();
                let limiter = store.limiter("api", policy).local_tier(ms(200)).build().unwrap();
                for _ in 0..10 {
                    let (from, count) = (began.elapsed(), passes(&limiter, rng.usize(..600)).await);
                    grants.push((from, began.elapsed(), count));
                    sleep(ms(rng.u64(..4).pow(3))).await;
                }
            }
            grants
        })
    });
    let grants: Vec<_> = join_all(nodes).await.into_iter().flat_map(Result::unwrap).collect();
    let within = |from, to| {
        grants
            .iter()
            .filter(|grant| from <= grant.0 && grant.1 <= to)
            .map(|grant| grant.2)
            .sum::<usize>()
    };
    assert!(within(Duration::ZERO, Duration::MAX) > 2_000);
    for (from, ..) in grants.iter().step_by(4) {
        for (_, to, _) in grants.iter().filter(|grant| grant.1 > *from) {
            let granted = within(*from, *to) as f64;
            assert!(
                granted <= burst + rate * (*to - *from).as_secs_f64(),
                "{granted} from {from:?} to {to:?}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_flood_does_not_reach_redis() {
    let rig = Rig::frozen();
    for policy in [
        "token-bucket 1/day burst 3000",
        "token-bucket 1/day burst 5",
        "5/day",
        "leaky-bucket 1/day capacity 1",
    ] {
        let users = rig.builder(policy, policy).local_tier(LONG).build_keyed().unwrap();
        let allowed = passes(&users.key("flood"), 4_000).await;
        assert_eq!(allowed as u64, users.policy().limit(), "{policy}");

        // Enough other keys for several sweeps.
        (0..5_000_u64).for_each(|key| drop(users.key(&key)));
        let before = rig.calls();
        assert_eq!(passes(&users.key("flood"), 1_000).await, 0);
        assert!(
            denial(users.key("flood").acquire_within(1, secs(1)).await).retry_after()
                > Some(secs(99))
        );
        assert_eq!(rig.calls(), before, "{policy}");
        assert_eq!(passes(&users.key("other"), 1).await, 1);
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_refusal_is_remembered_only_briefly_and_not_for_a_smaller_cost() {
    let rig = Rig::frozen();
    let [brief, long] = [ms(50), LONG].map(|hold| node(&rig, "5/day", hold));
    long.try_acquire(4).await.unwrap();
    denial(long.try_acquire(2).await);
    long.try_acquire(1).await.unwrap();

    denial(brief.try_acquire(1).await);
    long.reset().await.unwrap();
    long.try_acquire(2).await.unwrap();
    sleep(ms(50)).await;
    brief.try_acquire(1).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_pause_stops_its_own_process_at_once_and_a_leased_grant_settles() {
    let rig = Rig::frozen();
    let limiter = node(&rig, "token-bucket 1/day burst 3200", LONG);
    assert_eq!(passes(&limiter, 100).await, 100);
    let grant = limiter.try_acquire(1).await.unwrap();
    limiter.pause(secs(60)).await.unwrap();
    assert_eq!(denial(limiter.try_acquire(1).await).reason(), Reason::Paused);

    rig.at(secs(60));
    let before = remaining(&limiter).await;
    grant.settle(501).await.unwrap();
    assert_eq!(remaining(&limiter).await, before - 500);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn waiters_are_served_through_the_tier() {
    let rig = Rig::live();
    let (limiter, began) = (node(&rig, "token-bucket 1000/s burst 100", ms(200)), Instant::now());
    let grants = join_all((0..300).map(|_| limiter.acquire(1))).await;
    assert_eq!(grants.iter().flatten().count(), 300);
    assert!(began.elapsed() >= ms(200));
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_server_too_far_away_to_lease_from_is_asked_directly() {
    let rig = Rig::frozen();
    let limiter = node(&rig, "token-bucket 1000/s burst 1000", ms(10));
    rig.proxy.controls().reply_delay = ms(20);
    let grants = join_all((0..200).map(|_| limiter.try_acquire(1))).await;
    assert_eq!(grants.into_iter().flat_map(answer).count(), 200);
    assert!(remaining(&limiter).await >= 780, "only the first lease is wasted");
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn an_outage_follows_the_rule_once_the_leases_are_spent() {
    let mut rig = Rig::live();
    let policy = "token-bucket 1/day burst 640";
    let fallback = Outage::Fallback("7/day".parse().unwrap());
    let strict = node(&rig, policy, secs(3));
    let lenient = rig.builder("other", policy).local_tier(LONG).outage(fallback).build().unwrap();
    assert_eq!(passes(&strict, 50).await, 50);

    rig.server.stop();
    let answers = join_all((0..30).map(|_| strict.try_acquire(1))).await;
    assert!(answers[20..].iter().all(|answer| matches!(answer, Err(AcquireError::Store(_)))));
    assert_eq!(passes(&lenient, 30).await, 7);

    rig.server.start_again();
    eventually("it leases again", async || strict.try_acquire(1).await.is_ok()).await;
}
