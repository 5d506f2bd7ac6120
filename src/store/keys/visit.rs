//! The shards, and the two ways into one: an attempt with no lock, and a visit under it.

use std::sync::Arc;

use super::budget::Budget;
use super::directory::Directory;
use super::entry::Entry;
use super::fingerprint::Fingerprint;
use super::policies::Policies;
use super::shard::Shard;
use super::sizes::Sizes;
use super::table::Table;
use crate::algorithm::{Cell, Kind, Retry, Word};
use crate::cell::Wakes;
use crate::clock::{Calendar, Clock};
use crate::sync::reclaim::{Garbage, Pin, Retired};
use crate::sync::{MutexGuard, lock};
use crate::units::Nanos;

/// The shards, and all that they share.
pub(super) struct Shards {
    pub(super) directory: Directory,
    pub(super) clock: Clock,
    pub(super) calendar: Calendar,
    pub(super) sizes: Sizes,
    pub(super) budget: Arc<Budget>,
    pub(super) policies: Box<Policies>,
}

/// What a visit leaves to be done once the lock and the pin are gone.
#[derive(Default)]
pub(super) struct Leftovers {
    pub(super) wakes: Wakes,
    pub(super) garbage: Garbage,
}

pub(super) struct Visit<'a> {
    pub(super) all: &'a Shards,
    pub(super) shard: MutexGuard<'a, Shard>,
    pub(super) table: Option<&'a Table>,
    pub(super) pin: &'a Pin,
    pub(super) leftovers: &'a mut Leftovers,
    /// False on behalf of a decision on a known key, which neither allocates nor waits.
    pub(super) may_allocate: bool,
}

impl Shards {
    #[inline]
    pub(super) fn calendar_of<'a>(&'a self, entry: Entry<'a>) -> &'a Calendar {
        entry.policy.map_or(&self.calendar, |policy| &policy.calendar)
    }

    /// Runs `with` on a key's entry, with no lock. A key is followed out of a table that is being
    /// rebuilt, so that it need not wait.
    #[inline]
    pub(super) fn with_entry<T>(
        &self,
        key: Fingerprint,
        with: impl FnOnce(Entry<'_>) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        self.directory.readers().pinned(|pin| {
            let mut table = self.directory.table(key, pin);
            while let Some(entry) = table.and_then(|table| table.find(key, pin)) {
                if !entry.has_moved() {
                    return with(entry);
                }
                table = table.and_then(|table| table.successor(key));
            }
            Err(Retry::NeedsLock)
        })
    }

    /// Runs `operation` on a key's cell, with no lock.
    pub(super) fn attempt<T>(
        &self,
        key: Fingerprint,
        operation: impl Fn(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        let time = |_| Ok(self.clock.read_in_order());
        self.with_entry(key, |entry| {
            entry.attempt(entry.rule.kind, &self.calendar, time, operation)
        })
    }

    #[inline]
    fn lock_shard(&self, key: Fingerprint, pin: &Pin) -> MutexGuard<'_, Shard> {
        let Ok(shard) = self.directory.shard(key, pin, |shard| Ok::<_, !>(lock(shard)));
        shard
    }

    /// A log's attempt, which has the shard's lock, but leaves the log in the block that it has.
    #[inline]
    pub(super) fn attempt_on_log<T>(
        &self,
        key: Fingerprint,
        entry: Entry<'_>,
        pin: &Pin,
        reading: Nanos,
        operation: impl Fn(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        entry.quiet_block().ok_or(Retry::NeedsLock)?;
        let mut shard = self.lock_shard(key, pin);
        // Only now does the answer hold.
        let block = entry.quiet_block().ok_or(Retry::NeedsLock)?;
        shard.now = shard.now.max(reading);
        let word = Word::locked(block.word());
        operation(block.cell(Kind::SlidingLog, entry.rule, &self.calendar, word), shard.now)
    }

    pub(super) fn is_stored(&self, key: Fingerprint) -> bool {
        self.directory.readers().pinned(|pin| {
            let entry = self.directory.table(key, pin).and_then(|table| table.find(key, pin));
            entry.is_some_and(|entry| !entry.is_evicted())
        })
    }

    /// When a key will owe nothing, if that can be told without a lock.
    pub(super) fn idle_at(&self, key: Fingerprint) -> Option<Nanos> {
        let clear_at = self.attempt(key, |cell, _| cell.inspect(|ledger| ledger.clear_at()));
        clear_at.ok().map(|at| at.unwrap_or(Nanos::MAX))
    }

    #[inline(always)]
    pub(super) fn visit<'a>(
        &'a self,
        key: Fingerprint,
        pin: &'a Pin,
        leftovers: &'a mut Leftovers,
    ) -> Visit<'a> {
        let shard = self.lock_shard(key, pin);
        let table = self.directory.table(key, pin);
        Visit { all: self, shard, table, pin, leftovers, may_allocate: true }
    }

    /// A visit that does not allocate, unless the shard is busy.
    pub(super) fn try_visit<'a>(
        &'a self,
        key: Fingerprint,
        pin: &'a Pin,
        leftovers: &'a mut Leftovers,
    ) -> Option<Visit<'a>> {
        let shard = self.directory.shard(key, pin, |shard| shard.try_lock()).ok()?;
        let table = self.directory.table(key, pin);
        Some(Visit { all: self, shard, table, pin, leftovers, may_allocate: false })
    }
}

impl<'a> Visit<'a> {
    /// Reads the clock. Time under one lock never runs back.
    #[inline]
    pub(super) fn now(&mut self) -> Nanos {
        self.advance_to(self.all.clock.read())
    }

    #[inline]
    pub(super) fn advance_to(&mut self, reading: Nanos) -> Nanos {
        self.shard.now = self.shard.now.max(reading);
        self.shard.now
    }

    /// The entry of a key that is stored, or else the one that it had, if any.
    #[inline]
    pub(super) fn find(&self, key: Fingerprint) -> Result<Entry<'a>, Option<Entry<'a>>> {
        match self.table.and_then(|table| table.find(key, self.pin)) {
            Some(entry) if !entry.is_evicted() => Ok(entry),
            evicted => Err(evicted),
        }
    }

    /// The keys that are stored, each with its place in the table, once round from `start`.
    #[inline]
    pub(super) fn keys_from(
        &self,
        start: usize,
    ) -> impl Iterator<Item = (usize, Fingerprint, Entry<'a>)> + use<'a> {
        let (table, pin, end) = (self.table, self.pin, self.table.map_or(0, Table::entries));
        (start.min(end)..end).chain(0..start.min(end)).filter_map(move |index| {
            let (key, entry) = table?.at(index, pin)?;
            (!entry.is_evicted()).then_some((index, key, entry))
        })
    }

    #[inline]
    pub(super) fn retire(&mut self, retired: Option<Retired>) {
        if let Some(retired) = retired {
            self.leftovers.garbage.add(retired);
        }
    }
}
