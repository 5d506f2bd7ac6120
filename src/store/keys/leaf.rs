//! The trie, and what each of its leaves keeps under its lock.

use std::sync::Arc;

use super::published::{Published, Readers};
use super::table::Table;
use super::{Fingerprint, Keys};
use crate::algorithm::Rule;
use crate::cell::Wakes;
use crate::cell::{HELD, Locked, SlowState};
use crate::store::generation::Generation;
use crate::sync::{AtomicU64, Mutex, MutexGuard, OnceLock, Relaxed, lock};
use crate::units::Nanos;

/// A leaf until it is split, and a branch for good after that.
pub(super) struct Node {
    children: OnceLock<Box<[Node]>>,
    /// The leaf's table, for those who do not lock.
    pub(super) table: Published<Table>,
    /// How many bits of a fingerprint lead here.
    pub(super) depth: u32,
    /// This node's share of the keys that the store may hold.
    pub(super) quota: usize,
    /// Zero until the leaf's table has been full. Then one more than the credits and forced entries
    /// since it was last searched for idle keys. A hint, so `Relaxed`.
    pub(super) churn: AtomicU64,
    leaf: Mutex<Leaf>,
}

impl Node {
    /// Readers linger only on a bucket's root: it is small, and every call finds the same table.
    pub(super) fn root(quota: usize, rule: &Rule) -> Node {
        Node { table: Published::none(rule.kind.is_bucket()), ..Node::new(0, quota) }
    }

    fn new(depth: u32, quota: usize) -> Node {
        Node {
            children: OnceLock::new(),
            table: Published::none(false),
            depth,
            quota,
            churn: AtomicU64::new(0),
            leaf: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn is_split(&self) -> bool {
        self.children.get().is_some()
    }

    #[inline]
    pub(super) fn leaf_of(&self, key: Fingerprint) -> &Node {
        let mut node = self;
        while let Some(children) = node.children.get() {
            node = &children[key.branch(node.depth, children.len())];
        }
        node
    }

    #[inline]
    pub(super) fn lock_leaf_of(&self, key: Fingerprint) -> (&Node, MutexGuard<'_, Leaf>) {
        let mut node = self;
        loop {
            node = node.leaf_of(key);
            let leaf = lock(&node.leaf);
            if !node.is_split() {
                return (node, leaf);
            }
        }
    }

    pub(super) fn try_lock_leaf(&self) -> Option<MutexGuard<'_, Leaf>> {
        self.leaf.try_lock().ok().filter(|_| !self.is_split())
    }

    /// Visits every leaf under its lock, one at a time.
    pub(super) fn for_each_leaf(&self, visit: &mut impl FnMut(&Node, &mut Leaf, &mut Wakes)) {
        let mut wakes = Wakes::default();
        let mut leaf = lock(&self.leaf);
        let Some(children) = self.children.get() else { return visit(self, &mut leaf, &mut wakes) };
        drop(leaf);
        children.iter().for_each(|child| child.for_each_leaf(visit));
    }

    pub(super) fn note_churn(&self) {
        if self.churn.load(Relaxed) > 0 {
            self.churn.fetch_add(1, Relaxed);
        }
    }

    /// Makes `new` this node's leaf.
    pub(super) fn replace(&self, leaf: &mut Leaf, new: Leaf, readers: &Readers<Table>) {
        readers.replace(&self.table, new.table.clone());
        self.churn.store(0, Relaxed);
        *leaf = new;
    }

    /// Makes this node a branch over `leaves`.
    pub(super) fn split(&self, leaf: &mut Leaf, leaves: Vec<Leaf>, readers: &Readers<Table>) {
        let (depth, quota) = (self.depth + leaves.len().ilog2(), self.quota / leaves.len());
        let child = |new| {
            let child = Node::new(depth, quota);
            child.replace(&mut lock(&child.leaf), new, readers);
            child
        };
        // The children first, so that whoever finds no table here finds them.
        self.children.get_or_init(|| leaves.into_iter().map(child).collect());
        self.replace(leaf, Leaf::default(), readers);
    }
}

#[derive(Default)]
pub(super) struct Leaf {
    pub(super) table: Option<Arc<Table>>,
    /// By entry. Empty until one is needed.
    holds: Vec<Option<Box<SlowState>>>,
    pub(super) keys: usize,
    /// The entries that are not empty: the keys, and those that were removed.
    pub(super) filled: usize,
    /// While the leaf is full, when it is worth searching for idle keys again.
    pub(super) sweep_at: Nanos,
    /// The key that goes idle then. If it is used again, the time no longer holds.
    pub(super) awaited: Option<Fingerprint>,
    /// When a first call next looks whether the leaf has become too large.
    pub(super) tidy_at: Nanos,
}

impl Leaf {
    pub(super) fn new(rule: Rule, capacity: usize) -> Leaf {
        Leaf { table: Some(Arc::new(Table::new(rule, capacity))), ..Leaf::default() }
    }

