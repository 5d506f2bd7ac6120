//! A limit for each key.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::active_keys::ActiveKeys;
use super::key::Identity;
use super::settings::LimitSettings;
use super::state::SharedState;
use super::{AcquireError, RedisGrant, RedisLimiter};
use crate::{Policy, StableKey};

/// A limit for each key, shared by every process that uses its name on one store.
///
/// A key takes memory in Redis only until its allowance is whole again, and this process keeps
/// a bounded number of those in use. Clones share what is kept in process.
///
/// ```no_run
/// # async fn login(store: ratesluice::redis::RedisStore) -> Result<(), Box<dyn std::error::Error>> {
/// let logins = store.limiter("logins", "5/min".parse()?).build_keyed()?;
/// let attempt = logins.key("alice").try_acquire(1).await?;
/// attempt.settle(0).await?;
/// logins.key(&("alice", 7_u64)).try_acquire(1).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct RedisKeyed {
    pub(super) settings: Arc<LimitSettings>,
    active: Arc<ActiveKeys>,
}

/// One key of a [`RedisKeyed`]. It has all the verbs of a [`RedisLimiter`].
#[derive(Clone, Debug)]
pub struct RedisKey(pub(super) RedisLimiter);

impl RedisKeyed {
    pub(super) fn new(settings: Arc<LimitSettings>) -> RedisKeyed {
        RedisKeyed { settings, active: Arc::new(ActiveKeys::new()) }
    }

    /// The policy of every key.
    pub fn policy(&self) -> Policy {
        self.settings.policy
    }

    /// The limiter for `key`. Keeping it saves the look-up.
    #[inline]
    pub fn key(&self, key: &(impl StableKey + ?Sized)) -> RedisKey {
        let key = key.identity().shortened();
        RedisKey(self.with_active(&key, RedisLimiter::clone).unwrap_or_else(|| self.activate(&key)))
    }

    /// Lends a key's limiter, if this thread has used it lately.
    #[inline]
    pub(super) fn with_active<T>(
        &self,
        key: &Identity<'_>,
        look: impl FnOnce(&RedisLimiter) -> T,
    ) -> Option<T> {
        self.active.with_recent(key, look)
    }

    #[cold]
    fn activate(&self, key: &Identity<'_>) -> RedisLimiter {
        self.active.get_or_insert(key, || SharedState::new(self.settings.clone(), Some(key)))
    }
}

impl RedisKey {
    /// As [`RedisLimiter::try_acquire`], cancelling included, but the grant outlives this handle.
    #[inline]
    pub async fn try_acquire(&self, cost: u64) -> Result<RedisGrant<'static>, AcquireError> {
        self.0.try_acquire(cost).await.map(RedisGrant::into_owned)
    }
}

impl Deref for RedisKey {
    type Target = RedisLimiter;

    fn deref(&self) -> &RedisLimiter {
        &self.0
    }
}

impl fmt::Debug for RedisKeyed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisKeyed").field(&self.settings).finish()
    }
}
