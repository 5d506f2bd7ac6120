//! The options of a named limit.

use std::sync::Arc;
use std::time::Duration;

use super::settings::{CallOptions, FailureHook, LimitSettings, Outage};
use super::state::{KeyState, SharedState};
use super::transport::Transport;
use super::{RedisKeyed, RedisLimiter, RedisQuotas, StoreError};
use crate::{Keyed, Policy, PolicyError};

/// Sets up a [`RedisLimiter`] or a [`RedisKeyed`]; or, as a [`RedisQuotasBuilder`], [`RedisQuotas`].
///
/// ```
/// use std::time::Duration;
/// use ratesluice::redis::{Outage, RedisStore};
///
/// let upstream = RedisStore::open("redis://127.0.0.1/")?
///     .limiter("upstream", "token-bucket 100k/s burst 50k".parse()?)
///     .local_tier(Duration::from_millis(200))
///     .outage(Outage::Fallback("token-bucket 10k/s burst 5k".parse()?))
///     .on_failure(|failure| eprintln!("{failure}"))
///     .build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct RedisBuilder<P = Policy> {
    options: CallOptions,
    policy: P,
}

/// Sets up [`RedisQuotas`]. It has no policy, since the plan comes with each call.
pub type RedisQuotasBuilder = RedisBuilder<()>;

impl<P> RedisBuilder<P> {
    pub(super) fn new(transport: Transport, name: String, policy: P) -> RedisBuilder<P> {
        RedisBuilder { options: CallOptions::new(transport, name), policy }
    }

    /// Sets the rule for when Redis fails. The default is to refuse.
    pub fn outage(mut self, outage: Outage) -> Self {
        self.options.outage = outage;
        self
    }

    /// Calls `hook` for each call to Redis that fails, whatever the outage rule. That includes calls
    /// in the background, and those whose callers have stopped waiting.
    pub fn on_failure(mut self, hook: impl Fn(&StoreError) + Send + Sync + 'static) -> Self {
        self.options.on_failure = FailureHook(Arc::new(hook));
        self
    }

    /// Decides in process where it can, from knowledge that is at most `hold` old. 200 ms suits
    /// most uses.
    ///
    /// Under any policy, a refusal is cached, so that a flood does not reach Redis. A limiter's busy
    /// token bucket also takes *leases*: batches of allowance that it spends in process. All processes
    /// together stay within `burst + rate × T` in any interval `T`, even if some crash. The price:
    ///
    /// - Leases that are not spent in time are lost: at most two per process and key.
    /// - While leases are out, up to `rate × hold` of the burst (never over half) is out of reach.
    /// - Another process's pause, reset or credit takes up to `hold` to be noticed.
    pub fn local_tier(mut self, hold: Duration) -> Self {
        self.options.hold = Some(hold);
        self
    }

    fn into_options(mut self) -> Result<Arc<CallOptions>, PolicyError> {
        if let Outage::Fallback(policy) = self.options.outage {
            self.options.fallback = Some(Keyed::builder(policy).build()?);
        }
        Ok(Arc::new(self.options))
    }
}

impl RedisBuilder {
    /// One limit for all callers. It fails if a policy is invalid, or too large for Lua's numbers.
    pub fn build(self) -> Result<RedisLimiter, PolicyError> {
        Ok(RedisLimiter(KeyState::new(SharedState::new(self.finish()?, None))))
    }

    /// A limit for each key. It fails as [`build`](Self::build) does.
    pub fn build_keyed(self) -> Result<RedisKeyed, PolicyError> {
        self.finish().map(RedisKeyed::new)
    }

    fn finish(self) -> Result<Arc<LimitSettings>, PolicyError> {
        let policy = self.policy;
        LimitSettings::of_limiter(self.into_options()?, policy).map(Arc::new)
    }
}

impl RedisQuotasBuilder {
    /// The quotas. It fails if the policy of an [`Outage::Fallback`] is invalid.
    pub fn build(self) -> Result<RedisQuotas, PolicyError> {
        self.into_options().map(RedisQuotas::new)
    }
}
