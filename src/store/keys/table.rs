//! A flat table of cells.
//!
//! Entries come in groups of four: one cache line holds their fingerprints and their words, and for
//! a window the next holds their stamps. A window's records lie in a second array. A key goes into
//! the first group, from its own on, that has an empty entry. So most decisions read one line, and
//! find their entry with no branch to mispredict.
//!
//! Anyone may find an entry and run a step on it. All else is done under the leaf's lock. A cell
//! leaves its entry by one CAS of its word to [`GONE`], which no step can undo, so a caller that
//! has just matched the entry either lands before that CAS, and is taken along, or fails.

use std::sync::{Arc, Weak};

use super::{Fingerprint, TINY};
use crate::algorithm::{Body, Cell, Layout, Rule, Word};
use crate::cell::HELD;
use crate::sync::{AcqRel, Acquire, AtomicU64, OnceLock, Relaxed, Release, zeroed};
use crate::units::{Nanos, mul_high};

/// The word of an entry whose cell was moved or forgotten.
const GONE: u64 = HELD - 1;

/// Entries to a group. The loom models have one, since every load multiplies their work.
const LANES: usize = if TINY { 1 } else { 4 };
const LINE: usize = 64;
/// How often a move is repeated before it holds the cell still.
const COPY_ATTEMPTS: usize = 8;

// In this order, so that a bucket's decision reads as few lines of it as can be.
#[repr(C)]
pub(super) struct Table {
    words: Box<[AtomicU64]>,
    /// Where in `words` the first group starts: at a cache line.
    origin: usize,
    groups: usize,
    group_words: usize,
    /// By entry, the rules of the keys that have their own. Set before the entry can be found.
    own_rules: OnceLock<Box<[OnceLock<Box<Rule>>]>>,
    pub(super) rule: Rule,
    layout: Layout,
    reserved: AtomicU64,
    records: Box<[AtomicU64]>,
    /// Where the cells are being moved to, after how many bits of the fingerprint. Weak, so that a
    /// stalled reader keeps only one table alive.
    successors: OnceLock<(u32, Box<[Weak<Table>]>)>,
}

pub(super) enum Found<'a> {
    Live(usize, Word<'a>),
    Held,
    Nothing,
}

impl Table {
    pub(super) fn entry_bytes(layout: Layout) -> usize {
        (2 + layout.stamps + layout.records) * size_of::<u64>()
    }

    pub(super) fn new(rule: Rule, capacity: usize) -> Table {
        let layout = rule.kind.layout();
        let (groups, slack) =
            (capacity.div_ceil(LANES), if LANES > 1 { LINE / size_of::<u64>() - 1 } else { 0 });
        let group_words = LANES * (2 + layout.stamps);
        let words = zeroed(groups * group_words + slack);
        Table {
            origin: (words.as_ptr().align_offset(LINE)).min(slack),
            words,
            groups,
            group_words,
            records: zeroed(groups * LANES * layout.records),
            layout,
            reserved: AtomicU64::new(0),
            rule,
            own_rules: OnceLock::new(),
            successors: OnceLock::new(),
        }
    }

    pub(super) fn capacity(&self) -> usize {
        self.groups * LANES
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let own_rules = self.own_rules.get().map_or(0, |rules| size_of_val(&**rules));
        size_of::<Table>() + self.capacity() * Table::entry_bytes(self.layout) + own_rules
    }

    #[inline]
    fn start(&self, group: usize) -> usize {
        self.origin + group * self.group_words
    }

    /// A group's fingerprints, then its words.
    #[inline]
    fn group(&self, group: usize) -> &[AtomicU64] {
        &self.words[self.start(group)..self.start(group) + 2 * LANES]
    }

    #[inline]
    fn mark(&self, index: usize) -> &AtomicU64 {
        &self.group(index / LANES)[index % LANES]
    }

    #[inline]
    pub(super) fn word(&self, index: usize) -> &AtomicU64 {
        &self.group(index / LANES)[LANES + index % LANES]
    }

