//! A policy made ready to run, and the one place that chooses among the algorithms.

use super::leaky_bucket::LeakyBucket;
use super::ring::Ring;
use super::sliding_log::SlidingLog;
use super::sliding_window::{Grid, Window};
use super::token_bucket::{Bucket, SharedBucket, TokenBucket};
use super::weighted_window::WeightedWindow;
use super::{Body, Miss, State, Step};
use crate::policy::{Algorithm, Policy};
use crate::sync::{Acquire, AtomicU64, Release};
use crate::units::Nanos;

/// A valid policy's parameters, in the form that its algorithm computes with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Rule {
    TokenBucket(Bucket),
    LeakyBucket(Bucket),
    Window(Grid, u64),
    WeightedWindow(Grid, u64),
    SlidingLog(Nanos, u64),
}

/// The algorithms whose code is alike enough to be compiled as one. They are numbers, so that they
/// can be const parameters.
pub(crate) mod family {
    pub(crate) const BUCKET: u8 = 1;
    pub(crate) const WINDOW: u8 = 2;
    pub(crate) const WEIGHTED: u8 = 4;
    pub(crate) const LOG: u8 = 8;
    pub(crate) const ANY: u8 = BUCKET | WINDOW | WEIGHTED | LOG;
}

/// How many words each part of a [`Body`] has. No change of policy changes it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(crate) stamps: usize,
    pub(crate) records: usize,
}

impl Layout {
    pub(crate) const MOST_STAMPS: usize = Ring::STAMPS;
}

/// A weighted window's ring. One more word follows it, for the latest reserved turn.
const WEIGHTED_RECORDS: usize = 4;

impl Rule {
    pub(crate) fn new(policy: Policy) -> Rule {
        let (rate, limit) = (policy.rate(), policy.limit());
        let period = rate.period().into();
        match policy.algorithm() {
            Algorithm::TokenBucket => Rule::TokenBucket(Bucket::new(rate, limit)),
            Algorithm::LeakyBucket => Rule::LeakyBucket(Bucket::new(rate, limit)),
            Algorithm::SlidingWindow => {
                Rule::Window(Grid::sliding(period, policy.slots().unwrap_or(1)), limit)
            }
            Algorithm::FixedWindow => Rule::Window(Grid::fixed(period), limit),
            Algorithm::WeightedWindow => Rule::WeightedWindow(Grid::fixed(period), limit),
            Algorithm::SlidingLog => Rule::SlidingLog(period, limit),
        }
    }

    pub(crate) fn limit(&self) -> u64 {
        match *self {
            Rule::TokenBucket(bucket) | Rule::LeakyBucket(bucket) => bucket.size,
            Rule::Window(_, limit)
            | Rule::WeightedWindow(_, limit)
            | Rule::SlidingLog(_, limit) => limit,
        }
    }

    #[inline]
    pub(crate) fn family(&self) -> u8 {
        match self {
            Rule::TokenBucket(_) | Rule::LeakyBucket(_) => family::BUCKET,
            Rule::Window(..) => family::WINDOW,
            Rule::WeightedWindow(..) => family::WEIGHTED,
            Rule::SlidingLog(..) => family::LOG,
        }
    }

    pub(crate) fn layout(&self) -> Layout {
        let ring = |records| Layout { stamps: Ring::STAMPS, records };
        match self {
            Rule::Window(grid, _) => ring(Ring::records_for(grid.closed_slots())),
            Rule::WeightedWindow(..) => ring(WEIGHTED_RECORDS + 1),
            _ => Layout { stamps: 0, records: 0 },
        }
    }

    /// Whether its receipts name a place in the cell's past that a reset or a new rate takes away.
    /// A window's name a slot, and know for themselves whether it is gone.
    pub(crate) fn is_bucket(&self) -> bool {
        self.family() == family::BUCKET
    }

    /// Whether every step needs the cell's lock.
    #[inline]
    pub(crate) fn always_locks(&self) -> bool {
        self.family() == family::LOG
    }

