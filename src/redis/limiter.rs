//! The verbs of one shared limit.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::lease_cache::LeaseCache;
use super::resolution::CallMode;
use super::script::{TakeArgs, Verb};
use super::state::KeyState;
use super::{AcquireError, RedisGrant, RedisReservation, StoreError, decide, tier};
use crate::{Policy, Status};

/// A limit shared by every process that uses its name on one store, or one key of such a limit.
/// Clones share what is kept in process: leases, cached refusals and the queue of waiters.
///
/// The verbs mean what they do on a [`Limiter`](crate::Limiter), to the microsecond. Those that
/// acquire follow the [outage rule](super::Outage) when Redis fails; the others return the failure.
///
/// # Cancelling
///
/// A call that is dropped, or times out, while Redis is answering it takes effect once or not at
/// all. One that is dropped goes on in the background, so that its failure is still noticed.
///
/// ```no_run
/// # async fn call(store: ratesluice::redis::RedisStore) -> Result<(), Box<dyn std::error::Error>> {
/// let tokens = store.limiter("llm", "token-bucket 400k/min burst 100k".parse()?).build()?;
/// let grant = tokens.acquire(4_000).await?;
/// grant.settle(1_250).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct RedisLimiter(pub(super) Arc<KeyState>);

type GrantFuture<'a> =
    Pin<Box<dyn Future<Output = Result<RedisGrant<'static>, AcquireError>> + Send + 'a>>;

impl RedisLimiter {
    /// The policy that this process applies.
    #[inline]
    pub fn policy(&self) -> Policy {
        self.0.remote.settings.policy
    }

    /// Charges `cost` if it fits now. If [cancelled](Self#cancelling), it may have been charged.
    #[inline]
    pub async fn try_acquire(&self, cost: u64) -> Result<RedisGrant<'_>, AcquireError> {
        if let Some(decided) = tier::try_lock_free(&self.0, cost) {
            decided?;
            return Ok(RedisGrant { key: Cow::Borrowed(&self.0), cost, charged_to: None });
        }
        self.grant(TakeArgs::exactly(cost, Duration::ZERO), CallMode::Reserve).await
    }

    /// If at least `cost.start()` is available now, charges as much of the range as fits. If
    /// [cancelled](Self#cancelling), it may have been charged.
    pub async fn try_acquire_some(
        &self,
        cost: RangeInclusive<u64>,
    ) -> Result<RedisGrant<'static>, AcquireError> {
        let (least, most) = cost.into_inner();
        self.grant(TakeArgs { least, most, ..TakeArgs::default() }, CallMode::Reserve).await
    }

    /// Reserves the earliest time at which `cost` fits, if that is at most `max_wait` away. If
    /// [cancelled](Self#cancelling), it may have been reserved.
    pub async fn reserve(
        &self,
        cost: u64,
        max_wait: Duration,
    ) -> Result<RedisReservation, AcquireError> {
        self.admit(TakeArgs::exactly(cost, max_wait), CallMode::Reserve).await
    }

    /// Waits until `cost` is granted. It is cancelled as [`acquire_within`](Self::acquire_within)
    /// is.
    pub async fn acquire(&self, cost: u64) -> Result<RedisGrant<'static>, AcquireError> {
        self.acquire_within(cost, Duration::MAX).await
    }

    /// Waits until `cost` is granted, for at most `max_wait`.
    ///
    /// A process's waiters are served in order, and processes take turns. A waiter that is dropped
    /// costs nothing, unless it was first in its process and had a reservation: that is
    /// [cancelled](RedisReservation::cancel) in the background.
    pub async fn acquire_within(
        &self,
        cost: u64,
        max_wait: Duration,
    ) -> Result<RedisGrant<'static>, AcquireError> {
        self.grant(TakeArgs::exactly(cost, max_wait), CallMode::Wait).await
    }

    /// What Redis would answer to `try_acquire`. It charges nothing, so it is safe to cancel.
    pub async fn peek(&self, cost: u64) -> Result<(), AcquireError> {
        let args = TakeArgs::exactly(cost, Duration::ZERO);
        self.0.remote.settings.check_cost(args)?;
        self.0.remote.run(Verb::Take(TakeArgs { most: 0, ..args })).await?.turn?;
        Ok(())
    }

    /// The state in Redis, where leases count as spent. It is safe to cancel.
    pub async fn status(&self) -> Result<Status, StoreError> {
        Ok(self.statuses().await?[0])
    }

    pub(super) async fn statuses(&self) -> Result<Vec<Status>, StoreError> {
        Ok(self.0.remote.run(Verb::Take(TakeArgs::default())).await?.statuses)
    }

    /// Lets no new call go ahead, in any process, until `duration` has passed. If
    /// [cancelled](Self#cancelling), it may have taken effect.
    pub async fn pause(&self, duration: Duration) -> Result<(), StoreError> {
        self.0.remote.fallback().inspect(|key| key.pause(duration));
        self.run_and_clear_cache(Verb::Pause(duration)).await
    }

    /// Forgets what was used, and any pause. If [cancelled](Self#cancelling), it may have taken
    /// effect.
    pub async fn reset(&self) -> Result<(), StoreError> {
        self.0.remote.fallback().inspect(|key| key.reset());
        self.run_and_clear_cache(Verb::Reset).await
    }

    /// For the verbs that make what the local tier knows out of date.
    async fn run_and_clear_cache(&self, verb: Verb) -> Result<(), StoreError> {
        let reply = self.0.remote.run(verb).await;
        self.0.cache.edit(LeaseCache::clear);
        reply.map(drop)
    }

    /// Boxed, so that `try_acquire` stays small enough to be inlined.
    #[inline(never)]
    pub(super) fn grant(&self, args: TakeArgs, mode: CallMode) -> GrantFuture<'_> {
        Box::pin(async move { self.admit(args, mode).await.map(RedisReservation::into_grant) })
    }

    async fn admit(
        &self,
        args: TakeArgs,
        mode: CallMode,
    ) -> Result<RedisReservation, AcquireError> {
        let resolution = decide::finish(&self.0, args, mode, decide::begin(&self.0, args)).await;
        Ok(RedisReservation::new(&self.0, resolution.result?))
    }
}
