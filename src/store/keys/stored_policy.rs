//! The policies that accounts are counted under. Each is kept once, for as long as some row has it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::budget::Budget;
use crate::algorithm::Rule;
use crate::clock::{Calendar, Clock};
use crate::policy::{Policy, PolicyKind};
use crate::sync::{Mutex, lock};

/// All that gives a row's word its meaning: the kind, and a bucket's count and size.
type Meaning = (PolicyKind, u64, u64);

#[inline]
fn meaning(policy: &Policy) -> Meaning {
    match policy.algorithm().is_bucket() {
        true => (policy.kind(), policy.rate().count(), policy.limit()),
        false => (policy.kind(), 0, 0),
    }
}

pub(crate) struct StoredPolicy {
    meaning: Meaning,
    /// Each call brings its own limit for a window, so this one is only the first that was seen.
    pub(super) rule: Rule,
    pub(super) calendar: Calendar,
    pub(crate) policy: Policy,
    all: Arc<StoredPolicies>,
}

impl StoredPolicy {
    /// With the counts of its `Arc`, and its share of a node that is half full.
    const BYTES: usize = size_of::<StoredPolicy>() + 16 + 2 * size_of::<(Meaning, usize)>();

    #[inline]
    pub(crate) fn kind(&self) -> PolicyKind {
        self.meaning.0
    }

    /// Whether a call under `policy` can use a row of this as it is.
    #[inline]
    pub(super) fn serves(&self, policy: &Policy) -> bool {
        self.meaning == meaning(policy)
    }
}

impl Drop for StoredPolicy {
    fn drop(&mut self) {
        let mut by_meaning = lock(&self.all.by_meaning);
        // Another may have taken its place already.
        if by_meaning.get(&self.meaning).is_some_and(|stored| stored.strong_count() == 0) {
            by_meaning.remove(&self.meaning);
        }
        self.all.budget.free_bytes(StoredPolicy::BYTES);
    }
}

pub(super) struct StoredPolicies {
    /// This lock is taken last.
    by_meaning: Mutex<BTreeMap<Meaning, Weak<StoredPolicy>>>,
    budget: Arc<Budget>,
}

impl StoredPolicies {
    pub(super) fn new(budget: Arc<Budget>) -> Arc<StoredPolicies> {
        Arc::new(StoredPolicies { by_meaning: Mutex::default(), budget })
    }

    /// The one that serves a valid policy.
    pub(super) fn get(self: &Arc<Self>, policy: &Policy, clock: &Clock) -> Arc<StoredPolicy> {
        let (meaning, mut by_meaning) = (meaning(policy), lock(&self.by_meaning));
        let known = by_meaning.entry(meaning).or_default();
        known.upgrade().unwrap_or_else(|| {
            let stored = Arc::new(StoredPolicy {
                meaning,
                rule: Rule::new(*policy),
                calendar: clock.calendar(*policy).expect("the store was built on this clock"),
                policy: *policy,
                all: self.clone(),
            });
            self.budget.add_bytes(StoredPolicy::BYTES);
            *known = Arc::downgrade(&stored);
            stored
        })
    }
}
