//! What the [local tier](super::tier) knows of one key: its leases, its demand, and the last
//! refusal from Redis. Nothing here locks or does I/O.

use std::collections::VecDeque;

use super::script::{Reply, TakeArgs};
use super::settings::TierSettings;
use crate::units::{Nanos, saturate};
use crate::{Denied, Reason, Status};

/// A lease for fewer calls than this saves too little to be worth what it may waste.
const FEWEST_CALLS: u64 = 4;

#[derive(Default)]
pub(super) struct LeaseCache {
    /// Oldest first. The first is spent without the lock, so its `units` lag until the next `sync`.
    pub leases: VecDeque<Lease>,
    demand: Demand,
    refusal: Option<CachedRefusal>,
    round_trip: Nanos,
    last_reply: Nanos,
    /// From the last reply, one for each policy.
    pub statuses: Vec<Status>,
    /// Counts pauses and resets, so that a reply that was on its way during one is ignored.
    pub generation: u64,
}

pub(super) struct Lease {
    pub units: u64,
    pub expires_at: Nanos,
}

/// How many units callers ask for in one batch of time, apart from those refused without the lock.
#[derive(Default)]
struct Demand {
    last_batch: u64,
    so_far: u64,
    since: Nanos,
}

/// Calls of this cost or more are refused in process until `until`.
pub(super) struct CachedRefusal {
    pub cost: u64,
    pub until: Nanos,
    /// [`Nanos::MAX`] if the call can never pass.
    pub retry_at: Nanos,
    reason: Reason,
    pub index: usize,
}

impl LeaseCache {
    /// Records what was spent without the lock, given that `left` remains of the oldest lease.
    pub fn sync(&mut self, left: u64) {
        let Some(oldest) = self.leases.front_mut() else { return };
        let spent = std::mem::replace(&mut oldest.units, left) - left;
        self.add_demand(spent);
        if left == 0 {
            self.leases.pop_front();
        }
    }

    /// The refusal, if it can be repeated without the lock: a finite wait, and no lease to try.
    pub fn lock_free_refusal(&self) -> Option<&CachedRefusal> {
        self.refusal.as_ref().filter(|refusal| {
            self.leases.is_empty()
                && refusal.reason == Reason::RateExceeded
                && refusal.retry_at < Nanos::MAX
        })
    }

    pub fn add_demand(&mut self, units: u64) {
        self.demand.so_far = self.demand.so_far.saturating_add(units);
    }

    /// Spends `cost` from the leases, or else repeats a recent refusal.
    pub fn decide(&mut self, tier: &TierSettings, cost: u64) -> Option<Result<(), Denied>> {
        let now = tier.clock.read();
        self.demand.advance(now, tier.batch);
        self.leases.retain(|lease| lease.expires_at > now);
        if self.leases.iter().map(|lease| lease.units).sum::<u64>() < cost {
            return self.cached_refusal(cost, now).map(Err);
        }
        let mut owed = cost;
        self.leases.retain_mut(|lease| {
            let part = owed.min(lease.units);
            (owed, lease.units) = (owed - part, lease.units - part);
            lease.units > 0
        });
        Some(Ok(()))
    }

    fn cached_refusal(&self, cost: u64, now: Nanos) -> Option<Denied> {
        let refusal = self.refusal.as_ref().filter(|it| cost >= it.cost && now < it.until)?;
        let wait = (refusal.retry_at < Nanos::MAX).then(|| (refusal.retry_at - now).into());
        Some(Denied::new(refusal.reason, wait).at_index(refusal.index))
    }

    /// Records the reply to a call made at `asked`. What it grants beyond `spent` becomes a lease.
    pub fn record_reply(
        &mut self,
        tier: &TierSettings,
        asked: Nanos,
        args: TakeArgs,
        spent: u64,
        reply: &Reply,
    ) {
        let now = tier.clock.read();
        (self.last_reply, self.round_trip) = (now, now - asked);
        self.statuses.clone_from(&reply.statuses);
        if reply.cost > spent {
            let expires_at = asked + tier.lease_life;
            self.leases.push_back(Lease { units: reply.cost - spent, expires_at });
        }

        // If the bucket could not fill a lease, give it a batch of time to refill before asking
        // again. Otherwise leases would shrink to single calls.
        let wanted_lease = args.most > spent;
        let next_lease = if wanted_lease { now + tier.batch } else { now };
        let (cost, reason, retry_at) = match reply.turn {
            Ok(_) if wanted_lease && reply.cost < args.most => (1, Reason::RateExceeded, now),
            Ok(_) => return,
            Err(denied) => (
                args.least,
                denied.reason(),
                denied.retry_after().map_or(Nanos::MAX, |wait| now + wait.into()),
            ),
        };
        let longest =
            tier.hold.min(if reason == Reason::QueueFull { tier.per_unit } else { Nanos::MAX });
        let retry_at = retry_at.max(next_lease);
        let until = retry_at.min(now + longest);
        let index = reply.turn.err().map_or(0, |denied| denied.index());
        self.refusal = Some(CachedRefusal { cost, until, retry_at, reason, index });
    }

    pub fn forget_refusal(&mut self) {
        self.refusal = None;
    }

    pub fn clear(&mut self) {
        *self = LeaseCache { generation: self.generation + 1, ..LeaseCache::default() };
    }

    /// Whether anything here may still be used: all of it expires `hold` after the last reply.
    pub fn is_fresh(&self, tier: &TierSettings) -> bool {
        tier.clock.read() < self.last_reply + tier.hold
    }

    /// Whether it has an answer for some call, and not just a measure of demand.
    pub fn has_answer(&self) -> bool {
        self.refusal.is_some() || !self.leases.is_empty()
    }

    /// Whether a lease can cover enough calls of `cost`, and arrive with enough of its life left.
    pub fn can_lease(&self, tier: &TierSettings, cost: u64) -> bool {
        tier.largest_lease / FEWEST_CALLS >= cost && self.round_trip < tier.lease_life - tier.batch
    }

    /// The size of the next lease, or zero if demand is too low for one to be worthwhile.
    pub fn next_lease(&self, tier: &TierSettings, cost: u64) -> u64 {
        let units = self.demand.last_batch.max(self.demand.so_far).min(tier.largest_lease);
        if units / FEWEST_CALLS >= cost { units } else { 0 }
    }

    /// The size of the lease to prefetch, if at most one is left and Redis is not known to refuse.
    pub fn lease_to_prefetch(&self, tier: &TierSettings, cost: u64) -> Option<u64> {
        let due = self.leases.len() <= 1
            && self.can_lease(tier, cost)
            && self.cached_refusal(cost, tier.clock.read()).is_none();
        Some(self.next_lease(tier, cost)).filter(|&units| due && units > 0)
    }
}

impl Demand {
    /// Starts a new batch if this one is over, and scales its count to the length of one batch.
    fn advance(&mut self, now: Nanos, batch: Nanos) {
        let elapsed = now - self.since;
        if elapsed > batch {
            let last_batch =
                saturate(u128::from(self.so_far) * u128::from(batch.0) / u128::from(elapsed.0));
            *self = Demand { last_batch, so_far: 0, since: now };
        }
    }
}
