//! The hook, dry runs and settling.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Request, Response};
use ratesluice::Clock;
use ratesluice::tower::{Outcome, RateLimitHeaders, RateLimitLayer, RequestGrant};
use tokio::time::Instant;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

fn admitted(outcomes: &Mutex<Vec<Outcome>>) -> Vec<bool> {
    outcomes.lock().unwrap().drain(..).map(|outcome| outcome == Outcome::Admitted).collect()
}

/// Sends a request to a handler that settles it at each of `actuals` in turn.
async fn settle(layer: &RateLimitLayer, actuals: &[u64]) {
    let handler = service_fn(async |request: Request<()>| {
        let grant = request.extensions().get::<RequestGrant>().unwrap();
        actuals.iter().for_each(|&actual| grant.clone().settle(actual));
        Ok::<_, !>(Response::new(()))
    });
    let response = layer.layer(handler).oneshot(from(ALICE).body(()).unwrap()).await.unwrap();
    assert_eq!(response.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn every_hook_sees_each_decision_once() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let layer = per_client("3/min")
        .cost(|_| 2)
        .exempt(|request| request.uri() == "/free")
        .on_decision(move |d| {
            assert!(!d.is_dry_run() && d.store_failure().is_none());
            assert_eq!(d.key(), &ip(ALICE).into());
            log.lock().unwrap().push(format!("{} {}", d.request().uri(), d.cost()));
        });
    let (layer, outcomes) = recording(layer);
    statuses(&layer, ["/a", "/free", "/b"].map(|path| from(ALICE).uri(path))).await;

    assert_eq!(*seen.lock().unwrap(), ["/a 2", "/free 0", "/b 2"]);
    let [Outcome::Admitted, Outcome::Exempt, Outcome::Refused(denied)] =
        outcomes.lock().unwrap()[..]
    else {
        panic!("{outcomes:?}");
    };
    assert_eq!(denied.retry_after(), Some(Duration::from_secs(60)));
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_reports_refusals_and_follows_set_policy() {
    let clients = keyed::<IpAddr>("2/min", Clock::tokio());
    let layer = RateLimitLayer::new(clients.clone())
        .dry_run(true)
        .headers(RateLimitHeaders::XRateLimit)
        .on_decision(|decision| assert!(decision.is_dry_run()));
    let (layer, outcomes) = recording(layer);
    assert_eq!(statuses(&layer, [ALICE; 4].map(from)).await, [200; 4]);
    assert_eq!(admitted(&outcomes), [true, true, false, false]);

    clients.set_policy("3/min".parse().unwrap()).unwrap();
    for _ in 0..2 {
        assert!(call(&layer, from(ALICE)).await.headers().is_empty());
    }
    assert_eq!(admitted(&outcomes), [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_delays_no_one_and_refuses_whom_the_queue_would() {
    let global = |policy| limiter(policy, Clock::tokio());
    let two_seconds = Duration::from_secs(2);
    let layers = [
        per_client("leaky-bucket 1/s capacity 3"),
        per_client("token-bucket 1/s burst 1").max_wait(two_seconds),
        per_client("9/min").and_global(global("leaky-bucket 1/s capacity 3")),
        per_client("9/min").and_global(global("token-bucket 1/s burst 1")).max_wait(two_seconds),
    ];
    let start = Instant::now();
    for layer in layers {
        let (layer, outcomes) = recording(layer.dry_run(true));
        assert_eq!(statuses(&layer, [ALICE; 5].map(from)).await, [200; 5]);
        assert_eq!(admitted(&outcomes), [true, true, true, false, false], "{layer:?}");
    }
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_handler_settles_once_in_every_limit() {
    let clients = keyed::<IpAddr>("100/min", Clock::tokio());
    let global = limiter("1000/min", Clock::tokio());
    let layer =
        RateLimitLayer::new(clients.clone()).and_global(global.clone()).cost(|_| 10).settleable();
    let available = || [clients.key(&ip(ALICE)).available(), global.available()];

    settle(&layer, &[3, 0]).await;
    assert_eq!(available(), [97, 997]);
    settle(&layer, &[40]).await;
    assert_eq!(available(), [57, 957]);
    settle(&layer, &[]).await;
    assert_eq!(available(), [47, 947]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_queued_can_be_settled() {
    let clients = keyed::<IpAddr>("100/min", Clock::tokio());
    let queue = limiter("leaky-bucket 10/s capacity 50", Clock::tokio());
    let layer =
        RateLimitLayer::new(clients.clone()).and_global(queue.clone()).cost(|_| 10).settleable();
    settle(&layer, &[]).await;
    settle(&layer, &[2]).await;
    assert_eq!(clients.key(&ip(ALICE)).available(), 88);
    assert_eq!(queue.status().reset_after(), Duration::from_millis(200));
}

#[tokio::test(start_paused = true)]
async fn an_uncharged_request_has_a_grant_that_does_nothing() {
    let global = limiter("5/min", Clock::tokio());
    let layer = RateLimitLayer::new(global.clone()).cost(|_| 10).settleable();
    settle(&layer.clone().exempt(|_| true), &[3]).await;
    settle(&layer.dry_run(true), &[3]).await;
    assert_eq!(global.available(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_decision_names_the_limit_that_refused_and_the_time_waited() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let queue = "leaky-bucket 1/s capacity 2";
    let layer = per_client("9/min").and_global(limiter(queue, Clock::tokio())).name("site");
    let layer = layer.on_decision(move |d| {
        assert_eq!((d.rule(), d.plan()), (Some("site"), None));
        assert_eq!((d.limit(), d.status().unwrap().limit()), (queue.parse().ok(), 2));
        let index =
            if let Outcome::Refused(denied) = d.outcome() { Some(denied.index()) } else { None };
        log.lock().unwrap().push((index, d.waited().as_secs()));
    });
    futures_util::future::join_all([ALICE; 3].map(|peer| call(&layer, from(peer)))).await;
    assert_eq!(*seen.lock().unwrap(), [(None, 0), (Some(1), 0), (None, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_an_event_without_its_key() {
    let (log, _guard) = Log::capture();
    let layer = per_client("1/min").key_header("x-api-key".parse().unwrap()).name("tenant");
    statuses(&layer, [(); 2].map(|()| from(ALICE).header("x-api-key", "s3cret"))).await;
    let [event] = &log.lines_with("")[..] else { panic!("{:?}", log.lines_with("")) };
    assert!(event.contains(r#"rule="tenant" limit=sliding-window 1/min"#), "{event}");
    assert!(!event.contains("s3cret") && !event.contains(ALICE));
}
