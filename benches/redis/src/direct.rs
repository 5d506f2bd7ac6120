//! Admitted decisions over 100 keys, one round trip each. The contenders take turns in every round.

use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use ratesluice::redis::RedisStore;
use redis::aio::{ConnectionManager, MultiplexedConnection};
use redis::{Cmd, Value};
use trypema::redis::{RedisKey, RedisRateLimiterProvider};
use trypema::{RateLimit, RateLimitDecision, RateLimiterBuilder, WindowSize};

use crate::{Server, median, take_usage};

const ROUNDS: usize = 11;
const KEYS: usize = 100;
const IN_FLIGHT: usize = 64;

/// Roomy enough to admit every call, and slow enough that every key stays stored.
const POLICIES: [&str; 6] = [
    "token-bucket 1/min burst 1000000",
    "leaky-bucket 1/s capacity 1000000",
    "sliding-window 1000000/min",
    "sliding-log 1000000/min",
    "weighted-window 1000000/min",
    "fixed-window 1000000/min",
];

struct Contender {
    name: &'static str,
    calls: usize,
    /// Whether the call was admitted.
    decide: Box<dyn Fn(String) -> LocalBoxFuture<'static, bool>>,
}

impl Contender {
    fn new<F>(name: &'static str, decide: impl Fn(String) -> F + 'static) -> Contender
    where
        F: Future<Output = bool> + 'static,
    {
        Contender {
            name,
            calls: 40 * IN_FLIGHT,
            decide: Box::new(move |key| decide(key).boxed_local()),
        }
    }

    /// Microseconds per call: of the wall clock, and of the server's CPU.
    async fn time(&self, server: &Server, in_flight: usize) -> [f64; 2] {
        let (_, cpu_before) = take_usage(server);
        let began = Instant::now();
        let caller = async |first| {
            for call in (first..self.calls).step_by(in_flight) {
                assert!(
                    (self.decide)(format!("user{}", call % KEYS)).await,
                    "{} refused",
                    self.name
                );
            }
        };
        join_all((0..in_flight).map(caller)).await;
        let elapsed = began.elapsed().as_secs_f64() * 1e6;
        let (scripts, cpu) = take_usage(server);
        assert!(scripts >= self.calls as f64, "{} skipped Redis", self.name);
        [elapsed, cpu - cpu_before].map(|total| total / self.calls as f64)
    }
}

fn ours(store: &RedisStore, policy: &'static str) -> Contender {
    let name = policy.split(' ').next().unwrap();
    let users = store.limiter(name, policy.parse().unwrap()).build_keyed().unwrap();
    Contender::new(name, move |key| {
        let user = users.key(&key);
        // A leaky bucket admits a second call only by queueing it.
        async move { user.reserve(1, std::time::Duration::MAX).await.is_ok() }
    })
}

/// Sends an `EVALSHA` of one key again and again.
fn replay(
    name: &'static str,
    connection: &MultiplexedConnection,
    words: Vec<String>,
    admits: fn(Value) -> bool,
) -> Contender {
    let connection = connection.clone();
    Contender::new(name, move |key| {
        let (mut command, mut connection) = (Cmd::new(), connection.clone());
        command.arg(&words[..3]).arg(key).arg(&words[4..]);
        async move { admits(command.query_async(&mut connection).await.unwrap()) }
    })
}

async fn trypema(server: &Server) -> Contender {
    let connection =
        ConnectionManager::new(redis::Client::open(server.url()).unwrap()).await.unwrap();
    let window = WindowSize::minutes_or_panic(1);
    let provider =
        RedisRateLimiterProvider::builder(connection).window_size(window).build().unwrap();
    Contender::new("trypema", move |key| {
        let (provider, key) = (provider.clone(), RedisKey::try_from(key).unwrap());
        let rate = RateLimit::per_minute(1e6).unwrap();
        async move {
            matches!(provider.absolute().inc(&key, &rate, 1).await, Ok(RateLimitDecision::Allowed))
        }
    })
}

/// The crate blocks, and connects anew for each call. Its script alone, caught from the slow log
/// and sent on a kept connection, is the harder peer.
fn redis_rate(server: &Server, connection: &MultiplexedConnection) -> [Contender; 2] {
    let limiter = redis_rate::Limiter::new(redis_rate_client::Client::open(server.url()).unwrap());
    let allows = move |key: &str| {
        !limiter.allow(key, &redis_rate::Limit::new(1, 1_000_000, 60)).unwrap().limited
    };

    server.run(("CONFIG", "SET", "slowlog-log-slower-than", 0));
    allows("caught");
    server.run(("CONFIG", "SET", "slowlog-log-slower-than", -1));
    let log: Vec<(u64, u64, u64, Vec<String>, String, String)> =
        server.query(("SLOWLOG", "GET", 50));
    let words = log.into_iter().map(|entry| entry.3).find(|words| words[0] == "EVALSHA").unwrap();
    let admits = |reply: Value| reply.as_sequence().unwrap()[0] == Value::Nil;

    let whole = Contender::new("redis-rate", move |key| std::future::ready(allows(&key)));
    [
        Contender { calls: 4 * IN_FLIGHT, ..whole },
        replay("redis-rate's script", connection, words, admits),
    ]
}

pub async fn run(server: &Server) {
    let connection = redis::Client::open(server.url())
        .unwrap()
        .get_multiplexed_async_connection()
        .await
        .unwrap();
    let empty = vec![
        "EVALSHA".into(),
        server.query(("SCRIPT", "LOAD", "return")),
        "1".into(),
        "key".into(),
    ];
    let store = RedisStore::open(&server.url()).unwrap();

    let mut contenders =
        vec![replay("empty script", &connection, empty, |reply| reply == Value::Nil)];
    contenders.push(trypema(server).await);
    contenders.extend(redis_rate(server, &connection));
    contenders.extend(POLICIES.map(|policy| ours(&store, policy)));

    for in_flight in [1, IN_FLIGHT] {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let mut round = Vec::new();
            for contender in &contenders {
                round.push(contender.time(server, in_flight).await);
            }
            rounds.push(round);
        }
        println!(
            "\n{:<22}{:>9}{:>14}{:>9}{:>11}",
            format!("{in_flight} in flight"),
            "µs/call",
            "server CPU µs",
            "× empty",
            "× trypema"
        );
        for (at, contender) in contenders.iter().enumerate() {
            let [wall, cpu] =
                [0, 1].map(|column| median(rounds.iter().map(|round| round[at][column]).collect()));
            let [empty, peer] = [0, 1].map(|base| {
                median(rounds.iter().map(|round| round[at][0] / round[base][0]).collect())
            });
            println!("{:<22}{wall:>9.1}{cpu:>14.1}{empty:>9.2}{peer:>11.2}", contender.name);
        }
    }
}
