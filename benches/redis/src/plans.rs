//! A plan of three limits beside one limit, with one call in flight.

use std::time::Instant;

use futures_util::future::join_all;
use ratesluice::Plan;
use ratesluice::redis::RedisStore;

use crate::{Server, median};

const ROUNDS: u64 = 11;
const CALLS: u64 = 1_000;
const IN_FLIGHT: u64 = 256;

/// Roomy enough to admit every call.
const PLAN: &str = "token-bucket 1/min burst 1000000 and 1000000/h and 1000000/month";

/// Microseconds per call, over customers that differ from round to round.
async fn time(round: u64, customers: u64, decide: impl AsyncFn(u64) -> bool) -> f64 {
    let began = Instant::now();
    for call in round * CALLS..(round + 1) * CALLS {
        assert!(decide(call * 7_919 % customers).await);
    }
    began.elapsed().as_secs_f64() * 1e6 / CALLS as f64
}

pub async fn run(server: &Server, customers: u64) {
    let (store, plan) = (RedisStore::open(&server.url()).unwrap(), PLAN.parse::<Plan>().unwrap());
    let quotas = store.quotas("plan").build().unwrap();
    let users = store.limiter("one", plan.policies()[0]).build_keyed().unwrap();
    let three = async |key: u64| quotas.key(&key, &plan).try_acquire(1).await.is_ok();
    let one = async |key: u64| users.key(&key).try_acquire(1).await.is_ok();

    let store_some = async |first| {
        for key in (first..customers).step_by(IN_FLIGHT as usize) {
            assert!(three(key).await);
        }
    };
    join_all((0..IN_FLIGHT).map(store_some)).await;

    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        rounds.push([time(round, customers, one).await, time(round, customers, three).await]);
    }
    let [one, three] = [0, 1].map(|at| median(rounds.iter().map(|round| round[at]).collect()));
    let ratio = median(rounds.iter().map(|[one, three]| three / one).collect());
    println!("{customers} customers: one limit {one:.1} µs, a plan {three:.1} µs, {ratio:.2}×");
}
