//! What a cell stores beside its word.

use crate::sync::AtomicU64;

/// The atomics beside a cell's word, wherever its store keeps them.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    /// For a bucket, a time that no reserved turn is after. Its word alone cannot tell those from
    /// debt, and a change of policy must.
    pub(crate) reserved: &'a AtomicU64,
    /// These two are a window's ring, or a log. With no stamps, the cell is *packed*: its word is all
    /// of it.
    pub(crate) stamps: &'a [AtomicU64],
    pub(crate) records: &'a [AtomicU64],
}

impl<'a> Body<'a> {
    pub(crate) const STAMPS: usize = 2;

    #[inline]
    pub(crate) fn packed(reserved: &'a AtomicU64) -> Body<'a> {
        Body { reserved, stamps: &[], records: &[] }
    }

    /// Cuts `words` into stamps and records. A bucket has no use for either, and keeps `reserved` there.
    #[inline]
    pub(crate) fn of(words: &'a [AtomicU64]) -> Body<'a> {
        let (stamps, records) = words.split_at(Body::STAMPS);
        Body { reserved: &stamps[0], stamps, records }
    }

    #[inline]
    pub(super) fn is_packed(&self) -> bool {
        self.stamps.is_empty()
    }
}

/// What still counts of a window or a log, as two amounts.
///
/// Cut time into whole periods. To count a booking at the end of its period errs towards refusing, and
/// keeps it for two periods at most. Only two periods can then count at once.
#[derive(Clone, Copy)]
pub(super) struct Halves {
    /// Booked in the period before that of the latest turn.
    pub(super) older: u64,
    /// Booked since, and counted from the latest turn.
    pub(super) newer: u64,
}

impl Halves {
    /// Where the older half is booked, in a cell whose latest booking is at `latest`.
    pub(super) fn border(latest: u64, period: u64) -> u64 {
        latest.saturating_sub(1) / period * period
    }
}
