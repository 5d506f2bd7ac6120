//! The verbs of one shared limit.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::builder::Limit;
use super::decide::Want;
use super::key::{Identity, redis_keys};
use super::local::Local;
use super::memory::Memory;
use super::script::{Reply, Take, Verb};
use super::wait::Line;
use super::{AcquireError, RedisGrant, RedisReservation, StoreError};
use crate::{Key, Policy, Status};

/// A limit shared by all who use its name on one store, or one key of such a limit. Clones share
/// the local state.
///
/// The verbs mean what they do on a [`Limiter`](crate::Limiter), to the microsecond. Those that
/// acquire follow the [outage rule](super::Outage) when Redis fails; the others return the failure.
///
/// # Cancelling
///
/// A call that is dropped, or times out, while Redis is answering it takes effect once or not at
/// all.
///
/// ```no_run
/// # async fn call(store: ratesluice::redis::RedisStore) -> Result<(), Box<dyn std::error::Error>> {
/// let tokens = store.limiter("llm", "token-bucket 400k/min burst 100k".parse()?).build()?;
/// let grant = tokens.acquire(4_000).await?;
/// grant.settle(1_250).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct RedisLimiter(pub(super) Arc<Cell>);

type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// In this order, the word that a leased grant writes is far from `limit`, which it only reads.
#[repr(C)]
pub(super) struct Cell {
    pub local: Local,
    pub limit: Arc<Limit>,
    pub line: Line,
    keys: [Vec<u8>; 2],
}

impl RedisLimiter {
    pub(super) fn new(limit: Arc<Limit>, key: Option<&Identity<'_>>) -> RedisLimiter {
        let keys = redis_keys(&limit.name, key);
        RedisLimiter(Arc::new(Cell { local: Local::default(), limit, line: Line::default(), keys }))
    }

    /// The policy that this process applies.
    #[inline]
    pub fn policy(&self) -> Policy {
        self.0.limit.policy
    }

    /// Charges `cost` if it fits now. If [cancelled](Self#cancelling), it may have been charged.
    #[inline]
    pub async fn try_acquire(&self, cost: u64) -> Result<RedisGrant<'_>, AcquireError> {
        if let Some(decided) = self.decide_at_once(cost) {
            decided?;
            return Ok(RedisGrant { limiter: Cow::Borrowed(self), cost, charge: None });
        }
        self.grant(Want::Turn(Take::exactly(cost, Duration::ZERO))).await
    }

    /// Charges as much of `cost` as fits now. If [cancelled](Self#cancelling), it may have been
    /// charged.
    pub async fn try_acquire_some(
        &self,
        cost: RangeInclusive<u64>,
    ) -> Result<RedisGrant<'static>, AcquireError> {
        let (least, most) = cost.into_inner();
        self.grant(Want::Turn(Take { least, most, ..Take::default() })).await
    }

    /// Books the earliest turn, if it is at most `max_wait` away. If [cancelled](Self#cancelling),
    /// it may have been booked.
    pub async fn reserve(
        &self,
        cost: u64,
        max_wait: Duration,
    ) -> Result<RedisReservation, AcquireError> {
        self.decide(Want::Turn(Take::exactly(cost, max_wait))).await.result
    }

    /// Waits until `cost` is granted. It is cancelled as [`acquire_within`](Self::acquire_within)
    /// is.
    pub async fn acquire(&self, cost: u64) -> Result<RedisGrant<'static>, AcquireError> {
        self.acquire_within(cost, Duration::MAX).await
    }

    /// Waits until `cost` is granted, for at most `max_wait`.
    ///
    /// A process's waiters are served in order, and processes take turns. A waiter that is dropped
    /// costs nothing, unless it was first in its process and had booked a turn: that is
    /// [cancelled](RedisReservation::cancel) in the background.
    pub async fn acquire_within(
        &self,
        cost: u64,
        max_wait: Duration,
    ) -> Result<RedisGrant<'static>, AcquireError> {
        self.grant(Want::Wait(Take::exactly(cost, max_wait))).await
    }

    /// What Redis would answer to `try_acquire`. It charges nothing, so it is safe to cancel.
    pub async fn peek(&self, cost: u64) -> Result<(), AcquireError> {
        let take = Take::exactly(cost, Duration::ZERO);
        self.check_cost(take)?;
        self.run(Verb::Take(Take { most: 0, ..take })).await?.turn?;
        Ok(())
    }

    /// The state in Redis, where leases count as spent. It is safe to cancel.
    pub async fn status(&self) -> Result<Status, StoreError> {
        Ok(self.run(Verb::Take(Take::default())).await?.status)
    }

    /// Gives no new turn within `duration`, to any process. If [cancelled](Self#cancelling), it may
    /// have taken effect.
    pub async fn pause(&self, duration: Duration) -> Result<(), StoreError> {
        self.fallback().inspect(|key| key.pause(duration));
        self.overrule(Verb::Pause(duration)).await
    }

    /// Forgets what was used, and any pause. If [cancelled](Self#cancelling), it may have taken
    /// effect.
    pub async fn reset(&self) -> Result<(), StoreError> {
        self.fallback().inspect(|key| key.reset());
        self.overrule(Verb::Reset).await
    }

    async fn overrule(&self, verb: Verb) -> Result<(), StoreError> {
        let reply = self.run(verb).await;
        self.0.local.edit(Memory::clear);
        reply.map(drop)
    }

    /// Boxed, so that `try_acquire` stays small enough to be inlined.
    #[inline(never)]
    fn grant(&self, want: Want) -> Pending<'_, Result<RedisGrant<'static>, AcquireError>> {
        Box::pin(async move { self.decide(want).await.result.map(RedisReservation::into_grant) })
    }

    pub(super) async fn run(&self, verb: Verb) -> Result<Reply, StoreError> {
        self.run_by(self.0.limit.store.deadline(), verb).await
    }

    pub(super) async fn run_by(&self, deadline: Instant, verb: Verb) -> Result<Reply, StoreError> {
        let Cell { limit, keys, .. } = &*self.0;
        let command = |with_source| limit.terms.command(keys, verb, with_source);
        let packed = limit.store.eval(deadline, command).await;
        packed.and_then(|packed| limit.terms.reply(&packed)).inspect_err(&limit.on_failure.0)
    }

    pub(super) fn fallback(&self) -> Option<Key<'_>> {
        Some(self.0.limit.fallback.as_ref()?.key(&self.0.keys[0][..]))
    }

    /// Whether anything would be lost if this, the map's own handle, were dropped.
    pub(super) fn is_in_use(&self) -> bool {
        let remembers = |tier| self.0.local.memory().is_fresh(tier);
        Arc::strong_count(&self.0) > 1 || self.0.limit.tier.as_ref().is_some_and(remembers)
    }
}

/// Runs a step that nobody can wait for. Without a runtime there is no connection to run it on.
pub(super) fn in_background(step: impl Future<Output: Send> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(step);
    }
}

impl fmt::Debug for RedisLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.limit.describe(f.debug_struct("RedisLimiter"))
    }
}
