//! A limiter for each key.

use std::hash::Hash;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use rand::prelude::*;
use rand_distr::Zipf;
use ratesluice::{Algorithm, Keyed, ManualClock, Reason};

use crate::harness::Target::Faster;
use crate::harness::{Case, Layout, Path, Report, Side, Subject, Table, grouped, heap, verdict};
use crate::peers::{self, nonzero};
use crate::policies::{self, OWING_BURST, OWING_COST, OWING_PER_SECOND, label};

pub(super) const THOUSAND: usize = 1_000;
const IN_CACHE: usize = 131_072;
pub(super) const MILLION: usize = 1_000_000;
const MINUTE: Duration = Duration::from_secs(60);
const THREADS: &[usize] = &[1, 2];

pub(super) trait Key: Hash + Eq + Clone + Send + Sync + 'static {
    const NAME: &str;
    fn numbered(number: usize) -> Self;
}

impl Key for u64 {
    const NAME: &str = "u64";
    fn numbered(number: usize) -> Self {
        number as u64
    }
}

impl Key for String {
    const NAME: &str = "string";
    fn numbered(number: usize) -> Self {
        format!("api-key-{number:024}")
    }
}

/// Who calls, and in what state they find their keys.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Traffic {
    /// Keys that owe, all equally often.
    Uniform,
    /// Keys that owe, the k-th with a weight of 1/k.
    Zipf,
    /// Keys that have spent their limit.
    Spent,
    /// Keys whose charge is paid off before they return.
    NeverOwing,
}

impl Traffic {
    fn path(self) -> Path {
        match self {
            Self::Spent => Path::Deny,
            _ => Path::Admit,
        }
    }

    /// The callers in order: too many for a branch predictor to learn, and a power of two.
    pub(super) fn callers<K: Key>(self, keys: usize) -> Vec<K> {
        let mut rng = SmallRng::seed_from_u64(1);
        let length = keys.next_power_of_two().max(1 << 16);
        let mut numbers: Vec<_> = (0..keys).cycle().take(length).collect();
        if self == Self::Zipf {
            let zipf = Zipf::new(keys as f64, 1.0).expect("a valid distribution");
            numbers.fill_with(|| zipf.sample(&mut rng) as usize - 1);
        }
        numbers.shuffle(&mut rng);
        numbers.into_iter().map(K::numbered).collect()
    }
}

/// Times `call` over the callers. They are read in sequence, so that, as in a request, the key is
/// in the cache and its state may not be.
pub(super) fn subject<L: Sync + 'static, K: Key>(
    path: Path,
    limiter: L,
    callers: Vec<K>,
    call: impl Fn(&L, &K) -> bool + Sync + 'static,
) -> Subject {
    Subject::new(path, (limiter, callers), move |(limiter, callers), n| {
        call(limiter, &callers[n & (callers.len() - 1)])
    })
}

pub(super) fn our_table<K: Key>(algorithm: Algorithm, traffic: Traffic, keys: usize) -> Keyed<K> {
    let (policy, first_cost) = match traffic {
        Traffic::Uniform | Traffic::Zipf => (policies::owing(algorithm), OWING_COST.into()),
        Traffic::Spent => (policies::tight(algorithm), policies::tight(algorithm).limit()),
        Traffic::NeverOwing => (policies::roomy(algorithm), 1),
    };
    let table = Keyed::<K>::new(policy);
    for key in (0..keys).map(K::numbered) {
        table.key(&key).try_acquire(first_cost).expect("a new key");
    }
    table
}

pub(super) fn governor_table<K: Key>(traffic: Traffic, keys: usize) -> DefaultKeyedRateLimiter<K> {
    let owing = Quota::per_second(nonzero(OWING_PER_SECOND)).allow_burst(nonzero(OWING_BURST));
    let (quota, first_cost) = match traffic {
        Traffic::Uniform | Traffic::Zipf => (owing, OWING_COST),
        Traffic::Spent | Traffic::NeverOwing => (peers::quota(traffic.path()), 1),
    };
    let table = RateLimiter::keyed(quota);
    for key in (0..keys).map(K::numbered) {
        assert_eq!(table.check_key_n(&key, nonzero(first_cost)), Ok(Ok(())));
    }
    table
}

fn try_acquire<K: Key>(table: &Keyed<K>, key: &K) -> bool {
    table.key(key).try_acquire(1).is_ok()
}

fn ours<K: Key>(algorithm: Algorithm, traffic: Traffic, keys: usize) -> Side {
    Side::new(format!("our {}", label(algorithm)), move || {
        let table = our_table::<K>(algorithm, traffic, keys);
        let callers = traffic.callers(keys);
        let subject = subject(traffic.path(), table.clone(), callers, try_acquire);
        match traffic {
            Traffic::NeverOwing => subject,
            _ => subject.with_invariant(move || assert_eq!(table.len(), keys, "keys that owe")),
        }
    })
}

