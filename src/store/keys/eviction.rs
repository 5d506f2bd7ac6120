//! Giving memory back, with no thread and no timer.
//!
//! Once a store has outgrown its first table, calls take turns to go round the shards, a few times a
//! second. A call that finds a shard mostly idle evicts those keys, and frees the table if none is
//! left. It never waits for a lock. It builds a smaller table only if it was taking a lock anyway,
//! since a decision on a known key must not allocate.

use super::budget::Budget;
use super::fingerprint::Fingerprint;
use super::sweep::{BLOCKS_PER_SWEEP, SAMPLE};
use super::table::Table;
use super::visit::{Leftovers, Shards, Visit};
use crate::cell::Wakes;
use crate::sync::reclaim::Garbage;
use crate::sync::{AtomicU64, Mutex, Relaxed, lock};
use crate::units::Nanos;

const NOT_STARTED: u64 = u64::MAX;
const BETWEEN_ROUNDS: Nanos = Nanos(250_000_000);
/// A store of one shard and no more bytes than this beside its table keeps its idle keys, so that they stay lock-free.
const SMALL_BYTES: usize = if cfg!(ratesluice_loom) { 1 << 30 } else { 128 << 10 };
/// After evicting this many keys, a call leaves the rest to the next.
const KEYS_PER_CALL: usize = 1024;
/// Collecting garbage interrupts the other threads, so it waits for this much.
const GARBAGE_BYTES: usize = if cfg!(ratesluice_loom) { 0 } else { 256 << 10 };
const GARBAGE_ITEMS: usize = 2 * BLOCKS_PER_SWEEP;

pub(super) struct Evictor {
    /// A hint, so `Relaxed`.
    due: AtomicU64,
    round: Box<Mutex<Round>>,
    heap: Box<Mutex<Heap>>,
}

struct Round {
    next: Fingerprint,
    began: Nanos,
    /// With room reserved.
    garbage: Garbage,
}

/// What the calls that may allocate have retired.
#[derive(Default)]
struct Heap {
    garbage: Garbage,
    /// What was left of it at the last collection, in items and bytes.
    left: (usize, usize),
    /// The most that the store has taken at a collection.
    peak: usize,
}

impl Heap {
    /// Garbage may not add much to a store's peak, but below that it costs nothing.
    fn is_due(&self, bytes: usize) -> bool {
        bytes >= self.peak + (bytes / 256).max(2048)
            || self.garbage.len() >= self.left.0 + GARBAGE_ITEMS
            || self.garbage.bytes() >= self.left.1 + GARBAGE_BYTES
    }

    fn collect(&mut self, budget: &Budget) {
        if self.garbage.len() > 0 {
            self.peak = self.peak.max(budget.bytes());
            budget.free_bytes(self.garbage.collect());
            self.left = (self.garbage.len(), self.garbage.bytes());
        }
    }
}

impl Evictor {
    pub(super) fn new() -> Evictor {
        let round =
            Round { next: Fingerprint::NONE, began: Nanos::ZERO, garbage: Garbage::default() };
        Evictor {
            due: AtomicU64::new(NOT_STARTED),
            round: Box::new(Mutex::new(round)),
            heap: Box::default(),
        }
    }

    /// Runs `with` under the lock of the key's shard, and clears up after it.
    #[inline]
    pub(super) fn visit<T>(
        &self,
        all: &Shards,
        key: Fingerprint,
        with: impl FnOnce(&mut Visit<'_>) -> T,
    ) -> T {
        let mut leftovers = Leftovers::default();
        let answer =
            all.directory.readers().pinned(|pin| with(&mut all.visit(key, pin, &mut leftovers)));
        if leftovers.garbage.len() > 0 {
            self.take_over(&mut leftovers.garbage, &all.budget);
        }
        answer
    }

    #[cold]
    fn take_over(&self, garbage: &mut Garbage, budget: &Budget) {
        let mut heap = lock(&self.heap);
        heap.garbage.append(garbage);
        if heap.is_due(budget.bytes()) {
            heap.collect(budget);
            if let Ok(mut round) = self.round.try_lock() {
                round.garbage.reserve((budget.bytes() >> 13).clamp(4, GARBAGE_ITEMS));
                let _ = self.due.compare_exchange(NOT_STARTED, 0, Relaxed, Relaxed);
            }
        }
    }

    /// Frees at once what no one is reading.
    pub(super) fn collect(&self, budget: &Budget) {
        lock(&self.heap).collect(budget);
    }

    #[inline]
    pub(super) fn is_due(&self, now: Nanos) -> bool {
        now.0 >= self.due.load(Relaxed)
    }

    /// Takes the round a step further, unless another call is at it.
    #[cold]
    pub(super) fn step(&self, all: &Shards, now: Nanos, may_allocate: bool) {
        // Before the lock, so that it is dropped after.
        let mut leftovers = Leftovers { wakes: Wakes::default(), garbage: Garbage::default() };
        let Ok(mut round) = self.round.try_lock() else { return };
        if round.next == Fingerprint::NONE {
            round.began = now;
        }
        std::mem::swap(&mut round.garbage, &mut leftovers.garbage);
        let (mut work, mut is_over) = (0, false);
        while work < KEYS_PER_CALL && !is_over {
            let visited = all.directory.readers().try_pinned(|pin| {
                let mut visit = all.try_visit(round.next, pin, &mut leftovers)?;
                visit.may_allocate = may_allocate;
                Some((visit.evict_idle()?, visit.shard.span.end()))
            });
            let Some((done, next)) = visited.flatten() else { break };
            (work, round.next, is_over) = (work + done, next, next == Fingerprint::NONE);
        }
        std::mem::swap(&mut round.garbage, &mut leftovers.garbage);
        if round.garbage.len() > 0 {
            all.budget.free_bytes(round.garbage.collect());
        }
        if is_over {
            if may_allocate {
                // A flood leaves the list itself large.
                round.garbage.shrink_to(GARBAGE_ITEMS);
            }
            self.due.store((round.began + BETWEEN_ROUNDS).0, Relaxed);
            if let Ok(mut heap) = self.heap.try_lock() {
                heap.collect(&all.budget);
            }
        }
    }
}

impl Visit<'_> {
    /// Returns how much work it was, in keys; or `None` if the next call must go on with this shard.
    fn evict_idle(&mut self) -> Option<usize> {
        let beside = self.all.budget.bytes().saturating_sub(self.table.map_or(0, Table::bytes));
        if self.shard.keys == 0 || (self.shard.span.depth == 0 && beside <= SMALL_BYTES) {
            self.drop_empty_table();
            return self.can_retire().then_some(SAMPLE);
        }
        // In an oversized table any key will do: its next call is a first call, and may allocate.
        let least = if self.is_oversized() { 1 } else { SAMPLE * 3 / 4 };
        if !self.is_worth_sweeping(least) {
            return Some(KEYS_PER_CALL);
        }
        let keys = self.shard.keys;
        if self.sweep(|_, _| ()).has_more {
            return None;
        }
        self.drop_empty_table();
        if self.may_allocate && self.is_oversized() {
            self.refit();
        }
        self.can_retire().then_some(keys.max(SAMPLE))
    }
}
