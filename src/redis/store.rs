//! A server or a cluster, from which limiters are made.

use std::time::Duration;

use super::connection::Transport;
use super::{RedisBuilder, StoreError};
use crate::Policy;
use crate::policy::HORIZON;

/// A Redis or Valkey server, or a cluster of them. Clones share one connection.
///
/// It connects on first use and again whenever it must, so a server that is down at start-up is an
/// outage like any other.
///
/// ```
/// use std::time::Duration;
/// use ratesluice::redis::RedisStore;
///
/// let store = RedisStore::open("redis://127.0.0.1/")?.timeout(Duration::from_millis(50));
/// let logins = store.limiter("logins", "5/min".parse()?).build_keyed()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct RedisStore(Transport);

impl RedisStore {
    /// The server at `url`, such as `redis://user:password@host:6379/0`. Only a bad URL is an
    /// error.
    pub fn open(url: &str) -> Result<RedisStore, StoreError> {
        Transport::server(url).map(RedisStore).map_err(StoreError::redis)
    }

    /// The cluster that the nodes at `urls` belong to. Only a bad URL, or none, is an error.
    pub fn cluster(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<RedisStore, StoreError> {
        Transport::cluster(urls.into_iter()).map(RedisStore).map_err(StoreError::redis)
    }

    /// How long a call may take, connecting included, in limiters made from now on. The default is
    /// 500 ms.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> RedisStore {
        self.0.timeout = timeout.min(HORIZON);
        self
    }

    /// Starts to build a limiter. All limiters with this `name` on this store share one limit.
    ///
    /// Their policies may differ, as in a rolling deploy: what one has used counts against the
    /// others.
    pub fn limiter(&self, name: impl Into<String>, policy: Policy) -> RedisBuilder {
        RedisBuilder::new(self.0.clone(), name.into(), policy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redis::keyed::FEWEST_TO_EVICT;

    #[test]
    fn keys_that_nobody_holds_are_forgotten() {
        let store = RedisStore::open("redis://127.0.0.1:1/").unwrap();
        let keyed = store.limiter("users", "1/s".parse().unwrap()).build_keyed().unwrap();
        let held = keyed.key("held");
        for key in 0..10 * FEWEST_TO_EVICT {
            keyed.key(&key);
        }
        assert!(keyed.active.read().unwrap().limiters.len() <= FEWEST_TO_EVICT);
        assert!(std::sync::Arc::ptr_eq(&held.0.0, &keyed.key("held").0.0));
    }
}