pub(super) fn governor<K: Key>(traffic: Traffic, keys: usize) -> Side {
    Side::new("governor", move || {
        let table = governor_table::<K>(traffic, keys);
        subject(traffic.path(), table, traffic.callers(keys), |table, key| {
            table.check_key(key).is_ok()
        })
    })
}

pub(super) fn name<K: Key>(keys: usize) -> String {
    format!("{} {} keys", grouped(keys), K::NAME)
}

fn bucket<K: Key>(keys: usize) -> Case {
    let sides = [
        ours::<K>(Algorithm::TokenBucket, Traffic::Uniform, keys),
        governor::<K>(Traffic::Uniform, keys).targets(&[Faster(1.5); 2]),
    ];
    Case::new(name::<K>(keys), THREADS, sides).visiting(keys)
}

fn window<K: Key>(keys: usize) -> Case {
    let sides = [
        ours::<K>(Algorithm::SlidingWindow, Traffic::Uniform, keys),
        governor::<K>(Traffic::Uniform, keys).targets(&[Faster(1.3); 2]),
    ];
    Case::new(name::<K>(keys), THREADS, sides).visiting(keys)
}

/// Real clients come back seconds later, and so turn their window over on every call.
fn new_slots(keys: usize, target: f64) -> Case {
    let ours = Side::new("our sliding window", move || {
        let clock = ManualClock::new();
        let builder = Keyed::<u64>::builder(policies::per(Algorithm::SlidingWindow, 30, MINUTE));
        let table = builder.clock(&clock).build().expect("a valid policy");
        let mut callers = Vec::from_iter(0..keys as u64);
        callers.shuffle(&mut SmallRng::seed_from_u64(1));
        let next = Turns::default();
        let call = move |table: &Keyed<u64>, _| {
            let caller = next.of(keys);
            if caller == 0 {
                clock.advance(MINUTE / 5 + Duration::from_millis(1));
            }
            try_acquire(table, &callers[caller])
        };
        assert!((0..10 * keys).all(|number| call(&table, number)));
        Subject::new(Path::Admit, table, call)
    });
    let sides = [ours, governor::<u64>(Traffic::Uniform, keys).targets(&[Faster(target)])];
    Case::new(name::<u64>(keys), &[1], sides).visiting(keys)
}

/// Counts round and round, on one thread, with no locked instruction to be timed.
#[derive(Default)]
struct Turns(AtomicUsize);

impl Turns {
    fn of(&self, count: usize) -> usize {
        let turn = self.0.load(Relaxed);
        self.0.store(if turn + 1 == count { 0 } else { turn + 1 }, Relaxed);
        turn
    }
}

/// Times `call` on keys that are all new. After `keys` of them, it goes on in a new table.
fn filling<L: 'static>(
    keys: usize,
    new: impl Fn() -> L + Sync + 'static,
    call: fn(&L, &u64) -> bool,
) -> Subject {
    Subject::in_batches(Path::Admit, keys, move |numbers| {
        let table = new();
        numbers.filter(|&key| call(&table, &(key as u64))).count()
    })
}

fn first_calls(algorithm: Algorithm, keys: usize) -> Case {
    let policy = policies::per(algorithm, 30, policies::HOUR);
    let ours = Side::new("ours", move || filling(keys, move || Keyed::new(policy), try_acquire));
    let governor = Side::new("governor", move || {
        let new = || RateLimiter::keyed(Quota::per_hour(nonzero(30)));
        filling(keys, new, |table, key| table.check_key(key).is_ok())
    });
    let name = format!("{}, {}", label(algorithm), name::<u64>(keys));
    Case::new(name, &[1], [ours, governor.targets(&[Faster(1.0)])])
}

fn other_traffic(what: &str, traffic: Traffic, keys: usize) -> Case {
    let sides =
        [ours::<u64>(Algorithm::TokenBucket, traffic, keys), governor::<u64>(traffic, keys)];
    Case::new(format!("{what}, {}", name::<u64>(keys)), THREADS, sides).visiting(keys)
}

/// A known key and a stranger, at a table that has begun to turn keys away.
fn full_table() -> Case {
    const KEYS: usize = 100_000;
    fn full() -> Keyed<u64> {
        let builder = Keyed::<u64>::builder(policies::owing(Algorithm::TokenBucket));
        let table = builder.max_keys(KEYS).build().expect("a valid policy");
        // Far more than it may hold, so that no corner of it has room left.
        for key in 0..4 * KEYS as u64 {
            black_box(table.key(&key).try_acquire(OWING_COST.into()).is_ok());
        }
        table
    }
    let known = Side::new("known key", || {
        let callers = Traffic::Uniform.callers(KEYS);
        subject(Path::Admit, full(), callers, try_acquire)
    });
    let stranger = Side::new("new key, turned away", || {
        Subject::new(Path::Deny, full(), |table, number| {
            let answer = table.key(&!(number as u64)).try_acquire(1);
            !answer.is_err_and(|denied| denied.reason() == Reason::TooManyKeys)
        })
    });
    Case::new("`max_keys` of 100,000", THREADS, [known, stranger]).visiting(KEYS)
}

