//! The script and the in-process `Limiter` give the same answers to the same random calls.

use std::time::{Duration, SystemTime};

use fastrand::Rng;
use ratesluice::redis::{AcquireError, RedisGrant, RedisLimiter, RedisReservation};
use ratesluice::{Denied, Limiter, ManualClock, OwnedGrant, OwnedReservation, Policy};
use redis::Commands;

use crate::rig::{Rig, ZERO, answer};
use crate::server::connect;

pub const MICROSECOND: Duration = Duration::from_micros(1);

/// One limit in both stores, on one clock.
struct Twins<'a> {
    rig: &'a Rig,
    server: redis::Connection,
    keys: [String; 2],
    /// The script's time when `clock` is zero: a whole number of periods, so that windows line up.
    zero: Duration,
    clock: ManualClock,
    here: Limiter,
    there: RedisLimiter,
    grants: Vec<(OwnedGrant, RedisGrant<'static>)>,
    turns: Vec<(OwnedReservation, RedisReservation)>,
    /// The last wait that was quoted. Its end is where rounding shows.
    quoted: Duration,
    credited: bool,
    story: Vec<String>,
}

impl<'a> Twins<'a> {
    fn new(rig: &'a Rig, policy: Policy, seed: u64) -> Twins<'a> {
        let period = policy.rate().period().as_micros();
        let zero = Duration::from_micros(ZERO.as_micros().next_multiple_of(period) as u64);
        let (name, clock) =
            (format!("{policy} seed {seed}"), ManualClock::at(SystemTime::UNIX_EPOCH + zero));
        Twins {
            rig,
            server: connect(rig.server.port).unwrap(),
            keys: [format!("ratesluice:{{{name}}}"), format!("ratesluice:{{{name}}}:log")],
            zero,
            here: Limiter::builder(policy).clock(&clock).build().unwrap(),
            there: rig.store.limiter(&name, policy).build().unwrap(),
            clock,
            grants: Vec::new(),
            turns: Vec::new(),
            quoted: Duration::ZERO,
            credited: false,
            story: vec![name],
        }
    }

    /// Moves both clocks, and drops the keys that the server would have.
    fn advance(&mut self, by: Duration) {
        self.clock.advance(Duration::from_micros(by.as_micros() as u64));
        let now = self.zero + self.clock.now();
        self.story.push(format!("at {:?}", self.clock.now()));
        self.rig.proxy.controls().time = Some(now);
        expire(&mut self.server, &self.keys, now);
    }

    #[track_caller]
    fn check(&self, holds: bool, here: impl std::fmt::Debug, there: impl std::fmt::Debug) {
        assert!(holds, "{}\nin process: {here:?}\nin Redis: {there:?}", self.story.join("\n"));
    }

    /// Each rounds up, one to the nanosecond and one to the microsecond.
    #[track_caller]
    fn check_wait(&self, here: Duration, there: Duration) {
        let earliest = here.saturating_sub(Duration::from_nanos(1));
        self.check((earliest..=here.saturating_add(MICROSECOND)).contains(&there), here, there);
    }

    #[track_caller]
    fn both<A, B>(
        &mut self,
        here: Result<A, Denied>,
        there: Result<B, AcquireError>,
    ) -> Option<(A, B)> {
        match (here, answer(there)) {
            (Ok(here), Ok(there)) => return Some((here, there)),
            (Err(here), Err(there)) => {
                self.check(here.reason() == there.reason(), here, there);
                let wait = |denied: Denied| denied.retry_after().unwrap_or(Duration::MAX);
                self.check_wait(wait(here), wait(there));
                self.quoted = there.retry_after().unwrap_or_default();
            }
            (here, there) => self.check(false, here.err(), there.err()),
        }
        None
    }

    async fn step(&mut self, rng: &mut Rng) {
        let policy = self.here.policy();
        let limit = policy.limit();
        let cost = [1, 1, rng.u64(..=limit / 4 + 1), rng.u64(..=limit + 1)][rng.usize(..4)];
        let refill = policy
            .rate()
            .period()
            .mul_f64(limit.max(1) as f64 / policy.rate().count().max(1) as f64);
        let span =
            Duration::from_micros(refill.mul_f64(1.5 * rng.f64().powi(3)).as_micros() as u64);
        let verb = rng.u8(..100);
        self.story.push(format!("verb {verb}, cost {cost}, span {span:?}"));
        match verb {
            0..25 => {
                let here = self.here.try_acquire(cost).map(|grant| grant.into_owned());
                let there = self.there.try_acquire(cost).await.map(RedisGrant::into_owned);
                let grants = self.both(here, there);
                self.grants.extend(grants);
            }
            25..30 => {
                let range = cost / 2..=rng.u64(..=2 * limit);
                let here =
                    self.here.try_acquire_some(range.clone()).map(|grant| grant.into_owned());
                if let Some((here, there)) =
                    self.both(here, self.there.try_acquire_some(range).await)
                {
                    self.check(here.cost() == there.cost(), &here, &there);
                    self.grants.push((here, there));
                }
            }
            30..42 => {
                let here = self.here.reserve(cost, 2 * span).map(|turn| turn.into_owned());
                if let Some((here, there)) =
                    self.both(here, self.there.reserve(cost, 2 * span).await)
                {
                    self.check_wait(here.delay(), there.delay());
                    self.turns.push((here, there));
                }
            }
            42..47 => {
                self.both(self.here.peek(cost), self.there.peek(cost).await);
            }
            47..57 => {
                if let Some((here, there)) = one_of_the_last(&mut self.grants, rng) {
                    let actual = [0, here.cost() / 2, here.cost() + cost][rng.usize(..3)];
                    self.story.push(format!("settle {} to {actual}", here.cost()));
                    self.credited |= actual < here.cost();
                    here.settle(actual);
                    there.settle(actual).await.unwrap();
                }
            }
            57..64 => match one_of_the_last(&mut self.turns, rng) {
                Some((here, there)) if verb < 62 => {
                    self.story.push(format!("cancel {} after {:?}", here.cost(), here.delay()));
                    here.cancel();
                    there.cancel().await.unwrap();
                }
                turns => self
                    .grants
                    .extend(turns.map(|(here, there)| (here.into_grant(), there.into_grant()))),
            },
            64..66 => {
                self.here.pause(span);
                self.there.pause(span).await.unwrap();
            }
            66 => {
                self.here.reset();
                self.there.reset().await.unwrap();
                // No two scripts run in the same microsecond.
                self.advance(MICROSECOND);
            }
            67..72 => self.advance(self.quoted),
            72..75 => self.advance(self.quoted.saturating_sub(MICROSECOND)),
            _ => self.advance(span),
        }
    }

    async fn check_state(&mut self) {
        let (here, there) = (self.here.status(), self.there.status().await.unwrap());
        self.check(
            (here.limit(), here.remaining()) == (there.limit(), there.remaining()),
            here,
            there,
        );
        self.check_wait(here.reset_after(), there.reset_after());
        // A credit can empty a bucket before a reserved turn. The key is then gone from Redis, and
        // cancelling that turn takes nothing off later calls, as it would in process.
        if here.reset_after().is_zero() && std::mem::take(&mut self.credited) {
            self.turns.clear();
        }

        let [state, log]: [i64; 2] =
            self.keys.each_ref().map(|key| self.server.pexpire_time(key).unwrap());
        let millis = |wait: Duration| {
            (self.zero + self.clock.now() + wait).as_micros().div_ceil(1000) as i64
        };
        let on_time = match there.reset_after() {
            Duration::MAX => state == -1,
            Duration::ZERO => state != -1 && state <= millis(Duration::ZERO),
            wait => state == millis(wait),
        };
        self.check(on_time && log != -1, here, (state, log));
    }
}

pub fn one_of_the_last<T>(items: &mut Vec<T>, rng: &mut Rng) -> Option<T> {
    let last = items.len().checked_sub(1)?;
    Some(items.remove(last.saturating_sub(rng.usize(..4))))
}

/// Drops those of `keys` that the server would have, were its clock at `now`.
pub fn expire(server: &mut redis::Connection, keys: &[String], now: Duration) {
    for key in keys {
        if (0..now.as_millis() as i64).contains(&server.pexpire_time(key).unwrap()) {
            let () = server.del(key).unwrap();
        }
    }
}

/// `SEEDS` asks for a longer run.
pub fn seeds() -> u64 {
    std::env::var("SEEDS").map_or(3, |seeds| seeds.parse().unwrap())
}

async fn agree(policies: &[&str]) {
    let rig = Rig::live();
    for policy in policies {
        for seed in 0..seeds() {
            let (mut twins, mut rng) =
                (Twins::new(&rig, policy.parse().unwrap(), seed), Rng::with_seed(seed));
            twins.advance(Duration::ZERO);
            for _ in 0..300 {
                twins.step(&mut rng).await;
                twins.check_state().await;
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn token_buckets_agree() {
    agree(&[
        "token-bucket 3/s burst 5",
        "token-bucket 400000/min burst 100000",
        "token-bucket 1000003/day burst 1000003",
        "token-bucket 1000000000/s burst 1000000000",
        "token-bucket 12500000000/s burst 1000000000000000",
        "token-bucket 1/day burst 3",
        "token-bucket 0/s burst 20",
        "token-bucket 5/s burst 0",
    ])
    .await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn leaky_buckets_agree() {
    agree(&[
        "leaky-bucket 7/s capacity 5",
        "leaky-bucket 999983/day capacity 400000",
        "leaky-bucket 3000000/s capacity 50",
    ])
    .await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn sliding_windows_agree() {
    agree(&[
        "30/min",
        "10/s",
        "sliding-window 9/1ms slots 7",
        "sliding-window 5/10s slots 1",
        "sliding-window 1000000/day slots 3600",
        "0/s",
    ])
    .await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn sliding_logs_agree() {
    agree(&["sliding-log 10/s", "sliding-log 1000000/day", "sliding-log 4294967295/min"]).await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn weighted_windows_agree() {
    agree(&[
        "weighted-window 10/s",
        "weighted-window 1000000/day",
        "weighted-window 1000000000/7day",
    ])
    .await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn fixed_windows_agree() {
    agree(&["fixed-window 10/s", "fixed-window 1000000/day", "fixed-window 1000000000/s"]).await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn calendar_windows_agree() {
    agree(&[
        "10/month",
        "1000/month offset -330min",
        "fixed-window 5/week",
        "fixed-window 20/day offset 8h",
    ])
    .await;
}
