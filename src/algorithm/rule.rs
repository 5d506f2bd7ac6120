//! A policy, made ready to compute with.

use super::body::Body;
use super::sliding_window::Grid;
use super::token_bucket::{Bucket, Carried};
use crate::policy::{Algorithm, Policy};
use crate::sync::Relaxed;
use crate::units::{Flow, Nanos, Tokens};

/// A valid policy's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rule {
    pub(crate) kind: Kind,
    /// The burst, the capacity, or a window's count.
    pub(crate) limit: u64,
    /// Of no account unless the kind is a bucket.
    pub(crate) bucket: Bucket,
    /// Of no account if it is.
    pub(crate) grid: Grid,
}

/// Which code decides. No change of policy may alter this, or the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    TokenBucket,
    LeakyBucket,
    SlidingWindow,
    FixedWindow,
    WeightedWindow,
    SlidingLog,
}

impl Kind {
    #[inline]
    pub(crate) fn is_bucket(self) -> bool {
        matches!(self, Kind::TokenBucket | Kind::LeakyBucket)
    }

    /// Whether allowance comes back in the lumps in which it was taken, and not steadily.
    pub(crate) fn frees_in_lumps(self) -> bool {
        matches!(self, Kind::SlidingWindow | Kind::FixedWindow | Kind::SlidingLog)
    }

    /// Whether every operation needs the cell's lock.
    #[inline]
    pub(crate) fn always_locks(self) -> bool {
        matches!(self, Kind::SlidingLog)
    }
}

impl Rule {
    pub(crate) const WORDS: usize = 5;

    pub(crate) fn new(policy: Policy) -> Rule {
        let (rate, limit) = (policy.rate(), policy.limit());
        let period = rate.period().into();
        let kind = match policy.algorithm() {
            Algorithm::TokenBucket => Kind::TokenBucket,
            Algorithm::LeakyBucket => Kind::LeakyBucket,
            Algorithm::SlidingWindow => Kind::SlidingWindow,
            Algorithm::FixedWindow => Kind::FixedWindow,
            Algorithm::WeightedWindow => Kind::WeightedWindow,
            Algorithm::SlidingLog => Kind::SlidingLog,
        };
        let (bucket, grid) = match policy.slots() {
            _ if kind.is_bucket() => (Bucket::new(rate, limit), Grid::NONE),
            Some(slots) => (Bucket::EMPTY, Grid::sliding(period, slots)),
            None => (Bucket::EMPTY, Grid::fixed(period)),
        };
        Rule { kind, limit, bucket, grid }
    }

    /// The same rule for another limit. A bucket has room only for one below what it may owe.
    pub(crate) fn with_limit(&self, limit: u64) -> Rule {
        let size = if self.kind.is_bucket() { limit } else { self.bucket.size };
        Rule { limit, bucket: Bucket { size, ..self.bucket }, ..*self }
    }

    /// The parts that a new policy may change, for a store that keeps them in atomics.
    pub(crate) fn to_words(self) -> [u64; Rule::WORDS] {
        let Bucket { flow, point, end, .. } = self.bucket;
        [self.limit, flow.whole.into(), flow.fraction, point.into(), end.0]
    }

    /// The limit and the bucket of a rule that was stored as words. A window does not read them all.
    #[inline]
    pub(crate) fn from_words(kind: Kind, word: impl Fn(usize) -> u64) -> (u64, Bucket) {
        let size = word(0);
        if !kind.is_bucket() {
            return (size, Bucket::EMPTY);
        }
        let flow = Flow { whole: word(1) as u32, fraction: word(2) };
        (size, Bucket { flow, point: word(3) as u32, size, end: Nanos(word(4)) })
    }

    /// The word under `new` that has used what `word` has used under this rule.
    pub(crate) fn carry(&self, word: u64, body: Body<'_>, new: &Rule, now: Nanos) -> Carried {
        if self == new || !self.kind.is_bucket() {
            return Carried { word, gap: None };
        }
        // Relaxed: the word was read with `Acquire`.
        let (reserved, leaky) =
            (Nanos(body.reserved.load(Relaxed)), self.kind == Kind::LeakyBucket);
        self.bucket.carry(Tokens(word), reserved, &new.bucket, now, leaky)
    }
}
