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

use super::generation::Generations;
use super::variant::Variant;
use crate::algorithm::{Cell, Request, Retry, Rule, Turn};
use crate::cell::{Locked, Wakes};
use crate::clock::Clock;
use crate::denied::Denied;
use crate::policy::{Policy, PolicyError};
use crate::status::Status;
use crate::sync::{AtomicU64, Relaxed};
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
    secret: Secret,
    pub(crate) clock: Clock,
    pub(crate) generations: Generations,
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
            generations: Generations::default(),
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

    #[inline]
    pub(crate) fn fingerprint<Q: Hash + ?Sized>(&self, key: &Q) -> Fingerprint {
        self.secret.fingerprint(key)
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

    pub(crate) fn note_turned_away(&self) {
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
    pub(crate) fn attempt<T>(
        &self,
        variant: Variant,
        key: Fingerprint,
        time: impl FnOnce(&Clock) -> Nanos,
        operation: impl FnOnce(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        let node = self.root.leaf_of(key);
        let Some(table) = self.readers.read(&node.table) else {
            return Err(if node.is_split() { Retry::RecheckClock } else { Retry::NeedsLock });
        };
        if !variant.is_bucket() {
            table.touch_stamps(key);
        }
        match table.find(key) {
            Found::Live(index, word) => {
                let now = time(&self.clock);
                if self.tidier.is_due(now) {
                    self.tidy(now, false);
                }
                let cell = table.cell(index, word);
                variant.assert_kind(cell.kind);
                operation(cell, now)
            }
            Found::Nothing if table.is_moving() => Err(Retry::RecheckClock),
            Found::Nothing | Found::Held => Err(Retry::NeedsLock),
        }
    }

    /// Follows a key out of a table that is being rebuilt, so that the decision need not wait.
    pub(crate) fn follow<T>(
        &self,
        variant: Variant,
        key: Fingerprint,
        operation: impl Fn(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        let mut found = false;
        let time = |clock: &Clock| {
            found = true;
            clock.read_in_order()
        };
        match self.attempt(variant, key, time, &operation) {
            Err(Retry::RecheckClock) if !found => {}
            answer => return answer,
        }
        let old = self.readers.read(&self.root.leaf_of(key).table).ok_or(Retry::Raced)?;
        let new = old.successor(key).ok_or(Retry::Raced)?;
        // The key may have been stored since the last look, and its copy not be final yet. Nothing
        // is stored in a table that has a successor, so this answer stands.
        if !matches!(old.find(key), Found::Nothing) {
            return Err(Retry::Raced);
        }
        match new.find(key) {
            Found::Live(index, word) => {
                operation(new.cell(index, word), self.clock.read_in_order())
            }
            Found::Nothing if new.is_moving() => Err(Retry::Raced),
            Found::Nothing | Found::Held => Err(Retry::NeedsLock),
        }
    }

    pub(crate) fn locked<R>(
        &self,
        key: Fingerprint,
        need: Need,
        with: impl FnOnce(&mut Locked<'_>) -> R,
    ) -> Result<R, MissingKey> {
        self.with_entry(key, need, |leaf, place, wakes| {
            leaf.hold(place.index, place.now, self, wakes, with)
        })
    }

    pub(crate) fn decide_locked(&self, key: Fingerprint, request: Request) -> Result<Turn, Denied> {
        let run = |leaf: &mut Leaf, Stored { index, new_word, now }, wakes: &mut Wakes| {
            // A new cell has no waiters and no pause, so there is rarely a need to hold it.
            let table = leaf.table();
            let at_once = new_word.and_then(|word| {
                table.cell(index, table.word_as(index, word)).decide(now, request).ok()
            });
            at_once
                .unwrap_or_else(|| leaf.hold(index, now, self, wakes, |cell| cell.decide(request)))
        };
        let need = if request.most == 0 { Need::Nothing } else { Need::RoomFor(request.least) };
        self.with_entry(key, need, run).unwrap_or_else(|missing| match request.least {
            0 => Ok(Turn::default()),
            cost if cost > missing.limit => Err(Denied::too_costly()),
            _ => missing.room.map(|()| Turn::default()),
        })
    }

    /// Runs `with` under the lock of the key's leaf, after storing the key if it needs that.
    #[inline]
    fn with_entry<R>(
        &self,
        key: Fingerprint,
        need: Need,
        with: impl FnOnce(&mut Leaf, Stored, &mut Wakes) -> R,
    ) -> Result<R, MissingKey> {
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
                    let (index, word) = leaf.insert(key, own, now, self.generations.current());
                    (index, Some(word))
                }
            };
            break (with(&mut leaf, Stored { index, new_word, now }, &mut wakes), now);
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
    ) -> Result<(), MissingKey> {
        let rule = own.or(leaf.table.as_ref().map(|table| &table.rule));
        let limit = rule.map_or_else(|| self.policy().limit(), |rule| rule.limit);
        match need {
            Need::Nothing => {
                return Err(MissingKey { limit, room: self.check_quota(node, leaf, now, wakes) });
            }
            Need::RoomFor(cost) if cost.max(1) > limit => {
                return Err(MissingKey { limit, room: Ok(()) });
            }
            Need::RoomFor(_) => self.check_quota(node, leaf, now, wakes).map_err(|full| {
                self.note_turned_away();
                MissingKey { limit, room: Err(full) }
            })?,
            Need::CellAbove(n) if n >= limit => return Err(MissingKey { limit, room: Ok(()) }),
            Need::Cell | Need::CellAbove(_) => node.note_churn(),
        }
        self.tidy_for_first_call(node, leaf, now, wakes);
        self.make_space(node, leaf, wakes);
        Ok(())
    }
}

/// A key's place in its leaf's table.
struct Stored {
    index: usize,
    /// The word that the cell started with, if it was stored just now.
    new_word: Option<u64>,
    now: Nanos,
}

/// What a caller needs of a key that is not stored yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// It leaves a new key as it is.
    Nothing,
    /// A cell, if there is room and this cost can ever pass.
    RoomFor(u64),
    /// A cell, room or not: the caller cannot refuse.
    Cell,
    /// The same, if its limit is above this.
    CellAbove(u64),
}

/// A key that is not stored, and was not given a cell.
pub(crate) struct MissingKey {
    limit: u64,
    pub(crate) room: Result<(), Denied>,
}

impl MissingKey {
    pub(crate) fn status(self) -> Status {
        match self.room {
            Ok(()) => Status::at(Nanos::ZERO, self.limit, 0, self.limit, Some(Nanos::ZERO)),
            Err(full) => Status::at(Nanos::ZERO, self.limit, 0, 0, full.wait()),
        }
    }
}
