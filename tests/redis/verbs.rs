//! Cases with known answers.

use std::time::Duration;

use ratesluice::Reason;
use ratesluice::redis::RedisStore;

use crate::rig::{Rig, answer, denial, ms, open, passes, secs};
use crate::server::Server;

pub const FIVE_AN_HOUR: [&str; 5] = [
    "token-bucket 5/h burst 5",
    "sliding-window 5/h",
    "sliding-log 5/h",
    "weighted-window 5/h",
    "fixed-window 5/h",
];

/// So many calls at this millisecond, of which so many pass.
type Timeline = &'static [(usize, u64, usize)];

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn the_textbook_cases_hold() {
    let cases: [(&str, Timeline); 7] = [
        ("token-bucket 2/s burst 6", &[(7, 0, 6), (3, 1_000, 2)]),
        ("token-bucket 5/s burst 5", &[(6, 0, 5), (6, 2_000, 5)]),
        ("token-bucket 0/s burst 0", &[(100, 0, 0)]),
        ("fixed-window 100/min", &[(100, 59_000, 100), (100, 61_000, 100)]),
        ("sliding-window 100/min", &[(100, 59_000, 100), (100, 61_000, 0)]),
        ("sliding-log 100/min", &[(100, 59_000, 100), (100, 61_000, 0)]),
        ("weighted-window 100/min", &[(100, 59_000, 100), (100, 61_000, 1)]),
    ];
    let rig = Rig::frozen();
    for (policy, timeline) in cases {
        let limiter = rig.limiter(policy, policy);
        for &(calls, at, passed) in timeline {
            rig.at(ms(at));
            assert_eq!(passes(&limiter, calls).await, passed, "{policy} at {at} ms");
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn steady_calls_lose_no_fraction() {
    let rig = Rig::frozen();
    let cases = [
        ("token-bucket 50/s burst 20", 0, 69),
        ("leaky-bucket 50/s capacity 20", 9, 70),
        ("50/s", 0, 50),
    ];
    for (policy, max_wait, expected) in cases {
        let (limiter, mut passed) = (rig.limiter(policy, policy), 0);
        for call in 0..100 {
            rig.at(ms(10 * call));
            passed += u32::from(answer(limiter.reserve(1, secs(max_wait)).await).is_ok());
        }
        assert_eq!(passed, expected, "{policy}");
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_pause_takes_no_room_in_a_leaky_bucket_but_the_backlog_before_it_does() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("api", "leaky-bucket 1/s capacity 5");
    limiter.try_acquire(3).await.unwrap();
    limiter.pause(secs(60)).await.unwrap();
    for (at, room) in [(0, 2), (1, 1), (30, 2)] {
        rig.at(secs(at));
        for _ in 0..room {
            assert!(limiter.reserve(1, Duration::MAX).await.unwrap().delay() >= secs(60 - at));
        }
        assert_eq!(denial(limiter.reserve(1, Duration::MAX).await).reason(), Reason::QueueFull);
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_decision_is_one_round_trip() {
    let rig = Rig::frozen();
    for policy in FIVE_AN_HOUR {
        let before = rig.calls();
        assert_eq!(passes(&rig.limiter(policy, policy), 8).await, 5);
        assert_eq!(rig.calls() - before, 8);
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn only_the_servers_clock_counts() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("fast", "token-bucket 1000/s burst 1");
    assert_eq!(passes(&limiter, 1).await, 1);
    tokio::time::sleep(ms(20)).await;
    assert_eq!(denial(limiter.try_acquire(1).await).retry_after(), Some(ms(1)));
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_clock_that_steps_back_adds_no_allowance() {
    let rig = Rig::frozen();
    for policy in FIVE_AN_HOUR {
        let limiter = rig.limiter(policy, policy);
        rig.at(secs(36_000));
        assert_eq!(passes(&limiter, 1).await, 1);
        rig.at(secs(20_000));
        assert_eq!(passes(&limiter, 9).await, 4, "{policy}");
        for at in [36_000, 20_000, 36_000, 20_000] {
            rig.at(secs(at));
            assert_eq!(passes(&limiter, 2).await, 0, "{policy}");
        }
        let wait = denial(limiter.try_acquire(1).await).retry_after().unwrap();
        rig.at(secs(20_000) + wait - Duration::from_micros(1));
        assert_eq!(passes(&limiter, 1).await, 0, "{policy}");
        rig.at(secs(20_000) + wait);
        assert_eq!(passes(&limiter, 1).await, 1, "{policy}");
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_late_credit_does_not_reach_a_new_window() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("late", "2/min");
    rig.at(secs(59));
    let grant = limiter.try_acquire(1).await.unwrap();
    rig.at(secs(121));
    assert_eq!(passes(&limiter, 1).await, 1);
    grant.settle(0).await.unwrap();
    assert_eq!(passes(&limiter, 2).await, 1);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn extreme_arguments_saturate() {
    let rig = Rig::frozen();
    let horizon = secs(3_660 * 86_400);
    for policy in FIVE_AN_HOUR.into_iter().chain(["token-bucket 12500000000/s burst 5"]) {
        let limiter = rig.limiter(policy, policy);
        assert_eq!(denial(limiter.try_acquire(u64::MAX).await).reason(), Reason::TooCostly);
        let grant = limiter.try_acquire_some(0..=u64::MAX).await.unwrap();
        assert_eq!(grant.cost(), 5);
        grant.settle(u64::MAX).await.unwrap();
        let wait = denial(limiter.try_acquire(1).await).retry_after().unwrap();
        assert!((secs(3_600)..horizon + secs(3_600)).contains(&wait), "{policy}: {wait:?}");

        limiter.reset().await.unwrap();
        limiter.pause(Duration::MAX).await.unwrap();
        assert_eq!(limiter.reserve(1, Duration::MAX).await.unwrap().delay(), horizon);
        assert_eq!(limiter.acquire_within(0, Duration::MAX).await.unwrap().cost(), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Redis server"]
async fn racing_connections_share_one_limit() {
    let server = Server::start();
    for policy in ["token-bucket 1/day burst 200", "200/day", "sliding-log 200/day"] {
        let racers = [(); 4].map(|()| {
            let limiter =
                open(&server.url()).limiter(policy, policy.parse().unwrap()).build().unwrap();
            tokio::spawn(async move { passes(&limiter, 100).await })
        });
        let passed = futures_util::future::try_join_all(racers).await.unwrap();
        assert_eq!(passed.iter().sum::<usize>(), 200, "{policy}");
    }
}

#[test]
fn a_policy_past_luas_numbers_is_an_error() {
    let store = RedisStore::open("redis://127.0.0.1:1/").unwrap();
    let cases = [
        ("token-bucket 1000000000/s burst 4503599627370497", "burst"),
        ("token-bucket 9999999999999997/300day burst 1", "rate"),
        ("sliding-log 5/1000001ns", "microseconds"),
    ];
    for (policy, cause) in cases {
        let error = store.limiter("big", policy.parse().unwrap()).build().unwrap_err().to_string();
        assert!(error.contains("Redis") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_bad_url_is_an_error_and_no_password_is_shown() {
    assert!(RedisStore::open("http://127.0.0.1:1/").is_err());
    assert!(RedisStore::cluster([""; 0]).is_err());
    let store = RedisStore::open("redis://user:hunter2@127.0.0.1:1/").unwrap();
    assert!(!format!("{:?}", store.limiter("api", "1/s".parse().unwrap())).contains("hunter2"));
}
