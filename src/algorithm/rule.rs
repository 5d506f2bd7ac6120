//! A policy, made ready to compute with.

use super::ring::{Body, Ring};
use super::sliding_window::Grid;
use super::token_bucket::{Bucket, Carried};
use super::weighted_window::WeightedWindow;
use crate::policy::{Algorithm, Policy};
use crate::sync::Relaxed;
use crate::units::{Nanos, Tokens};

/// A valid policy's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rule {
    pub(crate) kind: Kind,
    /// The burst, the capacity, or a window's count.
    pub(crate) limit: u64,
    /// Of no account unless the kind is a bucket.
    pub(crate) bucket: Bucket,
}

/// The part of a rule that no change of policy may alter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)] // A plain tag is quicker to test than a niche.
pub(crate) enum Kind {
    TokenBucket,
    LeakyBucket,
    /// Sliding or fixed.
    Window(Grid),
    WeightedWindow(Grid),
    /// With its period.
    SlidingLog(Nanos),
}

/// How many words each part of a [`Body`] has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(crate) stamps: usize,
    pub(crate) records: usize,
}

impl Layout {
    pub(crate) const MOST_STAMPS: usize = Ring::STAMPS;
}

impl Kind {
    pub(crate) fn layout(&self) -> Layout {
        let ring = |records| Layout { stamps: Ring::STAMPS, records };
        match self {
            Kind::Window(grid) => ring(Ring::records_for(grid.closed_slots())),
            Kind::WeightedWindow(_) => ring(WeightedWindow::RECORDS),
            _ => Layout { stamps: 0, records: 0 },
        }
    }

    pub(crate) fn is_bucket(&self) -> bool {
        matches!(self, Kind::TokenBucket | Kind::LeakyBucket)
    }

    /// Whether allowance comes back in the lumps in which it was taken, and not steadily.
    pub(crate) fn frees_in_lumps(&self) -> bool {
        matches!(self, Kind::Window(_) | Kind::SlidingLog(_))
    }

    /// Whether every operation needs the cell's lock.
    #[inline]
    pub(crate) fn always_locks(&self) -> bool {
        matches!(self, Kind::SlidingLog(_))
    }
}

impl Rule {
    pub(crate) fn new(policy: Policy) -> Rule {
        let (rate, limit) = (policy.rate(), policy.limit());
        let period = rate.period().into();
        let kind = match policy.algorithm() {
            Algorithm::TokenBucket => Kind::TokenBucket,
            Algorithm::LeakyBucket => Kind::LeakyBucket,
            Algorithm::SlidingWindow => {
                Kind::Window(Grid::sliding(period, policy.slots().unwrap_or(1)))
            }
            Algorithm::FixedWindow => Kind::Window(Grid::fixed(period)),
            Algorithm::WeightedWindow => Kind::WeightedWindow(Grid::fixed(period)),
            Algorithm::SlidingLog => Kind::SlidingLog(period),
        };
        let bucket = if kind.is_bucket() { Bucket::new(rate, limit) } else { Bucket::EMPTY };
        Rule { kind, limit, bucket }
    }

    /// Sets up a zeroed body as a cell that is new at `now`, and returns its word. A clock reading
    /// from before `now` then finds no allowance that an evicted cell of the same key had spent.
    pub(crate) fn start(&self, body: Body<'_>, now: Nanos, seed: u64) -> u64 {
        match &self.kind {
            Kind::TokenBucket | Kind::LeakyBucket => self.bucket.flowed(now).0,
            Kind::Window(grid) | Kind::WeightedWindow(grid) => {
                Ring::start(body, grid.tick(now), seed)
            }
            Kind::SlidingLog(_) => 0,
        }
    }

    /// The word under `new` that has used what `word` has used under this rule.
    pub(crate) fn carry(
        &self,
        word: u64,
        body: Body<'_>,
        new: &Rule,
        now: impl FnOnce() -> Nanos,
    ) -> Carried {
        if self == new || !self.kind.is_bucket() {
            return Carried { word, gap: None };
        }
        // Relaxed: the word was read with `Acquire`.
        let (reserved, leaky) =
            (Nanos(body.reserved.load(Relaxed)), self.kind == Kind::LeakyBucket);
        self.bucket.carry(Tokens(word), reserved, &new.bucket, now(), leaky)
    }
}
