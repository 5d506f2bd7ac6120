//! A flat table of entries, under one rule.
//!
//! Entries come in groups of four, and one cache line holds their fingerprints and their words. A key
//! goes into the first group, from its own on, that has an empty entry. So most decisions read one
//! line, and find their entry with no branch to mispredict.
//!
//! An entry belongs to one key for as long as its table lives. Anyone may find it, but keys are added
//! only under their shard's lock.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::entry::{self, Entry};
use super::fingerprint::Fingerprint;
use crate::algorithm::Rule;
use crate::cell::HELD;
use crate::sync::reclaim::Pin;
use crate::sync::{Acquire, AtomicU64, OnceLock, Relaxed, Release, prefetch, zeroed};

/// Entries to a group. The loom models have one, since every load multiplies their work.
pub(super) const LANES: usize = if cfg!(ratesluice_loom) { 1 } else { 4 };

#[derive(Default)]
#[repr(C, align(64))]
struct Group {
    fingerprints: [AtomicU64; LANES],
    words: [AtomicU64; LANES],
}

/// Where a table's groups are and how many, in one word. It only ever steers a prefetch, so it may be stale.
#[derive(Clone, Copy, Default)]
pub(super) struct Outline(pub(super) u64);

impl Outline {
    #[inline]
    pub(super) fn prefetch(self, key: Fingerprint) {
        let (start, groups) = ((self.0 >> 16) as usize, usize::from(self.0 as u16));
        prefetch(start.wrapping_add(home(key, groups) * size_of::<Group>()));
    }
}

/// The key's own group, by the low bits, since the directory has used the high ones.
#[inline]
fn home(key: Fingerprint, groups: usize) -> usize {
    ((u64::from(key.0 as u32) * groups as u64) >> 32) as usize
}

// In this order, so that a decision reads as few lines of it as can be.
#[repr(C)]
pub(super) struct Table {
    groups: Box<[Group]>,
    pub(super) rule: Rule,
    /// One for each entry, or a few that the entries share.
    sides: Box<[AtomicU64]>,
    side_mask: usize,
    /// Where the cells are being moved to.
    successors: OnceLock<Box<[Arc<Table>]>>,
}

impl Table {
    /// A shared side can only be raised. That makes a bucket's change of policy more careful, not less.
    const SHARED_SIDES: usize = if cfg!(ratesluice_loom) { 1 } else { 16 };

    /// Each entry of a log has a side of its own. So has a bucket's, if `is_alone` in its store.
    pub(super) fn new(rule: Rule, groups: usize, is_alone: bool) -> Table {
        let sides = match rule.kind {
            kind if kind.always_locks() || (kind.is_bucket() && is_alone) => groups * LANES,
            kind if kind.is_bucket() => Table::SHARED_SIDES,
            _ => 1,
        };
        let side_mask = if sides < groups * LANES { sides - 1 } else { usize::MAX };
        let groups = (0..groups).map(|_| Group::default()).collect();
        Table { groups, rule, sides: zeroed(sides), side_mask, successors: OnceLock::new() }
    }

    pub(super) fn groups(&self) -> usize {
        self.groups.len()
    }

    pub(super) fn entries(&self) -> usize {
        self.groups.len() * LANES
    }

    pub(super) fn bytes(&self) -> usize {
        // The counts of its `Arc` too.
        16 + size_of::<Table>() + size_of_val(&*self.groups) + size_of_val(&*self.sides)
    }

    pub(super) fn shares_sides(&self) -> bool {
        self.side_mask != usize::MAX
    }

    #[inline]
    fn entry<'a>(&'a self, group: &'a Group, index: usize, pin: &'a Pin) -> Entry<'a> {
        // With no panic to keep, the compiler leaves this out of a decision that has no use for it.
        let side = self.sides.get(index & self.side_mask).unwrap_or(&group.fingerprints[0]);
        Entry::new(&group.words[index % LANES], side, &self.rule, pin)
    }

    /// The first entry on the key's path whose fingerprint is `wanted`. A path ends at an empty entry,
    /// and a table is never full.
    #[inline(always)]
    fn probe(&self, key: Fingerprint, wanted: Fingerprint) -> Option<(&Group, usize)> {
        let mut at = home(key, self.groups.len());
        loop {
            let group = self.groups.get(at)?;
            // Acquire: the word was set before the fingerprint was.
            let found = |lane: usize| group.fingerprints[lane].load(Acquire);
            let lane = (0..LANES - 1).rfold(LANES - 1, |later, lane| {
                select_unpredictable(found(lane) == wanted.0, lane, later)
            });
            // A group fills from the left, so with no match this is the last to fill.
            match Fingerprint(found(lane)) {
                there if there == wanted => return Some((group, at * LANES + lane)),
                Fingerprint::NONE => return None,
                _ => {}
            }
            at = if at + 1 == self.groups.len() { 0 } else { at + 1 };
        }
    }

    #[inline(always)]
    pub(super) fn find<'a>(&'a self, key: Fingerprint, pin: &'a Pin) -> Option<Entry<'a>> {
        self.probe(key, key).map(|(group, index)| self.entry(group, index, pin))
    }

    pub(super) fn outline(&self) -> Outline {
        Outline((self.groups.as_ptr().addr() as u64) << 16 | self.groups.len() as u64)
    }

    /// Gives `key` an empty entry, as held.
    #[inline]
    pub(super) fn insert<'a>(&'a self, key: Fingerprint, pin: &'a Pin) -> Entry<'a> {
        let (group, index) = self.probe(key, Fingerprint::NONE).expect("a table is never full");
        group.words[index % LANES].store(HELD, Relaxed);
        group.fingerprints[index % LANES].store(key.0, Release);
        self.entry(group, index, pin)
    }

    /// An entry that was given to a key. Only under the lock, so `Relaxed` will do.
    #[inline]
    pub(super) fn at<'a>(&'a self, index: usize, pin: &'a Pin) -> Option<(Fingerprint, Entry<'a>)> {
        let group = &self.groups[index / LANES];
        let key = Fingerprint(group.fingerprints[index % LANES].load(Relaxed));
        (key != Fingerprint::NONE).then(|| (key, self.entry(group, index, pin)))
    }

    pub(super) fn set_successors(&self, tables: &[Arc<Table>]) {
        self.successors.get_or_init(|| tables.into());
    }

    /// The table that a key has moved to.
    #[cold]
    pub(super) fn successor(&self, key: Fingerprint) -> Option<&Table> {
        let mut tables = self.successors.get()?.iter().map(Arc::as_ref);
        tables.find(|table| table.probe(key, key).is_some())
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        // Otherwise its cells have all been moved.
        if self.successors.get().is_none() {
            self.groups
                .iter_mut()
                .flat_map(|group| &mut group.words)
                .for_each(entry::drop_contents);
        }
    }
}

#[test]
fn keys_have_their_homes_all_over_a_table() {
    let homes = (0..=9).map(|tenths| home(Fingerprint(tenths * (1 << 32) / 10 + 1), 50));
    assert!(homes.eq((0..50).step_by(5)));
}