    pub(super) fn capacity(&self) -> usize {
        self.table.as_ref().map_or(0, |table| table.capacity())
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let holds: usize = self.holds.iter().flatten().map(|hold| hold.heap_bytes()).sum();
        self.table.as_ref().map_or(0, |table| table.heap_bytes())
            + size_of_val(&*self.holds)
            + holds
    }

    #[inline]
    pub(super) fn index_of(&self, key: Fingerprint) -> Option<usize> {
        self.table.as_ref()?.index_of(key)
    }

    /// For callers that have an entry, or have made space for one.
    #[inline]
    pub(super) fn table(&self) -> &Arc<Table> {
        self.table.as_ref().expect("a leaf with an entry has a table")
    }

    /// Stores a new key, and returns its entry and its word.
    #[inline]
    pub(super) fn insert(
        &mut self,
        key: Fingerprint,
        own: Option<Rule>,
        now: Nanos,
        era: Generation,
    ) -> (usize, u64) {
        (self.keys, self.filled) = (self.keys + 1, self.filled + 1);
        let table = self.table();
        table.insert(key, own, |index| {
            table.rule(index).start(table.body(index), now, era.scattered())
        })
    }

    #[inline]
    pub(super) fn take_hold(&mut self, index: usize) -> Option<Box<SlowState>> {
        self.holds.get_mut(index)?.take()
    }

    #[inline]
    fn put_hold(&mut self, index: usize, hold: Option<Box<SlowState>>) {
        if hold.is_some() {
            if self.holds.is_empty() {
                self.holds.resize_with(self.capacity(), || None);
            }
            self.holds[index] = hold;
        }
    }

    #[inline]
    pub(super) fn hold<R>(
        &mut self,
        index: usize,
        now: Nanos,
        keys: &Keys,
        wakes: &mut Wakes,
        with: impl FnOnce(&mut Locked<'_>) -> R,
    ) -> R {
        let (mut kept, mut passing) = (self.take_hold(index), None);
        let (state, now) = match &mut kept {
            Some(state) => (&mut **state, now),
            None => {
                (passing.insert(self.new_hold(index, keys)), now.max(keys.clock.read_in_order()))
            }
        };
        let table = self.table();
        let answer = state.enter(table.rule(index), table.body(index), now, wakes, with);
        if !state.release(table.rule(index), table.word(index), |value| value) {
            self.put_hold(index, kept.or_else(|| passing.map(Box::new)));
        }
        answer
    }

    pub(super) fn new_hold(&self, index: usize, keys: &Keys) -> SlowState {
        SlowState::hold(
            self.table().word(index),
            |bits| bits,
            keys.generations.current().scattered(),
        )
    }

    /// When a cell may be forgotten, and the word that it has until something changes that.
    #[inline]
    pub(super) fn idle_at(&mut self, index: usize, keys: &Keys, wakes: &mut Wakes) -> (Nanos, u64) {
        let is_held = |leaf: &Leaf| leaf.holds.get(index).is_some_and(Option::is_some);
        if is_held(self) {
            let at = self.hold(index, keys.now(), keys, wakes, |cell| cell.idle_at());
            if is_held(self) {
                return (at, HELD);
            }
        }
        self.table().idle_at(index)
    }

    /// Forgets the keys that owe nothing at `now`, and tells `owing` when each of the others will.
    /// It does not allocate.
    pub(super) fn forget_idle(
        &mut self,
        now: Nanos,
        keys: &Keys,
        wakes: &mut Wakes,
        mut owing: impl FnMut(Nanos, Fingerprint),
    ) {
        let Some(table) = self.table.clone() else { return };
        self.sweep_at = Nanos::ZERO;
        keys.tidier.note_forgetting(now);
        for (index, key) in table.keys() {
            let (at, seen) = self.idle_at(index, keys, wakes);
            if at <= now && table.remove(index, seen) {
                self.take_hold(index);
                self.keys -= 1;
            } else {
                owing(at, key);
            }
        }
    }

    /// Moves a cell of `from`, with its hold, into this leaf, under `own` or else this table's rule.
    pub(super) fn receive(
        &mut self,
        from: &Table,
        entry: (usize, Fingerprint),
        mut hold: Option<Box<SlowState>>,
        own: Option<Rule>,
        keys: &Keys,
        wakes: &mut Wakes,
    ) {
        let index = from.transfer(entry, self.table(), own, || keys.clock.read());
        if let Some(hold) = &mut hold {
            let (old, new) = (from.rule(entry.0), self.table().rule(index));
            if old != new {
                hold.change_rule(old, new, self.table().body(index), keys.clock.read(), wakes);
            }
        }
        self.put_hold(index, hold);
        (self.keys, self.filled) = (self.keys + 1, self.filled + 1);
    }
}
