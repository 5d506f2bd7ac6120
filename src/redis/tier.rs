//! The local tier: a token bucket's allowance is leased in batches and spent in process.
//!
//! **Bound.** A lease is void `life` after it was *asked for*, and Redis charges it as if all of it
//! were spent at the end of its life. So each unit is spent no earlier than Redis found room for it,
//! and no later than Redis starts to refill it, and any interval `T` grants at most
//! `burst + rate × T`. Nothing is ever given back, so a crash can only waste.
//!
//! **Size.** A lease covers the demand of one `batch`, a third of its life. It is fetched while the one
//! before is being spent, waits one batch, is spent in the next, and has the third in hand.

use std::time::Duration;

use tokio::time::Instant;

use super::decide::{Answer, Ruling, is_final};
use super::grant::Charge;
use super::limiter::in_background;
use super::script::{Booking, Reply, Take, Verb};
use super::{RedisLimiter, StoreError};
use crate::policy::HORIZON;
use crate::units::{Nanos, saturate};
use crate::{Algorithm, Clock, Policy};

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
        // One process must be able to take the whole rate, and a little of a burst that refills slowly.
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
    /// The hot path: one clock reading and one CAS.
    #[inline]
    pub(super) fn spend_lease(&self, cost: u64) -> bool {
        let tier = self.0.limit.tier.as_ref();
        tier.is_some_and(|tier| self.0.local.spend(cost, tier.clock.read()))
    }

    pub(super) fn answer_locally(&self, take: Take) -> Option<Answer> {
        let tier = self.0.limit.tier.as_ref()?;
        if take.least < take.most {
            return None;
        }
        if self.spend_lease(take.least) {
            return Some(Ok(self.leased(take.least)));
        }
        let answer = self.recall(tier, take.least, take.least)?;
        stands(answer, take.max_wait)
    }

    /// Asks Redis for this cost and a lease with it, one call at a time. `None` leaves the call to ask by itself.
    pub(super) async fn ask_for_lease(&self, take: Take) -> Option<Answer> {
        let (limit, local, cost) = (&*self.0.limit, &self.0.local, take.least);
        let tier = limit.tier.as_ref()?;
        if cost < take.most || !local.memory().can_lease(tier, cost) {
            return None;
        }
        let deadline = limit.store.deadline();
        let _fetching =
            match limit.store.by(deadline, async { Ok(local.fetching.lock().await) }).await {
                Ok(fetching) => fetching,
                Err(failure) => {
                    limit.on_failure.0(&failure);
                    return Some(Err(failure));
                }
            };
        if let Some(answer) = self.recall(tier, cost, 0) {
            return stands(answer, take.max_wait);
        }
        if !local.memory().can_lease(tier, cost) {
            return None;
        }
        let lease = local.memory().next_lease(tier, cost);
        let reply = self.fetch(tier, deadline, cost, lease).await;
        let answer = match reply {
            // As remembered, its wait covers the time that the next lease is left to build up.
            Ok(refused @ Reply { turn: Err(_), .. }) => {
                self.recall(tier, cost, 0).unwrap_or_else(|| Ok(self.ruling(refused)))
            }
            _ => reply.map(|reply| self.ruling(Reply { cost, ..reply })),
        };
        self.refill_ahead(tier, cost);
        stands(answer, take.max_wait)
    }

    /// Runs a [`Take`], and lets the local tier learn from it.
    pub(super) async fn take_by(&self, deadline: Instant, take: Take) -> Result<Reply, StoreError> {
        let Some(tier) = &self.0.limit.tier else {
            return self.run_by(deadline, Verb::Take(take)).await;
        };
        let asked = tier.clock.read();
        let reply = self.run_by(deadline, Verb::Take(take)).await;
        self.0.local.memory().learn(tier, asked, take, &reply);
        reply
    }

    async fn fetch(
        &self,
        tier: &Tier,
        deadline: Instant,
        cost: u64,
        lease: u64,
    ) -> Result<Reply, StoreError> {
        let void_at = tier.clock.read() + tier.life;
        let hold = if lease > 0 { tier.life.into() } else { Duration::ZERO };
        let take = Take { least: cost.max(1), most: cost + lease, hold, ..Take::default() };
        let clearances = self.0.local.memory().clearances;
        let reply = self.take_by(deadline, take).await?;
        self.0.local.add_lease(reply.cost.saturating_sub(cost), void_at, clearances);
        Ok(reply)
    }

    fn recall(&self, tier: &Tier, cost: u64, demand: u64) -> Option<Answer> {
        match self.0.local.recall(tier, cost, demand)? {
            Ok(Ok(())) => {
                self.refill_ahead(tier, cost);
                Some(Ok(self.leased(cost)))
            }
            Ok(Err(denied)) => Some(Ok(Ruling { turn: Err(denied), status: None })),
            Err(failure) => Some(Err(failure)),
        }
    }

    fn refill_ahead(&self, tier: &Tier, cost: u64) {
        if self.0.local.memory().lease_ahead(tier, cost).is_none() {
            return;
        }
        let limiter = self.clone();
        in_background(async move {
            let (limit, local) = (&*limiter.0.limit, &limiter.0.local);
            let (tier, _fetching) = (limit.tier.as_ref()?, local.fetching.try_lock().ok()?);
            let lease = local.memory().lease_ahead(tier, cost)?;
            limiter.fetch(tier, limit.store.deadline(), 0, lease).await.ok()
        });
    }

    fn leased(&self, cost: u64) -> Ruling {
        Ruling { turn: Ok(self.at_once(cost, Charge::Redis(Booking::default()))), status: None }
    }
}

/// A refusal is no answer to a caller who would wait it out.
fn stands(answer: Answer, max_wait: Duration) -> Option<Answer> {
    match &answer {
        Ok(Ruling { turn: Err(denied), .. }) if !is_final(*denied, max_wait) => None,
        _ => Some(answer),
    }
}
