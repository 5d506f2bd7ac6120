//! The store of one cell per key.
//!
//! A key is known only by its [`Fingerprint`], whose low bits lead through a shallow trie to a
//! leaf. Each leaf has one flat [`Table`], which decisions read without a lock, and a
//! lock for all that adds, moves or holds a cell. Leaves stay small, so no call ever rebuilds more
//! than a few thousand entries.
//!
//! An entry belongs to one key for as long as its table lives. Room is reused by rebuilding the
//! table without the keys that owe nothing, and that one move also serves for growing, shrinking,
//! splitting a leaf and changing the policy.

mod fingerprint;
mod leaf;
mod policies;
mod published;
mod room;
mod sip;
mod table;
mod tidy;

use std::hash::Hash;

use crossbeam_utils::CachePadded;

use super::Era;
use super::absent::Absent;
use super::hold::Locked;
use super::line::Wakes;
use crate::algorithm::{Miss, Need, Rule, Step, family};
use crate::clock::Clock;
use crate::policy::{Policy, PolicyError};
use crate::sync::{Acquire, AtomicU64, Relaxed};
use crate::units::Nanos;
pub(crate) use fingerprint::Fingerprint;
use fingerprint::Secret;
use leaf::{Leaf, Node};
use policies::Policies;
use published::Readers;
use room::Sizes;
use table::{Found, Table};
use tidy::Tidier;

/// The loom models need a table that grows and splits with two keys, and the same in every run.
const TINY: bool = cfg!(ratesluice_loom);

pub(crate) struct Keys {
    pub(super) family: u8,
    secret: Secret,
    clock: Clock,
    readers: Readers<Table>,
    root: Node,
    sizes: Sizes,
    tidier: Tidier,
    policies: Policies,
    turned_away: CachePadded<AtomicU64>,
}

impl Keys {
    pub(crate) fn new(
        policy: Policy,
        clock: Clock,
        max_keys: Option<usize>,
    ) -> Result<Keys, PolicyError> {
        policy.validate()?;
        let rule = Rule::new(policy);
        let sizes = Sizes::new(&rule, max_keys)?;
        Ok(Keys {
            family: rule.family(),
            secret: Secret::new(),
            clock,
            readers: Readers::new(),
            root: Node::root(sizes.quota(), &rule),
            sizes,
            tidier: Tidier::new(),
            policies: Policies::new(policy),
            turned_away: CachePadded::default(),
        })
    }

    #[inline(always)]
    pub(crate) fn fingerprint<Q: Hash + ?Sized>(&self, key: &Q) -> Fingerprint {
        self.secret.fingerprint(key)
    }

    #[inline]
    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    #[inline]
    pub(super) fn era(&self) -> Era {
        // Acquire: keeps the load before the booking that it dates.
        Era(self.policies.era.load(Acquire))
    }

    /// The time, for use under a leaf's lock.
    #[inline]
    fn now(&self) -> Nanos {
        self.clock.read().max(self.tidier.forgot_at())
    }

    pub(crate) fn max_keys(&self) -> usize {
        self.sizes.max_keys
    }

    pub(crate) fn turned_away(&self) -> u64 {
        self.turned_away.load(Relaxed)
    }

    pub(super) fn note_turned_away(&self) {
        self.turned_away.fetch_add(1, Relaxed);
    }

    pub(crate) fn len(&self) -> usize {
        let mut len = 0;
        self.root.for_each_leaf(&mut |_, leaf, _| len += leaf.keys);
        len
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let mut bytes = size_of::<Keys>() + self.policies.heap_bytes();
        self.root.for_each_leaf(&mut |_, leaf, _| bytes += size_of::<Node>() + leaf.heap_bytes());
        bytes
    }

    #[inline(always)]
    pub(super) fn attempt<S: Step>(
        &self,
        key: Fingerprint,
        step: S,
        time: impl FnOnce(&Clock) -> Nanos,
    ) -> Result<S::Out, Miss> {
        let node = self.root.leaf_of(key);
        let Some(table) = self.readers.read(&node.table) else {
            return Err(if node.is_split() { Miss::Moving } else { Miss::NeedsLock });
        };
        if S::FAMILIES & family::BUCKET == 0 {
            table.touch_stamps(key);
        }
        match table.find(key) {
            Found::Live(index, word) => {
                let now = time(&self.clock);
                if self.tidier.is_due(now) {
                    self.tidy(now, false);
                }
                table.run(index, word, now, step)
            }
            Found::Nothing if table.is_moving() => Err(Miss::Moving),
            Found::Nothing | Found::Held => Err(Miss::NeedsLock),
        }
    }

