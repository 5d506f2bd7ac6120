//! Evicting the keys of a shard that owe nothing.

use std::collections::BTreeMap;

use super::entry::{Contents, Entry};
use super::fingerprint::Fingerprint;
use super::visit::Visit;
use crate::algorithm::{Cell, Retry};
use crate::units::Nanos;

/// How many keys stand for their shard. A table's order is random.
pub(super) const SAMPLE: usize = 16;
/// Each block is a cache miss or several, so a sweep stops after this many. The next goes on from there.
pub(super) const BLOCKS_PER_SWEEP: usize = 256;

/// An account that still owes keeps an idle row for this long, since its next call is likely to need it.
const ROW_GRACE: Nanos = Nanos(60_000_000_000);

#[derive(Clone, Copy)]
pub(super) struct Swept {
    pub(super) evicted: usize,
    pub(super) has_shrunk_any: bool,
    /// Whether it stopped early, while it was still finding idle keys.
    pub(super) has_more: bool,
}

impl Visit<'_> {
    /// When a cell may be evicted. If decisions can reach it, also the word for which that holds.
    #[inline]
    pub(super) fn idle_at(&mut self, key: Fingerprint, entry: Entry<'_>) -> (Nanos, Option<u64>) {
        if let Some(rows) = entry.rows() {
            let last = entry.live_rows().map(|row| self.idle_at(key, row).0).max();
            return (last.unwrap_or_default().max(rows.paused_until()), None);
        }
        let (mut when_held, calendar) = (None, self.all.calendar_of(entry));
        loop {
            let found = entry.attempt(entry.rule.kind, calendar, Ok, |cell, seen| {
                Ok((cell.inspect(|ledger| ledger.clear_at())?.unwrap_or(Nanos::MAX), Some(seen)))
            });
            match (found, when_held) {
                (Ok(found), _) => return found,
                (Err(Retry::Raced), _) => {}
                (Err(_), Some(at)) => return (at, None),
                // Holding it may release it, if its pause is over.
                (Err(_), None) => {
                    self.hold(key, entry, &mut |cell| when_held = Some(cell.idle_at()))
                }
            }
        }
    }

    /// Evicts a cell if it is idle by `deadline`, or says when it will be.
    #[inline]
    pub(super) fn evict(
        &mut self,
        key: Fingerprint,
        entry: Entry<'_>,
        deadline: Nanos,
    ) -> Result<(), Nanos> {
        let (at, seen) = self.idle_at(key, entry);
        if at > deadline
            || !seen
                .map_or_else(|| self.evict_rows(key, entry, deadline), |seen| entry.hold_if(seen))
        {
            return Err(at);
        }
        self.retire(entry.set_evicted());
        Ok(())
    }

    /// Says whether none is left.
    fn evict_rows(&mut self, key: Fingerprint, entry: Entry<'_>, deadline: Nanos) -> bool {
        entry.live_rows().filter(|&row| self.evict(key, row, deadline).is_err()).count() == 0
    }

    /// Whether the key once needed a larger block than it does now.
    fn can_shrink(&mut self, key: Fingerprint, entry: Entry<'_>) -> bool {
        let is_oversized = |cell: Cell<'_>, word| Ok(entry.rule.is_oversized(word, cell.body));
        let calendar = self.all.calendar_of(entry);
        self.may_allocate
            && (entry.attempt(entry.rule.kind, calendar, Ok, is_oversized) == Ok(true)
                || entry
                    .live_rows()
                    .any(|row| self.is_stale(key, row) || self.can_shrink(key, row)))
    }

    fn is_stale(&mut self, key: Fingerprint, row: Entry<'_>) -> bool {
        self.idle_at(key, row).0 + ROW_GRACE <= self.shard.now
    }

    fn shrink(&mut self, key: Fingerprint, entry: Entry<'_>) {
        if entry.rows().is_none() {
            return self.hold(key, entry, &mut |_| ());
        }
        self.evict_rows(key, entry, self.shard.now - ROW_GRACE);
        entry.live_rows().for_each(|row| self.shrink(key, row));
        self.reopen(key, entry, Vec::new(), |_, _| ());
    }

    /// Each key that is looked at may give up a block, but no more than one.
    pub(super) fn can_retire(&self) -> bool {
        self.may_allocate || !self.leftovers.garbage.is_full()
    }

    /// Whether a sweep would gain something from at least `least` in [`SAMPLE`] of the keys. Those for
    /// which the store keeps room stay, idle or not.
    pub(super) fn is_worth_sweeping(&mut self, least: usize) -> bool {
        if self.shard.keys <= self.all.sizes.kept(self.shard.span) {
            return false;
        }
        let (now, sample) = (self.now(), self.shard.keys.min(SAMPLE));
        let gains = self.keys_from(self.shard.hand).take(sample).filter(|&(_, key, entry)| {
            !self.can_retire() || self.idle_at(key, entry).0 <= now || self.can_shrink(key, entry)
        });
        gains.count() * SAMPLE >= least * sample
    }

    /// Evicts the idle keys, and tells `owing` when each of the others will be idle.
    pub(super) fn sweep(&mut self, mut owing: impl FnMut(Nanos, Fingerprint)) -> Swept {
        let (now, mut evicted, mut blocks) = (self.now(), 0, 0);
        let (mut has_shrunk_any, mut has_more) = (false, false);
        for (index, key, entry) in self.keys_from(self.shard.hand) {
            blocks += usize::from(matches!(entry.contents(), Contents::Block(_)));
            if blocks > BLOCKS_PER_SWEEP || !self.can_retire() {
                (self.shard.hand, has_more) = (index, evicted > 0 || !self.can_retire());
                break;
            }
            let Err(at) = self.evict(key, entry, now) else {
                evicted += 1;
                continue;
            };
            if self.can_shrink(key, entry) {
                self.shrink(key, entry);
                has_shrunk_any = true;
            }
            owing(at, key);
        }
        (self.shard.keys, self.shard.swept_at) = (self.shard.keys - evicted, now);
        self.all.budget.free_keys(evicted);
        if self.shard.slow.is_empty() {
            // An empty tree keeps its last node.
            self.shard.slow = BTreeMap::new();
        }
        Swept { evicted, has_shrunk_any, has_more }
    }
}