    /// Sets up a zeroed body as a cell that is new at `now`, and returns its word. A reading from
    /// before `now` then finds no allowance that the cell's forerunner may have spent.
    pub(crate) fn start(&self, body: Body<'_>, now: Nanos, seed: u64) -> u64 {
        match self {
            Rule::TokenBucket(bucket) | Rule::LeakyBucket(bucket) => bucket.flowed(now).0,
            Rule::Window(grid, _) | Rule::WeightedWindow(grid, _) => {
                Ring::start(body, grid.tick(now), seed)
            }
            Rule::SlidingLog(..) => 0,
        }
    }

    /// The word under `new` that has used what `word` has under this rule.
    pub(crate) fn carry(&self, word: u64, new: &Rule, now: impl FnOnce() -> Nanos) -> u64 {
        match (self, new) {
            _ if self == new => word,
            (Rule::TokenBucket(old), Rule::TokenBucket(new)) => old.carry(word, new, now(), true),
            (Rule::LeakyBucket(old), Rule::LeakyBucket(new)) => old.carry(word, new, now(), false),
            _ => word,
        }
    }

    #[inline(always)]
    pub(crate) fn run<S: Step>(
        &self,
        state: State<'_>,
        now: Nanos,
        step: S,
    ) -> Result<S::Out, Miss> {
        self.run_with(|bucket| *bucket, |limit| limit, state, now, step)
    }

    /// Runs `step` with the parameters that a change of policy can replace taken from elsewhere.
    #[inline(always)]
    fn run_with<S: Step>(
        &self,
        bucket: impl FnOnce(&Bucket) -> Bucket,
        limit: impl FnOnce(u64) -> u64,
        State { word, body, log }: State<'_>,
        now: Nanos,
        step: S,
    ) -> Result<S::Out, Miss> {
        let runs_on = |family| S::FAMILIES & family != 0;
        match self {
            Rule::TokenBucket(first) if runs_on(family::BUCKET) => {
                step.run(&mut TokenBucket { rule: bucket(first), word }, now)
            }
            Rule::LeakyBucket(first) if runs_on(family::BUCKET) => {
                step.run(&mut LeakyBucket(TokenBucket { rule: bucket(first), word }), now)
            }
            Rule::Window(grid, first) if runs_on(family::WINDOW) => {
                let ring = Ring::read(word, body, grid.slots.into());
                step.run(&mut Window { grid, limit: limit(*first), ring }, now)
            }
            Rule::WeightedWindow(grid, first) if runs_on(family::WEIGHTED) => {
                let (records, rest) = body.records.split_at(WEIGHTED_RECORDS);
                let ring = Ring::read(word, Body { records, ..body }, 1);
                step.run(
                    &mut WeightedWindow { grid, limit: limit(*first), ring, reserved: &rest[0] },
                    now,
                )
            }
            Rule::SlidingLog(period, first) if runs_on(family::LOG) => {
                let log = log.ok_or(Miss::NeedsLock)?;
                step.run(&mut SlidingLog { period: *period, limit: limit(*first), log }, now)
            }
            _ => Err(Miss::NeedsLock),
        }
    }
}

/// A [`Rule`] that can be replaced in place while others run it.
///
/// It is a seqlock whose sequence number is the cell's word: the word is read first and checked
/// last by every step, and the store changes it around each replacement.
pub(crate) struct SharedRule {
    /// The first rule, for what no replacement changes: the algorithm and a window's grid.
    first: Rule,
    limit: AtomicU64,
    bucket: SharedBucket,
}

impl SharedRule {
    pub(crate) fn new(first: Rule) -> SharedRule {
        let shared =
            SharedRule { first, limit: AtomicU64::new(0), bucket: SharedBucket::default() };
        shared.store(&first);
        shared
    }

    pub(crate) fn store(&self, rule: &Rule) {
        self.limit.store(rule.limit(), Release);
        if let Rule::TokenBucket(bucket) | Rule::LeakyBucket(bucket) = rule {
            self.bucket.store(bucket);
        }
    }

    #[inline(always)]
    pub(crate) fn run<S: Step>(
        &self,
        state: State<'_>,
        now: Nanos,
        step: S,
    ) -> Result<S::Out, Miss> {
        let limit = || self.limit.load(Acquire);
        self.first.run_with(|_| self.bucket.load(limit()), |_| limit(), state, now, step)
    }
}
