//! The verbs of one key under one plan.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::error::{AcquireError, StoreError};
use super::grant::RedisGrant;
use super::limiter::RedisLimiter;
use super::resolution::CallMode;
use super::script::TakeArgs;
use crate::Status;

/// One key of a [`RedisQuotas`](super::RedisQuotas), under the plan that it was asked for with.
///
/// The verbs mean what they do on an [`Account`](crate::Account): a call passes every policy or is
/// charged to none, and [`Denied::index`](crate::Denied::index) says which refused. Each fails, and is
/// [cancelled](RedisLimiter#cancelling), as that of a [`RedisLimiter`] is.
///
/// ```no_run
/// # async fn call(quotas: ratesluice::redis::RedisQuotas) -> Result<(), Box<dyn std::error::Error>> {
/// let account = quotas.key("acme", &"10k/min and 1M/month".parse()?);
/// let estimate = account.try_acquire(4_000).await?;
/// estimate.settle(2_500).await?;
/// assert_eq!(account.available().await?, 7_500);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct RedisAccount(pub(super) Result<RedisLimiter, StoreError>);

impl RedisAccount {
    /// Charges `cost` to every policy, if it fits each now.
    pub async fn try_acquire(&self, cost: u64) -> Result<RedisGrant<'static>, AcquireError> {
        self.limiter()?.try_acquire(cost).await.map(RedisGrant::into_owned)
    }

    /// Takes as much of the range as fits now under every policy, if that is at least `cost.start()`.
    pub async fn try_acquire_some(
        &self,
        cost: RangeInclusive<u64>,
    ) -> Result<RedisGrant<'static>, AcquireError> {
        self.limiter()?.try_acquire_some(cost).await
    }

    /// Waits until `cost` passes every policy.
    pub async fn acquire(&self, cost: u64) -> Result<RedisGrant<'static>, AcquireError> {
        self.limiter()?.acquire(cost).await
    }

    /// Waits until `cost` passes every policy, for at most `max_wait`. A process's waiters for one key
    /// and plan are served in order.
    pub async fn acquire_within(
        &self,
        cost: u64,
        max_wait: Duration,
    ) -> Result<RedisGrant<'static>, AcquireError> {
        self.limiter()?.acquire_within(cost, max_wait).await
    }

    /// Waits until at least `cost.start()` is available, then takes as much of the range as fits.
    pub async fn acquire_some(
        &self,
        cost: RangeInclusive<u64>,
    ) -> Result<RedisGrant<'static>, AcquireError> {
        let (least, most) = cost.into_inner();
        let args = TakeArgs { most, ..TakeArgs::exactly(least, Duration::MAX) };
        self.limiter()?.grant(args, CallMode::Wait).await
    }

    /// What Redis would answer to `try_acquire`. It charges nothing.
    pub async fn peek(&self, cost: u64) -> Result<(), AcquireError> {
        self.limiter()?.peek(cost).await
    }

    /// The largest cost that `try_acquire` would grant.
    pub async fn available(&self) -> Result<u64, StoreError> {
        Ok(self.statuses().await?.iter().map(Status::remaining).min().unwrap_or(0))
    }

    /// The status under each policy, in the plan's order.
    pub async fn statuses(&self) -> Result<Vec<Status>, StoreError> {
        self.limiter()?.statuses().await
    }

    /// Lets no new call of this key go ahead until `duration` has passed, under any plan.
    pub async fn pause(&self, duration: Duration) -> Result<(), StoreError> {
        self.limiter()?.pause(duration).await
    }

    /// Makes this key as new under every plan: nothing used, and no pause.
    pub async fn reset(&self) -> Result<(), StoreError> {
        self.limiter()?.reset().await
    }

    /// It fails if Redis cannot hold the plan. That is no outage, so no outage rule may let it pass.
    pub(super) fn limiter(&self) -> Result<&RedisLimiter, StoreError> {
        self.0.as_ref().map_err(StoreError::clone)
    }
}
