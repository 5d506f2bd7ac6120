//! The options of a named limit.

use std::sync::Arc;
use std::time::Duration;

use super::connection::Transport;
use super::script::ScriptPolicy;
use super::settings::{FailureHook, LimitSettings, Outage, TierSettings};
use super::state::KeyState;
use super::{RedisKeyed, RedisLimiter, StoreError};
use crate::{Keyed, Policy, PolicyError};

/// Sets up a [`RedisLimiter`] or a [`RedisKeyed`].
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
pub struct RedisBuilder {
    transport: Transport,
    name: String,
    policy: Policy,
    outage: Outage,
    hold: Option<Duration>,
    on_failure: FailureHook,
}

impl RedisBuilder {
    pub(super) fn new(transport: Transport, name: String, policy: Policy) -> RedisBuilder {
        let on_failure = FailureHook(Box::new(|_| {}));
        RedisBuilder { transport, name, policy, outage: Outage::default(), hold: None, on_failure }
    }

    /// Sets the rule for when Redis fails. The default is to refuse.
    pub fn outage(self, outage: Outage) -> RedisBuilder {
        RedisBuilder { outage, ..self }
    }

    /// Calls `hook` for each call to Redis that fails, in the background too, whatever the outage
    /// rule.
    pub fn on_failure(self, hook: impl Fn(&StoreError) + Send + Sync + 'static) -> RedisBuilder {
        RedisBuilder { on_failure: FailureHook(Box::new(hook)), ..self }
    }

    /// Decides in process where it can, from knowledge that is at most `hold` old. 200 ms suits
    /// most uses.
    ///
    /// Under any policy, a refusal is cached, so that a flood does not reach Redis. A busy token
    /// bucket also takes *leases*: batches of allowance that it spends in process. All processes
    /// together stay within `burst + rate × T` in any interval `T`, even if some crash. The price:
    ///
    /// - Leases that are not spent in time are lost: at most two per process and key.
    /// - While leases are out, up to `rate × hold` of the burst (never over half) is out of reach.
    /// - Another process's pause, reset or credit takes up to `hold` to be noticed.
    pub fn local_tier(self, hold: Duration) -> RedisBuilder {
        RedisBuilder { hold: Some(hold), ..self }
    }

    /// One limit for all callers. It fails if a policy is invalid, or too large for Lua's numbers.
    pub fn build(self) -> Result<RedisLimiter, PolicyError> {
        Ok(RedisLimiter(KeyState::new(self.finish()?, None)))
    }

    /// A limit for each key. It fails as [`build`](Self::build) does.
    pub fn build_keyed(self) -> Result<RedisKeyed, PolicyError> {
        self.finish().map(RedisKeyed::new)
    }

    fn finish(self) -> Result<Arc<LimitSettings>, PolicyError> {
        Ok(Arc::new(LimitSettings {
            transport: self.transport,
            name: self.name,
            policy: self.policy,
            script_policy: ScriptPolicy::new(self.policy)?,
            outage: self.outage,
            fallback: match self.outage {
                Outage::Fallback(policy) => Some(Keyed::builder(policy).build()?),
                Outage::Refuse | Outage::Allow => None,
            },
            tier: self.hold.map(|hold| TierSettings::new(self.policy, hold)),
            on_failure: self.on_failure,
        }))
    }
}
