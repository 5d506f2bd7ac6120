//! A flat table of cells, probed linearly.
//!
//! An entry is a fingerprint, the cell's word, and a window's two stamps: all that most decisions
//! read, side by side. A window's records lie in a second array.
//!
//! Anyone may find an entry and run a step on it. All else is done under the leaf's lock. A cell
//! leaves its entry by one CAS of its word to [`GONE`], which no step can undo, so a caller that
//! has just matched the entry either lands before that CAS, and is taken along, or fails.

use std::sync::Weak;

use super::Fingerprint;
use crate::algorithm::step::ClearAt;
use crate::algorithm::{Body, Layout, Miss, Rule, State, Step, Word};
use crate::store::hold::HELD;
use crate::sync::{AcqRel, Acquire, AtomicU64, OnceLock, Relaxed, Release, zeroed};
use crate::units::{Nanos, mul_high};

/// The word of an entry whose cell was moved or forgotten.
const GONE: u64 = HELD - 1;

pub(super) struct Table {
    entries: Box<[AtomicU64]>,
    records: Box<[AtomicU64]>,
    capacity: usize,
    layout: Layout,
    pub(super) rule: Rule,
    /// By entry, the rules of the keys that have their own. Set before the entry can be found.
    own_rules: OnceLock<Box<[OnceLock<Box<Rule>>]>>,
    /// Where the cells are being moved to, after how many bits of the fingerprint. Weak, so that a
    /// stalled reader keeps only one table alive.
    successors: OnceLock<(u32, Box<[Weak<Table>]>)>,
}

pub(super) enum Found {
    /// The entry, and its word.
    Live(usize, u64),
    Held,
    Nothing,
}

impl Table {
    pub(super) fn entry_bytes(layout: Layout) -> usize {
        (2 + layout.stamps + layout.records) * size_of::<u64>()
    }

    pub(super) fn new(rule: Rule, capacity: usize) -> Table {
        let layout = rule.layout();
        Table {
            entries: zeroed(capacity * (2 + layout.stamps)),
            records: zeroed(capacity * layout.records),
            capacity,
            layout,
            rule,
            own_rules: OnceLock::new(),
            successors: OnceLock::new(),
        }
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let own_rules = self.own_rules.get().map_or(0, |rules| size_of_val(&**rules));
        size_of::<Table>() + self.capacity * Table::entry_bytes(self.layout) + own_rules
    }

    #[inline(always)]
    fn start(&self, index: usize) -> usize {
        index * (2 + self.layout.stamps)
    }

    #[inline(always)]
    fn mark(&self, index: usize) -> &AtomicU64 {
        &self.entries[self.start(index)]
    }

    #[inline(always)]
    pub(super) fn word(&self, index: usize) -> &AtomicU64 {
        &self.entries[self.start(index) + 1]
    }

