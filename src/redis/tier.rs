//! The local tier: a token bucket's allowance is leased in batches and spent in process.
//!
//! **Bound.** A lease is void `life` after it was *asked for*, and Redis charges it as if all of it
//! were spent at the end of its life. So each unit is spent no earlier than Redis found room for
//! it, and no later than Redis starts to refill it, and any interval `T` grants at most
//! `burst + rate × T`. Nothing is ever given back, so a crash can only waste.
//!
//! **Size.** A lease covers the demand of one `batch`, a third of its life. It is fetched while the
//! one before is being spent, waits one batch, is spent in the next, and has the third in hand.

use std::time::Duration;

use tokio::time::Instant;

use super::decide::{Answer, Ruling, is_final};
use super::limiter::in_background;
use super::memory::Recalled;
use super::script::{Reply, Take, Verb};
use super::{RedisLimiter, StoreError};
use crate::policy::HORIZON;
use crate::units::{Nanos, saturate};
use crate::{Algorithm, Clock, Denied, Policy};

/// A lease for fewer calls than this saves too little to be worth what it may waste.
const FEWEST_CALLS: u64 = 4;

/// The local tier's settings for one policy.
#[derive(Debug)]
pub(super) struct Tier {
    pub clock: Clock,
    /// How long a refusal may be remembered.
    pub hold: Nanos,
    pub life: Nanos,
    pub batch: Nanos,
    /// Zero unless the policy is a token bucket.
    pub largest_lease: u64,
    /// How soon a full leaky bucket has room again.
    pub per_unit: Nanos,
}

impl Tier {
    pub fn new(policy: Policy, hold: Duration) -> Tier {
        let hold = Nanos::from(hold.min(HORIZON));
        let (count, period) =
            (u128::from(policy.rate().count()), policy.rate().period().as_nanos());
        let time_for = |units: u64| {
            let nanos = u128::from(units).saturating_mul(period).checked_div(count);
            nanos.map_or(Nanos::MAX, |nanos| Nanos(saturate(nanos)))
        };
        // Charging a lease ahead takes `rate × life` out of the burst.
        let life = hold.min(time_for(policy.limit() / 2));
        // One process must be able to take the whole rate, and a little of a burst that refills
        // slowly.
        let largest_lease = match policy.algorithm() {
            Algorithm::TokenBucket => {
                saturate(u128::from(life.0) * count / period / 2).max(policy.limit() / 64)
            }
            _ => 0,
        };
        let batch = Nanos(life.0 / 3);
        Tier { clock: Clock::system(), hold, life, batch, largest_lease, per_unit: time_for(1) }
    }

    pub fn is_worth_leasing(units: u64, cost: u64) -> bool {
        units / FEWEST_CALLS >= cost
    }
}

impl RedisLimiter {
    /// The hot path: one clock reading, and one CAS or none.
    #[inline]
    pub(super) fn decide_at_once(&self, cost: u64) -> Option<Result<(), Denied>> {
        let tier = self.0.limit.tier.as_ref().filter(|_| cost <= self.policy().limit())?;
        self.0.local.decide(cost, tier.clock.read())
    }

    pub(super) fn answer_locally(&self, take: Take) -> Option<Answer> {
        let (tier, cost) = (self.0.limit.tier.as_ref()?, take.least);
        if cost < take.most {
            return None;
        }
        let answer = match self.decide_at_once(cost) {
            Some(decided) => Ok(self.local_ruling(cost, decided)),
            None => self.recall(tier, cost, cost)?,
        };
        stands(answer, take.max_wait)
    }

    /// Asks Redis for this cost and a lease with it, one call at a time. `None` leaves the call to
    /// ask by itself.
    pub(super) async fn ask_for_lease(&self, take: Take) -> Option<Answer> {
        let (limit, local, cost) = (&*self.0.limit, &self.0.local, take.least);
        let tier = limit.tier.as_ref()?;
        let can_lease = || local.memory().can_lease(tier, cost);
        if cost < take.most || !can_lease() {
            return None;
        }
        let deadline = limit.store.deadline();
        let turn_to_fetch = async { Ok(local.fetching.lock().await) };
        let _fetching = match limit.store.by(deadline, turn_to_fetch).await {
            Ok(fetching) => fetching,
            Err(failure) => return Some(Err(failure).inspect_err(&limit.on_failure.0)),
        };
        if let Some(answer) = self.recall(tier, cost, 0) {
            return stands(answer, take.max_wait);
        }
        if !can_lease() {
            return None;
        }

        let lease = local.memory().next_lease(tier, cost);
        let reply = self.fetch(tier, deadline, cost, lease).await;
        // As remembered, a refusal's wait covers the time that the next lease is left to build up.
        let refused = reply.as_ref().is_ok_and(|reply| reply.turn.is_err());
        let remembered = refused.then(|| self.recall(tier, cost, 0)).flatten();
        self.refill_ahead(tier, cost);
        let direct = || reply.map(|reply| self.ruling(Reply { cost, ..reply }));
        stands(remembered.unwrap_or_else(direct), take.max_wait)
    }

    /// Runs `take`, and lets the local tier learn from it.
    pub(super) async fn take(&self, take: Take) -> Result<Reply, StoreError> {
        self.take_and_keep(self.0.limit.store.deadline(), take, take.most).await
    }

    async fn fetch(
        &self,
        tier: &Tier,
        deadline: Instant,
        cost: u64,
        lease: u64,
    ) -> Result<Reply, StoreError> {
        let hold = if lease > 0 { tier.life.into() } else { Duration::ZERO };
        let take = Take { least: cost.max(1), most: cost + lease, hold, ..Take::default() };
        self.take_and_keep(deadline, take, cost).await
    }

    /// Keeps what is granted beyond `spent` as a lease.
    async fn take_and_keep(
        &self,
        deadline: Instant,
        take: Take,
        spent: u64,
    ) -> Result<Reply, StoreError> {
        let run = self.run_by(deadline, Verb::Take(take));
        let Some(tier) = &self.0.limit.tier else { return run.await };
        let (asked, clearances) = (tier.clock.read(), self.0.local.memory().clearances);
        let reply = run.await;
        self.0.local.edit(|memory| {
            if memory.clearances == clearances {
                memory.learn(tier, asked, take, spent, &reply);
            }
        });
        reply
    }

    fn recall(&self, tier: &Tier, cost: u64, new_demand: u64) -> Option<Answer> {
        Some(match self.0.local.edit(|memory| memory.recall(tier, cost, new_demand))? {
            Recalled::Leased => {
                self.refill_ahead(tier, cost);
                Ok(self.local_ruling(cost, Ok(())))
            }
            Recalled::Refused(denied) => Ok(self.local_ruling(cost, Err(denied))),
            Recalled::Failed(failure) => Err(failure),
        })
    }

    fn refill_ahead(&self, tier: &Tier, cost: u64) {
        if self.0.local.memory().lease_ahead(tier, cost).is_none() {
            return;
        }
        let limiter = self.clone();
        in_background(async move {
            let (limit, local) = (&*limiter.0.limit, &limiter.0.local);
            let (tier, _fetching) = (limit.tier.as_ref()?, local.fetching.lock().await);
            let lease = local.memory().lease_ahead(tier, cost)?;
            limiter.fetch(tier, limit.store.deadline(), 0, lease).await.ok()
        });
    }
}

/// A refusal is no answer to a caller who would wait it out.
fn stands(answer: Answer, max_wait: Duration) -> Option<Answer> {
    match &answer {
        Ok(Ruling { turn: Err(denied), .. }) if !is_final(*denied, max_wait) => None,
        _ => Some(answer),
    }
}
