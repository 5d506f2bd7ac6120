//! Models written as scripts: a few calls for each thread.
//!
//! Each run must meet two tests. What it granted and what it left must add up to a stated total. And
//! its answers, with all that the limiter does in the next seconds, must be those of the same calls
//! made one at a time in some order. Every such order's outcome must also turn up in some run.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::model::{Model, assert_total, outcomes, spawn};
use crate::script::{Answer, Call, Caller, Stage};

pub const NO_SUCH_ORDER: &str = "no order of the calls gives this";

type Script = &'static [Call];

#[derive(Clone)]
#[must_use]
pub struct Race {
    policy: &'static str,
    max_keys: Option<usize>,
    before: Script,
    threads: Vec<Script>,
    exact_waits: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Outcome {
    /// By thread.
    answers: Vec<Vec<Answer>>,
    aftermath: Vec<Answer>,
}

impl Race {
    pub fn on(policy: &'static str) -> Race {
        Race { policy, max_keys: None, before: &[], threads: Vec::new(), exact_waits: true }
    }

    /// Runs on a `Keyed` in place of a `Limiter`. Key 0 is the one that is totted up.
    pub fn keyed(self, max_keys: usize) -> Race {
        Race { max_keys: Some(max_keys), ..self }
    }

    /// Calls that are over before the threads start.
    pub fn after(self, before: Script) -> Race {
        Race { before, ..self }
    }

    pub fn thread(mut self, script: Script) -> Race {
        self.threads.push(script);
        self
    }

    /// Leaves the wait in a racing call's refusal out of the comparison. It counts on nothing else
    /// happening, so it falls short when another call is half done.
    pub fn with_any_wait(self) -> Race {
        Race { exact_waits: false, ..self }
    }

    /// `total` is what the threads are granted, plus what is available when they are done.
    pub fn check(self, total: RangeInclusive<u64>, model: Model) {
        let serial = Arc::new(self.serial_outcomes());
        let allowed = serial.clone();
        let reached = model.check(move || {
            let outcome = self.run_at_once();
            assert_total(outcome.total(), total.clone());
            assert!(allowed.contains(&outcome), "{NO_SUCH_ORDER}: {outcome:?}\nonly {allowed:?}");
            outcome
        });
        assert_eq!(reached, *serial, "some order of the calls was never tried");
    }

    fn set_up(&self) -> Stage {
        let stage = Stage::new(self.policy, self.max_keys);
        Caller::default().play(&stage, self.before);
        stage
    }

    fn run_at_once(&self) -> Outcome {
        let stage = self.set_up();
        let (own, others) = self.threads.split_first().expect("a race has threads");
        let start = |&script| spawn(&stage, move |stage| Caller::default().play(&stage, script));
        let others: Vec<_> = others.iter().map(start).collect();
        let mut answers = vec![Caller::default().play(&stage, own)];
        answers.extend(others.into_iter().map(|thread| thread.join()));
        self.outcome(answers, &stage)
    }

    /// `order` says whose call comes next.
    fn run_in(&self, order: &[usize]) -> Outcome {
        let stage = self.set_up();
        let mut threads: Vec<_> =
            self.threads.iter().map(|script| (Caller::default(), script.chunks(1))).collect();
        let mut answers = vec![Vec::new(); threads.len()];
        for &next in order {
            let (caller, calls) = &mut threads[next];
            answers[next].extend(caller.play(&stage, calls.next().unwrap()));
        }
        self.outcome(answers, &stage)
    }

    fn outcome(&self, mut answers: Vec<Vec<Answer>>, stage: &Stage) -> Outcome {
        if !self.exact_waits {
            answers.iter_mut().flatten().for_each(Answer::forget_wait);
        }
        Outcome { answers, aftermath: stage.aftermath() }
    }

    fn serial_outcomes(&self) -> BTreeSet<Outcome> {
        let lengths: Vec<_> = self.threads.iter().map(|script| script.len()).collect();
        let run = |order: Vec<usize>| {
            let race = self.clone();
            outcomes(None, None, move || race.run_in(&order)).0
        };
        interleavings(&lengths).into_iter().flat_map(run).collect()
    }
}

impl Outcome {
    fn total(&self) -> u64 {
        self.answers.iter().flatten().chain(self.aftermath.first()).map(Answer::amount).sum()
    }
}

/// Every sequence that holds each index as often as `counts` says.
fn interleavings(counts: &[usize]) -> Vec<Vec<usize>> {
    let ending_with = |last: usize| {
        let mut rest = counts.to_vec();
        rest[last] -= 1;
        interleavings(&rest).into_iter().map(move |order| [order, vec![last]].concat())
    };
    let all: Vec<_> =
        (0..counts.len()).filter(|&last| counts[last] > 0).flat_map(ending_with).collect();
    if all.is_empty() { vec![Vec::new()] } else { all }
}
