//! Moving a shard's keys to new tables: the one move that grows it, shrinks it, splits it, and changes
//! its rule. Decisions go on meanwhile, and follow each key as it goes.

use std::sync::Arc;

use super::directory::Directory;
use super::fingerprint::Fingerprint;
use super::shard::Shard;
use super::sizes::keys_in;
use super::table::Table;
use super::visit::Visit;
use crate::policy::PolicyKind;

/// Room for half as many again, so that a rebuild is paid for by the first calls before the next.
fn with_slack(keys: usize) -> usize {
    keys + keys / 2 + 1
}

/// For when memory is short.
fn tightly(keys: usize) -> usize {
    keys + keys / 32 + 1
}

impl Visit<'_> {
    fn groups(&self) -> usize {
        self.table.map_or(0, Table::groups)
    }

    /// Rebuilds a table that is full, or far too large. Says whether it did.
    #[inline]
    pub(super) fn make_space(&mut self, needs_entry: bool) -> bool {
        let rebuilds =
            (needs_entry && self.shard.filled >= keys_in(self.groups())) || self.is_oversized();
        rebuilds && self.refit()
    }

    #[inline]
    pub(super) fn is_oversized(&self) -> bool {
        let (Shard { span, keys, .. }, groups) = (&*self.shard, self.groups());
        *keys < groups && 4 * self.all.sizes.groups(*span, with_slack(*keys)) <= groups
    }

    #[cold]
    pub(super) fn refit(&mut self) -> bool {
        let (sizes, span) = (self.all.sizes, self.shard.span);
        let room_for = if self.all.budget.affords_slack() { with_slack } else { tightly };
        let mut bits = sizes.split_bits(span, room_for(self.shard.keys));
        // The root keeps its idle keys, and so keeps them lock-free, until it splits.
        if (span.depth > 0 || bits > 0) && self.is_worth_sweeping(2) {
            // The last fifth of the table can take a few keys, while their calls go on with the sweep.
            let has_spare = self.shard.filled < keys_in(self.groups()) + self.groups() / 8;
            if self.sweep(|_, _| ()).has_more && has_spare {
                return false;
            }
        }
        if span.depth > 0 {
            bits = sizes.split_bits(span, room_for(self.shard.keys));
        }
        self.rebuild(bits, room_for);
        true
    }

    pub(super) fn has_slack(&self) -> bool {
        self.all.sizes.groups(self.shard.span, tightly(self.shard.keys)) < self.groups()
    }

    /// Gives up all slack, for when memory is short. Says whether there was any.
    pub(super) fn tighten(&mut self) -> bool {
        let shrinks = self.has_slack();
        if shrinks {
            self.rebuild(0, tightly);
        }
        shrinks
    }

    pub(super) fn apply_policy(&mut self) {
        if self.table.is_some_and(|table| table.rule != self.all.policies.rule()) {
            self.rebuild(0, |keys| keys + 1);
        }
    }

    /// Frees a table with no keys, if that takes no waiting.
    pub(super) fn drop_empty_table(&mut self) {
        if self.shard.keys == 0
            && self.all.sizes.capacity == 0
            && self.table.is_some()
            && self.can_retire()
            && let Some(mut editor) = self.all.directory.try_edit()
        {
            editor.replace(self.shard.span, &[], Vec::new(), self.pin, &mut self.leftovers.garbage);
            (self.table, self.shard.filled) = (None, 0);
        }
    }

    /// Moves the keys to `2^bits` new tables, under the current policy. The visit goes on at the first.
    pub(super) fn rebuild(&mut self, bits: u32, room_for: fn(usize) -> usize) {
        let (all, span, rule) = (self.all, self.shard.span, self.all.policies.rule());
        let mut counts = vec![0; 1 << bits];
        match bits {
            0 => counts[0] = self.shard.keys,
            _ => self.keys_from(0).for_each(|(_, key, _)| counts[span.part_of(bits, key)] += 1),
        }
        let tables = Vec::from_iter(span.parts(bits).zip(&counts).map(|(span, &keys)| {
            Arc::new(Table::new(rule, all.sizes.groups(span, room_for(keys)), span.depth == 0))
        }));
        let bytes: usize = tables.iter().map(|table| table.bytes()).sum();
        all.budget.add_bytes(bytes + (tables.len() - 1) * Directory::SHARD_BYTES);

        if let Some(old) = self.table {
            let keeps_rule = old.rule == rule;
            old.set_successors(&tables);
            self.keys_from(0).for_each(|(_, key, from)| {
                let to = tables[span.part_of(bits, key)].insert(key, self.pin);
                if keeps_rule || from.has_own_rule() {
                    from.move_to(to)
                } else {
                    self.convert(key, from, to)
                }
            });
            if !keeps_rule {
                all.policies.void_common();
            }
        }

        let mut shards = Vec::new();
        for (span, keys) in span.parts(bits).rev().zip(counts.into_iter().rev()) {
            if span.first == self.shard.span.first {
                (self.shard.span, self.shard.keys, self.shard.filled) = (span, keys, keys);
            } else {
                let first = (Fingerprint(span.first), PolicyKind::default());
                let slow = self.shard.slow.split_off(&first);
                let (filled, vacancies, hand) = (keys, 0, 0);
                shards.push(Shard { span, keys, filled, vacancies, hand, slow, ..*self.shard });
            }
        }
        shards.reverse();
        all.directory.edit().replace(span, &tables, shards, self.pin, &mut self.leftovers.garbage);
        self.table = all.directory.table(Fingerprint(span.first), self.pin);
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Bound, Keys};
    use super::*;
    use crate::algorithm::Request;
    use crate::units::Nanos;

    const KEY: Fingerprint = Fingerprint(u64::MAX);

    fn store_with_a_key() -> Keys {
        let (policy, clock) =
            ("token-bucket 1/s burst 5".parse().unwrap(), crate::ManualClock::new());
        let keys = Keys::new(policy, clock.into(), Bound::DEFAULT, 0).unwrap();
        keys.decide_locked(KEY, Request::exactly(2)).unwrap();
        keys
    }

    /// The shard stays locked here, half way through a rebuild.
    #[test]
    fn a_decision_follows_a_key_that_has_moved_without_taking_the_lock() {
        let keys = store_with_a_key();
        keys.visit(KEY, |visit| {
            let old = visit.table.unwrap();
            let new = [Arc::new(Table::new(old.rule, 4, true))];
            old.set_successors(&new);
            old.find(KEY, visit.pin).unwrap().move_to(new[0].insert(KEY, visit.pin));
            let passes = |cost| {
                let answer =
                    keys.all.attempt(KEY, |cell, now| cell.decide(now, Request::exactly(cost)));
                answer.map(|turn| turn.is_ok())
            };
            assert_eq!([3, 1].map(passes), [Ok(true), Ok(false)]);
        });
    }

    #[test]
    fn a_shard_that_splits_off_keeps_the_latest_time() {
        let keys = store_with_a_key();
        keys.visit(KEY, |visit| {
            visit.advance_to(Nanos(7));
            visit.rebuild(1, with_slack);
        });
        assert_eq!(keys.visit(KEY, |visit| (visit.shard.span.depth, visit.now())), (1, Nanos(7)));
    }
}