    /// Follows a key out of a table that is being rebuilt, so that the decision need not wait.
    pub(super) fn follow<S: Step>(&self, key: Fingerprint, step: S) -> Result<S::Out, Miss> {
        let old = self.readers.read(&self.root.leaf_of(key).table).ok_or(Miss::Raced)?;
        let new = old.successor(key).ok_or(Miss::Raced)?;
        // The key may have been stored since the last look, and its copy not be final yet. Nothing
        // is stored in a table that has a successor, so this answer stands.
        if !matches!(old.find(key), Found::Nothing) {
            return Err(Miss::Raced);
        }
        match new.find(key) {
            Found::Live(index, word) => new.run(index, word, self.clock.read_in_order(), step),
            Found::Nothing if new.is_moving() => Err(Miss::Raced),
            Found::Nothing | Found::Held => Err(Miss::NeedsLock),
        }
    }

    pub(super) fn locked<R>(
        &self,
        key: Fingerprint,
        need: Need,
        with: impl FnOnce(&mut Locked<'_>) -> R,
    ) -> Result<R, Absent> {
        self.with_entry(key, need, |leaf, place, wakes| {
            leaf.hold(place.index, place.now, self, wakes, with)
        })
    }

    pub(super) fn run_locked<S: Step>(&self, key: Fingerprint, step: S) -> S::Out {
        let run = |leaf: &mut Leaf, Place { index, new_word, now }, wakes: &mut Wakes| {
            // A new cell has no waiters and no pause, so there is rarely a need to hold it.
            let table = leaf.table();
            let at_once = new_word
                .and_then(|word| table.run(index, table.word_as(index, word), now, step).ok());
            at_once.unwrap_or_else(|| leaf.hold(index, now, self, wakes, |cell| cell.run(step)))
        };
        self.with_entry(key, step.needs(), run).unwrap_or_else(|absent| absent.run(step))
    }

    /// Runs `with` under the lock of the key's leaf, after storing the key if it needs that.
    #[inline]
    fn with_entry<R>(
        &self,
        key: Fingerprint,
        need: Need,
        with: impl FnOnce(&mut Leaf, Place, &mut Wakes) -> R,
    ) -> Result<R, Absent> {
        let mut wakes = Wakes::default();
        let (out, now) = loop {
            let (node, mut leaf) = self.root.lock_leaf_of(key);
            let now = self.now();
            let (index, new_word) = match leaf.index_of(key) {
                Some(index) => (index, None),
                None => {
                    let own = self.policies.own_rule(key);
                    self.admit(node, &mut leaf, own.as_ref(), need, now, &mut wakes)?;
                    if node.is_split() {
                        continue;
                    }
                    let (index, word) = leaf.insert(key, own, now, self.era());
                    (index, Some(word))
                }
            };
            break (with(&mut leaf, Place { index, new_word, now }, &mut wakes), now);
        };
        if self.tidier.is_due(now) {
            self.tidy(now, true);
        }
        Ok(out)
    }

    /// Makes space for a new key, if it needs and gets a cell. That may split the leaf.
    #[inline]
    fn admit(
        &self,
        node: &Node,
        leaf: &mut Leaf,
        own: Option<&Rule>,
        need: Need,
        now: Nanos,
        wakes: &mut Wakes,
    ) -> Result<(), Absent> {
        let rule = own.or(leaf.table.as_ref().map(|table| &table.rule));
        let limit = rule.map_or_else(|| self.policy().limit(), Rule::limit);
        match need {
            Need::Nothing => {
                return Err(Absent { limit, room: self.check_quota(node, leaf, now, wakes) });
            }
            Need::RoomFor(cost) if cost > limit => return Err(Absent { limit, room: Ok(()) }),
            Need::RoomFor(_) => self.check_quota(node, leaf, now, wakes).map_err(|full| {
                self.note_turned_away();
                Absent { limit, room: Err(full) }
            })?,
            Need::Cell => node.note_churn(),
        }
        self.tidy_for_first_call(node, leaf, now, wakes);
        self.make_space(node, leaf, wakes);
        Ok(())
    }
}

/// A key's place in its leaf's table.
struct Place {
    index: usize,
    /// The word that the cell started with, if it was stored just now.
    new_word: Option<u64>,
    now: Nanos,
}
