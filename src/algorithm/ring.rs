//! The lock-free ring of counters under the sliding, fixed and weighted windows.
//!
//! A counter per slot, each with its own CAS, would over-admit: two threads either side of a
//! boundary would each miss the other. Here one word is the commit point, and it holds the whole
//! sum, so a booking in the open slot is one comparison and one CAS.
//!
//! ```text
//! word     closing: 1 | parity: 1 | index: 18 | live: 12 | used: 32
//! stamps   [parity] is the tick of the latest turn; the other is older, or proposes the next
//! records  [index − age] is a closed slot: mark: 19 | slot: 13 | running total: 32
//! ```
//!
//! `used` is the open slot plus the `live` closed ones that still count. Only slots that were
//! booked in get a record, so idle time costs nothing. The record before the live ones is the base
//! of the running totals, which wrap. What has left, and when enough will have, is nearly always
//! settled by the oldest record, and otherwise by bisection.
//!
//! **Turnover.** A booking at a later tick must first move the ring there:
//!
//! 1. propose the tick in the spare stamp, unless someone has proposed one;
//! 2. set `closing`, which makes `used` final;
//! 3. write the open slot's record;
//! 4. replace the word: flip `parity`, and take the slots that have left off `used`.
//!
//! Steps 3 and 4 follow from the frozen word and the proposal alone, so whoever finds `closing`
//! set finishes the job, and no one waits. Every write is a CAS from a value that does not come
//! back, so one that was delayed fails. To be fooled, a thread must stall inside a turnover for
//! 2^18 booked slots (4,369 periods at 60 slots), and then find the same `live` and `used`.
//!
//! **Size.** A key's ring has only the records that it has needed so far, and a turnover that finds
//! too few asks for more. One with no closed slot needs none: it is [packed](Packing) in its word.

use super::body::{Body, Halves};
use super::ledger::WINDOW_MAX;
use super::packing::Packing;
use super::request::{Receipt, Retry};
use super::search;
use super::tick::Tick;
use super::word::Word;
use crate::sync::{AcqRel, Acquire, AtomicU64, Release};

const INDEX_BITS: u32 = 18;
const INDEX_MASK: u64 = (1 << INDEX_BITS) - 1;
const SLOT_MASK: u64 = (1 << 13) - 1;

/// The word's fields.
#[derive(Clone, Copy)]
struct Head(u64);

impl Head {
    const CLOSING: u64 = 1 << 63;

    fn new(parity: usize, index: u64, live: u64, used: u64) -> Head {
        Head((parity as u64) << 62 | (index & INDEX_MASK) << 44 | live << 32 | used)
    }

    #[inline]
    fn is_closing(self) -> bool {
        self.0 & Head::CLOSING != 0
    }

    #[inline]
    fn parity(self) -> usize {
        (self.0 >> 62 & 1) as usize
    }

    #[inline]
    fn index(self) -> u64 {
        self.0 >> 44 & INDEX_MASK
    }

    #[inline]
    fn live(self) -> u64 {
        self.0 >> 32 & 0xfff
    }

    #[inline]
    fn used(self) -> u64 {
        self.0 & WINDOW_MAX
    }
}

/// A closed slot. Its mark, from its index, only keeps it from equalling the one it replaces.
fn record(index: u64, slot: u64, total: u32) -> u64 {
    (1 << INDEX_BITS | index) << 45 | (slot & SLOT_MASK) << 32 | u64::from(total)
}

/// One reading of a ring. A slot's *age* is 0 if it is open, 1 if it was closed last, and so on.
#[derive(Clone, Copy)]
pub(super) struct Ring<'a> {
    word: Word<'a>,
    stamps: &'a [AtomicU64],
    records: &'a [AtomicU64],
    /// For how many slots a booking counts.
    span: u64,
    /// For how many more it must be remembered.
    kept: u64,
    packing: Packing,
    /// The tick of the latest turn. It is in the future while a reservation is.
    pub(super) latest: Tick,
}

impl<'a> Ring<'a> {
    /// An index that no receipt is likely to have.
    pub(super) const UNLIKELY_INDEX: u64 = INDEX_MASK / 2;

    /// How many records a ring needs to keep `closed` slots, their base, and one being written.
    pub(super) fn records_for(closed: usize) -> usize {
        (closed + 2).next_power_of_two()
    }

    pub(super) fn records_to_turn_over(word: u64) -> usize {
        Ring::records_for(Head(word).live() as usize)
    }

    /// Whether no turnover is half done.
    pub(super) fn is_still(word: u64) -> bool {
        !Head(word).is_closing()
    }

    /// Sets up a zeroed body with `used` booked at `tick`, and returns its word.
    pub(super) fn start(body: Body<'_>, tick: Tick, index: u64, used: u64) -> u64 {
        body.stamps[0].store(tick.0, Release);
        Head::new(0, index, 0, used).0
    }

