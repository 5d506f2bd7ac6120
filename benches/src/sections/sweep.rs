//! Every verb on every policy, plain and keyed, and inputs that nothing was tuned to.

use std::hint::black_box;
use std::pin::pin;
use std::thread;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use ratesluice::{Algorithm, Clock, Denied, Key, Keyed, Limiter, ManualClock, Policy, Rate};

use crate::harness::{Case, Layout, Path, Report, Side, Subject, Table, grouped, heap, quantile};
use crate::policies::{self, DAY, HOUR, MAX_COUNT, OWING_COST, label};

const FOREVER: Duration = Duration::MAX;
const SECOND: Duration = Duration::from_secs(1);

/// An algorithm, and a sliding window's slots where they are not the default.
#[derive(Clone, Copy)]
struct Column(Algorithm, Option<u32>);

impl Column {
    fn all() -> impl Iterator<Item = Self> {
        let rings = [1, 3600].map(|slots| Self(Algorithm::SlidingWindow, Some(slots)));
        let defaults = Algorithm::ALL.map(|algorithm| Self(algorithm, None));
        defaults.into_iter().chain(rings)
    }

    fn name(self) -> String {
        match self.1 {
            None => label(self.0),
            Some(1) => "1 slot".to_owned(),
            Some(slots) => format!("{} slots", grouped(slots as usize)),
        }
    }

    fn policy(self, choose: impl Fn(Algorithm) -> Policy) -> Policy {
        let policy = choose(self.0);
        let with_slots = |slots| Policy::sliding_window_with_slots(policy.rate(), slots);
        self.1.map_or(policy, with_slots)
    }
}

/// The state in which a verb finds its limiter.
#[derive(Clone, Copy, PartialEq)]
enum Setup {
    /// In use, with room to spare. A leaky bucket or a log cannot stay so, and is idle instead.
    Open,
    /// Like a new one at every call, as far as the algorithm allows.
    Idle,
    /// Asked for far more than its 100,000/s.
    Saturated,
    Spent,
    Paused,
    /// Spent, at one a second of a manual clock.
    Manual,
}

impl Setup {
    fn policy(self, algorithm: Algorithm) -> Policy {
        match (self, algorithm) {
            (Self::Open, Algorithm::LeakyBucket | Algorithm::SlidingLog) => {
                policies::roomy(algorithm)
            }
            (Self::Open, _) => policies::owing(algorithm),
            (Self::Idle | Self::Paused, _) => policies::roomy(algorithm),
            (Self::Saturated, _) => policies::for_path(algorithm, Path::Mixed),
            (Self::Spent, _) => policies::tight(algorithm),
            // The waiter needs a place in the queue.
            (Self::Manual, Algorithm::LeakyBucket) => Policy::leaky_bucket(Rate::per_second(1), 2),
            (Self::Manual, _) => policies::per(algorithm, 1, SECOND),
        }
    }

    fn path(self) -> Path {
        match self {
            Self::Open | Self::Idle | Self::Manual => Path::Admit,
            Self::Saturated => Path::Mixed,
            Self::Spent | Self::Paused => Path::Deny,
        }
    }
}

/// What a verb is called on.
struct Bench<S> {
    store: S,
    /// The second claim of a stack.
    other: Limiter,
    /// The store's policy, and one with half its rate.
    policies: [Policy; 2],
    manual: ManualClock,
}

impl<S: Store> Bench<S> {
    fn new(column: Column, setup: Setup) -> Self {
        let manual = ManualClock::new();
        // On a boundary, a late waiter's turn would fall in the window before.
        manual.advance(SECOND / 2);
        let clock = match setup {
            Setup::Manual => Clock::from(&manual),
            _ => Clock::system(),
        };
        let policy = column.policy(|algorithm| setup.policy(algorithm));
        let rate = Rate::new(policy.rate().count().div_ceil(2), policy.rate().period());
        let halved =
            column.policy(|algorithm| policies::policy(algorithm, rate, policy.limit() / 2));
        Self {
            store: S::build(policy, clock),
            other: Limiter::new(policy),
            policies: [policy, halved],
            manual,
        }
    }
}

/// Lets one piece of text call a verb on a `Limiter` and on a `Key`, which share no trait.
trait Store: Sync + Sized + 'static {
    type Cell<'a>;
    fn build(policy: Policy, clock: Clock) -> Self;
    fn cell(&self) -> Self::Cell<'_>;
}

impl Store for Limiter {
    type Cell<'a> = &'a Limiter;

    fn build(policy: Policy, clock: Clock) -> Self {
        policies::limiter(policy, clock)
    }

    #[inline(always)]
    fn cell(&self) -> &Limiter {
        self
    }
}

impl Store for Keyed<u64> {
    type Cell<'a> = Key<'a>;

    fn build(policy: Policy, clock: Clock) -> Self {
        let builder = Keyed::builder(policy).clock(clock);
        builder.build().expect("a valid policy")
    }

    #[inline(always)]
    fn cell(&self) -> Key<'_> {
        self.key(&black_box(7))
    }
}

