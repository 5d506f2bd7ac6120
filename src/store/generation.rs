//! Telling a booking from before a reset or a new policy, which a bucket can no longer cancel.

use crate::sync::{AcqRel, Acquire, AtomicU64};
use crate::units::scatter;

/// How many resets and changes of policy a store had seen at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Generation(u64);

impl Generation {
    /// A seed for a new cell, unlike those of the cells that were reset before it.
    ///
    /// A cell counts on from its seed, so neighbouring generations must have seeds that are far apart.
    pub(super) fn seed(self) -> u64 {
        self.scattered() >> 32
    }

    /// Bits that differ widely from those of every other generation.
    pub(super) fn scattered(self) -> u64 {
        scatter(self.0)
    }
}

/// A store's count of them.
#[derive(Default)]
pub(crate) struct Generations(AtomicU64);

impl Generations {
    #[inline]
    pub(crate) fn current(&self) -> Generation {
        // Acquire: keeps the load before the booking that it dates.
        Generation(self.0.load(Acquire))
    }

    pub(crate) fn advance(&self) -> Generation {
        Generation(self.0.fetch_add(1, AcqRel) + 1)
    }
}
