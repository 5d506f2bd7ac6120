//! A layer's one or two stores, and how long a request may wait for each.

use std::time::Duration;

use tokio::time::Instant;

use super::store::{Answer, Ask, Settle, Store, Verdict};
use crate::{Algorithm, Denied};

#[derive(Clone, Debug)]
pub(super) struct Limits {
    first: Limit,
    global: Option<Limit>,
}

#[derive(Clone, Debug)]
struct Limit {
    store: Store,
    /// Whether it waits when the user has not said: queueing is a leaky bucket's purpose.
    queues: bool,
}

impl Limits {
    pub fn new(store: Store) -> Limits {
        Limits { first: Limit::new(store), global: None }
    }

    pub fn stack(&mut self, store: Store) {
        assert!(self.global.is_none(), "a layer has one global limit; add a layer for another");
        self.global = Some(Limit::new(store));
    }

    #[inline(always)]
    pub fn sole(&self) -> Option<&Store> {
        self.global.is_none().then_some(&self.first.store)
    }

    /// `ask.max_wait` binds every store if the user `chose_wait`, else only those that queue.
    /// `refused` is what the sole store said, if it has been tried.
    pub fn decide(&self, ask: Ask<'_>, chose_wait: bool, refused: Option<Denied>) -> Answer {
        if let Some(global) = &self.global {
            return self.decide_stack(global, ask, chose_wait);
        }
        let ask = self.first.narrow(ask, chose_wait);
        match refused {
            Some(denied) => self.first.store.decide_after(denied, ask),
            None => self.first.store.decide(ask),
        }
    }

    fn decide_stack(&self, global: &Limit, ask: Ask<'_>, chose_wait: bool) -> Answer {
        let asks = [&self.first, global].map(|limit| limit.narrow(ask, chose_wait));
        let [first_ask, global_ask] = asks;
        let stores = [&self.first.store, &global.store];

        // An atomic stack has one deadline, and cannot book a turn without waiting for it.
        let one_deadline = first_ask.max_wait == global_ask.max_wait;
        let books = ask.dry_run && !first_ask.max_wait.is_zero();
        let foreseen = match stores.map(Store::as_local) {
            [Some(first), Some(global)] if one_deadline && !books => {
                return first.decide_with(global, first_ask);
            }
            [_, Some(global)] if global_ask.max_wait.is_zero() => global.foresee_refusal(ask),
            _ => None,
        };
        if let Some(refusal) = foreseen {
            return Answer::Now(refusal);
        }

        let (stores, asks) = (stores.map(Store::clone), asks.map(Ask::detach));
        Answer::Later(Box::pin(async move {
            one_after_the_other(&stores, asks.each_ref().map(|ask| ask.get())).await
        }))
    }
}

impl Limit {
    fn new(store: Store) -> Limit {
        let queues = store.policy().algorithm() == Algorithm::LeakyBucket;
        Limit { store, queues }
    }

    #[inline]
    fn narrow<'a>(&self, ask: Ask<'a>, chose_wait: bool) -> Ask<'a> {
        let max_wait = if chose_wait || self.queues { ask.max_wait } else { Duration::ZERO };
        Ask { max_wait, ..ask }
    }
}

/// Stacks stores that cannot be charged in one step. The key's goes first, so that a client that
/// is over its own limit takes nothing from the others.
async fn one_after_the_other([first, global]: &[Store; 2], asks: [Ask<'_>; 2]) -> Verdict {
    let [first_ask, mut global_ask] = asks;
    let start = Instant::now();
    let mut earlier = first.decide(Ask { wants_settle: true, ..first_ask }).verdict().await;
    if earlier.result.is_err() {
        return earlier;
    }

    let mut refund = Refund(earlier.settle.take());
    global_ask.max_wait = global_ask.max_wait.saturating_sub(start.elapsed());
    let mut verdict = global.decide(global_ask).verdict().await;
    verdict.failure = verdict.failure.or(earlier.failure);
    if verdict.result.is_ok() {
        let statuses = earlier.status.into_iter().chain(verdict.status);
        verdict.status = statuses.min_by_key(|(_, status)| status.remaining());
        let settles = [refund.0.take(), verdict.settle.take()];
        verdict.settle = Some(Box::new(move |actual| {
            settles.into_iter().flatten().for_each(|settle| settle(actual));
        }));
    }
    verdict
}

/// Gives the first store's charge back if the second refuses, or if the client leaves.
struct Refund(Option<Settle>);

impl Drop for Refund {
    fn drop(&mut self) {
        if let Some(settle) = self.0.take() {
            settle(0);
        }
    }
}
