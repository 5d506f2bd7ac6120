//! The one rule that a layer's builder methods describe.

use std::sync::Arc;
use std::time::Duration;

use super::Store;
use super::forwarding::is_forwarding_header;
use super::limits::{LayerLimit, RuleLimits, listed_names};
use super::listing::Listing;
use super::rule::{KeySource, LayerRule, RequestFn};
use super::store::StoreKind;
use crate::Algorithm;

#[derive(Clone)]
pub(super) struct RuleBuilder {
    pub name: String,
    pub stores: Vec<Store>,
    pub key: KeySource,
    pub cost: Option<Arc<RequestFn<u64>>>,
    pub max_wait: Option<Duration>,
    pub dry_run: bool,
}

impl RuleBuilder {
    pub fn new(store: Store) -> RuleBuilder {
        RuleBuilder {
            name: "default".into(),
            stores: vec![store],
            key: KeySource::Address,
            cost: None,
            max_wait: None,
            dry_run: false,
        }
    }

    pub fn build(&self) -> LayerRule {
        let mut stores = Vec::new();
        for store in &self.stores {
            stores.push(self.limit(store.clone(), &stores));
        }
        let limits = RuleLimits::new(&self.name, None, self.dry_run, stores);
        LayerRule::new(self.key.clone(), self.cost.clone(), limits)
    }

    fn limit(&self, mut store: Store, earlier: &[LayerLimit]) -> LayerLimit {
        if let StoreKind::Keyed(table) = &mut store.0 {
            table.gets_only_addresses = match &self.key {
                KeySource::Header(name) => is_forwarding_header(name),
                key => matches!(key, KeySource::Address),
            };
        }
        let policy = store.policies()[0];
        let queues = policy.algorithm() == Algorithm::LeakyBucket;
        let max_wait = self.max_wait.unwrap_or(if queues { Duration::MAX } else { Duration::ZERO });
        let name = if earlier.is_empty() || store.is_keyed() { &self.name } else { "global" };
        LayerLimit {
            store,
            max_wait,
            listings: vec![Listing::new(name, policy, listed_names(earlier))],
        }
    }
}
