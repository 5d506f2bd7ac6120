//! Many more threads than cores call every verb on the real clock, stall at random, park futures, change
//! policies and plans, and take snapshots. What they were granted must stay within each policy's bound,
//! no limit may be left shut, and memory must stay flat.
//!
//! It runs for about two seconds. `RATESLUICE_SOAK_SECONDS=30` makes it longer.

#![cfg(feature = "tokio")]

#[path = "common/bound.rs"]
mod bound;

use std::alloc::System;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use bound::Turn;
use fastrand::Rng;
use futures_util::future::{BoxFuture, FutureExt};
use ratesluice::{
    Algorithm, Clock, Denied, Grant, Keyed, Limiter, Plan, Policy, Quotas, Rate, ShardedBucket,
    acquire_all_blocking, try_acquire_all,
};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tokio::runtime::Runtime;

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const THREADS: u64 = 32;
const ROUND: Duration = Duration::from_millis(120);
const PERIOD: Duration = Duration::from_millis(10);
/// The highest count per `PERIOD` that a policy is given, and so the one whose bound must hold.
const COUNT: u64 = 60;
const MAX_WAIT: Duration = Duration::from_millis(4);
/// How far in the past a waiting call's turn may lie.
const MADE_UP: Duration = Duration::from_millis(2);
/// Reading the time is not ordered with the instructions around it.
const BLUR: Duration = Duration::from_micros(1);

const SHARDED: Policy = Policy::token_bucket(Rate::per_second(200_000), 4_096);
const SHARDED_COST: u64 = 50;

/// A bucket keeps its size: shrinking a burst forgives what was used above it, which no fixed bound
/// covers.
fn policy(algorithm: Algorithm, count: u64) -> Policy {
    let rate = Rate::new(count, PERIOD);
    match algorithm {
        Algorithm::TokenBucket => Policy::token_bucket(rate, 20),
        Algorithm::LeakyBucket => Policy::leaky_bucket(rate, 20),
        Algorithm::SlidingWindow => Policy::sliding_window_with_slots(rate, 7),
        Algorithm::SlidingLog => Policy::sliding_log(rate),
        Algorithm::WeightedWindow => Policy::weighted_window(rate),
        Algorithm::FixedWindow => Policy::fixed_window(rate),
    }
}

/// It never refills, so it counts all that an account was ever charged.
const METER: Policy = Policy::token_bucket(Rate::per_day(0), 1 << 40);
const CUSTOMER: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Limiter,
    Key(u64),
    Sharded,
    Account,
}

const WATCHED: [Cell; 5] =
    [Cell::Limiter, Cell::Key(0), Cell::Key(1), Cell::Sharded, Cell::Account];

struct Stores {
    algorithm: Algorithm,
    limiter: Limiter,
    keyed: Keyed<u64>,
    sharded: ShardedBucket,
    quotas: Quotas,
    /// The customer is on either, call by call.
    plans: [Plan; 2],
    /// What the customer has been granted.
    metered: AtomicU64,
}

impl Stores {
    fn new(algorithm: Algorithm) -> Stores {
        Stores {
            algorithm,
            limiter: Limiter::new(policy(algorithm, COUNT)),
            keyed: Keyed::builder(policy(algorithm, COUNT)).max_keys(64).build().unwrap(),
            sharded: ShardedBucket::new(SHARDED.rate(), SHARDED.limit()),
            quotas: Quotas::builder().max_keys(64).build().unwrap(),
            plans: [COUNT, COUNT / 2]
                .map(|count| Plan::new([policy(algorithm, count), METER]).unwrap()),
            metered: AtomicU64::new(0),
        }
    }

    fn check_a_snapshot(&self) {
        let (granted, mut snapshot) = (self.metered.load(SeqCst), Vec::new());
        self.quotas.save(&mut snapshot).unwrap();
        let restored = Quotas::builder().restore(&snapshot[..]).unwrap();
        let saved = restored.key(&CUSTOMER, &self.plans[0]).statuses()[1].used();
        assert!(saved >= granted, "{granted} was granted before a snapshot that holds {saved}");
    }

    /// However many futures are parked in their queues.
    fn check_that_none_is_shut(&self) {
        // Long enough for a busy machine.
        let patience = Duration::from_secs(10);
        let claims =
            [self.limiter.claim(1), self.keyed.key(&0).claim(1), self.keyed.key(&1).claim(1)];
        let is_open = |claim| {
            // A full table or leaky bucket refuses at once, for now.
            (0..1_000).any(|_| {
                acquire_all_blocking([claim], patience)
                    .inspect_err(|_| thread::sleep(PERIOD))
                    .is_ok()
            })
        };
        assert_eq!(claims.map(is_open), [true; 3], "{:?}", self.algorithm);
    }
}

/// One thread, and its record.
struct Caller<'a> {
    stores: &'a Stores,
    clock: Clock,
    rng: Rng,
    /// Credits loosen the bound, so only every other round gives any.
    gives_credit: bool,
    grants: Vec<(Cell, Turn)>,
    credits: Vec<(Cell, Turn)>,
    parked: Option<(Cell, BoxFuture<'a, Result<Grant<'a>, Denied>>)>,
}

