//! A token bucket with leases.

use super::leases::{Leases, leased_verbs};
use crate::clock::Clock;
use crate::denied::Denied;
use crate::policy::{Policy, PolicyError, Rate, or_panic};

/// A token bucket for millions of calls a second on many cores. Clones share the state.
///
/// Most calls read no clock and write nothing that another thread reads. In return, its burst lies
/// between 31/32 of `burst` and `burst`, so a cost near `burst` may be
/// [`TooCostly`](crate::Reason::TooCostly), and it cannot wait or settle. Below a burst of 1,024 it
/// is an exact token bucket, at that speed. The larger the burst, the larger the [leases](crate#words), up to a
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
#[derive(Clone, Debug)]
pub struct ShardedBucket(Leases);

impl ShardedBucket {
    /// A bucket on the system clock.
    ///
    /// # Panics
    /// If no token bucket can have this rate and burst. [`ShardedBucketBuilder::build`] returns the
    /// error instead.
    #[track_caller]
    pub fn new(rate: Rate, burst: u64) -> ShardedBucket {
        or_panic(ShardedBucket::builder(rate, burst).build())
    }

    /// Starts a bucket with another clock, or with a rate and burst that may be invalid.
    pub fn builder(rate: Rate, burst: u64) -> ShardedBucketBuilder {
        ShardedBucketBuilder { rate, burst, clock: None }
    }

    leased_verbs!();

    /// Changes the rate and the burst while it runs. What has been used stays used, up to the new burst,
    /// and the leases that are out can still be spent.
    ///
    /// ```
    /// use ratesluice::{Rate, ShardedBucket};
    ///
    /// let uploads = ShardedBucket::new(Rate::per_hour(100), 1_000);
    /// uploads.try_acquire(400)?;
    /// uploads.set_rate(Rate::per_hour(50), 500)?;
    /// assert_eq!(uploads.available(), 100);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_rate(&self, rate: Rate, burst: u64) -> Result<(), PolicyError> {
        self.0.set_policy(Policy::token_bucket(rate, burst))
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
        Leases::new(Policy::token_bucket(self.rate, self.burst), self.clock).map(ShardedBucket)
    }
}