    #[inline(always)]
    pub(super) fn read(
        word: Word<'a>,
        body: Body<'a>,
        span: u64,
        kept: u64,
        packing: Packing,
    ) -> Ring<'a> {
        let (word, latest) = if body.is_packed() {
            let (latest, index, used) = packing.unpack(word.get());
            let empty = Head::new(0, index, 0, 0).0;
            (word.meaning(empty + used).below(empty + packing.counts()), latest)
        } else {
            // Acquire, here and for the records: keeps the load before the word's confirmation.
            (word, Tick(body.stamps[Head(word.get()).parity()].load(Acquire)))
        };
        Ring { word, stamps: body.stamps, records: body.records, span, kept, packing, latest }
    }

    #[inline]
    fn head(&self) -> Head {
        Head(self.word.get())
    }

    #[inline]
    fn record(&self, age: u64) -> &'a AtomicU64 {
        let records = self.records;
        &records[self.head().index().wrapping_sub(age) as usize & (records.len() - 1)]
    }

    /// The running total through the closed slot of this age.
    #[inline]
    fn total(&self, age: u64) -> u32 {
        self.record(age).load(Acquire) as u32
    }

    #[inline]
    fn base(&self) -> u32 {
        self.total(self.head().live() + 1)
    }

    /// The number of the slot of this age. A record keeps only the low bits, being near the open slot.
    #[inline]
    fn slot(&self, age: u64) -> u64 {
        let open = self.latest.slot();
        if age == 0 {
            return open;
        }
        let low_bits = self.record(age).load(Acquire) >> 32;
        open.saturating_sub(open.wrapping_sub(low_bits) & SLOT_MASK)
    }

    /// What the `count` oldest slots that still count, the open one last, add up to.
    #[inline]
    fn oldest(&self, count: u64) -> u64 {
        let head = self.head();
        match head.live() + 1 - count {
            _ if count == 0 => 0,
            0 => head.used(),
            age => self.total(age).wrapping_sub(self.base()).into(),
        }
    }

    /// How many slots, from the oldest on, come before the first whose age is `found`.
    #[inline(always)]
    fn count_until(&self, found: impl Fn(&Self, u64) -> bool) -> u64 {
        // On a copy, or the hot path would have to keep the ring in memory for this call.
        if found(self, self.head().live()) { 0 } else { Ring { ..*self }.search(found) }
    }

    #[cold]
    fn search(&self, found: impl Fn(&Self, u64) -> bool) -> u64 {
        let oldest = self.head().live();
        1 + search::first_of(oldest, |count| found(self, oldest - 1 - count))
    }

    /// How many of the slots that count at the latest turn have left by `tick`.
    #[inline(always)]
    fn left_by(&self, tick: Tick) -> u64 {
        self.count_until(move |ring, age| ring.slot(age) + ring.span > tick.passed())
    }

    /// What counts at the latest turn.
    #[inline]
    pub(super) fn used(&self) -> u64 {
        self.head().used()
    }

    /// What still counts at `tick`.
    #[inline(always)]
    pub(super) fn used_at(&self, tick: Tick) -> u64 {
        self.used().saturating_sub(self.oldest(self.left_by(tick)))
    }

    /// The slots that still count at `tick`, oldest first, each with what is booked in it.
    pub(super) fn slots_at(&self, tick: Tick) -> impl Iterator<Item = (u64, u64)> {
        let live = self.head().live();
        (self.left_by(tick)..=live).map(move |older| {
            (self.slot(live - older), self.oldest(older + 1) - self.oldest(older))
        })
    }

    /// The boundary at which `amount`, from 1 to what is used, will have left.
    #[inline(always)]
    pub(super) fn departure(&self, amount: u64) -> u64 {
        let live = self.head().live();
        let before = self.count_until(move |ring, age| ring.oldest(live + 1 - age) >= amount);
        self.slot(live.saturating_sub(before)) + self.span
    }

    /// What was booked in the slot just before the open one, in a ring that keeps it.
    #[inline]
    pub(super) fn previous(&self) -> u64 {
        let booked = self.last_closed();
        if booked > 0 && self.slot(1) + 1 == self.latest.slot() { booked } else { 0 }
    }

    /// What was booked in the slot that was closed last, however long ago, if it left at once.
    #[inline]
    pub(super) fn last_closed(&self) -> u64 {
        if self.stamps.is_empty() { 0 } else { self.total(1).into() }
    }

    #[inline]
    pub(super) fn confirm(&self) -> Result<(), Retry> {
        self.word.confirm()
    }

    /// Books `cost` at `tick`, or at the latest turn if that is later, provided that no more than
    /// `most` then counts.
    #[inline(always)]
    pub(super) fn book(&mut self, tick: Tick, cost: u64, most: u64) -> Result<Receipt, Retry> {
        let head = self.head();
        if tick > self.latest || head.is_closing() {
            // On a copy, as in `count_until`.
            let mut ring = *self;
            let receipt = ring.turn_over(tick, cost, most);
            self.word = ring.word;
            return receipt;
        }
        if head.used() + cost > most {
            return Err(Retry::Raced);
        }
        self.word.replace(head.0 + cost)?;
        Ok(Receipt(self.latest.slot() << INDEX_BITS | head.index()))
    }

    /// Books as much of `amount` as the counter holds.
    pub(super) fn charge(&mut self, tick: Tick, amount: u64) -> Result<(), Retry> {
        self.book(tick, amount.min(WINDOW_MAX - self.used_at(tick)), WINDOW_MAX).map(drop)
    }

    /// Moves the ring to the proposed tick. If that is the caller's, `cost` goes in with it.
    #[cold]
    fn turn_over(&mut self, tick: Tick, cost: u64, most: u64) -> Result<Receipt, Retry> {
        if self.stamps.is_empty() {
            return self.turn_over_packed(tick, cost, most);
        }
        if self.word.is_draft() {
            return Err(Retry::NeedsLock);
        }
        if self.head().live() + 2 > self.records.len() as u64 {
            return Err(if self.word.is_locked() { Retry::Resize } else { Retry::NeedsLock });
        }
        let next = self.freeze(tick)?;
        let (head, open) = (self.head(), self.latest.slot());
        // Empty slots would only lengthen each search.
        let left = if head.used() == 0 { head.live() + 1 } else { self.left_by(next) };
        let used = head.used().saturating_sub(self.oldest(left));
        // A boundary shares its slot with the tick before it.
        let closes = u64::from(next.slot() != open);
        if closes == 1 {
            // Kept near the open slot, so that its low bits never pass for a later one's.
            let slot = open.max(next.slot().saturating_sub(self.span + 1));
            // If it leaves with all the others, the totals start again from its own.
            self.close(slot, if left > head.live() { 0 } else { self.base() })?;
        }
        let ours = next == tick && used + cost <= most;
        let live = (head.live() + closes).saturating_sub(left);
        let moved = Head::new(head.parity() ^ 1, head.index() + closes, live, used);
        self.word.replace(moved.0 + if ours { cost } else { 0 })?;
        if ours {
            Ok(Receipt(next.slot() << INDEX_BITS | moved.index()))
        } else {
            Err(Retry::Raced)
        }
    }

    /// A packed ring turns over in one step, unless it would have two slots to remember.
    fn turn_over_packed(&mut self, tick: Tick, cost: u64, most: u64) -> Result<Receipt, Retry> {
        let (open, index) = (self.latest.slot(), self.head().index());
        let remembered = self.used() > 0 && open + self.span + self.kept > tick.passed();
        if remembered && tick.slot() != open {
            return Err(Retry::NeedsLock);
        }
        let used = cost + if remembered { self.used() } else { 0 };
        if used > most {
            return Err(Retry::Raced);
        }
        let packed = self.packing.pack(tick, index, used).ok_or(Retry::NeedsLock)?;
        self.word.replace_bits(packed)?;
        Ok(Receipt(tick.slot() << INDEX_BITS | index))
    }

    /// Proposes `tick` unless there is a proposal, sets `closing`, and returns the proposal.
    fn freeze(&mut self, tick: Tick) -> Result<Tick, Retry> {
        let spare = &self.stamps[self.head().parity() ^ 1];
        let mut proposed = Tick(spare.load(Acquire));
        // Were the word stale, the spare stamp might be the one in use.
        self.confirm()?;
        // A proposal past our own time may be for a reservation that was never made. Following it
        // would shut the window until then. Under the lock, no one else can freeze on it.
        let (open, locked) = (!self.head().is_closing(), self.word.is_locked());
        if open && !locked && proposed > tick {
            return Err(Retry::RecheckClock);
        }
        if (open && locked) || proposed <= self.latest {
            spare
                .compare_exchange(proposed.0, tick.0, AcqRel, Acquire)
                .map_err(|_| Retry::Raced)?;
            proposed = tick;
        }
        self.word.replace(self.head().0 | Head::CLOSING)?;
        Ok(proposed)
    }

    /// Writes the open slot's record, as `slot`.
    fn close(&self, slot: u64, base: u32) -> Result<(), Retry> {
        let total = base.wrapping_add(self.used() as u32);
        let old = self.record(0).load(Acquire);
        // Were the turnover over, `old` might be this record with a credit taken off, or a later one.
        self.confirm()?;
        // Failing means that another thread has written the same.
        let _ = self.record(0).compare_exchange(
            old,
            record(self.head().index(), slot, total),
            AcqRel,
            Acquire,
        );
        Ok(())
    }

    /// Succeeds under the lock, with no turnover half done: then no other thread writes a record.
    fn require_still(&mut self) -> Result<(), Retry> {
        if !self.word.is_locked() {
            return Err(Retry::NeedsLock);
        }
        self.finish_turnover();
        Ok(())
    }

    /// Only under the lock.
    pub(super) fn finish_turnover(&mut self) {
        if self.head().is_closing() {
            // It says that it lost a race, since it has moved to another's tick.
            let _ = self.turn_over(self.latest, 0, 0);
            self.latest = Tick(self.stamps[self.head().parity()].load(Acquire));
        }
    }

    /// Takes up to `amount` off the receipt's slot, if it is still remembered.
    pub(super) fn credit(&mut self, receipt: Receipt, amount: u64) -> Result<(), Retry> {
        self.require_still()?;
        let head = self.head();
        let age = head.index().wrapping_sub(receipt.0) & INDEX_MASK;
        if age > head.live() + self.kept || self.slot(age) << INDEX_BITS != receipt.0 & !INDEX_MASK
        {
            return Ok(());
        }
        let booked = match age {
            0 => head.used() - self.oldest(head.live()),
            _ if age > head.live() => self.last_closed(),
            _ => self.total(age).wrapping_sub(self.total(age + 1)).into(),
        };
        let amount = amount.min(booked);
        for later in 1..=age {
            let (record, total) =
                (self.record(later), self.total(later).wrapping_sub(amount as u32));
            record.store(record.load(Acquire) & !WINDOW_MAX | u64::from(total), Release);
        }
        self.word.replace(head.0 - if age <= head.live() { amount } else { 0 })
    }

    /// Closes the open slot as empty, and opens a new one at `tick`.
    pub(super) fn reset(&mut self, tick: Tick) -> Result<(), Retry> {
        self.require_still()?;
        let head = self.head();
        self.record(0).store(record(head.index(), 0, 0), Release);
        // This alone lowers the stamps. A delayed proposal can then only raise one, which is safe.
        self.stamps[head.parity()].store(tick.0, Release);
        self.stamps[head.parity() ^ 1].store(0, Release);
        self.word.replace(Head::new(head.parity(), head.index() + 1, 0, 0).0)
    }
}

