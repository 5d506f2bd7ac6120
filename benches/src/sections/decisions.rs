//! One limiter, one decision.

use std::hint::black_box;
use std::time::{Duration, Instant};

use ratesluice::{Algorithm, Clock, Rate, ShardedBucket, ShardedWindow};

use crate::harness::Target::{self, Faster};
use crate::harness::{Case, Layout, Path, Side, Subject, Table};
use crate::peers;
use crate::policies::{self, label};

const THREADS: &[usize] = &[1, 2, 8];
const PATHS: [(Path, &str); 2] = [(Path::Admit, "admit"), (Path::Deny, "deny")];
const TICK: Duration = Duration::from_millis(1);
const NO_SLOWER: &[Target] = &[Target::NO_SLOWER; 2];

pub fn throughput() -> Vec<Table> {
    let mut cases = Vec::new();
    let mut coarse = Vec::new();
    for (path, answer) in PATHS {
        let governor = || match path {
            Path::Admit => peers::governor(path).targets(&[Faster(6.0), Faster(20.0)]),
            _ => peers::governor(path),
        };
        let name = format!("`ShardedBucket`, {answer}");
        cases.push(Case::new(name, THREADS, [sharded(path), governor()]));
        let name = format!("`ShardedWindow`, {answer}");
        cases.push(Case::new(name, THREADS, [sharded_window(path), governor()]));
        for algorithm in Algorithm::ALL {
            let name = format!("{}, {answer}", label(algorithm));
            cases.push(Case::new(&name, THREADS, contest(algorithm, path)));
            if algorithm != Algorithm::SlidingLog {
                coarse.push(Case::new(name, &[1, 2], coarse_contest(algorithm, path)));
            }
        }
    }
    vec![
        Table {
            title: "Clock reads",
            caption: "The floor under a decision. Ours is `Clock::system`.",
            layout: Layout::Ratios,
            budget: Duration::from_millis(200),
            cases: vec![clock_reads()],
        },
        Table {
            title: "System clock",
            caption: "Wall time per call, over the calls of all threads on one limiter. \
                      The leaky bucket admits by `reserve`; all else is `try_acquire(1)`.",
            layout: Layout::Ratios,
            budget: Duration::from_secs(6),
            cases,
        },
        Table {
            title: "Coarse clock",
            caption: "Both clocks tick each millisecond.",
            layout: Layout::Ratios,
            budget: Duration::from_secs(2),
            cases: coarse,
        },
    ]
}

pub fn latency() -> Vec<Table> {
    let no_worse = [Target::NO_SLOWER; 8];
    let mut cases = Vec::new();
    for (path, answer) in PATHS {
        let sides = [sharded(path), peers::governor(path).targets(&no_worse)];
        cases.push(Case::new(format!("`ShardedBucket`, {answer}"), &[2, 8], sides));
        for algorithm in Algorithm::ALL {
            let rival = match peers::mutex::sides(algorithm, path) {
                Some([mutex, _]) if algorithm == Algorithm::SlidingLog => mutex,
                _ => peers::governor(path).targets(&no_worse),
            };
            let name = format!("{}, {answer}", label(algorithm));
            let sides = [ours(algorithm, path, Clock::system), rival];
            cases.push(Case::new(name, &[2, 8], sides));
        }
    }
    let nothing = Side::new("none", || Subject::new(Path::Admit, (), |(), _| true));
    cases.push(Case::new("the stopwatch alone", &[2], [nothing]));
    vec![Table {
        title: "Latency under contention",
        caption: "Each call is timed with `Instant`, whose own cost is included.",
        layout: Layout::Percentiles,
        budget: Duration::from_secs(12),
        cases,
    }]
}

/// Ours on the system clock, then its peers with their targets.
fn contest(algorithm: Algorithm, path: Path) -> Vec<Side> {
    let mut sides = vec![ours(algorithm, path, Clock::system)];
    if algorithm != Algorithm::SlidingLog {
        sides.push(peers::governor(path).targets(NO_SLOWER));
    }
    if algorithm == Algorithm::TokenBucket {
        sides.push(peers::ratelimit(path));
    }
    if let Some([on_instant, on_our_clock]) = peers::mutex::sides(algorithm, path) {
        let targets = match (algorithm, path) {
            (Algorithm::TokenBucket, Path::Admit) => &[Faster(4.0), Faster(6.0)],
            (Algorithm::SlidingWindow, Path::Admit) => &[Faster(3.0), Faster(5.0)],
            (Algorithm::SlidingLog, _) => NO_SLOWER,
            _ => &[],
        };
        sides.extend([on_instant.targets(targets), on_our_clock]);
    }
    sides
}

fn coarse_contest(algorithm: Algorithm, path: Path) -> [Side; 2] {
    let targets: &[Target] = match path {
        Path::Deny => &[Faster(1.5); 2],
        _ => &[],
    };
    [
        ours(algorithm, path, || Clock::coarse(TICK)),
        peers::governor_upkeep(path, TICK).targets(targets),
    ]
}

pub fn ours(algorithm: Algorithm, path: Path, clock: fn() -> Clock) -> Side {
    Side::new("ratesluice", move || {
        let policy = policies::for_path(algorithm, path);
        let limiter = policies::limiter(policy, clock());
        if path == Path::Deny {
            limiter.try_acquire(policy.limit()).expect("a first call");
        }
        // A leaky bucket's `try_acquire` is refused whenever two calls read the same time.
        if (algorithm, path) == (Algorithm::LeakyBucket, Path::Admit) {
            return Subject::new(path, limiter, |limiter, _| {
                limiter.reserve(1, Duration::MAX).is_ok()
            });
        }
        Subject::new(path, limiter, |limiter, _| limiter.try_acquire(1).is_ok())
    })
}

fn sharded(path: Path) -> Side {
    Side::new("ratesluice", move || {
        let policy = policies::for_path(Algorithm::TokenBucket, path);
        let bucket = ShardedBucket::new(policy.rate(), policy.limit());
        while path == Path::Deny && bucket.try_acquire(1).is_ok() {}
        Subject::new(path, bucket, |bucket, _| bucket.try_acquire(1).is_ok())
    })
}

fn sharded_window(path: Path) -> Side {
    Side::new("ratesluice", move || {
        // Two threads can ask for more in a second than a window can count.
        let roomy = Rate::new(policies::MAX_COUNT, Duration::from_millis(100));
        let tight = policies::tight(Algorithm::SlidingWindow).rate();
        let window = ShardedWindow::new(if path == Path::Deny { tight } else { roomy });
        while path == Path::Deny && window.try_acquire(1).is_ok() {}
        Subject::new(path, window, |window, _| window.try_acquire(1).is_ok())
    })
}

fn clock_reads() -> Case {
    fn reading<C: Sync + 'static, T>(
        name: &str,
        clock: fn() -> C,
        read: impl Fn(&C) -> T + Copy + Sync + 'static,
    ) -> Side {
        Side::new(name, move || {
            Subject::new(Path::Admit, clock(), move |clock, _| {
                black_box(read(clock));
                true
            })
        })
    }
    use governor::clock::{Clock as _, DefaultClock};
    let sides = [
        reading("ratesluice", Clock::system, Clock::now),
        reading("governor's clock", DefaultClock::default, DefaultClock::now),
        reading("`Instant`", || (), |()| Instant::now()),
        reading("`Clock::coarse`", || Clock::coarse(TICK), Clock::now),
    ];
    Case::new("read the time", &[1], sides)
}
