//! The limits that one rule puts on a key, and how long a request may wait for each.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::listing::Listing;
use super::{RequestKey, Store};

/// A rule's limits under one of its plans.
#[derive(Debug)]
pub(super) struct RuleLimits {
    pub rule: String,
    /// `None` for the rule's own `limit`.
    pub plan: Option<String>,
    pub dry_run: bool,
    /// Several stores have one policy each, so a store's place is also that of its first policy.
    pub stores: Vec<LayerLimit>,
    #[cfg(feature = "metrics")]
    pub metrics: super::metrics::RuleMetrics,
}

#[derive(Debug)]
pub(super) struct LayerLimit {
    pub store: Store,
    pub max_wait: Duration,
    /// One for each of the store's policies.
    pub listings: Vec<Listing>,
}

impl RuleLimits {
    pub fn new(
        rule: &str,
        plan: Option<&str>,
        dry_run: bool,
        stores: Vec<LayerLimit>,
    ) -> Arc<RuleLimits> {
        Arc::new(RuleLimits {
            rule: rule.into(),
            plan: plan.map(String::from),
            dry_run,
            stores,
            #[cfg(feature = "metrics")]
            metrics: super::metrics::RuleMetrics::new(rule, dry_run),
        })
    }

    #[cfg(feature = "metrics")]
    pub fn record(&self, outcome: super::Outcome, waited: Duration) {
        self.metrics.record_decision(outcome, waited);
        self.metrics.sample_tables(self.stores.iter().map(|limit| &limit.store));
    }
}

pub(super) fn listed_names(stores: &[LayerLimit]) -> impl Iterator<Item = &str> + Clone {
    stores.iter().flat_map(|limit| &limit.listings).map(|listing| listing.name.as_str())
}

/// What one rule asks one request to pay, and from whose allowance.
#[derive(Clone, Debug)]
pub(super) struct Charge<'a> {
    /// Borrowed unless the request waits, since every core would write to the one reference count.
    pub limits: Cow<'a, Arc<RuleLimits>>,
    pub key: RequestKey<'a>,
    pub cost: u64,
    /// The limits are for each key, and the request has neither one nor an address.
    pub lacks_key: bool,
}

impl Charge<'_> {
    pub fn to_static(&self) -> Charge<'static> {
        let limits = Cow::Owned(Arc::clone(&self.limits));
        Charge { limits, key: self.key.clone().into_owned(), ..*self }
    }
}
