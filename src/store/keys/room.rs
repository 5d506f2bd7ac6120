//! How much room the keys get, and how a leaf makes more.
//!
//! The store may hold one and a half times `max_keys`, and each leaf its even share of that. No
//! count is shared between leaves. The slack covers the keys that have gone idle since a full leaf
//! last looked (three 32nds of it at most), and chance: no share is so small that a keyed hash overfills
//! it more often than once in 10^9.

use std::sync::Arc;

use super::leaf::{Leaf, Node};
use super::table::Table;
use super::{Fingerprint, Keys, TINY};
use crate::algorithm::Rule;
use crate::cell::SlowState;
use crate::cell::Wakes;
use crate::denied::{Denied, Reason};
use crate::policy::PolicyError;
use crate::sync::Relaxed;
use crate::units::Nanos;

/// What the default `max_keys` fits in.
const DEFAULT_BYTES: usize = 256 << 20;
/// A log's first four entries, and the pointer to its hold.
const LOG_BYTES: usize = 4 * 16 + 8;
const LEAST_SHARE: usize = if TINY { 4 } else { 576 };
const MOST_CHILDREN: usize = if TINY { 2 } else { 32 };
/// A leaf is split when it is rebuilt with this many keys, or bytes: moving more would be a stall.
const LEAF_KEYS: usize = if TINY { 2 } else { 5000 };
const LEAF_BYTES: usize = 128 << 10;
/// Up to this many keys the root keeps the idle ones too, so that they stay lock-free.
const ROOT_KEYS: usize = 2048;
/// A child's table is no smaller than this, or keys that never owe for long would keep rebuilding it.
const LEAST_CHILD_BYTES: usize = if TINY { 0 } else { 4 << 10 };

pub(super) struct Sizes {
    pub(super) max_keys: usize,
    entry_bytes: usize,
    leaf_keys: usize,
}

impl Sizes {
    pub(super) fn new(rule: &Rule, max_keys: Option<usize>) -> Result<Sizes, PolicyError> {
        if max_keys == Some(0) {
            return Err(PolicyError::new("max_keys is 0, and must be at least 1"));
        }
        let held_bytes =
            if rule.kind.always_locks() { size_of::<SlowState>() + LOG_BYTES } else { 0 };
        let bytes = Table::entry_bytes(rule.kind.layout()) + held_bytes;
        Ok(Sizes {
            // At its quota a table has two entries for each of `max_keys`. The trie takes up to 4%.
            max_keys: max_keys.unwrap_or(DEFAULT_BYTES / 100 * 96 / (2 * bytes)),
            leaf_keys: (LEAF_BYTES / bytes).clamp(2, LEAF_KEYS),
            entry_bytes: bytes,
        })
    }

    pub(super) fn quota(&self) -> usize {
        self.max_keys.saturating_add(self.max_keys / 2)
    }

    /// A table starts 45% full, which keeps a bucket under 36 bytes, and is rebuilt at 75%.
    pub(super) fn capacity(&self, keys: usize, depth: u32, quota: usize) -> usize {
        let least = match depth {
            // A small root can afford to be sparse, which makes most keys a hit in their first group.
            0 if !TINY => (4 * keys).min(LEAF_BYTES / self.entry_bytes),
            _ => LEAST_CHILD_BYTES / self.entry_bytes,
        };
        let roomy = (keys * 100 / 45 + 3).max(least);
        if keys < quota {
            roomy.min((quota / 3).saturating_mul(4).saturating_add(4))
        } else {
            roomy
        }
    }
}

fn has_space(leaf: &Leaf) -> bool {
    (leaf.filled + 1) * 4 <= leaf.capacity() * 3
}

impl Keys {
    /// A credit can make a key idle sooner than its leaf expects.
    pub(crate) fn note_credit(&self, key: Fingerprint) {
        self.root.leaf_of(key).note_churn();
    }

    /// Whether the leaf may take another key. A full leaf searches for idle keys only when a 32nd
    /// of it may have become so, and refuses at once in between.
    #[inline]
    pub(super) fn check_quota(
        &self,
        node: &Node,
        leaf: &mut Leaf,
        now: Nanos,
        wakes: &mut Wakes,
    ) -> Result<(), Denied> {
        if leaf.keys < node.quota { Ok(()) } else { self.sweep_full(node, leaf, now, wakes) }
    }

