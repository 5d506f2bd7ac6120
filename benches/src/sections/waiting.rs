//! Calls that may wait, and stacks. Tasks run on one tokio thread, so they arrive in a known order.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use futures_util::FutureExt;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use rand::prelude::*;
use ratesluice::{Algorithm, Clock, Limiter, Policy, Rate};
use tokio::runtime::{self, Runtime};

use super::decisions;
use crate::harness::{Case, Layout, Path, Report, Side, Subject, Table, Target};
use crate::harness::{grouped, heap, verdict};
use crate::peers::{self, nonzero};
use crate::policies;

pub fn tables() -> Vec<Table> {
    let stack = Side::new("ratesluice", || {
        let pair = [(); 2].map(|()| Limiter::new(policies::roomy(Algorithm::TokenBucket)));
        Subject::new(Path::Admit, pair, |[first, second], _| {
            ratesluice::try_acquire_all([first.claim(1), second.claim(1)]).is_ok()
        })
    });
    let mut single = decisions::ours(Algorithm::TokenBucket, Path::Admit, Clock::system);
    single.name = "one `try_acquire`".to_owned();
    let stack_sides = [stack, single.targets(&[Target::Within(2.5)])];
    let without_a_wait = Table {
        title: "Without a wait",
        caption: "Token buckets with room. Each future is polled once, and is ready.",
        layout: Layout::Ratios,
        budget: Duration::from_secs(1),
        cases: vec![
            Case::new("`acquire`", &[1], ready_futures()),
            Case::new("`try_acquire_all` of two", &[1], stack_sides),
        ],
    };
    let behind_a_queue = Table {
        title: "Behind a queue",
        caption: "A call that does not wait, refused while others do. governor keeps no queue.",
        layout: Layout::Ratios,
        budget: Duration::from_secs(1),
        cases: [1, 1_000, 100_000].map(refusals_behind).into(),
    };
    vec![without_a_wait, behind_a_queue]
}

fn refusals_behind(waiters: usize) -> Case {
    let ours = Side::new("ratesluice", move || {
        let limiter = Limiter::new(Policy::token_bucket(Rate::per_hour(6), 1));
        limiter.try_acquire(1).expect("a first call");
        let runtime = runtime();
        let join = |limiter: Limiter| {
            let _context = runtime.enter();
            let mut waiter = Box::pin(async move { limiter.acquire(1).await.is_ok() });
            assert!(waiter.as_mut().now_or_never().is_none(), "a waiter was served");
            waiter
        };
        let queue = Mutex::new(Vec::from_iter((0..waiters).map(|_| join(limiter.clone()))));
        Subject::new(Path::Deny, (limiter, queue, runtime), |(limiter, ..), _| {
            limiter.try_acquire(1).is_ok()
        })
    });
    Case::new(format!("{} waiting", grouped(waiters)), &[1], [ours, peers::governor(Path::Deny)])
}

fn ready_futures() -> [Side; 3] {
    let ours = Side::new("ratesluice", || {
        let limiter = Limiter::new(policies::roomy(Algorithm::TokenBucket));
        Subject::new(Path::Admit, limiter, |limiter, _| acquires_at_once(limiter))
    });
    let governor = Side::new("governor's `until_ready`", || {
        let limiter = RateLimiter::direct(peers::quota(Path::Admit));
        Subject::new(Path::Admit, limiter, |limiter, _| {
            limiter.until_ready().now_or_never().is_some()
        })
    });
    let leaky_bucket = Side::new("leaky-bucket", || {
        let limiter = leaky_bucket::RateLimiter::builder().initial(1 << 40).build();
        Subject::new(Path::Admit, limiter, |limiter, _| {
            limiter.acquire_one().now_or_never().is_some()
        })
    });
    [ours, governor.targets(&[Target::NO_SLOWER]), leaky_bucket]
}

#[inline(always)]
fn acquires_at_once(limiter: &Limiter) -> bool {
    matches!(limiter.acquire(1).now_or_never(), Some(Ok(_)))
}