/// Calls a verb at random on `$verbs`, which is a `Limiter` or a `Key`.
macro_rules! call_a_verb {
    ($caller:ident, $cell:expr, $verbs:expr) => {{
        let (cell, verbs, cost, start) = ($cell, $verbs, $caller.rng.u64(1..=5), $caller.now());
        match $caller.rng.u32(..4_000) {
            0 => verbs.pause(MAX_WAIT),
            1 if $caller.gives_credit && $caller.rng.u8(..20) == 0 => {
                verbs.reset();
                $caller.credits.push((cell, $caller.since(start, u64::MAX)));
            }
            2..10 => {
                $caller.keep(cell, start - MADE_UP, verbs.acquire_blocking(cost, MAX_WAIT).ok())
            }
            10..14 => $caller.keep(
                cell,
                start - MADE_UP,
                verbs.acquire_some_blocking(1..=cost, MAX_WAIT).ok(),
            ),
            14..100 => match verbs.reserve(cost, MAX_WAIT) {
                Ok(reservation) if $caller.rng.bool() => {
                    let booked = $caller.since(start, cost);
                    $caller.grants.push((
                        cell,
                        Turn { latest: booked.latest + reservation.delay(), ..booked },
                    ));
                }
                Ok(reservation) => {
                    $caller.maybe_stall();
                    reservation.cancel();
                }
                Err(_) => {}
            },
            100..400 => {
                let status = verbs.status();
                assert!(status.remaining() <= status.limit() && verbs.available() <= COUNT);
                assert_ne!(verbs.peek(cost).err().map(|denied| denied.retry_after()), Some(None));
            }
            400..1_000 => $caller.keep(cell, start, verbs.try_acquire_some(1..=cost).ok()),
            _ => $caller.keep(cell, start, verbs.try_acquire(cost).ok()),
        }
    }};
}

impl Caller<'_> {
    fn now(&self) -> Duration {
        self.clock.now() - BLUR
    }

    fn since(&self, start: Duration, cost: u64) -> Turn {
        Turn { earliest: start, latest: self.clock.now() + BLUR, cost }
    }

    fn maybe_stall(&mut self) {
        if self.rng.u8(..4) == 0 {
            thread::sleep(PERIOD.mul_f64(self.rng.f64().powi(4) * 3.0));
        }
    }

    /// Records a grant, and now and then settles it.
    fn keep(&mut self, cell: Cell, start: Duration, grant: Option<Grant<'_>>) {
        let Some(grant) = grant else { return };
        let cost = grant.cost();
        self.grants.push((cell, self.since(start, cost)));
        if self.rng.u8(..16) == 0 {
            self.maybe_stall();
            let (start, actual) =
                (self.now(), self.rng.u64(if self.gives_credit { 0 } else { cost }..=cost + 2));
            grant.settle(actual);
            self.credits.extend((actual < cost).then(|| (cell, self.since(start, cost - actual))));
        }
    }

    fn stack(&mut self, key: u64) {
        let Stores { limiter, keyed, .. } = self.stores;
        let (claims, start) = ([limiter.claim(1), keyed.key(&key).claim(2)], self.now());
        let (grants, start) = match self.rng.u8(..100) {
            0 => (acquire_all_blocking(claims, MAX_WAIT), start - MADE_UP),
            _ => (try_acquire_all(claims), start),
        };
        for (cell, grant) in
            [Cell::Limiter, Cell::Key(key)].into_iter().zip(grants.into_iter().flatten())
        {
            self.keep(cell, start, Some(grant));
        }
    }

    /// Polls a future once, and leaves it for as long as chance has it. No one listens to its waker.
    fn poll_or_park(&mut self, key: u64) {
        let (Stores { limiter, keyed, .. }, cost) = (self.stores, self.rng.u64(1..=5));
        let (cell, mut future) = match self.parked.take().filter(|_| self.rng.u8(..8) > 0) {
            Some(parked) => parked,
            None if self.rng.bool() => (Cell::Limiter, limiter.acquire(cost).boxed()),
            None => (Cell::Key(key), keyed.key(&key).acquire(cost).boxed()),
        };
        let start = self.now() - MADE_UP;
        match future.poll_unpin(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(grant) => self.keep(cell, start, grant.ok()),
            Poll::Pending => self.parked = Some((cell, future)),
        }
    }

    fn call_an_account(&mut self) {
        let Stores { quotas, plans, metered, .. } = self.stores;
        let (plan, cost) = (&plans[usize::from(self.rng.u8(..16) == 0)], self.rng.u64(1..=5));
        let (account, start) = (quotas.key(&CUSTOMER, plan), self.now());
        let (start, grant) = match self.rng.u32(..2_000) {
            0 => return account.pause(MAX_WAIT),
            1..4 => return self.stores.check_a_snapshot(),
            4..12 => (start - MADE_UP, account.acquire_blocking(cost, MAX_WAIT)),
            12..200 => {
                return drop(
                    quotas
                        .key(&self.rng.u64(1..), &policy(self.stores.algorithm, COUNT).into())
                        .try_acquire(1),
                );
            }
            200..600 => (start, account.try_acquire_some(1..=cost)),
            _ => (start, account.try_acquire(cost)),
        };
        if let Ok(grant) = grant {
            self.grants.push((Cell::Account, self.since(start, grant.cost())));
            metered.fetch_add(grant.cost(), SeqCst);
        }
    }

    fn change_a_policy(&mut self) {
        let Stores { algorithm, limiter, keyed, .. } = self.stores;
        let next = policy(*algorithm, COUNT - self.rng.choice([0, 0, 0, 1, COUNT / 2]).unwrap());
        match self.rng.u8(..4) {
            0 => limiter.set_policy(next).unwrap(),
            1 => keyed.set_policy(next).unwrap(),
            2 => keyed.key(&1).set_policy(next).unwrap(),
            _ => keyed.key(&1).clear_policy(),
        }
    }

    fn step(&mut self) {
        let (Stores { limiter, keyed, sharded, .. }, key) = (self.stores, self.rng.u64(..2));
        match self.rng.u32(..2_000) {
            0 => self.maybe_stall(),
            1 | 2 => self.change_a_policy(),
            // Strangers fill the table, so that the watched keys' room is wanted whenever they owe
            // nothing.
            3..40 => drop(keyed.key(&self.rng.u64(2..)).try_acquire(1)),
            40..200 => self.stack(key),
            200..400 => {
                let start = self.now();
                if sharded.try_acquire(SHARDED_COST).is_ok() {
                    self.grants.push((Cell::Sharded, self.since(start, SHARDED_COST)));
                }
            }
            400..402 => self.poll_or_park(key),
            402..700 => self.call_an_account(),
            700..1_200 => call_a_verb!(self, Cell::Limiter, limiter),
            _ => call_a_verb!(self, Cell::Key(key), keyed.key(&key)),
        }
    }
}