/// Other forms of a ring that is held and still.
impl Ring<'_> {
    /// Copies what counts to a zeroed body, with which the word goes as it is.
    pub(super) fn copy_to(&self, body: Body<'_>) {
        body.stamps[self.head().parity()].store(self.latest.0, Release);
        let copy = Ring { records: body.records, ..*self };
        for age in 1..=self.head().live() + 1 {
            copy.record(age).store(self.record(age).load(Acquire), Release);
        }
    }

    /// What the slots before the open one add up to, of those that are remembered.
    fn closed(&self) -> u64 {
        if self.kept > 0 { self.previous() } else { self.oldest(self.head().live()) }
    }

    pub(super) fn pack(&self) -> Option<u64> {
        let (index, used) = (self.head().index(), self.used());
        // With nothing booked, no receipt depends on the index.
        let index = if used == 0 { index % Packing::INDICES } else { index };
        self.packing.pack(self.latest, index, used).filter(|_| self.closed() == 0)
    }

    pub(super) fn halves(&self) -> Halves {
        if self.kept > 0 {
            return Halves { older: self.previous(), newer: self.used() };
        }
        let border = Halves::border(self.latest.slot(), self.span);
        let older = self.count_until(|ring, age| age == 0 || ring.slot(age) > border);
        Halves { older: self.oldest(older), newer: self.used() - self.oldest(older) }
    }

    pub(super) fn set_halves(&mut self, Halves { older, newer }: Halves) {
        let (head, border) = (self.head(), Halves::border(self.latest.slot(), self.span));
        let index = |age| head.index().wrapping_sub(age) & INDEX_MASK;
        self.record(2).store(record(index(2), 0, 0), Release);
        self.record(1).store(record(index(1), border, older as u32), Release);
        let counted = if self.kept > 0 { 0 } else { older };
        let head = Head::new(head.parity(), head.index(), (counted > 0).into(), counted + newer);
        self.word.replace(head.0).expect("no race can spoil a write under the lock");
    }
}

#[test]
fn a_record_differs_from_an_empty_one_and_from_the_same_at_another_index() {
    let records = [0, 1, 4, INDEX_MASK].map(|index| record(index, 0, 0));
    assert!(records[0] > 0 && records.is_sorted_by(|a, b| a < b), "{records:x?}");
}
