//! The store of one cell per key.
//!
//! A key is known only by its [`Fingerprint`], whose low bits lead through a shallow trie to a
//! leaf. Each leaf has one flat [`Table`](table::Table), which decisions read without a lock, and a
//! lock for all that adds, moves or holds a cell. Leaves stay small, so no call ever rebuilds more
//! than a few thousand entries.
//!
//! An entry belongs to one key for as long as its table lives. Room is reused by rebuilding the
//! table without the keys that owe nothing, and that one move also serves for growing, shrinking,
//! splitting a leaf and changing the policy.

mod fingerprint;
mod leaf;
mod policies;
mod room;
mod table;
mod tidy;

use std::hash::Hash;

use crossbeam_utils::CachePadded;

use super::Era;
use super::absent::Absent;
use super::hold::Locked;
use super::line::Wakes;
use crate::algorithm::{Miss, Need, Rule, Step};
use crate::clock::Clock;
use crate::policy::{Policy, PolicyError};
use crate::sync::{Acquire, AtomicU64, Relaxed};
use crate::units::Nanos;
pub(crate) use fingerprint::Fingerprint;
use fingerprint::Secret;
use leaf::{Leaf, Node};
use policies::Policies;
use room::Sizes;
use table::{Found, Table};
use tidy::Tidier;

pub(crate) struct Keys {
    secret: Secret,
    clock: Clock,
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
        let sizes = Sizes::new(&Rule::new(policy), max_keys)?;
        Ok(Keys {
            secret: Secret::new(),
            clock,
            root: Node::new(0, sizes.quota()),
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
        let mut bytes = size_of::<Keys>();
        self.root.for_each_leaf(&mut |_, leaf, _| bytes += size_of::<Node>() + leaf.heap_bytes());
        bytes
    }

    #[inline(always)]
    pub(super) fn attempt<S: Step>(
        &self,
        key: Fingerprint,
        step: S,
        time: impl Fn(&Clock) -> Nanos,
    ) -> Result<S::Out, Miss> {
        let node = self.root.leaf_of(key);
        match &*node.table.load() {
            Some(table) => self.attempt_in(table, key, step, &time),
            None if node.is_split() => Err(Miss::Raced),
            None => Err(Miss::NeedsLock),
        }
    }

    #[inline(always)]
    fn attempt_in<S: Step>(
        &self,
        table: &Table,
        key: Fingerprint,
        step: S,
        time: &impl Fn(&Clock) -> Nanos,
    ) -> Result<S::Out, Miss> {
        match table.find(key) {
            Found::Live(index, seen) => {
                let now = time(&self.clock);
                if self.tidier.is_due(now) {
                    self.tidy(now, false);
                }
                table.run(index, seen, now, step)
            }
            Found::Held => Err(Miss::NeedsLock),
            Found::Nothing => self.attempt_after(table, key, step, time),
        }
    }

    /// Follows a key that may have been moved, so that a rebuild makes no decision wait.
    #[inline(never)]
    fn attempt_after<S: Step>(
        &self,
        table: &Table,
        key: Fingerprint,
        step: S,
        time: &impl Fn(&Clock) -> Nanos,
    ) -> Result<S::Out, Miss> {
        let successor =
            table.successor(key).ok_or(Miss::NeedsLock)?.upgrade().ok_or(Miss::Raced)?;
        self.attempt_in(&successor, key, step, time)
    }

    pub(super) fn locked<R>(
        &self,
        key: Fingerprint,
        need: Need,
        with: impl FnOnce(&mut Locked<'_>) -> R,
    ) -> Result<R, Absent> {
        let mut wakes = Wakes::default();
        let (out, now) = loop {
            let (node, mut leaf) = self.root.lock_leaf_of(key);
            let index = match leaf.index_of(key) {
                Some(index) => index,
                None => match self.admit(node, &mut leaf, key, need, &mut wakes)? {
                    Some(index) => index,
                    None => continue,
                },
            };
            break leaf.hold(index, self, &mut wakes, |cell| (with(cell), cell.now()));
        };
        if self.tidier.is_due(now) {
            self.tidy(now, true);
        }
        Ok(out)
    }

    /// Stores a new key, if it needs and gets a cell. `None` means that the leaf was split for it.
    fn admit(
        &self,
        node: &Node,
        leaf: &mut Leaf,
        key: Fingerprint,
        need: Need,
        wakes: &mut Wakes,
    ) -> Result<Option<usize>, Absent> {
        let (now, own) = (self.clock.read(), self.policies.own_rule(key));
        let limit = match (&own, &leaf.table) {
            (Some(own), _) => own.limit(),
            (None, Some(table)) => table.rule.limit(),
            (None, None) => self.policy().limit(),
        };
        let room = match need {
            Need::RoomFor(cost) if cost > limit => return Err(Absent { limit, room: Ok(()) }),
            Need::Cell => {
                node.note_churn();
                Ok(())
            }
            Need::Nothing | Need::RoomFor(_) => self.check_quota(node, leaf, now, wakes),
        };
        if need == Need::Nothing {
            return Err(Absent { limit, room });
        }
        if room.is_err() {
            self.note_turned_away();
            return Err(Absent { limit, room });
        }
        self.make_space(node, leaf, wakes);
        Ok((!node.is_split()).then(|| leaf.insert(key, own, now, self.era())))
    }
}
