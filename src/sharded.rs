//! A token bucket that threads spend from without meeting.
//!
//! Each thread takes a small lease from one shared bucket, and spends it with a plain load and store.
//!
//! Leases count against the burst. If all of them together hold at most `L`, the shared bucket
//! holds at most `burst − L`, so any interval `T` still grants at most `burst + rate × T`. At worst
//! all of `L` sits with threads that have gone quiet, which leaves `burst − 2L` for the rest. `L` is
//! a 64th of the burst, so that is 31/32 of it.

use std::fmt;
use std::sync::{Arc, LazyLock};

use crossbeam_utils::CachePadded;

use crate::clock::Clock;
use crate::denied::Denied;
use crate::limiter::Limiter;
use crate::policy::{Policy, PolicyError, Rate};
use crate::sync::{AtomicU64, Relaxed, thread_index};

/// Below this burst a lease would be too small to pay.
const LEAST_BURST: u64 = 1024;
/// A larger lease is no faster, and strands more.
const MOST_LEASE: u64 = 4096;

fn most_leases() -> u64 {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    (2 * *CORES as u64).max(64)
}

/// A token bucket for millions of calls a second on many cores. Clones share the state.
///
/// Most calls read no clock and write nothing that another thread reads. In return, its burst lies
/// between 31/32 of `burst` and `burst`, so a cost near `burst` may be
/// [`TooCostly`](crate::Reason::TooCostly); and it has only this one verb. Below a burst of 1,024 it
/// is an exact token bucket, at that speed. The larger the burst, the larger the leases, up to a
/// burst of about 16 million.
///
/// A thread's first call may lock and allocate. A thread that ends hands its lease to the next one.
/// Threads beyond the number of leases (4 at the least burst; 64, or two per core, from a burst of
/// 65,536) spend from the shared bucket directly.
///
/// ```
/// use ratesluice::{Rate, ShardedBucket};
///
/// let packets = ShardedBucket::new(Rate::per_second(50_000_000), 1_000_000);
/// std::thread::scope(|scope| {
///     for _ in 0..4 {
///         scope.spawn(|| assert!(packets.try_acquire(1).is_ok()));
///     }
/// });
/// ```
#[derive(Clone)]
pub struct ShardedBucket {
    /// By thread index. Only the thread with that index touches one, and an index changes hands
    /// under a lock, so `Relaxed` will do.
    leases: Arc<[CachePadded<AtomicU64>]>,
    lease_size: u64,
    shared: Limiter,
    shared_burst: u64,
}

impl ShardedBucket {
    /// A bucket on the system clock.
    ///
    /// # Panics
    /// If no token bucket can have this rate and burst. [`ShardedBucketBuilder::build`] returns the
    /// error instead.
    #[track_caller]
    pub fn new(rate: Rate, burst: u64) -> ShardedBucket {
        match ShardedBucket::builder(rate, burst).build() {
            Ok(built) => built,
            Err(error) => panic!("{error}"),
        }
    }

    /// Starts a bucket with another clock, or with a rate and burst that may be invalid.
    pub fn builder(rate: Rate, burst: u64) -> ShardedBucketBuilder {
        ShardedBucketBuilder { rate, burst, clock: None }
    }

    /// Charges `cost` if it fits now.
    #[inline]
    pub fn try_acquire(&self, cost: u64) -> Result<(), Denied> {
        if let Some(lease) = self.leases.get(thread_index::if_taken())
            && let Some(left) = lease.load(Relaxed).checked_sub(cost)
        {
            lease.store(left, Relaxed);
            return Ok(());
        }
        self.refill(cost)
    }

    #[cold]
    fn refill(&self, cost: u64) -> Result<(), Denied> {
        let lease = if self.leases.is_empty() {
            None
        } else {
            thread_index::take().and_then(|index| self.leases.get(index))
        };
        let Some(lease) = lease.filter(|_| cost <= self.shared_burst) else {
            return self.shared.try_acquire(cost).map(drop);
        };
        // What an earlier thread left in this lease may already be enough.
        let left = lease.load(Relaxed);
        let taken = match cost.saturating_sub(left) {
            0 => 0,
            short => self.shared.try_acquire_some(short..=short + self.lease_size)?.cost(),
        };
        lease.store(left + taken - cost, Relaxed);
        Ok(())
    }
}

impl fmt::Debug for ShardedBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShardedBucket")
            .field("shared", &self.shared)
            .field("leases", &self.leases.len())
            .field("lease_size", &self.lease_size)
            .finish()
    }
}

/// Builds a [`ShardedBucket`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ShardedBucketBuilder {
    rate: Rate,
    burst: u64,
    clock: Option<Clock>,
}

impl ShardedBucketBuilder {
    /// Sets the clock. The default is [`Clock::system`].
    pub fn clock(self, clock: impl Into<Clock>) -> ShardedBucketBuilder {
        ShardedBucketBuilder { clock: Some(clock.into()), ..self }
    }

    /// The bucket, or what is wrong with its rate and burst.
    pub fn build(self) -> Result<ShardedBucket, PolicyError> {
        Policy::token_bucket(self.rate, self.burst).validate()?;
        let to_lease = self.burst / 64;
        let count =
            if self.burst < LEAST_BURST { 0 } else { (to_lease / 16).clamp(4, most_leases()) };
        let lease_size = to_lease.checked_div(count).unwrap_or(0).min(MOST_LEASE);
        let shared_burst = self.burst - count * lease_size;
        let shared = Limiter::builder(Policy::token_bucket(self.rate, shared_burst));
        Ok(ShardedBucket {
            leases: (0..count).map(|_| CachePadded::default()).collect(),
            lease_size,
            shared: shared.clock(self.clock.unwrap_or_default()).build()?,
            shared_burst,
        })
    }
}
