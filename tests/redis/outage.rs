//! A server that is down, hangs, restarts, or loses things.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use ratesluice::redis::{AcquireError, Outage, RedisStore, StoreError};

use crate::proxy::Loss;
use crate::rig::{Rig, denial, failure, five_a_day, ms, open, passes, recovers, secs};
use crate::server::Server;

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn lost_scripts_are_sent_again() {
    let server = Server::start();
    let limiter = five_a_day(&open(&server.url())).build().unwrap();
    assert_eq!(passes(&limiter, 2).await, 2);
    server.run(("SCRIPT", "FLUSH"));
    assert_eq!(passes(&limiter, 4).await, 3);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_lost_reply_is_charged_once() {
    let rig = Rig::live();
    let patient = five_a_day(&rig.store).build().unwrap();
    let hasty = five_a_day(&rig.store.clone().timeout(secs(2))).build().unwrap();
    for (loss, remaining) in [(Loss::Silence, 4), (Loss::Disconnect, 3)] {
        recovers(&patient).await;
        rig.proxy.controls().lose_next_reply = Some(loss);
        assert_eq!(failure(hasty.try_acquire(1).await).is_timeout(), matches!(loss, Loss::Silence));
        assert_eq!(patient.status().await.unwrap().remaining(), remaining);
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_server_that_is_down_at_start_up_is_an_outage_like_any_other() {
    let mut server = Server::start();
    server.stop();
    let limiter = five_a_day(&open(&server.url())).build().unwrap();
    for _ in 0..2 {
        assert!(!failure(limiter.try_acquire(1).await).is_timeout());
        failure(limiter.acquire(1).await);
        assert!(limiter.pause(secs(1)).await.is_err());

        server.start_again();
        recovers(&limiter).await;
        assert_eq!(passes(&limiter, 6).await, 5);
        server.stop();
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_restart_between_calls_fails_none_and_keeps_what_was_saved() {
    let mut server = Server::start();
    let limiter = five_a_day(&open(&server.url())).build().unwrap();
    assert_eq!(passes(&limiter, 2).await, 2);
    server.run("SAVE");
    server.stop();
    server.start_again();
    tokio::time::sleep(ms(50)).await;
    assert_eq!(passes(&limiter, 6).await, 3);
}

/// On tokio's paused clock, so that the time taken is exact on any machine.
#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_hang_is_answered_by_the_timeout() {
    let server = Server::start();
    let default = RedisStore::open(&server.url()).unwrap();
    for (store, timeout) in [(default.clone(), ms(500)), (default.timeout(ms(50)), ms(50))] {
        let limiter = five_a_day(&store).build().unwrap();
        recovers(&limiter).await;
        server.hang();
        tokio::time::pause();
        // The first meets a connection that hangs, the second a handshake.
        for _ in 0..2 {
            let began = tokio::time::Instant::now();
            assert!(failure(limiter.try_acquire(1).await).is_timeout());
            assert!((timeout..timeout + ms(2)).contains(&began.elapsed()), "{:?}", began.elapsed());
        }
        tokio::time::resume();
        server.resume();
        recovers(&limiter).await;
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn each_outage_rule_answers_and_reports() {
    let server = Server::start();
    server.hang();
    let store = RedisStore::open(&server.url()).unwrap().timeout(ms(20));
    for (outage, expected) in
        [(Outage::Refuse, 0), (Outage::Allow, 8), (Outage::Fallback("2/day".parse().unwrap()), 2)]
    {
        let failures = Arc::new(AtomicUsize::new(0));
        let count = failures.clone();
        let hook =
            move |failure: &StoreError| _ = count.fetch_add(failure.is_timeout().into(), Relaxed);
        let users = five_a_day(&store).outage(outage).on_failure(hook).build_keyed().unwrap();
        for user in [users.key("alice"), users.key("bob")] {
            let answers = join_all((0..8).map(|_| user.try_acquire(1))).await;
            assert_eq!(answers.iter().flatten().count(), expected, "{outage:?}");
            assert_eq!(denial(user.try_acquire(6).await).retry_after(), None);
        }
        assert_eq!(failures.load(Relaxed), 16, "{outage:?}");
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn the_fallback_takes_every_verb_and_then_gives_way() {
    let mut server = Server::start();
    server.stop();
    let fallback = Outage::Fallback("token-bucket 1/day burst 2".parse().unwrap());
    let limiter = five_a_day(&open(&server.url())).outage(fallback).build().unwrap();

    limiter.acquire(2).await.unwrap().settle(1).await.unwrap();
    assert_eq!(limiter.try_acquire_some(1..=5).await.unwrap().cost(), 1);
    for _ in 0..2 {
        let turn = limiter.reserve(1, Duration::MAX).await.unwrap();
        assert!((secs(86_000)..=secs(86_400)).contains(&turn.delay()));
        turn.cancel().await.unwrap();
    }

    server.start_again();
    recovers(&limiter).await;
    assert_eq!(passes(&limiter, 6).await, 5);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_server_that_cannot_write_grants_nothing() {
    let server = Server::start();
    let limiter = five_a_day(&open(&server.url())).build().unwrap();
    server.run(("CONFIG", "SET", "maxmemory", "1"));
    assert!(failure(limiter.try_acquire(1).await).to_string().contains("OOM"));
    server.run(("CONFIG", "SET", "maxmemory", "0"));
    assert_eq!(passes(&limiter, 6).await, 5);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn an_errors_source_is_the_clients_error() {
    let server = Server::start();
    let limiter = five_a_day(&open(&server.url())).build().unwrap();
    assert!(limiter.try_acquire(6).await.unwrap_err().source().is_none());

    server.run(("CONFIG", "SET", "maxmemory", "1"));
    let error = limiter.try_acquire(1).await.unwrap_err();
    let AcquireError::Store(full) = &error else { panic!("{error}") };
    for error in [&error as &dyn Error, full] {
        let source = error.source().unwrap().downcast_ref::<redis::RedisError>().unwrap();
        assert_eq!(source.code(), Some("OOM"));
        assert_eq!(error.to_string(), format!("cannot use Redis: {source}"));
    }

    server.hang();
    let impatient = five_a_day(&open(&server.url()).timeout(ms(20))).build().unwrap();
    let timeout = failure(impatient.try_acquire(1).await);
    assert!(timeout.is_timeout() && timeout.source().is_none());
}
