//! The local tier, which decides in process where it can. It repeats recent refusals, and spends
//! *leases*: batches of a token bucket's allowance, charged in Redis ahead of need.
//!
//! **Bound.** A lease expires `lease_life` after it was *asked for*, and Redis charges it as if all
//! of it were spent at that last moment. So each unit is spent no earlier than Redis found room for
//! it, and no later than Redis starts to refill it, and any interval `T` grants at most
//! `burst + rate × T`. Nothing is ever given back, so a crash can only waste allowance.
//!
//! **Size.** A lease covers the demand of one `batch`, a third of its life. It spends the first
//! third waiting for the lease before it to run out, is used in the second, and the last is spare.

use std::sync::Arc;
use std::time::Duration;

use super::background::in_background;
use super::error::StoreError;
use super::resolution::Resolution;
use super::script::{Reply, TakeArgs, Verb};
use super::settings::{CallOptions, TierSettings};
use super::state::KeyState;
use super::transport::Deadline;
use crate::Denied;

/// One key of a limit that has a local tier.
#[derive(Clone, Copy)]
pub(super) struct LocalTier<'a> {
    key: &'a Arc<KeyState>,
    tier: &'a TierSettings,
}

/// The hot path: one clock reading, and one CAS or none. `None` leaves the call undecided.
#[inline]
pub(super) fn try_lock_free(key: &KeyState, cost: u64) -> Option<Result<(), Denied>> {
    let settings = &*key.remote.settings;
    let tier = settings.tier.as_ref().filter(|_| cost <= settings.policy.limit())?;
    key.cache.try_decide(cost, tier.clock.read())
}

/// Asks Redis, and caches a refusal if the limit has a local tier.
pub(super) async fn take(key: &Arc<KeyState>, args: TakeArgs) -> Result<Reply, StoreError> {
    let deadline = key.remote.deadline();
    match LocalTier::of(key) {
        Some(tier) => tier.take_and_record(deadline, args, args.most).await,
        None => key.remote.run_until(deadline, Verb::Take(args)).await,
    }
}

impl<'a> LocalTier<'a> {
    pub fn of(key: &'a Arc<KeyState>) -> Option<LocalTier<'a>> {
        Some(LocalTier { key, tier: key.remote.settings.tier.as_ref()? })
    }

    /// Decides an exact cost from the cache. `None` means that Redis must be asked.
    pub fn decide(self, cost: u64) -> Option<Resolution> {
        match try_lock_free(self.key, cost) {
            Some(result) => Some(Resolution::local(cost, result)),
            None => self.decide_locked(cost, cost),
        }
    }

    /// Asks Redis for `cost` and a lease in one call. `None` means that a lease would not help.
    pub async fn decide_with_lease(self, cost: u64) -> Option<Resolution> {
        let LocalTier { key, tier } = self;
        let CallOptions { transport, on_failure, .. } = &*key.remote.settings.options;
        let can_lease = || key.cache.read().can_lease(tier, cost);
        if !can_lease() {
            return None;
        }
        let deadline = transport.deadline();
        let _fetching = match deadline.run(key.fetching.lock()).await.inspect_err(&*on_failure.0) {
            Ok(fetching) => fetching,
            Err(failure) => return Some(Resolution::remote(Err(failure))),
        };
        // Another caller may have fetched a lease, or found Redis too slow, while this one waited.
        let cached = self.decide_locked(cost, 0);
        if cached.is_some() || !can_lease() {
            return cached;
        }

        let lease = key.cache.read().next_lease(tier, cost);
        let reply = self.fetch(deadline, cost, lease).await;
        // Prefer the cached refusal, whose wait includes the time for the next lease to build up.
        let refused = reply.as_ref().is_ok_and(|reply| reply.turn.is_err());
        let cached = refused.then(|| self.decide_locked(cost, 0)).flatten();
        self.prefetch(cost);
        cached.or_else(|| Some(Resolution::remote(reply.map(|reply| Reply { cost, ..reply }))))
    }

    /// `new_demand` is zero if this call has been counted before.
    fn decide_locked(self, cost: u64, new_demand: u64) -> Option<Resolution> {
        let result = self.key.cache.edit(|cache| {
            cache.add_demand(new_demand);
            cache.decide(self.tier, cost)
        })?;
        Some(Resolution::local(cost, result.inspect(|()| self.prefetch(cost))))
    }

    /// Fetches the next lease in the background, if it is due.
    fn prefetch(self, cost: u64) {
        if self.key.cache.read().lease_to_prefetch(self.tier, cost).is_none() {
            return;
        }
        let key = self.key.clone();
        in_background(async move {
            let (this, _fetching) = (LocalTier::of(&key)?, key.fetching.lock().await);
            let lease = key.cache.read().lease_to_prefetch(this.tier, cost)?;
            this.fetch(key.remote.deadline(), 0, lease).await.ok()
        });
    }

    async fn fetch(self, deadline: Deadline, cost: u64, lease: u64) -> Result<Reply, StoreError> {
        let lease_life = if lease > 0 { self.tier.lease_life.into() } else { Duration::ZERO };
        let (least, most) = (cost.max(1), cost + lease);
        let args = TakeArgs { least, most, lease_life, ..TakeArgs::default() };
        self.take_and_record(deadline, args, cost).await
    }

    /// Asks Redis and caches the reply. What it grants beyond `spent` is kept as a lease.
    async fn take_and_record(
        self,
        deadline: Deadline,
        args: TakeArgs,
        spent: u64,
    ) -> Result<Reply, StoreError> {
        let (asked, generation) = (self.tier.clock.read(), self.key.cache.read().generation);
        let reply = self.key.remote.run_until(deadline, Verb::Take(args)).await?;
        self.key.cache.edit(|cache| {
            if cache.generation == generation {
                cache.record_reply(self.tier, asked, args, spent, &reply);
            }
        });
        Ok(reply)
    }
}