    fn sweep_full(
        &self,
        node: &Node,
        leaf: &mut Leaf,
        now: Nanos,
        wakes: &mut Wakes,
    ) -> Result<(), Denied> {
        let few = node.quota / 32;
        // A leaf that was forced far past its quota is not helped by a few credits.
        let churned = node.churn.load(Relaxed) > (1 + few + (leaf.keys - node.quota) / 2) as u64;
        let awaited = leaf.awaited.and_then(|key| leaf.index_of(key));
        let put_off =
            awaited.is_some_and(|index| leaf.idle_at(index, self, wakes).0 > leaf.sweep_at);
        if now >= leaf.sweep_at || churned || put_off {
            node.churn.store(1, Relaxed);
            let mut owing = Vec::with_capacity(leaf.keys);
            leaf.forget_idle(now, self, wakes, |at, key| owing.push((at, key)));
            if let Some(to_wait_for) = (leaf.keys + few).checked_sub(node.quota) {
                let (at, key) = *owing.select_nth_unstable_by_key(to_wait_for, |&(at, _)| at).1;
                (leaf.sweep_at, leaf.awaited) = (at, Some(key));
            }
        }
        if leaf.keys < node.quota {
            return Ok(());
        }
        let wait = (leaf.sweep_at < Nanos::MAX).then(|| (leaf.sweep_at - now).max(Nanos(1)).into());
        Err(Denied::new(Reason::TooManyKeys, wait))
    }

    /// Leaves an empty entry in the leaf, or splits it.
    #[inline]
    pub(super) fn make_space(&self, node: &Node, leaf: &mut Leaf, wakes: &mut Wakes) {
        if !has_space(leaf) {
            self.regrow(node, leaf, wakes);
        }
    }

    fn regrow(&self, node: &Node, leaf: &mut Leaf, wakes: &mut Wakes) {
        // A busy root is split however few of its keys owe, so that first calls do not share one lock.
        let busy_root = node.depth == 0 && leaf.keys >= ROOT_KEYS.min(self.sizes.leaf_keys);
        if node.depth > 0 || busy_root {
            leaf.forget_idle(self.clock.read(), self, wakes, |_, _| ());
        }
        let splits = busy_root || leaf.keys >= self.sizes.leaf_keys;
        let children = if splits { (node.quota / LEAST_SHARE).clamp(1, MOST_CHILDREN) } else { 1 };
        self.rebuild(node, leaf, 1 << children.ilog2(), wakes);
    }

    /// Moves the leaf's cells to `count` new tables, under the current policy.
    pub(super) fn rebuild(&self, node: &Node, leaf: &mut Leaf, count: usize, wakes: &mut Wakes) {
        let (rule, old) = (self.policies.rule(), leaf.table.clone());
        let mut shares = vec![0; count];
        match &old {
            Some(old) if count > 1 => {
                old.keys().for_each(|(_, key)| shares[key.branch(node.depth, count)] += 1)
            }
            _ => shares[0] = leaf.keys,
        }
        let capacity =
            |keys| self.sizes.capacity(keys, node.depth + count.ilog2(), node.quota / count);
        let mut leaves: Vec<_> =
            shares.into_iter().map(|keys| Leaf::new(rule, capacity(keys))).collect();
        if let Some(old) = old {
            old.set_successors(
                node.depth,
                leaves.iter().map(|new| Arc::downgrade(new.table())).collect(),
            );
            for (index, key) in old.keys() {
                let (hold, own) = (leaf.take_hold(index), old.own_rule(index).copied());
                leaves[key.branch(node.depth, count)].receive(
                    &old,
                    (index, key),
                    hold,
                    own,
                    self,
                    wakes,
                );
            }
            if old.rule != rule {
                self.void_all();
            }
        }
        // A small root is not worth tidying, unless its keys have logs, which may be of any size.
        let large = leaves[0].capacity() * self.sizes.entry_bytes > 2 * LEAF_BYTES;
        if count > 1 || (node.depth == 0 && (large || rule.kind.always_locks())) {
            self.tidier.start();
        }
        if count > 1 {
            node.split(leaf, leaves, &self.readers);
        } else {
            node.replace(leaf, leaves.swap_remove(0), &self.readers);
        }
    }
}
