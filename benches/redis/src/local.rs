//! The local tier: how fast it decides, and what it asks of Redis.

use std::hint::black_box;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use http::{Request, Response};
use ratesluice::redis::{RedisBuilder, RedisLimiter, RedisStore};
use ratesluice::tower::{RateLimitLayer, Store};
use ratesluice::{Keyed, Limiter};
use tokio::runtime::Handle;
use tower::{Layer, Service, service_fn};

use crate::{Server, median, take_usage};

const ROUNDS: usize = 11;
const CALLS: u32 = 200_000;
const SPELL_SECONDS: u32 = 2;

/// With a connection of its own, as on another machine.
fn node(server: &Server, policy: &str, hold_ms: u64) -> RedisBuilder {
    let store = RedisStore::open(&server.url()).unwrap();
    store.limiter(policy, policy.parse().unwrap()).local_tier(Duration::from_millis(hold_ms))
}

/// Nanoseconds per call on each thread, refills included.
async fn time<S: Clone + Send + 'static>(
    (threads, admitted): (usize, bool),
    store: &S,
    decide: impl AsyncFn(&mut S) -> bool + Copy + Send + 'static,
) -> f64 {
    let began = Instant::now();
    let callers = vec![store.clone(); threads].into_iter().map(|mut store| {
        tokio::task::spawn_blocking(move || {
            Handle::current().block_on(async {
                for _ in 0..CALLS {
                    assert_eq!(decide(black_box(&mut store)).await, admitted);
                }
            });
        })
    });
    try_join_all(callers).await.unwrap();
    began.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
}

/// One client's requests through a layer on `store`, to a service that does nothing.
async fn time_layer(case: (usize, bool), store: impl Into<Store>) -> f64 {
    let client = IpAddr::from([192, 0, 2, 1]);
    let layer = RateLimitLayer::new(store).peer_address(move |_| Some(client));
    let service = layer.layer(service_fn(async |_| Ok::<_, !>(Response::new(()))));
    _ = service.clone().call(Request::new(())).await;
    time(case, &service, async |service| {
        service.call(Request::new(())).await.unwrap().status().is_success()
    })
    .await
}

pub async fn decisions(server: &Server) {
    let (roomy, spent) =
        ("token-bucket 1000000000/s burst 1000000000", "token-bucket 1/day burst 1");
    for (policy, case) in
        [(roomy, (1, true)), (roomy, (2, true)), (spent, (1, false)), (spent, (2, false))]
    {
        let plain = Limiter::new(policy.parse().unwrap());
        let keyed = Keyed::<str>::new(policy.parse().unwrap());
        let shared = node(server, policy, 200).build().unwrap();
        let users = node(server, policy, 200).build_keyed().unwrap();
        _ = (plain.try_acquire(1), keyed.key("alice").try_acquire(1));
        _ = (shared.try_acquire(1).await, users.key("alice").try_acquire(1).await);

        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push([
                time(case, &plain, async |plain| plain.try_acquire(black_box(1)).is_ok()).await,
                time(case, &shared, async |shared| shared.try_acquire(black_box(1)).await.is_ok())
                    .await,
                time(case, &keyed, async |keyed| {
                    keyed.key(black_box("alice")).try_acquire(1).is_ok()
                })
                .await,
                time(case, &users, async |users| {
                    users.key(black_box("alice")).try_acquire(1).await.is_ok()
                })
                .await,
                time_layer(case, keyed.clone()).await,
                time_layer(case, users.clone()).await,
            ]);
        }
        let title = format!("{}, threads: {}", if case.1 { "admitted" } else { "refused" }, case.0);
        println!("\n{title:<22}{:>9}{:>12}", "ns/call", "× its peer");
        for (at, name) in [
            "Limiter",
            "local tier",
            "Keyed",
            "local tier, by key",
            "layer, Keyed",
            "layer, local tier",
        ]
        .iter()
        .enumerate()
        {
            let nanos = median(rounds.iter().map(|round| round[at]).collect());
            // Each of ours follows its peer in process.
            let ratio = median(rounds.iter().map(|round| round[at] / round[at & !1]).collect());
            println!("{name:<22}{nanos:>9.1}{ratio:>12.2}");
        }
    }
}

pub async fn leases(server: &Server) {
    println!(
        "{:<38}hold ms  nodes   asked/s  granted/s  calls/s  decisions/call  server CPU",
        "policy"
    );
    for (policy, hold_ms, nodes, rate) in [
        ("token-bucket 200000/s burst 100000", 200, 1, 100_000),
        ("token-bucket 50000/s burst 25000", 200, 1, 100_000),
        ("token-bucket 200000/s burst 2000", 200, 1, 100_000),
        ("token-bucket 2000000/s burst 1000000", 200, 1_000, 1_000),
        ("token-bucket 500000/s burst 250000", 200, 1_000, 1_000),
        ("token-bucket 2000000/s burst 4000000", 1_000, 1_000, 1_000),
    ] {
        let limiters: Vec<_> =
            (0..nodes).map(|_| node(server, policy, hold_ms).build().unwrap()).collect();
        for limiter in &limiters {
            limiter.status().await.unwrap();
        }
        let spell = || {
            try_join_all(limiters.iter().map(|limiter| tokio::spawn(offer(limiter.clone(), rate))))
        };
        // The first spell spends the burst and lets the leases grow.
        spell().await.unwrap();
        let ((_, cpu_before), began) = (take_usage(server), Instant::now());
        let granted: u32 = spell().await.unwrap().iter().sum();
        let (seconds, (calls, cpu)) = (began.elapsed().as_secs_f64(), take_usage(server));
        let asked = f64::from(nodes * rate * SPELL_SECONDS);
        let totals = [asked, granted.into(), calls, (cpu - cpu_before) / 1e4];
        let [asked, granted, calls, busy] = totals.map(|total| total / seconds);
        let per_call = asked / calls;
        println!(
            "{policy:<38}{hold_ms:>7}{nodes:>7}{asked:>10.0}{granted:>11.0}{calls:>9.0}{per_call:>16.0}{busy:>11.1}%"
        );
    }
}

/// Makes `rate` calls a second, in clumps of a timer's tick or of ten, and counts those granted.
async fn offer(limiter: RedisLimiter, rate: u32) -> u32 {
    let clump = (rate / 1_000).max(10);
    let mut ticks = tokio::time::interval(Duration::from_secs(1) * clump / rate);
    let mut granted = 0;
    for call in 0..rate * SPELL_SECONDS {
        if call % clump == 0 {
            ticks.tick().await;
        }
        granted += u32::from(limiter.try_acquire(1).await.is_ok());
    }
    granted
}
