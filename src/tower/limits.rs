//! A layer's one or two stores, and how long a request may wait for each.

use std::time::Duration;

use tokio::time::Instant;

use super::verdict::{MaybeVerdict, Query, SettleFn, Verdict};
use super::{Outcome, RequestKey, Store};
use crate::{Algorithm, Denied};

#[derive(Clone, Debug)]
pub(super) struct LayerLimits {
    first: LayerLimit,
    global: Option<LayerLimit>,
    pub max_wait: Option<Duration>,
}

#[derive(Clone, Debug)]
struct LayerLimit {
    store: Store,
    /// Applies if the user set no `max_wait`. Only a leaky bucket, which is a queue, then waits.
    default_wait: Duration,
}

impl LayerLimits {
    pub fn new(store: Store) -> LayerLimits {
        LayerLimits { first: LayerLimit::new(store), global: None, max_wait: None }
    }

    pub fn stack(&mut self, store: Store) {
        assert!(self.global.is_none(), "a layer has one global limit; add a layer for another");
        self.global = Some(LayerLimit::new(store));
    }

    #[inline]
    pub fn only_store(&self) -> Option<&Store> {
        self.global.is_none().then_some(&self.first.store)
    }

    /// `query` makes a store's query from its `max_wait`. `refused` is as for [`Store::decide`].
    pub fn decide(
        &self,
        key: &RequestKey<'_>,
        query: impl Fn(Duration) -> Query,
        refused: Option<Denied>,
    ) -> MaybeVerdict {
        let query = |limit: &LayerLimit| query(self.max_wait.unwrap_or(limit.default_wait));
        let first = &self.first;
        match &self.global {
            Some(global) => {
                decide_both([&first.store, &global.store], key, [first, global].map(query))
            }
            None => first.store.decide(key, query(first), refused),
        }
    }
}

impl LayerLimit {
    fn new(store: Store) -> LayerLimit {
        let queues = store.algorithm() == Algorithm::LeakyBucket;
        LayerLimit { store, default_wait: if queues { Duration::MAX } else { Duration::ZERO } }
    }
}

fn decide_both(stores: [&Store; 2], key: &RequestKey<'_>, queries: [Query; 2]) -> MaybeVerdict {
    let [first_query, global_query] = queries;
    // An atomic stack has one deadline, and cannot reserve a turn without waiting for it.
    let one_deadline = first_query.max_wait == global_query.max_wait;
    let reserves = first_query.dry_run && !first_query.max_wait.is_zero();
    let refusal = match stores.map(Store::as_in_process) {
        [Some(first), Some(global)] if one_deadline && !reserves => {
            return first.decide_with(global, key, first_query);
        }
        [_, Some(global)] if global_query.max_wait.is_zero() => {
            global.peek_refusal(key, global_query)
        }
        _ => None,
    };
    refusal.map(MaybeVerdict::Ready).unwrap_or_else(|| {
        let key = key.clone().into_owned();
        MaybeVerdict::Pending(Box::pin(one_by_one(stores.map(Store::clone), key, queries)))
    })
}

/// Stacks stores that cannot be charged in one step. The per-key store goes first, so that a client
/// that is over its own limit takes nothing from the global one.
async fn one_by_one(stores: [Store; 2], key: RequestKey<'_>, queries: [Query; 2]) -> Verdict {
    let ([first, global], [mut first_query, mut global_query]) = (stores, queries);
    first_query.wants_settle = true;
    let start = Instant::now();
    let mut earlier = first.decide(&key, first_query, None).verdict().await;
    if earlier.outcome != Outcome::Admitted {
        return earlier;
    }

    let mut refund = RefundGuard(earlier.settle.take());
    global_query.max_wait = global_query.max_wait.saturating_sub(start.elapsed());
    let mut verdict = global.decide(&key, global_query, None).verdict().await;
    verdict.failure = verdict.failure.or(earlier.failure);
    if verdict.outcome == Outcome::Admitted {
        let statuses = earlier.status.into_iter().chain(verdict.status);
        verdict.status = statuses.min_by_key(|(_, status)| status.remaining());
        let settles = [refund.0.take(), verdict.settle.take()];
        verdict.settle = Some(Box::new(move |actual| {
            settles.into_iter().flatten().for_each(|settle| settle(actual));
        }));
    }
    verdict
}

/// Gives the first store's charge back if the second refuses, or if the client disconnects.
struct RefundGuard(Option<SettleFn>);

impl Drop for RefundGuard {
    fn drop(&mut self) {
        if let Some(settle) = self.0.take() {
            settle(0);
        }
    }
}