/// Runs one round and checks it. Gives the number of grants.
fn round(stores: &Stores, runtime: &Runtime, number: u64) -> usize {
    let run = |seed| {
        let _timers = runtime.enter();
        let (clock, rng) = (Clock::system(), Rng::with_seed(seed));
        let end = clock.now() + ROUND;
        let mut caller = Caller {
            stores,
            clock,
            rng,
            gives_credit: number % 2 == 1,
            grants: vec![],
            credits: vec![],
            parked: None,
        };
        while caller.now() < end {
            caller.step();
        }
        caller
    };
    let callers: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS)
            .map(|thread| scope.spawn(move || run(number * THREADS + thread)))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    stores.check_that_none_is_shut();
    for cell in WATCHED {
        let of_cell = |(whose, turn): &(Cell, Turn)| (*whose == cell).then_some(*turn);
        let grants: Vec<_> =
            callers.iter().flat_map(|caller| &caller.grants).filter_map(of_cell).collect();
        let credits: Vec<_> =
            callers.iter().flat_map(|caller| &caller.credits).filter_map(of_cell).collect();
        let loosest = if cell == Cell::Sharded { SHARDED } else { policy(stores.algorithm, COUNT) };
        assert_eq!(bound::check(loosest, &grants, &credits), Ok(()), "{cell:?}, round {number}");
    }
    callers.iter().map(|caller| caller.grants.len()).sum()
}

#[test]
fn bounds_hold_and_memory_stays_flat() {
    let seconds = std::env::var("RATESLUICE_SOAK_SECONDS")
        .map_or(0, |text| text.parse().expect("whole seconds"));
    let (all, runtime) = (Algorithm::ALL.map(Stores::new), Runtime::new().unwrap());
    let clock = Clock::system();
    // The clock starts at midnight, and a turn is reckoned back from the present.
    thread::sleep(PERIOD.saturating_sub(clock.now()));
    let end = clock.now() + Duration::from_secs(seconds);
    let cycle = |number| all.iter().map(|stores| round(stores, &runtime, number)).sum::<usize>();

    let mut grants = cycle(0);
    let since_warm = Region::new(HEAP);
    let mut most_growth = 0;
    for number in (1..).take_while(|number| *number == 1 || clock.now() < end) {
        grants += cycle(number);
        let heap = since_warm.change();
        most_growth = heap.bytes_allocated.saturating_sub(heap.bytes_deallocated).max(most_growth);
        // The tables free their old blocks in batches.
        assert!(most_growth < 1 << 20, "the heap grew by {most_growth} bytes in {number} cycles");
    }
    println!("{grants} grants checked; the heap grew by at most {most_growth} bytes");
    assert!(grants > 100, "only {grants} grants");
    assert!(all.iter().any(|stores| stores.metered.load(SeqCst) > 0), "no plan was ever passed");

    for Stores { limiter, .. } in &all {
        limiter.reset();
        assert!(limiter.try_acquire(1).is_ok(), "{} was left shut", limiter.policy());
    }
}