fn across(
    name: &str,
    threads: &'static [usize],
    build: impl Fn(Column) -> Subject + Copy + 'static,
) -> Case {
    let side = |column: Column| Side::new(column.name(), move || build(column));
    Case::new(name, threads, Column::all().map(side))
}

/// The compiler must assume that `value` is used.
fn kept<T>(value: T) -> bool {
    black_box(value);
    true
}

fn ready<T>(future: impl Future<Output = Result<T, Denied>>) -> bool {
    matches!(future.now_or_never(), Some(Ok(_)))
}

/// The cases for one kind of store. A row is `name, setup => call`, and may use the three names
/// that come first: the `Limiter` or `Key`, the [`Bench`], and the call's number.
macro_rules! cases {
    ($store:ty, |$cell:ident, $bench:ident, $number:ident|
     $($name:literal $(on $threads:expr)?, $setup:ident => $call:expr;)*) => {{
        fn prepare(column: Column, setup: Setup) -> Bench<$store> {
            let bench = Bench::<$store>::new(column, setup);
            let cell = bench.store.cell();
            let first_cost = match setup {
                Setup::Open => OWING_COST.into(),
                Setup::Spent => bench.policies[0].limit(),
                _ => 1,
            };
            cell.try_acquire(first_cost).expect("a first call");
            match setup {
                Setup::Paused => cell.pause(HOUR),
                // Time for a leaky bucket to pass the first call.
                _ => thread::sleep(Duration::from_micros(100)),
            }
            bench
        }
        vec![$({
            let threads: &[&'static [usize]] = &[$(&$threads,)? &[1]];
            across($name, threads[0], |column| {
                let bench = prepare(column, Setup::$setup);
                Subject::new(Setup::$setup.path(), bench, |$bench, $number| {
                    let $cell = $bench.store.cell();
                    let _ = (&$cell, $number);
                    $call
                })
            })
        }),*]
    }};
}

macro_rules! verbs {
    ($store:ty) => {
        cases! { $store, |cell, bench, number|
            "`try_acquire`", Open => cell.try_acquire(1).is_ok();
            "`try_acquire`, idle", Idle => cell.try_acquire(1).is_ok();
            "`try_acquire`, saturated" on [1, 64], Saturated => cell.try_acquire(1).is_ok();
            "`try_acquire`, denied", Spent => cell.try_acquire(1).is_ok();
            "`try_acquire`, paused", Paused => cell.try_acquire(1).is_ok();
            "`try_acquire`, `retry_after`", Spent =>
                cell.try_acquire(1).map_err(|denied| black_box(denied.retry_after())).is_ok();
            "`try_acquire_some`", Open => cell.try_acquire_some(1..=2).is_ok();
            "`reserve`" on [1, 64], Open => cell.reserve(1, FOREVER).is_ok();
            "`reserve` of a million, `reset` every 1,024", Open => {
                if number % 1024 == 0 {
                    cell.reset();
                }
                cell.reserve(1_000_000, FOREVER).is_ok()
            };
            "`reserve`, `delay`, `cancel`", Open => cell.reserve(1, FOREVER)
                .map(|turn| (black_box(turn.delay()), turn.cancel()))
                .is_ok();
            "`reserve`, `settle` for less", Open =>
                cell.reserve(2, FOREVER).map(|turn| turn.into_grant().settle(1)).is_ok();
            "`reserve`, `settle` for more", Open =>
                cell.reserve(1, FOREVER).map(|turn| turn.into_grant().settle(2)).is_ok();
            "`reserve`, `into_owned`", Open =>
                cell.reserve(1, FOREVER).is_ok_and(|turn| kept(turn.into_grant().into_owned()));
            "`peek`", Open => cell.peek(1).is_ok();
            "`available`", Open => cell.available() > 0;
            "`status`", Open => black_box(cell.status()).remaining() > 0;
            "`pause`", Open => { cell.pause(HOUR); true };
            "`reserve`, `reset`", Open => (cell.reserve(1, FOREVER).is_ok(), cell.reset()).0;
            "`policy`", Open => kept(cell.policy());
            "`check_policy`", Open => bench.store.check_policy(bench.policies[1]).is_ok();
            "`set_policy`", Open => bench.store.set_policy(bench.policies[number % 2]).is_ok();
            "`acquire`", Open => ready(cell.acquire(1));
            "`acquire_within`", Open => ready(cell.acquire_within(1, SECOND));
            "`acquire_some`", Open => ready(cell.acquire_some(1..=2));
            "`acquire_blocking`", Open => cell.acquire_blocking(1, SECOND).is_ok();
            "`acquire_some_blocking`", Open => cell.acquire_some_blocking(1..=2, SECOND).is_ok();
            "`acquire` that waits for a manual clock", Manual => {
                let mut wait = pin!(cell.acquire(1));
                let waited = wait.as_mut().now_or_never().is_none();
                bench.manual.advance(3 * SECOND);
                waited && ready(wait)
            };
            "`try_acquire_all` of two", Open =>
                ratesluice::try_acquire_all([cell.claim(1), bench.other.claim(1)]).is_ok();
            "`try_acquire_all` of two, denied", Spent =>
                ratesluice::try_acquire_all([cell.claim(1), bench.other.claim(1)]).is_ok();
            "`acquire_all` of two", Open =>
                ready(ratesluice::acquire_all([cell.claim(1), bench.other.claim(1)]));
            "`acquire_all_within` of two", Open =>
                ready(ratesluice::acquire_all_within([cell.claim(1), bench.other.claim(1)], SECOND));
            "`acquire_all_blocking` of two", Open =>
                ratesluice::acquire_all_blocking([cell.claim(1), bench.other.claim(1)], SECOND).is_ok();
            "build and drop", Open => kept(<$store>::new(bench.policies[0]));
        }
    };
}

pub fn tables() -> Vec<Table> {
    let mut plain = verbs!(Limiter);
    plain.push(many_limiters());
    let mut keyed = verbs!(Keyed<u64>);
    keyed.extend(cases! { Keyed<u64>, |key, bench, number|
        "a key's `set_policy`, `clear_policy`", Open =>
            (key.set_policy(bench.policies[1]).is_ok(), key.clear_policy()).0;
        "`reserve` under a key's own policy", Open => {
            if number % 1024 == 0 {
                key.set_policy(bench.policies[1]).expect("the same algorithm");
            }
            key.reserve(1, FOREVER).is_ok()
        };
        "`peek` on an unknown key", Open => bench.store.key(&!(number as u64)).peek(1).is_ok();
        "`len`", Open => kept(bench.store.len());
        "`try_acquire_all` of 10 keys", Open => stack_of_keys(&bench.store, 10);
        "`try_acquire_all` of 100 keys", Open => stack_of_keys(&bench.store, 100);
    });
    let table = |title, caption, cases| Table {
        title,
        caption,
        layout: Layout::Grid,
        budget: Duration::from_secs(8),
        cases,
    };
    vec![
        table(
            "Plain verbs",
            "Nanoseconds per call on a `Limiter`, admitted and with a cost of 1 unless the row \
             says otherwise. The last two columns are sliding windows.",
            plain,
        ),
        table("Keyed verbs", "The same on one key of a `Keyed<u64>`, its lookup included.", keyed),
    ]
}

fn stack_of_keys(table: &Keyed<u64>, keys: u64) -> bool {
    let claims: Vec<_> = (0..keys).map(|key| table.key(&key).claim(1)).collect();
    ratesluice::try_acquire_all(claims).is_ok()
}

fn limiters(column: Column, count: usize) -> Vec<Limiter> {
    let policy = column.policy(policies::roomy);
    (0..count).map(|_| Limiter::new(policy)).collect()
}

fn many_limiters() -> Case {
    const COUNT: usize = 100_000;
    let mut case = across("`try_acquire` over 100,000 limiters", &[1], |column| {
        Subject::new(Path::Admit, limiters(column, COUNT), |limiters, number| {
            // A stride that the prefetcher does not follow.
            limiters[number * 7919 % COUNT].try_acquire(1).is_ok()
        })
    });
    // So many rings of 3,600 slots would take gigabytes.
    case.sides.pop();
    case.visiting(COUNT)
}

/// Prints a table of one row, with `measure`'s figure in each column.
fn print_across(report: &mut Report, [title, caption, row]: [&str; 3], measure: fn(Column) -> f64) {
    let names: Vec<_> = Column::all().map(Column::name).collect();
    let mut columns = vec!["case"];
    columns.extend(names.iter().map(String::as_str));
    report.table(title, caption, &columns);
    if report.wants(row) {
        let cell = |column| grouped(measure(column) as usize);
        report.row(row, &Column::all().map(cell).collect::<Vec<_>>());
    }
}

pub fn long_idle(report: &mut Report) {
    let text = [
        "After a long idle",
        "Nanoseconds for one call, the stopwatch included, a year after a period with 100,000 grants.",
        "first `try_acquire`",
    ];
    print_across(report, text, |column| {
        const GRANTS: u32 = 100_000;
        let clock = ManualClock::new();
        let policy = column.policy(|algorithm| policies::per(algorithm, MAX_COUNT, HOUR));
        let limiter = policies::limiter(policy, &clock);
        let mut rounds = [(); 9].map(|()| {
            for _ in 0..GRANTS {
                clock.advance(HOUR / GRANTS);
                limiter.try_acquire(1).expect("room");
            }
            clock.advance(365 * DAY);
            let start = Instant::now();
            assert!(black_box(&limiter).try_acquire(1).is_ok());
            start.elapsed().as_nanos() as f64
        });
        quantile(&mut rounds, 0.5)
    });
}

pub fn memory(report: &mut Report) {
    let text =
        ["Memory per limiter", "Heap bytes requested, the handle included.", "a new `Limiter`"];
    print_across(report, text, |column| {
        const COUNT: usize = 1000;
        let meter = heap::Meter::start();
        let _limiters = limiters(column, COUNT);
        meter.bytes() / COUNT as f64
    });
}
