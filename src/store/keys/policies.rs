//! The store's policy, the keys that have their own, and what changing either makes void.
//!
//! These locks are taken last: under a leaf's, never around one.

use std::collections::HashMap;

use super::{Fingerprint, Keys};
use crate::algorithm::Rule;
use crate::cell::Wakes;
use crate::policy::{Policy, PolicyError};
use crate::store::generation::Generation;
use crate::sync::{Acquire, AtomicU64, Mutex, Release, lock};
use crate::units::Nanos;

pub(super) struct Policies {
    common: Mutex<(Policy, Rule)>,
    own: Mutex<HashMap<Fingerprint, Policy>>,
    /// The length of `own`, so that first calls need not share its lock while it is empty.
    own_count: AtomicU64,
    voids: Mutex<Voids>,
}

/// Which reservations can no longer be cancelled.
#[derive(Default)]
struct Voids {
    /// Those of every key under the store's policy, from before this era.
    all: Generation,
    /// One key's, from before an era. The note is kept until the last of their turns has come.
    by_key: HashMap<Fingerprint, (Generation, Nanos)>,
}

impl Policies {
    pub(super) fn new(policy: Policy) -> Policies {
        Policies {
            common: Mutex::new((policy, Rule::new(policy))),
            own: Mutex::default(),
            own_count: AtomicU64::new(0),
            voids: Mutex::default(),
        }
    }

    pub(super) fn rule(&self) -> Rule {
        lock(&self.common).1
    }

    #[inline]
    fn own_policy(&self, key: Fingerprint) -> Option<Policy> {
        if self.own_count.load(Acquire) == 0 { None } else { lock(&self.own).get(&key).copied() }
    }

    #[inline]
    pub(super) fn own_rule(&self, key: Fingerprint) -> Option<Rule> {
        self.own_policy(key).map(Rule::new)
    }

    fn set_own(&self, key: Fingerprint, policy: Option<Policy>) {
        let mut own = lock(&self.own);
        match policy {
            Some(policy) => own.insert(key, policy),
            None => own.remove(&key),
        };
        if own.capacity() > 8 * own.len() {
            own.shrink_to_fit();
        }
        self.own_count.store(own.len() as u64, Release);
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let own = lock(&self.own).capacity() * size_of::<(Fingerprint, Policy)>();
        own + lock(&self.voids).by_key.capacity() * size_of::<(Fingerprint, Generation, Nanos)>()
    }
}

impl Keys {
    pub(crate) fn policy(&self) -> Policy {
        lock(&self.policies.common).0
    }

    pub(crate) fn policy_of(&self, key: Fingerprint) -> Policy {
        self.policies.own_policy(key).unwrap_or_else(|| self.policy())
    }

    pub(crate) fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        self.policy().check_change(policy)?;
        *lock(&self.policies.common) = (policy, Rule::new(policy));
        self.root.for_each_leaf(&mut |node, leaf, wakes| {
            if leaf.table.as_ref().is_some_and(|table| table.rule != self.policies.rule()) {
                self.rebuild(node, leaf, 1, wakes);
            }
        });
        Ok(())
    }

    /// Gives a key its own policy, or with `None` the store's again. The policy has been checked.
    pub(crate) fn set_own_policy(&self, key: Fingerprint, policy: Option<Policy>) {
        let mut wakes = Wakes::default();
        let (node, mut leaf) = loop {
            let (node, mut leaf) = self.root.lock_leaf_of(key);
            if leaf.index_of(key).is_some() {
                self.make_space(node, &mut leaf, &mut wakes);
            }
            if !node.is_split() {
                break (node, leaf);
            }
        };
        self.policies.set_own(key, policy);
        let Some(index) = leaf.index_of(key) else { return };
        let (table, own) = (leaf.table().clone(), policy.map(Rule::new));
        if table.own_rule(index) != own.as_ref() {
            // An entry's rule never changes, so the cell moves to another.
            let mut state =
                leaf.take_hold(index).unwrap_or_else(|| leaf.new_hold(index, self).into());
            let (rule, body) = (table.rule(index), table.body(index));
            let turns_until =
                state.enter(rule, body, self.now(), &mut wakes, |cell| cell.turns_until());
            leaf.receive(&table, (index, key), Some(state), own, self, &mut wakes);
            leaf.keys -= 1;
            self.void(key, turns_until);
            node.note_churn();
        }
    }

    /// Begins a new era, under the key's lock. If it has turns to come before `turns_until`, they
    /// can no longer be cancelled.
    pub(crate) fn void(&self, key: Fingerprint, turns_until: Option<Nanos>) {
        let era = self.generations.advance();
        let Some(until) = turns_until else { return };
        let (by_key, now) = (&mut lock(&self.policies.voids).by_key, self.clock.read());
        if by_key.len() == by_key.capacity() {
            by_key.retain(|_, &mut (_, until)| until > now);
            // Room for as many again, so that this search stays rare.
            by_key.shrink_to_fit();
            by_key.reserve(by_key.len());
        }
        let earlier = by_key.get(&key).map_or(Nanos::ZERO, |&(_, until)| until);
        by_key.insert(key, (era, until.max(earlier)));
    }

    pub(super) fn void_all(&self) {
        let mut voids = lock(&self.policies.voids);
        voids.all = self.generations.advance();
    }

    pub(crate) fn voided_since(&self, key: Fingerprint, era: Generation) -> bool {
        let follows_the_store = self.policies.own_policy(key).is_none();
        let voids = lock(&self.policies.voids);
        (follows_the_store && voids.all > era)
            || voids.by_key.get(&key).is_some_and(|&(voided, _)| voided > era)
    }
}
