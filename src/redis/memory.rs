//! What the local tier knows of one key: its leases, its demand, and Redis's last refusal or failure.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::StoreError;
use super::script::{Reply, Take};
use super::tier::Tier;
use crate::units::{Nanos, saturate};
use crate::{Denied, Reason, Status};

#[derive(Default)]
pub(super) struct Local {
    /// What is left of the oldest lease, and when that is void. All else is under the lock.
    stock: AtomicU64,
    void_at: AtomicU64,
    memory: Mutex<Memory>,
    /// Held while a lease is being fetched.
    pub fetching: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub(super) struct Memory {
    /// Oldest first. The first has the units it had when they were put in `stock`.
    leases: VecDeque<Lease>,
    demand: Demand,
    refusal: Option<Refusal>,
    failure: Option<(Nanos, StoreError)>,
    round_trip: Nanos,
    last_reply: Nanos,
    pub status: Option<Status>,
    /// Counts pauses and resets, so that a lease that was on its way during one is dropped.
    pub clearances: u64,
}

struct Lease {
    units: u64,
    void_at: Nanos,
}

/// The units asked for, granted or not.
#[derive(Default)]
struct Demand {
    last_batch: u64,
    so_far: u64,
    since: Nanos,
}

/// Answers for this cost, and any greater, until `until`.
struct Refusal {
    cost: u64,
    until: Nanos,
    reason: Reason,
    retry_at: Option<Nanos>,
}

impl Local {
    #[inline]
    pub fn spend(&self, cost: u64, now: Nanos) -> bool {
        // Acquire, with Release in `edit`: who sees a newer lease's expiry cannot spend the older one's units.
        now.0 < self.void_at.load(Acquire)
            && self.stock.fetch_update(Relaxed, Relaxed, |stock| stock.checked_sub(cost)).is_ok()
    }

    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the stock back into the leases, runs `change`, and puts the oldest lease out again.
    fn edit<T>(&self, change: impl FnOnce(&mut Memory) -> T) -> T {
        let memory = &mut *self.memory();
        if let Some(oldest) = memory.leases.front_mut() {
            let left = self.stock.swap(0, Relaxed);
            memory.demand.add(oldest.units - left);
            oldest.units = left;
        }
        let result = change(memory);
        memory.leases.retain(|lease| lease.units > 0);
        if let Some(oldest) = memory.leases.front() {
            self.void_at.store(oldest.void_at.0, Release);
            self.stock.store(oldest.units, Relaxed);
        }
        result
    }

    pub fn add_lease(&self, units: u64, void_at: Nanos, clearances: u64) {
        self.edit(|memory| {
            if memory.clearances == clearances {
                memory.leases.push_back(Lease { units, void_at });
            }
        });
    }

    /// Spends `cost` from the leases, or else repeats what Redis last said, if that is fresh.
    pub fn recall(
        &self,
        tier: &Tier,
        cost: u64,
        demand: u64,
    ) -> Option<Result<Result<(), Denied>, StoreError>> {
        self.edit(|memory| {
            let now = tier.clock.read();
            memory.demand.add(demand);
            memory.demand.advance(now, tier.batch);
            memory.leases.retain(|lease| lease.void_at > now);
            if memory.leases.iter().map(|lease| lease.units).sum::<u64>() < cost {
                return memory.repeat(cost, now).map(|repeated| repeated.map(Err));
            }
            let mut owed = cost;
            for lease in &mut memory.leases {
                (owed, lease.units) =
                    (owed.saturating_sub(lease.units), lease.units.saturating_sub(owed));
            }
            Some(Ok(Ok(())))
        })
    }

    pub fn forget_refusal(&self) {
        self.memory().refusal = None;
    }

    pub fn clear(&self) {
        self.edit(|memory| {
            *memory = Memory { clearances: memory.clearances + 1, ..Memory::default() }
        });
    }

    /// Nothing that Redis said is kept for longer than `hold`.
    pub fn is_fresh(&self, tier: &Tier) -> bool {
        tier.clock.read() < self.memory().last_reply + tier.hold
    }
}

impl Memory {
    fn repeat(&self, cost: u64, now: Nanos) -> Option<Result<Denied, StoreError>> {
        if let Some(refusal) =
            self.refusal.as_ref().filter(|refusal| cost >= refusal.cost && now < refusal.until)
        {
            let wait = refusal.retry_at.map(|at| (at.max(refusal.until) - now).into());
            return Some(Ok(Denied::new(refusal.reason, wait)));
        }
        let (_, failure) = self.failure.as_ref().filter(|(until, _)| now < *until)?;
        Some(Err(failure.clone()))
    }

    pub fn learn(
        &mut self,
        tier: &Tier,
        asked: Nanos,
        take: Take,
        reply: &Result<Reply, StoreError>,
    ) {
        let now = tier.clock.read();
        self.last_reply = now;
        let reply = match reply {
            Ok(reply) => reply,
            Err(failure) => return self.failure = Some((now + tier.batch, failure.clone())),
        };
        (self.round_trip, self.status, self.failure) = (now - asked, Some(reply.status), None);

        // When the bucket cannot fill a lease, the next is left to build up, or leases would shrink to single calls.
        let next_lease = if take.hold.is_zero() { now } else { now + tier.batch };
        self.refusal = match reply.turn {
            Ok(_) if take.hold.is_zero() || reply.cost == take.most => return,
            Ok(_) => Some(Refusal {
                cost: 1,
                until: next_lease,
                reason: Reason::RateExceeded,
                retry_at: Some(now),
            }),
            Err(denied) => {
                let (reason, retry_at) =
                    (denied.reason(), denied.retry_after().map(|wait| now + wait.into()));
                let longest = if reason == Reason::QueueFull {
                    tier.hold.min(tier.per_unit)
                } else {
                    tier.hold
                };
                let until = retry_at.unwrap_or(Nanos::MAX).min(now + longest).max(next_lease);
                Some(Refusal { cost: take.least, until, reason, retry_at })
            }
        };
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
