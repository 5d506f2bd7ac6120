//! The Redis limiters as stores of the tower layer.

use std::sync::Arc;

use super::error::AcquireError;
use super::grant::RedisReservation;
use super::key::{Identify, Identity};
use super::keyed::RedisKeyed;
use super::limiter::RedisLimiter;
use super::remote::in_background;
use super::resolution::{CallMode, Resolution};
use super::script::TakeArgs;
use super::state::KeyState;
use super::{decide, tier};
use crate::Policy;
use crate::tower::RequestKey;
use crate::tower::store::{Answer, Ask, Refusal, Remote, Store, Tried, Verdict};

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

impl Remote for RedisKeyed {
    fn policy(&self) -> Policy {
        self.policy()
    }

    fn try_at_once(&self, key: &RequestKey<'_>, cost: u64) -> Tried {
        self.settings.tier.as_ref()?;
        self.with_active(&key.identity().shortened(), |limiter| limiter.try_at_once(key, cost))?
    }

    fn decide(&self, ask: Ask<'_>) -> Answer {
        Remote::decide(&*self.key(ask.key), ask)
    }
}

impl Remote for RedisLimiter {
    fn policy(&self) -> Policy {
        self.policy()
    }

    fn try_at_once(&self, _: &RequestKey<'_>, cost: u64) -> Tried {
        tier::try_lock_free(&self.0, cost)
    }

    fn decide(&self, ask: Ask<'_>) -> Answer {
        let Ask { cost, max_wait, dry_run, wants_status, wants_settle, .. } = ask;
        let args = TakeArgs::exactly(cost, max_wait);
        let mode = if dry_run { CallMode::Reserve } else { CallMode::Wait };
        match decide::begin(&self.0, args) {
            Some(resolution) if resolution.failure.is_none() => {
                Answer::Now(verdict(&self.0, resolution, wants_status, wants_settle))
            }
            begun => {
                let key = self.0.clone();
                Answer::Later(Box::pin(async move {
                    let resolution = decide::finish(&key, args, mode, begun).await;
                    verdict(&key, resolution, wants_status, wants_settle)
                }))
            }
        }
    }
}

fn verdict(
    key: &Arc<KeyState>,
    ended: Resolution,
    wants_status: bool,
    wants_settle: bool,
) -> Verdict {
    let Resolution { result, status, failure } = ended;
    let (result, admission) = match result {
        Ok(admission) => (Ok(()), wants_settle.then_some(admission)),
        Err(AcquireError::Denied(denied)) => (Err(Refusal::Denied(denied)), None),
        Err(AcquireError::Store(_)) => (Err(Refusal::StoreFailed), None),
    };
    let grant = admission.map(|admission| RedisReservation::new(key, admission).into_grant());
    let last_known = || status.or_else(|| key.cache.read().status);
    let status = (wants_status && failure.is_none()).then(last_known).flatten();
    Verdict {
        result,
        status: status.map(|status| (key.remote.settings.policy, status)),
        failure: failure.map(|failure| Arc::new(failure) as _),
        settle: grant.map(|grant| Box::new(|actual| in_background(grant.settle(actual))) as _),
    }
}
