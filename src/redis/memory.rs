//! What the local tier knows of one key: its leases, its demand, and Redis's last refusal or
//! failure.

use std::collections::VecDeque;

use super::StoreError;
use super::script::{Reply, Take};
use super::tier::Tier;
use crate::units::{Nanos, saturate};
use crate::{Denied, Reason, Status};

#[derive(Default)]
pub(super) struct Memory {
    /// Oldest first. The first has the units that it had when they were put in stock.
    pub leases: VecDeque<Lease>,
    demand: Demand,
    refusal: Option<Refusal>,
    /// With the time until which it answers for Redis.
    failure: Option<(Nanos, StoreError)>,
    round_trip: Nanos,
    last_reply: Nanos,
    pub status: Option<Status>,
    /// Counts pauses and resets, so that a reply that was on its way during one is ignored.
    pub clearances: u64,
}

pub(super) struct Lease {
    pub units: u64,
    pub void_at: Nanos,
}

/// The units asked for, but for those refused from memory.
#[derive(Default)]
struct Demand {
    last_batch: u64,
    so_far: u64,
    since: Nanos,
}

/// Answers for this cost, and any greater, until `until`.
pub(super) struct Refusal {
    pub cost: u64,
    pub until: Nanos,
    /// [`Nanos::MAX`] is never.
    pub retry_at: Nanos,
    reason: Reason,
}

pub(super) enum Recalled {
    Leased,
    Refused(Denied),
    Failed(StoreError),
}

impl Memory {
    /// Notes that `left` is what remains of the oldest lease.
    pub fn take_back(&mut self, left: u64) {
        if let Some(oldest) = self.leases.front_mut() {
            self.demand.add(oldest.units - left);
            oldest.units = left;
            if left == 0 {
                self.leases.pop_front();
            }
        }
    }

    /// The refusal, if no lease can overrule it and it is of the kind that a flood meets.
    pub fn plain_refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref().filter(|refusal| {
            self.leases.is_empty()
                && refusal.reason == Reason::RateExceeded
                && refusal.retry_at < Nanos::MAX
        })
    }

    /// Spends `cost` from the leases, or else repeats what Redis last said, if that is fresh.
    pub fn recall(&mut self, tier: &Tier, cost: u64, new_demand: u64) -> Option<Recalled> {
        let now = tier.clock.read();
        self.demand.add(new_demand);
        self.demand.advance(now, tier.batch);
        self.leases.retain(|lease| lease.void_at > now);
        if self.leases.iter().map(|lease| lease.units).sum::<u64>() < cost {
            return self.repeat(cost, now);
        }
        let mut owed = cost;
        self.leases.retain_mut(|lease| {
            let part = owed.min(lease.units);
            (owed, lease.units) = (owed - part, lease.units - part);
            lease.units > 0
        });
        Some(Recalled::Leased)
    }

    fn repeat(&self, cost: u64, now: Nanos) -> Option<Recalled> {
        if let Some(Refusal { cost: least, until, retry_at, reason }) = self.refusal
            && cost >= least
            && now < until
        {
            let wait = (retry_at < Nanos::MAX).then(|| (retry_at - now).into());
            return Some(Recalled::Refused(Denied::new(reason, wait)));
        }
        let (_, failure) = self.failure.as_ref().filter(|(until, _)| now < *until)?;
        Some(Recalled::Failed(failure.clone()))
    }

    /// Learns from the reply to a call made at `asked`. What it grants beyond `spent` is a lease.
    pub fn learn(
        &mut self,
        tier: &Tier,
        asked: Nanos,
        take: Take,
        spent: u64,
        reply: &Result<Reply, StoreError>,
    ) {
        let now = tier.clock.read();
        self.last_reply = now;
        let reply = match reply {
            Ok(reply) => reply,
            Err(failure) => return self.failure = Some((now + tier.batch, failure.clone())),
        };
        (self.round_trip, self.status, self.failure) = (now - asked, Some(reply.status), None);
        if reply.cost > spent {
            self.leases.push_back(Lease { units: reply.cost - spent, void_at: asked + tier.life });
        }

        // When the bucket cannot fill a lease, the next is left to build up, or leases would shrink
        // to single calls.
        let wanted_lease = take.most > spent;
        let next_lease = if wanted_lease { now + tier.batch } else { now };
        let (cost, reason, retry_at) = match reply.turn {
            Ok(_) if wanted_lease && reply.cost < take.most => (1, Reason::RateExceeded, now),
            Ok(_) => return,
            Err(denied) => (
                take.least,
                denied.reason(),
                denied.retry_after().map_or(Nanos::MAX, |wait| now + wait.into()),
            ),
        };
        let longest =
            tier.hold.min(if reason == Reason::QueueFull { tier.per_unit } else { Nanos::MAX });
        let retry_at = retry_at.max(next_lease);
        let until = retry_at.min(now + longest);
        self.refusal = Some(Refusal { cost, until, retry_at, reason });
    }

    pub fn forget_refusal(&mut self) {
        self.refusal = None;
    }

    pub fn clear(&mut self) {
        *self = Memory { clearances: self.clearances + 1, ..Memory::default() };
    }

    /// Nothing that Redis said is kept for longer than `hold`.
    pub fn is_fresh(&self, tier: &Tier) -> bool {
        tier.clock.read() < self.last_reply + tier.hold
    }

    /// A lease is of no use if most of its life is spent on the way here.
    pub fn can_lease(&self, tier: &Tier, cost: u64) -> bool {
        Tier::is_worth_leasing(tier.largest_lease, cost) && self.round_trip < tier.life - tier.batch
    }

    /// How much to lease for calls like one of `cost`; zero if they are too few.
    pub fn next_lease(&self, tier: &Tier, cost: u64) -> u64 {
        let units = self.demand.last_batch.max(self.demand.so_far).min(tier.largest_lease);
        if Tier::is_worth_leasing(units, cost) { units } else { 0 }
    }

    /// The lease to fetch now, if the last one is being spent and Redis may have more.
    pub fn lease_ahead(&self, tier: &Tier, cost: u64) -> Option<u64> {
        let due = self.leases.len() <= 1
            && self.can_lease(tier, cost)
            && self.repeat(cost, tier.clock.read()).is_none();
        Some(self.next_lease(tier, cost)).filter(|&units| due && units > 0)
    }
}

impl Demand {
    fn add(&mut self, units: u64) {
        self.so_far = self.so_far.saturating_add(units);
    }

    fn advance(&mut self, now: Nanos, batch: Nanos) {
        let elapsed = now - self.since;
        if elapsed > batch {
            let last_batch =
                saturate(u128::from(self.so_far) * u128::from(batch.0) / u128::from(elapsed.0));
            *self = Demand { last_batch, so_far: 0, since: now };
        }
    }
}
