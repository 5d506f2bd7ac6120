//! A limit for each key.

use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, PoisonError};

use crossbeam_utils::sync::ShardedLock;

use super::builder::Limit;
use super::key::{Identity, StableKey};
use super::limiter::RedisLimiter;
use super::{AcquireError, RedisGrant};
use crate::Policy;

const FEWEST_TO_SWEEP: usize = 1024;

/// A limit for each key, shared by all who use its name on one store. Clones share the local state.
///
/// A key takes room in Redis only while it owes, and in this process only while it is in use.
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
    pub(super) limit: Arc<Limit>,
    known: Arc<ShardedLock<Known>>,
}

/// One key of a [`RedisKeyed`]. It has all the verbs of a [`RedisLimiter`].
#[derive(Clone, Debug)]
pub struct RedisKey(RedisLimiter);

/// Callers of one key must meet, to share its leases and its line of waiters.
#[derive(Default)]
struct Known {
    limiters: HashMap<Identity<'static>, RedisLimiter>,
    sweep_at: usize,
}

impl RedisKeyed {
    pub(super) fn new(limit: Arc<Limit>) -> RedisKeyed {
        RedisKeyed { limit, known: Arc::default() }
    }

    /// The policy of every key.
    pub fn policy(&self) -> Policy {
        self.limit.policy
    }

    /// The limiter for `key`. Keeping it saves the look-up.
    #[inline]
    pub fn key(&self, key: &(impl StableKey + ?Sized)) -> RedisKey {
        let key = key.identity().shortened();
        RedisKey(self.if_known(&key, RedisLimiter::clone).unwrap_or_else(|| self.introduce(key)))
    }

    /// Lends a key's limiter, so that threads on one key do not contend for its reference count.
    #[inline]
    pub(super) fn if_known<T>(
        &self,
        key: &Identity<'_>,
        look: impl FnOnce(&RedisLimiter) -> T,
    ) -> Option<T> {
        self.known.read().unwrap_or_else(PoisonError::into_inner).limiters.get(key).map(look)
    }

    fn introduce(&self, key: Identity<'_>) -> RedisLimiter {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if known.limiters.len() >= known.sweep_at {
            known.sweep();
        }
        let make = |key: &Identity<'_>| RedisLimiter::new(self.limit.clone(), Some(key));
        known.limiters.entry(key.into_owned()).or_insert_with_key(make).clone()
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

impl Known {
    /// Sweeping only after the map has doubled makes the cost per new key constant.
    fn sweep(&mut self) {
        self.limiters.retain(|_, limiter| limiter.is_in_use());
        self.sweep_at = FEWEST_TO_SWEEP.max(2 * self.limiters.len());
        self.limiters.shrink_to(self.sweep_at);
    }
}

impl fmt::Debug for RedisKeyed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.limit.describe(f.debug_struct("RedisKeyed"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redis::RedisStore;

    #[test]
    fn keys_that_nobody_holds_are_forgotten() {
        let store = RedisStore::open("redis://127.0.0.1:1/").unwrap();
        let keyed = store.limiter("users", "1/s".parse().unwrap()).build_keyed().unwrap();
        let held = keyed.key("held");
        for key in 0..10 * FEWEST_TO_SWEEP {
            keyed.key(&key);
        }
        assert!(keyed.known.read().unwrap().limiters.len() <= FEWEST_TO_SWEEP);
        assert!(Arc::ptr_eq(&held.0.0, &keyed.key("held").0.0));
    }
}
