//! A limit for each key.

use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, PoisonError};

use crossbeam_utils::sync::ShardedLock;

use super::key::{Identity, StableKey};
use super::settings::LimitSettings;
use super::state::KeyState;
use super::{AcquireError, RedisGrant, RedisLimiter};
use crate::Policy;

pub(super) const FEWEST_TO_EVICT: usize = 1024;

/// A limit for each key, shared by every process that uses its name on one store.
///
/// A key takes memory in Redis only until its allowance is whole again, and in this process only
/// while it is in use. Clones share what is kept in process.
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
    pub(super) active: Arc<ShardedLock<ActiveKeys>>,
}

/// One key of a [`RedisKeyed`]. It has all the verbs of a [`RedisLimiter`].
#[derive(Clone, Debug)]
pub struct RedisKey(pub(super) RedisLimiter);

/// The keys in use. Callers of one key must get the same limiter, to share its leases and queue.
#[derive(Default)]
pub(super) struct ActiveKeys {
    pub limiters: HashMap<Identity<'static>, RedisLimiter>,
    evict_at: usize,
}

impl RedisKeyed {
    pub(super) fn new(settings: Arc<LimitSettings>) -> RedisKeyed {
        RedisKeyed { settings, active: Arc::default() }
    }

    /// The policy of every key.
    pub fn policy(&self) -> Policy {
        self.settings.policy
    }

    /// The limiter for `key`. Keeping it saves the look-up.
    #[inline]
    pub fn key(&self, key: &(impl StableKey + ?Sized)) -> RedisKey {
        let key = key.identity().shortened();
        RedisKey(self.with_active(&key, RedisLimiter::clone).unwrap_or_else(|| self.insert(key)))
    }

    /// Lends a key's limiter, so that threads on one key do not contend for its reference count.
    #[inline]
    pub(super) fn with_active<T>(
        &self,
        key: &Identity<'_>,
        look: impl FnOnce(&RedisLimiter) -> T,
    ) -> Option<T> {
        self.active.read().unwrap_or_else(PoisonError::into_inner).limiters.get(key).map(look)
    }

    fn insert(&self, key: Identity<'_>) -> RedisLimiter {
        let mut active = self.active.write().unwrap_or_else(PoisonError::into_inner);
        if active.limiters.len() >= active.evict_at {
            active.evict();
        }
        let make =
            |key: &Identity<'_>| RedisLimiter(KeyState::new(self.settings.clone(), Some(key)));
        active.limiters.entry(key.into_owned()).or_insert_with_key(make).clone()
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

impl ActiveKeys {
    /// Drops the keys that nobody holds and whose cache has expired. It runs only once the map has
    /// doubled, so the cost for each new key is constant.
    fn evict(&mut self) {
        self.limiters.retain(|_, RedisLimiter(key)| {
            let is_fresh = |tier| key.cache.read().is_fresh(tier);
            Arc::strong_count(key) > 1 || key.remote.settings.tier.as_ref().is_some_and(is_fresh)
        });
        self.evict_at = FEWEST_TO_EVICT.max(2 * self.limiters.len());
        self.limiters.shrink_to(self.evict_at);
    }
}

impl fmt::Debug for RedisKeyed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisKeyed").field(&self.settings).finish()
    }
}
