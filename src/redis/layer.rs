//! The Redis limiters as stores of the tower layer.

use std::sync::Arc;

use super::key::{Identify, Identity};
use super::remote::in_background;
use super::resolution::{CallMode, Resolution};
use super::script::TakeArgs;
use super::state::KeyState;
use super::{AcquireError, RedisKeyed, RedisLimiter, RedisReservation, decide, tier};
use crate::tower::store::{RemoteStore, Store};
use crate::tower::verdict::{FastResult, MaybeVerdict, Query, Verdict};
use crate::tower::{Outcome, RequestKey};

impl From<RedisLimiter> for Store {
    fn from(limiter: RedisLimiter) -> Store {
        Store::remote(limiter.policy().algorithm(), limiter)
    }
}

impl From<RedisKeyed> for Store {
    fn from(keyed: RedisKeyed) -> Store {
        Store::remote(keyed.policy().algorithm(), keyed)
    }
}

impl Identify for RequestKey<'_> {
    fn identity(&self) -> Identity<'_> {
        match self {
            RequestKey::Address(address) => address.identity(),
            RequestKey::Text(text) => text.identity(),
            RequestKey::Number(number) => number.identity(),
            RequestKey::Unknown => Identity::Encoded(b"%u".into()),
        }
    }
}

impl RemoteStore for RedisKeyed {
    fn try_fast(&self, key: &RequestKey<'_>, cost: u64) -> FastResult {
        self.settings.tier.as_ref()?;
        self.with_active(&key.identity().shortened(), |limiter| limiter.try_fast(key, cost))?
    }

    fn decide(&self, key: &RequestKey<'_>, query: Query) -> MaybeVerdict {
        self.key(key).decide(key, query)
    }
}

impl RemoteStore for RedisLimiter {
    fn try_fast(&self, _: &RequestKey<'_>, cost: u64) -> FastResult {
        tier::try_lock_free(&self.0, cost)
    }

    fn decide(&self, _: &RequestKey<'_>, query: Query) -> MaybeVerdict {
        let args = TakeArgs::exactly(query.cost, query.max_wait);
        let mode = if query.dry_run { CallMode::Reserve } else { CallMode::Wait };
        match decide::begin(&self.0, args) {
            Some(resolution) if resolution.failure.is_none() => {
                MaybeVerdict::Ready(verdict(&self.0, resolution, query))
            }
            begun => {
                let key = self.0.clone();
                MaybeVerdict::Pending(Box::pin(async move {
                    verdict(&key, decide::finish(&key, args, mode, begun).await, query)
                }))
            }
        }
    }
}

fn verdict(key: &Arc<KeyState>, resolution: Resolution, query: Query) -> Verdict {
    let Resolution { result, status, failure, .. } = resolution;
    let (outcome, admission) = match result {
        Ok(admission) => (Outcome::Admitted, query.wants_settle.then_some(admission)),
        Err(AcquireError::Denied(denied)) => (Outcome::Refused(denied), None),
        Err(AcquireError::Store(_)) => (Outcome::StoreFailed, None),
    };
    let grant = admission.map(|admission| RedisReservation::new(key, admission).into_grant());
    let last_known = || status.or_else(|| key.cache.read().status);
    let status = (query.wants_status && failure.is_none()).then(last_known).flatten();
    Verdict {
        outcome,
        status: status.map(|status| (key.remote.settings.policy, status)),
        failure: failure.map(|failure| Arc::new(failure) as _),
        settle: grant.map(|grant| Box::new(|actual| in_background(grant.settle(actual))) as _),
    }
}
