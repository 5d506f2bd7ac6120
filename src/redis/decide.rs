//! The course of one decision: in process if it can be, else in Redis, else by the outage rule.

use std::borrow::Cow;
use std::time::Duration;

use tokio::time::Instant;

use super::grant::Charge;
use super::script::{Reply, Take};
use super::{AcquireError, Outage, RedisGrant, RedisLimiter, RedisReservation, StoreError};
use crate::{Denied, Key, Reason, Status};

#[derive(Clone, Copy, Debug)]
pub(super) enum Want {
    /// To be told the turn.
    Turn(Take),
    /// To be held until it.
    Wait(Take),
}

/// What the store made of a call, short of the outage rule.
pub(super) type Answer = Result<Ruling, StoreError>;

pub(super) struct Ruling {
    pub turn: Result<RedisReservation, Denied>,
    pub status: Option<Status>,
}

#[cfg_attr(not(feature = "tower"), expect(dead_code, reason = "only the layer reports all of it"))]
pub(super) struct Decision {
    pub result: Result<RedisReservation, AcquireError>,
    pub status: Option<Status>,
    pub failure: Option<StoreError>,
}

impl Want {
    pub fn take(self) -> Take {
        let (Want::Turn(take) | Want::Wait(take)) = self;
        take
    }
}

impl RedisLimiter {
    pub(super) async fn decide(&self, want: Want) -> Decision {
        let known = self.answer_here(want.take());
        self.finish(want, known).await
    }

    /// The answer, if it needs no round trip.
    pub(super) fn answer_here(&self, take: Take) -> Option<Answer> {
        match self.check_cost(take) {
            Ok(()) if take.most > 0 => self.answer_locally(take),
            free_or_too_costly => Some(Ok(self.local_ruling(0, free_or_too_costly))),
        }
    }

    pub(super) async fn finish(&self, want: Want, known: Option<Answer>) -> Decision {
        let (answer, spent) = match known {
            Some(Ok(ruling)) => return ruling.into(),
            Some(failure) => (failure, Duration::ZERO),
            None => {
                let began = Instant::now();
                (self.ask(want).await, began.elapsed())
            }
        };
        let failure = match answer {
            Ok(ruling) => return ruling.into(),
            Err(failure) => failure,
        };
        let most = want.take().most.min(self.policy().limit());
        let result = match self.fallback() {
            Some(key) => Box::pin(self.fall_back(key, want, spent)).await.map_err(Into::into),
            None if self.0.limit.outage == Outage::Allow => {
                Ok(self.at_once(most, Some(Charge::Nowhere)))
            }
            None => Err(failure.clone().into()),
        };
        Decision { result, status: None, failure: Some(failure) }
    }

    async fn ask(&self, want: Want) -> Answer {
        if let Some(answer) = self.ask_for_lease(want.take()).await {
            return answer;
        }
        match want {
            Want::Wait(take) if !take.max_wait.is_zero() => Box::pin(self.wait(take)).await,
            _ => Ok(self.ruling(self.take(want.take()).await?)),
        }
    }

    async fn fall_back(
        &self,
        key: Key<'_>,
        want: Want,
        spent: Duration,
    ) -> Result<RedisReservation, Denied> {
        let Take { least, most, max_wait, .. } = want.take();
        let max_wait = max_wait.saturating_sub(spent);
        let grant = match want {
            Want::Wait(_) => key.acquire_within(least, max_wait).await?,
            Want::Turn(_) if least < most => key.try_acquire_some(least..=most)?,
            Want::Turn(_) => {
                let turn = key.reserve(least, max_wait)?.into_owned();
                let delay = turn.delay();
                let booked = self.at_once(least, Some(Charge::FallbackTurn(turn)));
                return Ok(RedisReservation { delay, ..booked });
            }
        };
        Ok(self.at_once(grant.cost(), Some(Charge::Fallback(grant.into_owned()))))
    }

    pub(super) fn check_cost(&self, take: Take) -> Result<(), Denied> {
        if take.least > take.most.min(self.policy().limit()) {
            return Err(Denied::new(Reason::TooCostly, None));
        }
        Ok(())
    }

    pub(super) fn ruling(&self, reply: Reply) -> Ruling {
        let booked = |delay| RedisReservation {
            delay,
            ..self.at_once(reply.cost, Some(Charge::Redis(reply.booking)))
        };
        Ruling { turn: reply.turn.map(booked), status: Some(reply.status) }
    }

    pub(super) fn local_ruling(&self, cost: u64, decided: Result<(), Denied>) -> Ruling {
        let turn = decided.map(|()| self.at_once(cost, None));
        Ruling { turn, status: None }
    }

    pub(super) fn at_once(&self, cost: u64, charge: Option<Charge>) -> RedisReservation {
        let grant =
            RedisGrant { limiter: Cow::Owned(self.clone()), cost, charge: charge.map(Box::new) };
        RedisReservation { grant, delay: Duration::ZERO }
    }
}

impl From<Ruling> for Decision {
    fn from(ruling: Ruling) -> Decision {
        Decision { result: ruling.turn.map_err(Into::into), status: ruling.status, failure: None }
    }
}

/// Whether a refusal stands for a caller who would wait up to `max_wait`.
pub(super) fn is_final(denied: Denied, max_wait: Duration) -> bool {
    denied.reason() == Reason::QueueFull || denied.retry_after().is_none_or(|wait| wait > max_wait)
}
