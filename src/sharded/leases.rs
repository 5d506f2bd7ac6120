//! Each thread takes a small lease from one shared limiter, and spends it with a plain load and store.
//!
//! Leases count against the limit. What any interval grants was leased before it began, or taken from the
//! shared limiter during it. So if all leases together hold at most `L`, and the shared limiter has a limit
//! that is `L` lower, the policy's bound still holds. At worst all of `L` sits with threads that have gone
//! quiet, which leaves `limit − 2L` for the rest.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use crossbeam_utils::CachePadded;

use crate::algorithm::Request;
use crate::clock::Clock;
use crate::denied::Denied;
use crate::limiter::Limiter;
use crate::policy::{Policy, PolicyError, Rate};
use crate::sync::{AtomicU64, Mutex, Relaxed, lock, thread_index};

/// Below this limit a lease would be too small to pay.
const LEAST_LIMIT: u64 = 1024;
/// A larger lease is no faster, and strands more.
const MOST_LEASE: u64 = 4096;

fn most_leases() -> u64 {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    if cfg!(ratesluice_loom) { 4 } else { (2 * *CORES as u64).max(64) }
}

/// How a limit is divided between the leases and the shared limiter.
struct Division {
    /// How many threads get a lease, above how large each is.
    leases: u64,
    shared: Policy,
}

impl Division {
    fn new(policy: Policy) -> Result<Division, PolicyError> {
        policy.validate()?;
        let (rate, limit, is_bucket) =
            (policy.rate(), policy.limit(), policy.algorithm().is_bucket());
        // A 64th leaves 31/32. A window leases half that, since its slots hold back a 61st already.
        let to_lease =
            if limit < LEAST_LIMIT { 0 } else { limit / if is_bucket { 64 } else { 128 } };
        // Neither falls as the limit rises, so the leases that are out still fit after a rise.
        let count = (to_lease / 16).clamp(4, most_leases());
        let size = (to_lease / count).min(if count < most_leases() { 16 } else { MOST_LEASE });
        let shared = match is_bucket {
            true => Policy::token_bucket(rate, limit - count * size),
            false => Policy::sliding_window(Rate::new(limit - count * size, rate.period())),
        };
        Ok(Division { leases: count << 32 | size, shared })
    }
}

#[derive(Clone)]
pub(super) struct Leases {
    /// By thread index. Only the thread with that index touches one, and an index changes hands
    /// under a lock, so `Relaxed` will do.
    by_thread: Arc<[CachePadded<AtomicU64>]>,
    shared: Arc<Shared>,
}

struct Shared {
    limiter: Limiter,
    /// A call that reads old values takes a lease that was as good as out already, so `Relaxed` will do.
    leases: AtomicU64,
    limit: AtomicU64,
    policy: Mutex<Policy>,
}

impl Leases {
    pub(super) fn new(policy: Policy, clock: Option<Clock>) -> Result<Leases, PolicyError> {
        let Division { leases, shared } = Division::new(policy)?;
        let shared = Shared {
            limiter: Limiter::builder(shared).clock(clock.unwrap_or_default()).build()?,
            leases: AtomicU64::new(leases),
            limit: AtomicU64::new(shared.limit()),
            policy: Mutex::new(policy),
        };
        let by_thread = (0..most_leases()).map(|_| CachePadded::default()).collect();
        Ok(Leases { by_thread, shared: Arc::new(shared) })
    }

    pub(super) fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        let mut current = lock(&self.shared.policy);
        current.check_change(policy)?;
        let Division { leases, shared } = Division::new(policy)?;
        // No lease of the old size may be taken under the new limit, nor one of the new under the old.
        self.shared.leases.store(0, Relaxed);
        self.shared.limiter.set_policy(shared)?;
        self.shared.limit.store(shared.limit(), Relaxed);
        self.shared.leases.store(leases, Relaxed);
        *current = policy;
        Ok(())
    }

    #[inline]
    pub(super) fn take_some(&self, cost: RangeInclusive<u64>) -> Result<u64, Denied> {
        let Request { least, most, .. } = Request::some(cost)?;
        self.take(least, most)
    }

    #[inline]
    pub(super) fn take(&self, least: u64, most: u64) -> Result<u64, Denied> {
        if let Some(lease) = self.by_thread.get(thread_index::if_taken())
            && let Some(left) = lease.load(Relaxed).checked_sub(most)
        {
            lease.store(left, Relaxed);
            return Ok(most);
        }
        self.refill(least, most)
    }

    #[cold]
    #[inline]
    fn refill(&self, least: u64, most: u64) -> Result<u64, Denied> {
        let (lease, size) = self.own();
        // What an earlier thread left in this lease may already be enough.
        let left = lease.map_or(0, |lease| lease.load(Relaxed));
        let most = most.min(self.most_cost(left));
        if least > most {
            return Err(Denied::too_costly());
        }
        let taken = match most.saturating_sub(left) {
            0 => 0,
            short => self
                .shared
                .limiter
                .try_acquire_some(least.saturating_sub(left)..=short + size)?
                .cost(),
        };
        let cost = most.min(left + taken);
        lease.inspect(|lease| lease.store(left + taken - cost, Relaxed));
        Ok(cost)
    }

    #[inline]
    pub(super) fn available(&self) -> u64 {
        let left = self.own().0.map_or(0, |lease| lease.load(Relaxed));
        (left + self.shared.limiter.available()).min(self.most_cost(left))
    }

    /// A cost above the shared limit would pass or not by what the lease happens to hold.
    fn most_cost(&self, left: u64) -> u64 {
        self.shared.limit.load(Relaxed).max(left)
    }

    /// This thread's lease, and how much it may take into it.
    fn own(&self) -> (Option<&AtomicU64>, u64) {
        let leases = self.shared.leases.load(Relaxed);
        let (count, size) = (leases >> 32, u64::from(leases as u32));
        // A limit too small for leases spares its threads the lock that gives out an index.
        let index = if size > 0 { thread_index::take() } else { Some(thread_index::if_taken()) };
        match index.and_then(|index| Some((self.by_thread.get(index)?, index as u64))) {
            Some((lease, index)) => (Some(lease), if index < count { size } else { 0 }),
            None => (None, 0),
        }
    }
}

impl fmt::Debug for Leases {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        lock(&self.shared.policy).fmt(f)
    }
}

/// Defines the verbs in the `impl` of a type that wraps [`Leases`].
macro_rules! leased_verbs {
    () => {
        /// Charges `cost` if it fits now.
        #[inline]
        pub fn try_acquire(&self, cost: u64) -> Result<(), Denied> {
            self.0.take(cost, cost).map(drop)
        }

        /// Takes as much of the range as fits now, if that is at least `cost.start()`, and says how much.
        #[inline]
        pub fn try_acquire_some(&self, cost: std::ops::RangeInclusive<u64>) -> Result<u64, Denied> {
            self.0.take_some(cost)
        }

        /// The largest cost that this thread would be granted now. Others' leases are no part of it.
        #[inline]
        pub fn available(&self) -> u64 {
            self.0.available()
        }
    };
}
pub(super) use leased_verbs;
