//! The local tier: how fast it decides, and what it asks of Redis.

use std::hint::black_box;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ratesluice::redis::{RedisBuilder, RedisStore};
use ratesluice::{Keyed, Limiter};

use crate::{Server, median, take_usage};

const ROUNDS: usize = 15;
const CALLS: u32 = 2_000_000;
const HOLD: Duration = Duration::from_millis(200);

/// With a connection of its own, as on another machine.
fn node(server: &Server, policy: &str, hold: Duration) -> RedisBuilder {
    let store = RedisStore::open(&server.url()).unwrap();
    store.limiter(policy, policy.parse().unwrap()).local_tier(hold)
}

/// Nanoseconds per call, refills included.
async fn time(admitted: bool, decide: impl AsyncFn() -> bool) -> f64 {
    let began = Instant::now();
    for _ in 0..CALLS {
        assert_eq!(decide().await, admitted);
    }
    began.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
}

pub async fn decisions(server: &Server) {
    println!("{:<34}{:>9}{:>11}", "one thread", "ns/call", "× Limiter");
    for (case, policy, admitted) in [
        ("admits", "token-bucket 1000000000/s burst 1000000000", true),
        ("refuses", "token-bucket 1/day burst 1", false),
    ] {
        let plain = Limiter::new(policy.parse().unwrap());
        let keyed = Keyed::<str>::new(policy.parse().unwrap());
        let shared = node(server, policy, HOLD).build().unwrap();
        let users = node(server, policy, HOLD).build_keyed().unwrap();
        plain.try_acquire(1).unwrap();
        keyed.key("alice").try_acquire(1).unwrap();
        shared.try_acquire(1).await.unwrap();
        users.key("alice").try_acquire(1).await.unwrap();

        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push([
                time(admitted, async || black_box(&plain).try_acquire(black_box(1)).is_ok()).await,
                time(admitted, async || black_box(&shared).try_acquire(black_box(1)).await.is_ok())
                    .await,
                time(admitted, async || users.key(black_box("alice")).try_acquire(1).await.is_ok())
                    .await,
                time(admitted, async || keyed.key(black_box("alice")).try_acquire(1).is_ok()).await,
            ]);
        }
        for (at, name) in
            ["Limiter", "local tier", "local tier, by key", "Keyed"].iter().enumerate()
        {
            let nanos = median(rounds.iter().map(|round| round[at]).collect());
            let ratio = median(rounds.iter().map(|round| round[at] / round[0]).collect());
            println!("{:<34}{nanos:>9.1}{ratio:>11.2}", format!("{name} {case}"));
        }
    }
}

pub async fn leases(server: &Server) {
    println!(
        "{:<38}{:>6}{:>10}{:>11}{:>9}{:>16}",
        "policy", "nodes", "asked/s", "granted/s", "calls/s", "decisions/call"
    );
    for (policy, nodes, rate) in [
        ("token-bucket 200000/s burst 100000", 1, 100_000),
        ("token-bucket 100000/s burst 100000", 1, 100_000),
        ("token-bucket 50000/s burst 25000", 1, 100_000),
        ("token-bucket 200000/s burst 2000", 1, 100_000),
        ("token-bucket 2000000/s burst 1000000", 1_000, 1_000),
        ("token-bucket 500000/s burst 250000", 1_000, 1_000),
    ] {
        let limiters: Vec<_> =
            (0..nodes).map(|_| node(server, policy, HOLD).build().unwrap()).collect();
        for limiter in &limiters {
            limiter.status().await.unwrap();
        }
        // The first spell spends the burst and lets the leases grow.
        let spell = async || {
            join_all(limiters.iter().map(|limiter| tokio::spawn(offer(limiter.clone(), rate))))
                .await
        };
        spell().await;
        take_usage(server);
        let began = Instant::now();
        let granted: u32 = spell().await.into_iter().map(Result::unwrap).sum();
        let (seconds, (calls, _)) = (began.elapsed().as_secs_f64(), take_usage(server));
        let asked = f64::from(nodes * rate * SPELL_SECONDS);
        let [asked, granted, calls] = [asked, granted.into(), calls].map(|count| count / seconds);
        println!(
            "{policy:<38}{nodes:>6}{asked:>10.0}{granted:>11.0}{calls:>9.0}{:>16.0}",
            asked / calls
        );
    }
}

const SPELL_SECONDS: u32 = 2;

/// Makes `rate` calls a second, in clumps of a timer's tick or of ten, and counts those granted.
async fn offer(limiter: ratesluice::redis::RedisLimiter, rate: u32) -> u32 {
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
