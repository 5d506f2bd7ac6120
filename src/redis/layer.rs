//! The Redis limiters as stores of the tower layer.

use super::decide::{Decision, Want};
use super::key::Spell;
use super::limiter::in_background;
use super::script::Take;
use super::{AcquireError, RedisKeyed, RedisLimiter};
use crate::Policy;
use crate::tower::RequestKey;
use crate::tower::store::{Answer, Ask, Refusal, Remote, Store, Verdict};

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

impl Spell for RequestKey<'_> {
    fn spell(&self, out: &mut Vec<u8>) {
        match self {
            RequestKey::Address(address) => address.spell(out),
            RequestKey::Text(text) => text.spell(out),
            RequestKey::Number(number) => number.spell(out),
            RequestKey::Unknown => out.extend(b"%u"),
        }
    }
}

impl Remote for RedisKeyed {
    fn policy(&self) -> Policy {
        self.policy()
    }

    fn decide(&self, ask: Ask<'_>) -> Answer {
        Remote::decide(&*self.key(ask.key), ask)
    }
}

impl Remote for RedisLimiter {
    fn policy(&self) -> Policy {
        self.policy()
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
