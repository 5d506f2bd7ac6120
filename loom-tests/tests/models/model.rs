//! Running a model: once as it is, and once with each of its faults.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use loom_sync::Fault;
use loom_sync::thread::{self, JoinHandle};

pub const OVER_ADMITTED: &str = "over-admitted";
pub const LOST_ALLOWANCE: &str = "lost allowance";
/// How loom reports an access that is not ordered with the making or the dropping of an atomic.
pub const UNORDERED: &str = "Causality violation";
pub const LOST_WAKE_UP: &str = "lost wake-up";

/// Where a cell's word is committed.
pub const WORD: &str = "algorithm/word.rs";
/// Where it is swapped out to be held, and put back.
pub const HOLD: &str = "cell/locked.rs";
/// Where a window's stamps and records are written.
pub const RING: &str = "algorithm/ring.rs";

#[must_use]
pub struct Model {
    preemptions: Option<usize>,
    faults: Vec<(Fault, &'static str)>,
}

impl Model {
    pub fn exhaustive() -> Model {
        Model { preemptions: None, faults: Vec::new() }
    }

    pub fn with_preemptions(most: usize) -> Model {
        Model { preemptions: Some(most), faults: Vec::new() }
    }

    /// Adds a broken variant, and what the panic that catches it must say.
    pub fn catches(mut self, fault: Fault, symptom: &'static str) -> Model {
        self.faults.push((fault, symptom));
        self
    }

    /// The broken variant of most models: the word's CAS as a load and a store.
    pub fn catches_split_commit(self) -> Model {
        self.catches(Fault::SplitCas(WORD), OVER_ADMITTED)
    }

    /// Returns all that `body` can return, so that a test can tell that the race took place.
    pub fn check<T: Ord + Send + 'static>(
        self,
        body: impl Fn() -> T + Send + Sync + 'static,
    ) -> BTreeSet<T> {
        assert!(!self.faults.is_empty(), "a model must show that it can fail");
        let body = Arc::new(body);
        let run = |fault| {
            let body = body.clone();
            outcomes(self.preemptions, fault, move || body())
        };
        let (sound, runs) = run(None);
        println!("{runs} runs, {} outcomes", sound.len());
        for &(fault, symptom) in &self.faults {
            let Err(panic) = catch_unwind(AssertUnwindSafe(|| run(Some(fault)))) else {
                panic!("the model does not catch {fault:?}");
            };
            let message = panic.downcast_ref::<String>().map_or("", String::as_str);
            println!("{fault:?}: {}", message.split([':', '\n']).next().unwrap_or(message));
            assert!(message.contains(symptom), "{fault:?} gave `{message}`, not `{symptom}`");
        }
        sound
    }
}

/// All that `body` can return, and how many runs it took.
pub fn outcomes<T: Ord + Send + 'static>(
    preemptions: Option<usize>,
    fault: Option<Fault>,
    body: impl Fn() -> T + Send + Sync + 'static,
) -> (BTreeSet<T>, u64) {
    let found = Arc::new(Mutex::new((BTreeSet::new(), 0)));
    let log = found.clone();
    loom_sync::explore(preemptions, fault, move || {
        let outcome = body();
        let (outcomes, runs) = &mut *log.lock().unwrap();
        outcomes.insert(outcome);
        *runs += 1;
    });
    std::mem::take(&mut found.lock().unwrap())
}

/// Starts a thread with a clone of `shared`.
pub fn spawn<S: Clone + Send + 'static, T: Send + 'static>(
    shared: &S,
    body: impl FnOnce(S) -> T + Send + 'static,
) -> JoinHandle<T> {
    let shared = shared.clone();
    thread::spawn(move || body(shared))
}

/// `total` is what was granted, plus what is still to be had.
#[track_caller]
pub fn assert_total(total: u64, expected: RangeInclusive<u64>) {
    match total.cmp(&total.clamp(*expected.start(), *expected.end())) {
        Ordering::Greater => panic!("{OVER_ADMITTED}: {total}, where {expected:?} is right"),
        Ordering::Less => panic!("{LOST_ALLOWANCE}: {total}, where {expected:?} is right"),
        Ordering::Equal => {}
    }
}
