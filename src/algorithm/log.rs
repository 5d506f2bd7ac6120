//! The circular buffer under the sliding log: twelve bytes for each turn that may still count.
//!
//! ```text
//! word     first: 32 | length: 32
//! stamps   the running total before the oldest entry, and the seed of the receipts
//! records  in threes: two turns, and the running totals through both, which wrap
//! ```
//!
//! Only the holder of the cell's lock reads or writes it, so `Relaxed` will do throughout.

use super::body::{Body, Halves};
use super::request::Retry;
use super::search;
use crate::sync::{AtomicU64, Relaxed};
use crate::units::Nanos;

/// A buffer this small is not worth shrinking.
const SMALL: usize = 16;

/// An entry is named by how many are older.
#[derive(Clone, Copy)]
pub(super) struct Log<'a> {
    body: Body<'a>,
    capacity: usize,
    first: usize,
    length: usize,
}

impl<'a> Log<'a> {
    /// Room for both [`Halves`], and for a booking after them.
    pub(super) const LEAST_RECORDS: usize = Log::records_for(3);

    const fn records_for(entries: usize) -> usize {
        entries.div_ceil(2) * 3
    }

    #[inline]
    pub(super) fn new(word: u64, body: Body<'a>) -> Log<'a> {
        let (first, length) = ((word >> 32) as usize, word as u32 as usize);
        Log { body, capacity: body.records.len() / 3 * 2, first, length }
    }

    #[inline]
    pub(super) fn word(&self) -> u64 {
        (self.first as u64) << 32 | self.length as u64
    }

    pub(super) fn len(&self) -> usize {
        self.length
    }

    #[inline]
    pub(super) fn seed(&self) -> u32 {
        self.body.stamps[1].load(Relaxed) as u32
    }

    #[inline]
    fn base(&self) -> u32 {
        self.body.stamps[0].load(Relaxed) as u32
    }

    #[inline]
    fn set_base(&self, total: u32) {
        self.body.stamps[0].store(total.into(), Relaxed);
    }

    #[inline]
    fn position(&self, entry: usize) -> usize {
        let position = self.first + entry;
        position.checked_sub(self.capacity).unwrap_or(position)
    }

    /// An entry's turn, the word with its total, and how far up that is.
    #[inline]
    fn parts(&self, entry: usize) -> (&'a AtomicU64, &'a AtomicU64, usize) {
        let position = self.position(entry);
        let three = &self.body.records[position / 2 * 3..][..3];
        (&three[position % 2], &three[2], position % 2 * 32)
    }

    #[inline]
    pub(super) fn turn(&self, entry: usize) -> Nanos {
        Nanos(self.parts(entry).0.load(Relaxed))
    }

    #[inline]
    fn total(&self, entry: usize) -> u32 {
        let (_, totals, shift) = self.parts(entry);
        (totals.load(Relaxed) >> shift) as u32
    }

    #[inline]
    fn set_total(&self, entry: usize, total: u32) {
        let (_, totals, shift) = self.parts(entry);
        let other = totals.load(Relaxed) & !(u64::from(u32::MAX) << shift);
        totals.store(other | u64::from(total) << shift, Relaxed);
    }

    /// What the `count` oldest entries add up to.
    #[inline]
    pub(super) fn oldest(&self, count: usize) -> u64 {
        count.checked_sub(1).map_or(0, |last| self.total(last).wrapping_sub(self.base()).into())
    }

    #[inline]
    pub(super) fn used(&self) -> u64 {
        self.oldest(self.length)
    }

    #[inline]
    pub(super) fn latest(&self) -> Nanos {
        self.length.checked_sub(1).map_or(Nanos::ZERO, |last| self.turn(last))
    }

    /// How many entries come before the first that is `found`. It is nearly always one of the oldest.
    #[inline]
    pub(super) fn count_until(&self, found: impl Fn(usize) -> bool) -> usize {
        search::first_of(self.length as u64, |entry| found(entry as usize)) as usize
    }

    /// Drops the `left` oldest entries, and adds `cost` at `turn`, which is the latest. If the buffer
    /// must be resized first, it does neither.
    #[inline]
    pub(super) fn add(&mut self, left: usize, turn: Nanos, cost: u64) -> Result<(), Retry> {
        let is_new = self.length == 0 || self.latest() != turn;
        if is_new && (self.length - left == self.capacity || self.is_oversized()) {
            return Err(Retry::Resize);
        }
        if left > 0 {
            self.set_base(self.total(left - 1));
            (self.first, self.length) = (self.position(left), self.length - left);
        }
        let total = self.base().wrapping_add((self.used() + cost) as u32);
        if is_new {
            self.parts(self.length).0.store(turn.0, Relaxed);
            self.length += 1;
        }
        self.set_total(self.length - 1, total);
        Ok(())
    }

    /// Takes up to `amount` off the entry of this turn, if there is one.
    pub(super) fn credit(&self, turn: Nanos, amount: u64) {
        let at = self.count_until(|entry| self.turn(entry) >= turn);
        if at == self.length || self.turn(at) != turn {
            return;
        }
        let amount = amount.min(self.oldest(at + 1) - self.oldest(at)) as u32;
        // Totals are relative, so shift whichever side of the entry is shorter.
        let (side, change) = if at < self.length / 2 {
            self.set_base(self.base().wrapping_add(amount));
            (0..at, amount)
        } else {
            (at..self.length, amount.wrapping_neg())
        };
        side.for_each(|entry| self.set_total(entry, self.total(entry).wrapping_add(change)));
    }

    pub(super) fn clear(&mut self, seed: u32) {
        (self.first, self.length) = (0, 0);
        self.body.stamps[1].store(seed.into(), Relaxed);
    }

    #[inline]
    pub(super) fn is_oversized(&self) -> bool {
        self.capacity > SMALL.max(4 * self.length)
    }

    /// How many records leave room for more entries. A quarter more keeps a key under 16 B an entry.
    pub(super) fn records_to_grow(&self) -> usize {
        Log::records_for((self.length + (self.length / 4).max(1)).min(u32::MAX as usize - 1))
    }

    pub(super) fn records_needed(&self) -> usize {
        Log::records_for(self.length.max(1))
    }

    /// Returns the copy's word. The two bodies may share their stamps.
    pub(super) fn copy_to(&self, body: Body<'_>) -> u64 {
        let copy = Log::new(self.length as u64, body);
        for entry in 0..self.length {
            copy.parts(entry).0.store(self.turn(entry).0, Relaxed);
            copy.set_total(entry, self.total(entry));
        }
        copy.set_base(self.base());
        body.stamps[1].store(self.seed().into(), Relaxed);
        copy.word()
    }

    /// What is booked, if it is all at the latest turn.
    pub(super) fn only_booking(&self) -> Option<u64> {
        (self.oldest(self.length.saturating_sub(1)) == 0).then(|| self.used())
    }

    pub(super) fn halves(&self, period: Nanos) -> Halves {
        let border = Nanos(Halves::border(self.latest().0, period.0));
        let before_latest = self.length.saturating_sub(1);
        let older = self.count_until(|entry| self.turn(entry) > border).min(before_latest);
        Halves { older: self.oldest(older), newer: self.used() - self.oldest(older) }
    }

    /// Replaces all entries, and returns the word.
    pub(super) fn set_halves(mut self, period: Nanos, latest: Nanos, halves: Halves) -> u64 {
        (self.first, self.length) = (0, usize::from(halves.older > 0) + 1);
        self.set_base(0);
        self.parts(0).0.store(Halves::border(latest.0, period.0), Relaxed);
        self.set_total(0, halves.older as u32);
        self.parts(self.length - 1).0.store(latest.0, Relaxed);
        self.set_total(self.length - 1, (halves.older + halves.newer) as u32);
        self.word()
    }
}