    #[inline]
    pub(super) fn body(&self, index: usize) -> Body<'_> {
        // With no panic to keep, the compiler leaves all this out of a bucket's decision.
        fn part(words: &[AtomicU64], start: usize, count: usize) -> &[AtomicU64] {
            words.get(start..start + count).unwrap_or_default()
        }
        let Layout { stamps, records } = self.layout;
        Body {
            reserved: &self.reserved,
            stamps: part(
                &self.words,
                self.start(index / LANES) + 2 * LANES + index % LANES * stamps,
                stamps,
            ),
            records: part(&self.records, index * records, records),
        }
    }

    #[inline]
    pub(super) fn own_rule(&self, index: usize) -> Option<&Rule> {
        self.own_rules.get()?[index].get().map(Box::as_ref)
    }

    #[inline]
    pub(super) fn rule(&self, index: usize) -> &Rule {
        self.own_rule(index).unwrap_or(&self.rule)
    }

    /// The key's own group, by the high bits, since the trie has used the low ones.
    #[inline]
    fn home(&self, key: Fingerprint) -> usize {
        mul_high(key.0, self.groups as u64) as usize
    }

    /// Starts to fetch a window's stamps, so that their cache miss overlaps with the entry's.
    #[inline]
    pub(super) fn touch_stamps(&self, key: Fingerprint) {
        if let Some(stamp) =
            self.words.get(self.start(self.home(key)) + 2 * LANES).filter(|_| LANES > 1)
        {
            std::hint::black_box(stamp.load(Relaxed));
        }
    }

    /// The first entry on the key's path that is marked `wanted`, and its word. A path ends at an
    /// empty entry, and a table is never full.
    #[inline]
    fn probe(&self, key: Fingerprint, wanted: u64) -> Option<(usize, &AtomicU64)> {
        let mut at = self.home(key);
        loop {
            let group = self.group(at);
            // Acquire: the cell was set up before its fingerprint was stored.
            let marks: [u64; LANES] = std::array::from_fn(|lane| group[lane].load(Acquire));
            let matches =
                (0..LANES).fold(0, |bits, lane| bits | u32::from(marks[lane] == wanted) << lane);
            if matches != 0 {
                let lane = matches.trailing_zeros() as usize % LANES;
                return Some((at * LANES + lane, &group[LANES + lane]));
            }
            // A group fills from the left.
            if marks[LANES - 1] == Fingerprint::EMPTY {
                return None;
            }
            at = if at + 1 == self.groups { 0 } else { at + 1 };
        }
    }

    #[inline]
    pub(super) fn index_of(&self, key: Fingerprint) -> Option<usize> {
        self.probe(key, key.0).map(|(index, _)| index)
    }

    #[inline]
    pub(super) fn find(&self, key: Fingerprint) -> Found<'_> {
        let Some((index, word)) = self.probe(key, key.0) else { return Found::Nothing };
        // Acquire: the ring that goes with this value, or the copy that replaced it, is visible.
        match word.load(Acquire) {
            seen if seen < GONE => Found::Live(index, Word::shared(word, seen, seen)),
            HELD => Found::Held,
            _ => Found::Nothing,
        }
    }

    /// The entry's word, which was `seen`.
    #[inline]
    pub(super) fn word_as(&self, index: usize, seen: u64) -> Word<'_> {
        Word::shared(self.word(index), seen, seen)
    }

    #[inline]
    pub(super) fn cell<'a>(&'a self, index: usize, word: Word<'a>) -> Cell<'a> {
        Cell::new(self.rule(index), word, self.body(index))
    }

    #[inline]
    pub(super) fn is_moving(&self) -> bool {
        self.successors.get().is_some()
    }

    /// The table that the key moves to, unless that has been replaced in turn.
    pub(super) fn successor(&self, key: Fingerprint) -> Option<Arc<Table>> {
        let (depth, tables) = self.successors.get()?;
        tables[key.branch(*depth, tables.len())].upgrade()
    }

    pub(super) fn set_successors(&self, depth: u32, tables: Box<[Weak<Table>]>) {
        self.successors.get_or_init(|| (depth, tables));
    }

    /// The entries in use.
    pub(super) fn keys(&self) -> impl Iterator<Item = (usize, Fingerprint)> {
        // Relaxed: fingerprints are written under the lock that the caller holds.
        let marks =
            (0..self.capacity()).map(|index| (index, Fingerprint(self.mark(index).load(Relaxed))));
        marks.filter(|(_, key)| key.0 > Fingerprint::REMOVED)
    }

    /// Gives `key` an empty entry, with the word that `set_up` returns, and returns both.
    #[inline]
    pub(super) fn insert(
        &self,
        key: Fingerprint,
        own: Option<Rule>,
        set_up: impl FnOnce(usize) -> u64,
    ) -> (usize, u64) {
        let (index, atomic) = self.probe(key, Fingerprint::EMPTY).expect("a table is never full");
        if let Some(own) = own {
            let rules = self
                .own_rules
                .get_or_init(|| (0..self.capacity()).map(|_| OnceLock::new()).collect());
            rules[index].get_or_init(|| Box::new(own));
        }
        let word = set_up(index);
        // The fingerprint's Release publishes the word.
        atomic.store(word, Relaxed);
        self.mark(index).store(key.0, Release);
        (index, word)
    }

    /// When a cell that is not held will owe nothing, and the word that says so.
    #[inline]
    pub(super) fn idle_at(&self, index: usize) -> (Nanos, u64) {
        loop {
            let seen = self.word(index).load(Acquire);
            let cell = self.cell(index, self.word_as(index, seen));
            if let Ok(at) = cell.inspect(|ledger| ledger.clear_at()) {
                return (at.unwrap_or(Nanos::MAX), seen);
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
    /// copy until the original is gone, so decisions do not wait for a move; unless they keep it from
    /// ever ending, and the cell must be held for the length of one copy.
    pub(super) fn transfer(
        &self,
        (index, key): (usize, Fingerprint),
        to: &Table,
        own: Option<Rule>,
        now: impl Fn() -> Nanos,
    ) -> usize {
        let (copy, _) = to.insert(key, own, |_| HELD);
        for attempt in 1.. {
            let holds = attempt == COPY_ATTEMPTS;
            let seen = if holds {
                self.word(index).swap(HELD, AcqRel)
            } else {
                self.word(index).load(Acquire)
            };
            let (from_body, to_body) = (self.body(index), to.body(copy));
            for (from, to) in
                [(from_body.stamps, to_body.stamps), (from_body.records, to_body.records)]
            {
                from.iter().zip(to).for_each(|(from, to)| to.store(from.load(Acquire), Relaxed));
            }
            let word = if seen == HELD {
                HELD
            } else {
                self.rule(index).carry(seen, from_body, to.rule(copy), &now).word
            };
            to.word(copy).store(word, Release);
            if self.remove(index, if holds { HELD } else { seen }) {
                break;
            }
        }
        to.reserved.fetch_max(self.reserved.load(Relaxed), Relaxed);
        copy
    }
}
