//! The store's policy, the keys that have their own, and what changing either makes void.
//!
//! These locks are taken last: under a shard's, never around one.

use std::collections::{BTreeMap, HashMap};

use crossbeam_utils::atomic::AtomicCell;

use super::fingerprint::Fingerprint;
use crate::algorithm::Rule;
use crate::policy::Policy;
use crate::store::generation::{Generation, Generations};
use crate::sync::{Acquire, AtomicU64, Mutex, ReadMostly, Release, lock, read, write};
use crate::units::Nanos;

/// With more keys than this to tell apart, the older reservations of all keys are void.
const MOST_VOIDED_KEYS: usize = 1024;

pub(super) struct Policies {
    /// Written under the lock of its rule, and read with none.
    policy: AtomicCell<Policy>,
    common: Mutex<Rule>,
    /// A tree, which never stalls to grow.
    own: ReadMostly<BTreeMap<Fingerprint, Policy>>,
    /// The length of `own`, so that first calls need not share its lock while it is empty.
    own_count: AtomicU64,
    pub(super) generations: Generations,
    voids: Mutex<Voids>,
}

/// The generations before which a bucket's reservations can no longer be cancelled.
#[derive(Default)]
struct Voids {
    all: Generation,
    /// For the keys under the store's policy.
    common: Generation,
    /// Each is kept until the last of the key's turns has come.
    by_key: HashMap<Fingerprint, (Generation, Nanos)>,
    /// For the grants that a stack may be about to undo, by a few bits of the key.
    latest: [LatestVoid; 16],
}

#[derive(Clone, Copy, Default)]
struct LatestVoid {
    key: Option<Fingerprint>,
    generation: Generation,
    /// For the other keys with the same bits.
    before: Generation,
}

impl Policies {
    /// With its share of a node that is two thirds full.
    pub(super) const OWN_POLICY_BYTES: usize = size_of::<(Fingerprint, Policy)>() * 3 / 2;

    pub(super) fn new(policy: Policy) -> Policies {
        Policies {
            policy: AtomicCell::new(policy),
            common: Mutex::new(Rule::new(policy)),
            own: ReadMostly::default(),
            own_count: AtomicU64::new(0),
            generations: Generations::default(),
            voids: Mutex::default(),
        }
    }

    pub(super) fn policy(&self) -> Policy {
        self.policy.load()
    }

    pub(super) fn rule(&self) -> Rule {
        *lock(&self.common)
    }

    pub(super) fn set_policy(&self, policy: Policy) {
        let mut common = lock(&self.common);
        *common = Rule::new(policy);
        self.policy.store(policy);
    }

    #[inline]
    pub(super) fn own_rule(&self, key: Fingerprint) -> Option<Box<Rule>> {
        self.own_policy(key).map(|policy| Box::new(Rule::new(policy)))
    }

    #[inline]
    pub(super) fn own_policy(&self, key: Fingerprint) -> Option<Policy> {
        if self.own_count.load(Acquire) == 0 { None } else { read(&self.own).get(&key).copied() }
    }

    /// Returns the one that the key had.
    pub(super) fn set_own_policy(
        &self,
        key: Fingerprint,
        policy: Option<Policy>,
    ) -> Option<Policy> {
        let mut own = write(&self.own);
        let old = match policy {
            Some(policy) => own.insert(key, policy),
            None => own.remove(&key),
        };
        self.own_count.store(own.len() as u64, Release);
        old
    }

    /// Begins a new generation, under the key's lock. If it has turns to come, they are void.
    pub(super) fn void(&self, key: Fingerprint, now: Nanos, turns_until: Option<Nanos>) {
        let generation = self.generations.advance();
        let Voids { all, by_key, latest, .. } = &mut *lock(&self.voids);
        let latest = &mut latest[key.0 as usize % latest.len()];
        if latest.key.replace(key) != Some(key) {
            latest.before = latest.before.max(latest.generation);
        }
        latest.generation = generation;
        let Some(until) = turns_until else { return };
        if by_key.len() >= MOST_VOIDED_KEYS {
            by_key.retain(|_, &mut (_, until)| until > now);
            if by_key.len() >= MOST_VOIDED_KEYS / 2 {
                (*all, *by_key) = (self.generations.current(), HashMap::new());
            }
        }
        let earlier = by_key.get(&key).map_or(Nanos::ZERO, |&(_, until)| until);
        by_key.insert(key, (generation, until.max(earlier)));
    }

    pub(super) fn void_common(&self) {
        let mut voids = lock(&self.voids);
        voids.common = self.generations.advance();
    }

    /// Whether a booking from `generation` can no longer be taken back: a grant, or else a reservation.
    pub(super) fn voided_since(
        &self,
        key: Fingerprint,
        generation: Generation,
        is_grant: bool,
    ) -> bool {
        let follows_the_store = self.own_policy(key).is_none();
        let voids = lock(&self.voids);
        let latest = voids.latest[key.0 as usize % voids.latest.len()];
        let own = latest.generation > generation && latest.key == Some(key);
        (is_grant && (own || latest.before > generation))
            || voids.all > generation
            || (follows_the_store && voids.common > generation)
            || voids.by_key.get(&key).is_some_and(|&(voided, _)| voided > generation)
    }
}
