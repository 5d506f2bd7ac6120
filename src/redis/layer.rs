//! The Redis limiters as stores of the tower layer.

use super::decide::{Decision, Want};
use super::key::{Identify, Identity};
use super::limiter::in_background;
use super::script::Take;
use super::{AcquireError, RedisKeyed, RedisLimiter};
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
            RequestKey::Unknown => Identity::Spelled(b"%u".into()),
        }
    }
}

impl Remote for RedisKeyed {
    fn policy(&self) -> Policy {
        self.policy()
    }

    fn try_at_once(&self, key: &RequestKey<'_>, cost: u64) -> Tried {
        self.limit.tier.as_ref()?;
        self.if_known(&key.identity().shortened(), |limiter| limiter.decide_at_once(cost))?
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
        self.decide_at_once(cost)
    }

    fn decide(&self, ask: Ask<'_>) -> Answer {
        let Ask { cost, max_wait, dry_run, wants_status, wants_settle, .. } = ask;
        let take = Take::exactly(cost, max_wait);
        let want = if dry_run { Want::Turn(take) } else { Want::Wait(take) };
        match self.answer_here(take) {
            Some(Ok(ruling)) => {
                Answer::Now(self.verdict(ruling.into(), wants_status, wants_settle))
            }
            known => {
                let limiter = self.clone();
                Answer::Later(Box::pin(async move {
                    limiter.verdict(limiter.finish(want, known).await, wants_status, wants_settle)
                }))
            }
        }
    }
}

impl RedisLimiter {
    fn verdict(&self, decision: Decision, wants_status: bool, wants_settle: bool) -> Verdict {
        let Decision { result, status, failure } = decision;
        let (result, grant) = match result {
            Ok(turn) => (Ok(()), wants_settle.then(|| turn.into_grant())),
            Err(AcquireError::Denied(denied)) => (Err(Refusal::Denied(denied)), None),
            Err(AcquireError::Store(_)) => (Err(Refusal::StoreFailed), None),
        };
        let last_known = || status.or_else(|| self.0.local.memory().status);
        let status = (wants_status && failure.is_none()).then(last_known).flatten();
        Verdict {
            result,
            status: status.map(|status| (self.policy(), status)),
            failure: failure.map(|failure| std::sync::Arc::new(failure) as _),
            settle: grant.map(|grant| Box::new(|actual| in_background(grant.settle(actual))) as _),
        }
    }
}