    #[inline(always)]
    pub(super) fn body(&self, index: usize) -> Body<'_> {
        let Layout { stamps, records } = self.layout;
        Body {
            stamps: &self.entries[self.start(index) + 2..][..stamps],
            records: &self.records[index * records..][..records],
        }
    }

    #[inline(always)]
    pub(super) fn own_rule(&self, index: usize) -> Option<&Rule> {
        self.own_rules.get()?[index].get().map(Box::as_ref)
    }

    #[inline(always)]
    pub(super) fn rule(&self, index: usize) -> &Rule {
        self.own_rule(index).unwrap_or(&self.rule)
    }

    /// The key's entry, or else the empty one where it would go. A table is never full.
    #[inline(always)]
    fn probe(&self, key: Fingerprint, wanted: u64) -> Result<usize, usize> {
        // The high bits, since the trie has used the low ones.
        let mut index = mul_high(key.0, self.capacity as u64) as usize;
        loop {
            // Acquire: the cell was set up before its fingerprint was stored.
            match self.mark(index).load(Acquire) {
                mark if mark == wanted => return Ok(index),
                Fingerprint::EMPTY => return Err(index),
                _ => index = if index + 1 == self.capacity { 0 } else { index + 1 },
            }
        }
    }

    #[inline(always)]
    pub(super) fn index_of(&self, key: Fingerprint) -> Option<usize> {
        self.probe(key, key.0).ok()
    }

    #[inline(always)]
    pub(super) fn find(&self, key: Fingerprint) -> Found {
        let Some(index) = self.index_of(key) else { return Found::Nothing };
        // Acquire: the ring that goes with this value, or the copy that replaced it, is visible.
        match self.word(index).load(Acquire) {
            seen if seen < GONE => Found::Live(index, seen),
            HELD => Found::Held,
            _ => Found::Nothing,
        }
    }

    #[inline(always)]
    pub(super) fn run<S: Step>(
        &self,
        index: usize,
        seen: u64,
        now: Nanos,
        step: S,
    ) -> Result<S::Out, Miss> {
        let word = Word::shared(self.word(index), seen, 0);
        self.rule(index).run(State { word, body: self.body(index), log: None }, now, step)
    }

    pub(super) fn successor(&self, key: Fingerprint) -> Option<&Weak<Table>> {
        let (depth, tables) = self.successors.get()?;
        Some(&tables[key.branch(*depth, tables.len())])
    }

    pub(super) fn set_successors(&self, depth: u32, tables: Box<[Weak<Table>]>) {
        self.successors.get_or_init(|| (depth, tables));
    }

    /// The entries in use.
    pub(super) fn keys(&self) -> impl Iterator<Item = (usize, Fingerprint)> {
        // Relaxed: fingerprints are written under the lock that the caller holds.
        let marks =
            (0..self.capacity).map(|index| (index, Fingerprint(self.mark(index).load(Relaxed))));
        marks.filter(|(_, key)| key.0 > Fingerprint::REMOVED)
    }

    /// Gives `key` an empty entry, with the word that `set_up` returns.
    #[inline]
    pub(super) fn insert(
        &self,
        key: Fingerprint,
        own: Option<Rule>,
        set_up: impl FnOnce(usize) -> u64,
    ) -> usize {
        let (Ok(index) | Err(index)) = self.probe(key, Fingerprint::EMPTY);
        if let Some(own) = own {
            let rules = self
                .own_rules
                .get_or_init(|| (0..self.capacity).map(|_| OnceLock::new()).collect());
            rules[index].get_or_init(|| Box::new(own));
        }
        // The fingerprint's Release publishes the word.
        self.word(index).store(set_up(index), Relaxed);
        self.mark(index).store(key.0, Release);
        index
    }

    /// When a cell that is not held will owe nothing, and the word that says so.
    #[inline]
    pub(super) fn idle_at(&self, index: usize) -> (Nanos, u64) {
        loop {
            let seen = self.word(index).load(Acquire);
            if let Ok(at) = self.run(index, seen, Nanos::ZERO, ClearAt) {
                return (at, seen);
            }
        }
    }

    /// Takes the cell out of its entry, if its word is still `seen`.
    #[inline]
    pub(super) fn remove(&self, index: usize, seen: u64) -> bool {
        // Release, for both: who finds the cell gone also finds its copy.
        let removed = self.word(index).compare_exchange(seen, GONE, AcqRel, Acquire).is_ok();
        if removed {
            self.mark(index).store(Fingerprint::REMOVED, Release);
        }
        removed
    }

    /// Moves a cell to an empty entry of `to`, which may be this table, and returns that entry.
    ///
    /// It is copied, and copied again if a decision has changed it meanwhile. No one looks at the
    /// copy until the original is gone, so decisions never wait for a move.
    pub(super) fn transfer(
        &self,
        (index, key): (usize, Fingerprint),
        to: &Table,
        own: Option<Rule>,
        now: impl Fn() -> Nanos,
    ) -> usize {
        let copy = to.insert(key, own, |_| HELD);
        loop {
            let seen = self.word(index).load(Acquire);
            let (from_body, to_body) = (self.body(index), to.body(copy));
            for (from, to) in
                [(from_body.stamps, to_body.stamps), (from_body.records, to_body.records)]
            {
                from.iter().zip(to).for_each(|(from, to)| to.store(from.load(Acquire), Relaxed));
            }
            let word =
                if seen == HELD { HELD } else { self.rule(index).carry(seen, to.rule(copy), &now) };
            to.word(copy).store(word, Release);
            if self.remove(index, seen) {
                return copy;
            }
        }
    }
}
