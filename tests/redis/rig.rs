//! A server, a proxy and a store, with the script's clock in the test's hands.

use std::fmt::Debug;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ratesluice::Denied;
use ratesluice::redis::{AcquireError, RedisBuilder, RedisLimiter, RedisStore, StoreError};

use crate::proxy::Proxy;
use crate::server::Server;

/// Midnight on 1 January 2100: keys that are set to expire after it outlast the test.
pub const ZERO: Duration = Duration::from_secs(4_102_444_800);

/// Longer than any stall of a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Rig {
    pub server: Server,
    pub proxy: Proxy,
    pub store: RedisStore,
}

impl Rig {
    /// On the server's own clock.
    pub fn live() -> Rig {
        let server = Server::start();
        let proxy = Proxy::to(server.port);
        Rig { store: open(&proxy.url()), server, proxy }
    }

    /// On a clock that stands at [`ZERO`].
    pub fn frozen() -> Rig {
        let rig = Rig::live();
        rig.at(Duration::ZERO);
        rig
    }

    pub fn at(&self, since_zero: Duration) {
        self.proxy.controls().time = Some(ZERO + since_zero);
    }

    pub fn calls(&self) -> usize {
        self.proxy.controls().calls
    }

    pub fn builder(&self, name: &str, policy: &str) -> RedisBuilder {
        self.store.limiter(name, policy.parse().unwrap())
    }

    /// Each of these shares nothing in process with the others, as if it ran on another machine.
    pub fn limiter(&self, name: &str, policy: &str) -> RedisLimiter {
        self.builder(name, policy).build().unwrap()
    }
}

pub fn open(url: &str) -> RedisStore {
    RedisStore::open(url).unwrap().timeout(PATIENCE)
}

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The policy's answer, from a store that must not fail.
#[track_caller]
pub fn answer<T>(result: Result<T, AcquireError>) -> Result<T, Denied> {
    result.map_err(|error| match error {
        AcquireError::Denied(denied) => denied,
        AcquireError::Store(failure) => panic!("{failure}"),
    })
}

#[track_caller]
pub fn denial<T: Debug>(result: Result<T, AcquireError>) -> Denied {
    answer(result).unwrap_err()
}

#[track_caller]
pub fn failure<T: Debug>(result: Result<T, AcquireError>) -> StoreError {
    match result {
        Err(AcquireError::Store(failure)) => failure,
        other => panic!("the store answered: {other:?}"),
    }
}

pub fn five_a_day(store: &RedisStore) -> RedisBuilder {
    store.limiter("api", "5/day".parse().unwrap())
}

pub async fn recovers(limiter: &RedisLimiter) {
    eventually("it reconnects", async || limiter.status().await.is_ok()).await;
}

/// Waits until `replica` has all that `primary` has.
pub async fn caught_up(primary: &Server, replica: &Server) {
    let offset = |server: &Server| {
        server.query::<redis::InfoDict>(("INFO", "replication")).get::<u64>("master_repl_offset")
    };
    let is_linked = || replica.query::<String>("INFO").contains("master_link_status:up");
    eventually("it catches up", async || is_linked() && offset(replica) == offset(primary)).await;
}

/// Runs the calling test again, alone in a new process, where [`role`] gives `text`.
pub fn this_test_again(text: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let test = std::thread::current().name().unwrap().to_owned();
    command.args([&test, "--exact", "--include-ignored", "--nocapture"]);
    command.env("TEST_ROLE", text).stdout(Stdio::piped());
    command
}

pub fn role() -> Option<String> {
    std::env::var("TEST_ROLE").ok()
}

/// How many of so many calls pass.
pub async fn passes(limiter: &RedisLimiter, calls: usize) -> usize {
    let mut passed = 0;
    for _ in 0..calls {
        passed += usize::from(answer(limiter.try_acquire(1).await).is_ok());
    }
    passed
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "timed out until {what}");
        tokio::time::sleep(ms(5)).await;
    }
}
