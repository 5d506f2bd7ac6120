//! A server or a cluster, from which limiters are made.

use std::time::Duration;

use redis::{Client, ConnectionInfo};

use super::transport::{Endpoint, Transport};
use super::{RedisBuilder, RedisQuotasBuilder, StoreError};
use crate::Policy;
use crate::policy::HORIZON;

/// A Redis or Valkey server, or a cluster of them. Clones share its connections.
///
/// It connects on first use and again whenever it must, so a server that is down at start-up is an
/// outage like any other. To learn of that sooner, [`ping`](RedisStore::ping) it.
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
    /// error. `rediss://` needs the `redis-tls` feature.
    pub fn open(url: &str) -> Result<RedisStore, StoreError> {
        client(url).map(RedisStore::from_client)
    }

    /// The cluster that the nodes at `urls` belong to. Only a bad URL, or none, is an error.
    ///
    /// Its other nodes are reached with the user and password of the first URL.
    pub fn cluster(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<RedisStore, StoreError> {
        RedisStore::from_cluster_clients(clients(urls)?)
    }

    /// The primary that the sentinels at `sentinel_urls` name, through every failover. Only a bad
    /// URL, or none, is an error.
    ///
    /// `primary_url` has its user, password and database. In place of a host it has the name by
    /// which the sentinels know it.
    ///
    /// ```
    /// let sentinels = ["redis://10.0.0.1:26379", "redis://10.0.0.2:26379"];
    /// let store = ratesluice::RedisStore::sentinel(sentinels, "redis://user:password@mymaster/0")?;
    /// # Ok::<(), ratesluice::redis::StoreError>(())
    /// ```
    pub fn sentinel(
        sentinel_urls: impl IntoIterator<Item = impl AsRef<str>>,
        primary_url: &str,
    ) -> Result<RedisStore, StoreError> {
        if !primary_url.contains("://") {
            return Err(StoreError::config(
                "give the primary as a URL, such as `redis://mymaster`",
            ));
        }
        RedisStore::from_sentinel_clients(clients(sentinel_urls)?, client(primary_url)?)
    }

    /// As [`open`](Self::open), with the settings of a client of the `redis` crate. That is the way
    /// to a private certificate authority or a client certificate: see its `Client::build_with_tls`.
    ///
    /// The store makes connections of its own, with RESP3 and `TCP_NODELAY`.
    ///
    /// ```
    /// let client = redis::Client::open(("127.0.0.1", 6379))?;
    /// let store = ratesluice::RedisStore::from_client(client);
    /// # Ok::<(), redis::RedisError>(())
    /// ```
    pub fn from_client(client: Client) -> RedisStore {
        RedisStore(Transport::new(Endpoint::server(settings(client))))
    }

    /// As [`cluster`](Self::cluster), with a [client](Self::from_client) in place of each URL.
    pub fn from_cluster_clients(
        nodes: impl IntoIterator<Item = Client>,
    ) -> Result<RedisStore, StoreError> {
        let nodes = nodes.into_iter().map(settings).collect();
        Ok(RedisStore(Transport::new(Endpoint::cluster(nodes)?)))
    }

    /// As [`sentinel`](Self::sentinel), with a [client](Self::from_client) in place of each URL.
    pub fn from_sentinel_clients(
        sentinels: impl IntoIterator<Item = Client>,
        primary: Client,
    ) -> Result<RedisStore, StoreError> {
        let sentinels = sentinels.into_iter().map(settings).collect();
        Ok(RedisStore(Transport::new(Endpoint::sentinel(sentinels, settings(primary))?)))
    }

    /// Checks that limiters would work now: each primary answers, takes writes, and lets this user
    /// run every command that they need. It changes nothing, so it is safe to cancel.
    ///
    /// ```no_run
    /// # async fn start() -> Result<(), ratesluice::redis::StoreError> {
    /// let store = ratesluice::RedisStore::open("redis://127.0.0.1/")?;
    /// store.ping().await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn ping(&self) -> Result<(), StoreError> {
        self.0.send_to_all(redis::cmd("EVAL").arg(include_str!("lua/ping.lua")).arg(0)).await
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

    /// Starts to build [quotas](super::RedisQuotas). All with this `name` on this store share their
    /// usage, which is apart from that of a limiter with the name.
    pub fn quotas(&self, name: impl Into<String>) -> RedisQuotasBuilder {
        RedisBuilder::new(self.0.clone(), name.into(), ())
    }
}

fn client(url: &str) -> Result<Client, StoreError> {
    Client::open(url).map_err(|error| {
        // The client's own message would name its features, not this crate's.
        if url.starts_with("rediss:") && !cfg!(feature = "redis-tls") {
            return StoreError::config("`rediss://` needs the `redis-tls` feature of ratesluice");
        }
        StoreError::redis(error)
    })
}

fn clients(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Client>, StoreError> {
    urls.into_iter().map(|url| client(url.as_ref())).collect()
}

fn settings(client: Client) -> ConnectionInfo {
    client.get_connection_info().clone()
}