pub fn tables() -> Vec<Table> {
    vec![
        Table {
            title: "Keyed token bucket",
            caption: "Admitted calls on known keys, in random order. A string key is 32 bytes.",
            layout: Layout::RatiosWithMean(2.2),
            budget: Duration::from_millis(4000),
            cases: vec![
                bucket::<u64>(THOUSAND),
                bucket::<String>(THOUSAND),
                bucket::<u64>(IN_CACHE),
                bucket::<u64>(MILLION),
                bucket::<String>(MILLION),
                bucket::<u64>(8 * MILLION),
            ],
        },
        Table {
            title: "Keyed sliding window",
            caption: "The same calls, on a window of 60 slots. They all fall in one.",
            layout: Layout::Ratios,
            budget: Duration::from_millis(1200),
            cases: vec![window::<u64>(THOUSAND), window::<u64>(IN_CACHE), window::<u64>(MILLION)],
        },
        Table {
            title: "Keyed sliding window, each call in a new slot",
            caption: "`30/min`, and each key calls every 12 s of a manual clock. Governor's keys are as above.",
            layout: Layout::Ratios,
            budget: Duration::from_millis(800),
            cases: vec![new_slots(THOUSAND, 0.8), new_slots(IN_CACHE, 0.6)],
        },
        Table {
            title: "A key's first call",
            caption: "Each table fills from empty, and is then dropped.",
            layout: Layout::Ratios,
            budget: Duration::from_millis(4000),
            cases: [10 * THOUSAND, MILLION]
                .into_iter()
                .flat_map(|keys| {
                    [Algorithm::TokenBucket, Algorithm::SlidingWindow]
                        .map(|algorithm| first_calls(algorithm, keys))
                })
                .collect(),
        },
        Table {
            title: "Other traffic",
            caption: "A token bucket. Under Zipf the k-th key has a weight of 1/k. \
                      Keys that never owe are paid off between their calls.",
            layout: Layout::Ratios,
            budget: Duration::from_millis(1200),
            cases: vec![
                other_traffic("Zipf", Traffic::Zipf, MILLION),
                other_traffic("denied", Traffic::Spent, THOUSAND),
                other_traffic("never owing", Traffic::NeverOwing, THOUSAND),
                other_traffic("never owing", Traffic::NeverOwing, MILLION),
            ],
        },
        Table {
            title: "A full table",
            caption: "Nanoseconds per call, on a token bucket.",
            layout: Layout::Grid,
            budget: Duration::from_millis(300),
            cases: vec![full_table()],
        },
    ]
}

pub fn memory(report: &mut Report) {
    report.table(
        "Memory per key",
        "Heap bytes requested, over a million keys that owe for one grant each.",
        &["limiter", "bytes", "target", "met"],
    );
    for algorithm in Algorithm::ALL {
        our_memory::<u64>(report, algorithm);
    }
    our_memory::<String>(report, Algorithm::TokenBucket);
    governor_memory::<u64>(report);
    governor_memory::<String>(report);
}

fn our_memory<K: Key>(report: &mut Report, algorithm: Algorithm) {
    let is_bucket = matches!(algorithm, Algorithm::TokenBucket | Algorithm::LeakyBucket);
    let name = format!("{}, {} keys", label(algorithm), K::NAME);
    memory_row(report, &name, Some(if is_bucket { 40.0 } else { 48.0 }), || {
        let table = our_table::<K>(algorithm, Traffic::Uniform, MILLION);
        assert_eq!(table.len(), MILLION, "keys that owe");
        table
    });
}

fn governor_memory<K: Key>(report: &mut Report) {
    let name = format!("governor, {} keys", K::NAME);
    memory_row(report, &name, None, || governor_table::<K>(Traffic::Uniform, MILLION));
}

fn memory_row<T>(report: &mut Report, name: &str, most: Option<f64>, fill: impl Fn() -> T) {
    if report.wants(name) {
        let meter = heap::Meter::start();
        let _table = fill();
        let bytes = meter.bytes() / MILLION as f64;
        let cells = [
            format!("{bytes:.1}"),
            most.map_or(String::new(), |most| format!("at most {most}")),
            verdict(most.map(|most| bytes <= most)),
        ];
        report.row(name, &cells);
    }
}
