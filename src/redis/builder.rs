//! A named limit's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::script::Terms;
use super::tier::Tier;
use super::{RedisKeyed, RedisLimiter, RedisStore, StoreError};
use crate::{Keyed, Policy, PolicyError};

/// How calls are decided while Redis fails or hangs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outage {
    /// They fail with a [`StoreError`], which is a 503 in the tower layer.
    #[default]
    Refuse,
    /// They pass, and are not counted.
    Allow,
    /// Each process applies this policy by itself, key by key. Give it one instance's share of the
    /// limit.
    Fallback(Policy),
}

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
    store: RedisStore,
    name: String,
    policy: Policy,
    outage: Outage,
    hold: Option<Duration>,
    on_failure: Hook,
}

/// What all the keys of one named limit share.
#[derive(Debug)]
pub(super) struct Limit {
    pub store: RedisStore,
    pub name: String,
    pub policy: Policy,
    pub terms: Terms,
    pub outage: Outage,
    pub fallback: Option<Keyed<[u8]>>,
    pub tier: Option<Tier>,
    pub on_failure: Hook,
}

pub(super) struct Hook(pub Box<dyn Fn(&StoreError) + Send + Sync>);

impl RedisStore {
    /// Starts on the limit called `name`, which all who use that name on this store share.
    ///
    /// Their policies may differ, as in a rolling deploy: what one has used counts against the
    /// others.
    pub fn limiter(&self, name: impl Into<String>, policy: Policy) -> RedisBuilder {
        RedisBuilder {
            store: self.clone(),
            name: name.into(),
            policy,
            outage: Outage::default(),
            hold: None,
            on_failure: Hook(Box::new(|_| {})),
        }
    }
}

impl RedisBuilder {
    /// Sets the rule for when Redis fails. The default is to refuse.
    pub fn outage(self, outage: Outage) -> RedisBuilder {
        RedisBuilder { outage, ..self }
    }

    /// Calls `hook` for each call to Redis that fails, in the background too, whatever the outage
    /// rule.
    pub fn on_failure(self, hook: impl Fn(&StoreError) + Send + Sync + 'static) -> RedisBuilder {
        RedisBuilder { on_failure: Hook(Box::new(hook)), ..self }
    }

    /// Decides in process where it can, from knowledge that is at most `hold` old. 200 ms suits
    /// most uses.
    ///
    /// Under any policy, a refusal is remembered, so that a flood does not reach Redis. A token
    /// bucket in demand also leases allowance in batches, ahead of need. The fleet stays within
    /// `burst + rate × T` whatever crashes, at this price:
    ///
    /// - Leases that are not spent in time are lost: at most two per process and key.
    /// - While leases are out, up to `rate × hold` of the burst (never over half) is out of reach.
    /// - Another process's pause, reset or credit takes up to `hold` to be noticed.
    pub fn local_tier(self, hold: Duration) -> RedisBuilder {
        RedisBuilder { hold: Some(hold), ..self }
    }

    /// One limit for all callers. It fails if a policy is invalid, or past what Lua's numbers hold.
    pub fn build(self) -> Result<RedisLimiter, PolicyError> {
        Ok(RedisLimiter::new(self.finish()?, None))
    }

    /// A limit for each key. It fails as [`build`](Self::build) does.
    pub fn build_keyed(self) -> Result<RedisKeyed, PolicyError> {
        self.finish().map(RedisKeyed::new)
    }

    fn finish(self) -> Result<Arc<Limit>, PolicyError> {
        let RedisBuilder { store, name, policy, outage, hold, on_failure } = self;
        let terms = Terms::new(policy)?;
        let fallback = match outage {
            Outage::Fallback(policy) => Some(Keyed::builder(policy).build()?),
            Outage::Refuse | Outage::Allow => None,
        };
        let tier = hold.map(|hold| Tier::new(policy, hold));
        Ok(Arc::new(Limit { store, name, policy, terms, outage, fallback, tier, on_failure }))
    }
}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hook").finish_non_exhaustive()
    }
}

impl Limit {
    /// Leaves out keys, which may be users' secrets.
    pub fn describe(&self, mut debug: fmt::DebugStruct<'_, '_>) -> fmt::Result {
        debug.field("name", &self.name).field("policy", &self.policy).finish_non_exhaustive()
    }
}