pub fn allocations(report: &mut Report) {
    report.table(
        "Allocations",
        "In 100,000 calls that need not wait. The target is none.",
        &["call", "allocations", "met"],
    );
    if report.wants("`acquire`") {
        let limiter = Limiter::new(policies::roomy(Algorithm::TokenBucket));
        let meter = heap::Meter::start();
        assert!((0..100_000).all(|_| acquires_at_once(&limiter)));
        let count = meter.allocations();
        report.row("`acquire`", &[grouped(count), verdict(Some(count == 0))]);
    }
}

/// A limiter with a burst of one.
enum Pacer {
    Ours(Limiter),
    Governor(DefaultDirectRateLimiter),
    LeakyBucket(leaky_bucket::RateLimiter),
}

/// Each limiter's name, and how to build it for a rate per second.
type Contender = (&'static str, fn(u32) -> Pacer);

const CONTENDERS: [Contender; 3] = [
    ("ratesluice", |rate| {
        let policy = Policy::token_bucket(Rate::per_second(rate.into()), 1);
        Pacer::Ours(Limiter::new(policy))
    }),
    ("governor", |rate| {
        let quota = Quota::per_second(nonzero(rate)).allow_burst(nonzero(1));
        Pacer::Governor(RateLimiter::direct(quota))
    }),
    ("leaky-bucket", |rate| {
        // Its interval cannot be shorter than a millisecond.
        let refill = rate.div_ceil(1000);
        let mut builder = leaky_bucket::RateLimiter::builder();
        builder.interval(Duration::from_secs(refill.into()) / rate);
        Pacer::LeakyBucket(builder.refill(refill as usize).max(1).initial(1).build())
    }),
];

impl Pacer {
    async fn wait(&self) {
        match self {
            Self::Ours(limiter) => assert!(limiter.acquire(1).await.is_ok()),
            Self::Governor(limiter) => limiter.until_ready().await,
            Self::LeakyBucket(limiter) => limiter.acquire_one().await,
        }
    }

    fn admits(&self) -> bool {
        self.wait().now_or_never().is_some()
    }

    /// Only ours is held to a target.
    fn verdict(&self, met: bool) -> String {
        verdict(matches!(self, Self::Ours(_)).then_some(met))
    }
}

fn runtime() -> Runtime {
    let built = runtime::Builder::new_current_thread().enable_time().build();
    built.expect("a runtime")
}

/// Prints the row that `measure` gives for each contender, on a runtime of its own.
fn each_contender(
    report: &mut Report,
    case: &str,
    measure: impl Fn(&Runtime, fn(u32) -> Pacer) -> Vec<String>,
) {
    for (limiter, build) in CONTENDERS {
        let name = format!("{limiter}{case}");
        if report.wants(&name) {
            let runtime = runtime();
            let _context = runtime.enter();
            report.row(&name, &measure(&runtime, build));
        }
    }
}

pub fn fairness(report: &mut Report) {
    const TASKS: u32 = 1000;
    const RATE: u32 = 500;
    report.table(
        "Fairness",
        "1,000 tasks each wait once at 500/s, burst 1. The target: in order, at most 4 polls each, \
         and a total time within 1% of the ideal 1.998 s.",
        &["limiter", "served after a later task", "mean polls", "most polls", "total s", "met"],
    );
    each_contender(report, "", |runtime, build| {
        let pacer = Arc::new(build(RATE));
        let served = Arc::new(Mutex::new(Vec::new()));
        let task = |arrival: u32| {
            let (pacer, served) = (Arc::clone(&pacer), Arc::clone(&served));
            tokio::spawn(async move {
                let mut polls = 0_usize;
                let mut wait = pin!(pacer.wait());
                poll_fn(|context| {
                    polls += 1;
                    wait.as_mut().poll(context)
                })
                .await;
                served.lock().unwrap().push((arrival, polls));
            })
        };
        let start = Instant::now();
        for task in (0..TASKS).map(task).collect::<Vec<_>>() {
            runtime.block_on(task).expect("a task that finishes");
        }
        let seconds = start.elapsed().as_secs_f64();

        let (mut latest, mut overtaken, mut all_polls, mut most_polls) = (0, 0, 0, 0);
        for &(arrival, polls) in served.lock().unwrap().iter() {
            overtaken += usize::from(arrival < latest);
            latest = latest.max(arrival);
            all_polls += polls;
            most_polls = most_polls.max(polls);
        }
        let error = seconds / (f64::from(TASKS - 1) / f64::from(RATE)) - 1.0;
        vec![
            grouped(overtaken),
            format!("{:.1}", all_polls as f64 / f64::from(TASKS)),
            grouped(most_polls),
            format!("{seconds:.3}"),
            pacer.verdict(overtaken == 0 && most_polls <= 4 && error.abs() <= 0.01),
        ]
    });
}

pub fn pacing(report: &mut Report) {
    const RATE: u32 = 100_000;
    report.table(
        "Pacing",
        "Tasks wait in a loop for a second, at 100,000/s and burst 1. The target: within 2% of the \
         rate, without spinning (taken as under a quarter of a core).",
        &["limiter", "grants per second", "CPU, % of a core", "met"],
    );
    for (tasks, case) in [(1, ", 1 task"), (1000, ", 1,000 tasks")] {
        each_contender(report, case, |runtime, build| {
            let pacer = Arc::new(build(RATE));
            let grants = Arc::new(AtomicUsize::new(0));
            let (start, cpu_start) = (Instant::now(), ProcessTime::now());
            let period = Duration::from_secs(1);
            for _ in 0..tasks {
                let (pacer, grants) = (Arc::clone(&pacer), Arc::clone(&grants));
                tokio::spawn(async move {
                    while start.elapsed() < period {
                        pacer.wait().await;
                        grants.fetch_add(1, Relaxed);
                    }
                });
            }
            runtime.block_on(tokio::time::sleep(period));
            let seconds = start.elapsed().as_secs_f64();
            let load = cpu_start.elapsed().as_secs_f64() / seconds;
            let rate = grants.load(Relaxed) as f64 / seconds;
            let error = rate / f64::from(RATE) - 1.0;
            vec![
                grouped(rate as usize),
                format!("{:.1}", 100.0 * load),
                pacer.verdict(error.abs() <= 0.02 && load < 0.25),
            ]
        });
    }
}

pub fn abandonment(report: &mut Report) {
    report.table(
        "Dropped waiters",
        "Nanoseconds per waiter, to join the queue and to be dropped in random order. The target: \
         linear time (taken as at most 3x per waiter for 10x as many), and a limiter that is open \
         as soon as it would have been without them.",
        &["limiter", "10,000 join", "10,000 drop", "100,000 join", "100,000 drop", "open", "met"],
    );
    each_contender(report, "", |_, build| {
        let pacer = build(1);
        assert!(pacer.admits());
        let reopens = Instant::now() + Duration::from_secs(1);
        let (few, many) = (join_and_drop(&pacer, 10_000), join_and_drop(&pacer, 100_000));
        thread::sleep(reopens.saturating_duration_since(Instant::now()));
        let open = pacer.admits();
        let linear = many.iter().sum::<usize>() <= 3 * few.iter().sum::<usize>();
        let mut cells: Vec<_> = few.into_iter().chain(many).map(grouped).collect();
        cells.extend([verdict(Some(open)), pacer.verdict(linear && open)]);
        cells
    });
}

fn join_and_drop(pacer: &Pacer, count: usize) -> [usize; 2] {
    let mut waiters: Vec<_> = (0..count).map(|_| Box::pin(pacer.wait())).collect();
    let start = Instant::now();
    for waiter in &mut waiters {
        assert!(waiter.now_or_never().is_none(), "a waiter was served");
    }
    let joining = start.elapsed();
    waiters.shuffle(&mut SmallRng::seed_from_u64(1));
    let start = Instant::now();
    drop(waiters);
    [joining, start.elapsed()].map(|time| time.as_nanos() as usize / count)
}
