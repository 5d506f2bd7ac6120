//! The Redis limiters as stores of the tower layer.

use std::sync::Arc;

use super::key::{Identify, Identity};
use super::remote::in_background;
use super::resolution::{CallMode, Resolution};
use super::script::TakeArgs;
use super::state::KeyState;
use super::{AcquireError, RedisKeyed, RedisLimiter, RedisReservation, decide, tier};
use crate::tower::answer::{Answer, SettleFn};
use crate::tower::remote::{PendingAnswer, Query, RemoteStore};
use crate::tower::{Outcome, RequestKey, Store};
use crate::{Denied, Policy};

impl From<RedisLimiter> for Store {
    fn from(limiter: RedisLimiter) -> Store {
        Store::remote(limiter)
    }
}

impl From<RedisKeyed> for Store {
    fn from(keyed: RedisKeyed) -> Store {
        Store::remote(keyed)
    }
}

struct StoredKey<'a>(&'a RequestKey<'a>);

impl Identify for StoredKey<'_> {
    fn identity(&self) -> Identity<'_> {
        match self.0 {
            RequestKey::Address(address) => address.identity(),
            RequestKey::Text(text) => text.identity(),
            RequestKey::Number(number) => number.identity(),
            RequestKey::All => Identity::Encoded(b"%w".into()),
            RequestKey::Unknown => Identity::Encoded(b"%u".into()),
        }
    }
}

impl RemoteStore for RedisKeyed {
    fn policies(&self) -> Vec<Policy> {
        vec![self.policy()]
    }

    fn is_keyed(&self) -> bool {
        true
    }

    fn try_in_process(&self, key: &RequestKey<'_>, cost: u64) -> Option<Result<(), Denied>> {
        self.settings.tier.as_ref()?;
        self.with_active(&StoredKey(key).identity().shortened(), |limiter| {
            limiter.try_in_process(key, cost)
        })?
    }

    fn decide(&self, key: &RequestKey<'_>, query: Query) -> PendingAnswer {
        self.key(&StoredKey(key)).decide(key, query)
    }
}

impl RemoteStore for RedisLimiter {
    fn policies(&self) -> Vec<Policy> {
        vec![self.policy()]
    }

    fn is_keyed(&self) -> bool {
        false
    }

    fn try_in_process(&self, _: &RequestKey<'_>, cost: u64) -> Option<Result<(), Denied>> {
        tier::try_lock_free(&self.0, cost)
    }

    fn decide(&self, _: &RequestKey<'_>, query: Query) -> PendingAnswer {
        let (key, args) = (self.0.clone(), TakeArgs::exactly(query.cost, query.max_wait));
        let mode = if query.dry_run { CallMode::Reserve } else { CallMode::Wait };
        let call = Box::pin(async move {
            let begun = decide::begin(&key, args);
            answer(&key, decide::finish(&key, args, mode, begun).await)
        });
        // A call that waits must leave its queue at once, and undoes its own charge.
        if mode == CallMode::Wait && !query.max_wait.is_zero() {
            call
        } else {
            refund_if_dropped(call)
        }
    }
}

/// Redis runs a call that was sent, whether or not its caller stays. So one that is dropped is
/// finished in the background, and what it charged is given back.
fn refund_if_dropped(call: PendingAnswer) -> PendingAnswer {
    struct Unfinished(Option<PendingAnswer>);

    impl Drop for Unfinished {
        fn drop(&mut self) {
            if let Some(call) = self.0.take() {
                in_background(async { call.await.1.map(|settle| settle(0)) });
            }
        }
    }

    Box::pin(async move {
        let mut unfinished = Unfinished(None);
        let answer = unfinished.0.insert(call).await;
        unfinished.0 = None;
        answer
    })
}

fn answer(key: &Arc<KeyState>, resolution: Resolution) -> (Answer, Option<SettleFn>) {
    let Resolution { result, status, failure, .. } = resolution;
    let (outcome, admission) = match result {
        Ok(admission) => (Outcome::Admitted, Some(admission)),
        Err(AcquireError::Denied(denied)) => (Outcome::Refused(denied), None),
        Err(AcquireError::Store(_)) => (Outcome::StoreFailed, None),
    };
    let grant = admission.map(|admission| RedisReservation::new(key, admission).into_grant());
    let last_known = || status.or_else(|| key.cache.read().status);
    let statuses = Vec::from_iter(failure.is_none().then(last_known).flatten());
    let answer =
        Answer { outcome, statuses, failure: failure.map(|failure| Arc::new(failure) as _) };
    (answer, grant.map(|grant| Box::new(|actual| in_background(grant.settle(actual))) as _))
}
