//! How a store notices that its connection or its server has failed, and finds its way back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use futures_util::FutureExt;
use ratesluice::redis::{Outage, RedisStore};
use tokio::runtime::Builder;
use tokio::time::{sleep, timeout};

use crate::proxy::Loss;
use crate::rig::{Rig, eventually, failure, five_a_day, ms, open, passes, recovers, secs};
use crate::server::Server;

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn after_three_timeouts_the_outage_rule_answers_without_waiting() {
    let server = Server::start();
    let store = RedisStore::open(&server.url()).unwrap().timeout(ms(100));
    let strict = five_a_day(&store).build().unwrap();
    let lenient = five_a_day(&store).outage(Outage::Allow).local_tier(secs(300)).build().unwrap();
    recovers(&strict).await;

    server.hang();
    for _ in 0..3 {
        assert!(failure(strict.status().await.map_err(Into::into)).is_timeout());
    }
    for _ in 0..10 {
        assert!(failure(strict.try_acquire(1).now_or_never().unwrap()).is_timeout());
        lenient.try_acquire(1).now_or_never().unwrap().unwrap();
        tokio::task::yield_now().await;
    }

    server.resume();
    let patient = five_a_day(&store.timeout(secs(30))).build().unwrap();
    recovers(&patient).await;
    assert_eq!(passes(&patient, 6).await, 5);
    eventually("the rule gives way", async || lenient.try_acquire(1).await.is_err()).await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_server_that_answers_all_but_writes_stays_down() {
    let server = Server::start();
    let limiter = five_a_day(&open(&server.url()).timeout(ms(100))).build().unwrap();
    recovers(&limiter).await;
    server.run(("CLIENT", "PAUSE", 60_000, "WRITE"));
    for _ in 0..3 {
        failure(limiter.try_acquire(1).await);
    }
    sleep(ms(300)).await;
    failure(limiter.try_acquire(1).now_or_never().unwrap());
    server.run(("CLIENT", "UNPAUSE"));
    recovers(&limiter).await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_silent_connection_is_replaced_though_no_caller_waits_that_long() {
    let rig = Rig::live();
    let timeouts = Arc::new(AtomicUsize::new(0));
    let count = timeouts.clone();
    let limiter = five_a_day(&rig.store.clone().timeout(ms(500)))
        .on_failure(move |failure| _ = count.fetch_add(failure.is_timeout().into(), Relaxed))
        .build()
        .unwrap();
    recovers(&limiter).await;
    timeouts.store(0, Relaxed);

    rig.proxy.controls().lose_next_reply = Some(Loss::Silence);
    let is_answered = async || matches!(timeout(ms(50), limiter.status()).await, Ok(Ok(_)));
    assert!(!is_answered().await);
    eventually("it is replaced", is_answered).await;
    assert!(timeouts.load(Relaxed) > 0);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_dial_that_is_never_answered_does_not_hold_up_the_next() {
    let rig = Rig::live();
    rig.proxy.controls().swallows_connections = true;
    let limiter = five_a_day(&rig.store).build().unwrap();
    let heal = async {
        eventually("it dials", async || rig.proxy.controls().connections > 0).await;
        rig.proxy.controls().swallows_connections = false;
    };
    // Had it waited for the first dial to fail, this call would have failed with it.
    assert_eq!(tokio::join!(passes(&limiter, 1), heal).0, 1);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn redials_to_a_demoted_primary_back_off() {
    // The second user may not run the probe, so only its calls find out.
    for user in ["", "narrow:secret@"] {
        let (rig, primary) = (Rig::live(), Server::start());
        rig.server.run(("ACL", "SETUSER", "narrow", "on", ">secret", "~*api*", "+@all"));
        let store = open(&format!("redis://{user}127.0.0.1:{}/", rig.proxy.port));
        let limiter = five_a_day(&store).build().unwrap();
        recovers(&limiter).await;

        let began = Instant::now();
        rig.server.run(("REPLICAOF", "127.0.0.1", primary.port));
        while began.elapsed() < secs(1) {
            let cause = failure(limiter.try_acquire(1).await).to_string().to_lowercase();
            assert!(cause.contains("read only") || cause.contains("loading"), "{cause}");
            tokio::task::yield_now().await;
        }
        let dials = rig.proxy.controls().connections as u128;
        assert!(dials <= 8 + began.elapsed().as_millis() / 250, "{dials}");

        rig.server.run(("REPLICAOF", "NO", "ONE"));
        eventually("it writes again", async || limiter.try_acquire(1).await.is_ok()).await;
    }
}

#[test]
#[ignore = "needs a Redis server"]
fn a_store_works_from_any_runtime_whether_the_others_idle_or_have_ended() {
    let server = Server::start();
    let limiter = five_a_day(&open(&server.url())).build().unwrap();
    let use_once = || {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        assert_eq!(runtime.block_on(passes(&limiter, 1)), 1);
        runtime
    };
    drop(use_once());
    let idle = [use_once(), use_once()];
    assert_eq!(idle[0].block_on(passes(&limiter, 5)), 2);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_store_that_is_dropped_closes_its_connection() {
    let server = Server::start();
    let clients = || server.query::<String>(("CLIENT", "LIST")).lines().count();
    let users = five_a_day(&open(&server.url())).build_keyed().unwrap();
    assert_eq!(passes(&users.key("alice"), 1).await, 1);
    assert!(clients() > 1);
    drop(users);
    eventually("only the test is connected", async || clients() == 1).await;
}
