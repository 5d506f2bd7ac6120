//! Giving memory back, with no thread and no timer.
//!
//! Once the store has outgrown a small root, calls take turns to go round the leaves, a few times a
//! second. A call that finds a leaf mostly idle forgets those keys, and frees the table if none is
//! left. It never waits for a lock. It builds a smaller table only if it was taking a lock anyway,
//! since a decision on a known key must not allocate.

use crossbeam_utils::CachePadded;

use super::leaf::{Leaf, Node};
use super::{Fingerprint, Keys};
use crate::cell::Wakes;
use crate::sync::{AtomicU64, Mutex, Relaxed};
use crate::units::Nanos;

const NOT_STARTED: u64 = u64::MAX;
const BETWEEN_ROUNDS: Nanos = Nanos(250_000_000);
/// How many keys of a leaf are asked whether they owe. The table's order is random.
const SAMPLE: usize = 16;
/// After forgetting this many keys, a call leaves the rest to the next.
const KEYS_PER_CALL: usize = 4096;

pub(super) struct Tidier {
    /// A hint, so `Relaxed`.
    due: AtomicU64,
    /// Leads to the next leaf. Reversed, so that counting up goes through the trie in order.
    cursor: Mutex<u64>,
    /// The latest time at which keys were judged idle. Their leaf's lock orders it, so `Relaxed`.
    forgot_at: CachePadded<AtomicU64>,
}

impl Tidier {
    pub(super) fn new() -> Tidier {
        Tidier {
            due: AtomicU64::new(NOT_STARTED),
            cursor: Mutex::new(0),
            forgot_at: CachePadded::default(),
        }
    }

    pub(super) fn start(&self) {
        let _ = self.due.compare_exchange(NOT_STARTED, 0, Relaxed, Relaxed);
    }

    fn has_started(&self) -> bool {
        self.due.load(Relaxed) != NOT_STARTED
    }

    pub(super) fn note_forgetting(&self, now: Nanos) {
        self.forgot_at.fetch_max(now.0, Relaxed);
    }

    /// A key that comes back must not start anew before this, when it may still have owed, as it
    /// would on a core whose clock lags.
    #[inline]
    pub(super) fn forgot_at(&self) -> Nanos {
        Nanos(self.forgot_at.load(Relaxed))
    }

    #[inline]
    pub(super) fn is_due(&self, now: Nanos) -> bool {
        now.0 >= self.due.load(Relaxed)
    }
}

impl Keys {
    #[cold]
    pub(super) fn tidy(&self, now: Nanos, may_allocate: bool) {
        let mut wakes = Wakes::default();
        let Ok(mut cursor) = self.tidier.cursor.try_lock() else { return };
        let mut budget = KEYS_PER_CALL;
        while budget > 0 {
            let node = self.root.leaf_of(Fingerprint(cursor.reverse_bits()));
            let forgotten = node.try_lock_leaf().map_or(0, |mut leaf| {
                self.tidy_leaf(node, &mut leaf, now, may_allocate, &mut wakes)
            });
            budget = if forgotten == 0 { 0 } else { budget.saturating_sub(forgotten) };
            *cursor = (*cursor | u64::MAX >> node.depth).wrapping_add(1);
            if *cursor == 0 {
                self.readers.try_free();
                return self.tidier.due.store((now + BETWEEN_ROUNDS).0, Relaxed);
            }
        }
    }

    /// A first call has its own leaf's lock, and may allocate, so it need not wait for the round.
    #[inline]
    pub(super) fn tidy_for_first_call(
        &self,
        node: &Node,
        leaf: &mut Leaf,
        now: Nanos,
        wakes: &mut Wakes,
    ) {
        if now >= leaf.tidy_at && self.tidier.has_started() {
            if !self.is_least(node, leaf) {
                self.tidy_leaf(node, leaf, now, true, wakes);
            }
            leaf.tidy_at = now + BETWEEN_ROUNDS;
        }
    }

    fn is_least(&self, node: &Node, leaf: &Leaf) -> bool {
        leaf.capacity() < 2 * self.sizes.capacity(0, node.depth, node.quota)
    }

    fn is_oversized(&self, node: &Node, leaf: &Leaf) -> bool {
        leaf.capacity() >= 2 * self.sizes.capacity(leaf.keys, node.depth, node.quota)
    }

    /// Returns how many keys it forgot.
    fn tidy_leaf(
        &self,
        node: &Node,
        leaf: &mut Leaf,
        now: Nanos,
        may_allocate: bool,
        wakes: &mut Wakes,
    ) -> usize {
        let Some(table) = leaf.table.clone() else { return 0 };
        let (before, sample) = (leaf.keys, leaf.keys.min(SAMPLE));
        let sampled = table.keys().take(sample);
        let owing = sampled.filter(|&(index, _)| leaf.idle_at(index, self, wakes).0 > now).count();
        // In an oversized leaf any key will do: its next call is a first call, and may allocate.
        if owing * 4 <= sample || self.is_oversized(node, leaf) {
            leaf.forget_idle(now, self, wakes, |_, _| ());
        }
        let forgotten = before - leaf.keys;
        if leaf.keys == 0 && self.readers.try_clear(&node.table) {
            *leaf = Leaf::default();
        } else if self.is_oversized(node, leaf) {
            if may_allocate {
                self.rebuild(node, leaf, 1, wakes);
            } else {
                leaf.tidy_at = Nanos::ZERO;
            }
        }
        forgotten
    }
}
