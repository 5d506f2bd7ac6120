//! The connection: made on first use, replaced when it breaks, and never made to run a command
//! twice.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use redis::aio::{MultiplexedConnection, SendError};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, ErrorKind, IntoConnectionInfo,
    ProtocolVersion, PushInfo, PushKind, RedisResult, ServerErrorKind,
};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep, timeout_at};

use super::error::{Cause, StoreError};
use crate::policy::HORIZON;

const DEFAULT_TIMEOUT: Duration = Duration::from_millis(500);
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
/// Calls fail for up to this long after a server is back, so it is short.
const REDIAL_AFTER: Duration = Duration::from_millis(20);
/// Dialling a cluster connects to every node, those that are well too.
const REDIAL_CLUSTER_AFTER: Duration = Duration::from_millis(250);
const REROUTE_AFTER: Duration = Duration::from_millis(2);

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
#[derive(Clone)]
pub struct RedisStore {
    link: Arc<Link>,
    timeout: Duration,
}

struct Link {
    target: Target,
    connection: RwLock<Option<Arc<Connection>>>,
    /// Held for the length of a dial, so there is one at a time.
    last_dial: Arc<Mutex<Option<Dial>>>,
}

enum Target {
    Server(Box<Client>),
    Cluster(Box<ClusterClient>),
}

enum Connection {
    Server { pipe: MultiplexedConnection, closed: Arc<AtomicBool> },
    Cluster(ClusterConnection),
}

struct Dial {
    ended: Instant,
    failure: Option<StoreError>,
}

impl RedisStore {
    /// The server at `url`, such as `redis://user:password@host:6379/0`. Only a bad URL is an
    /// error.
    pub fn open(url: &str) -> Result<RedisStore, StoreError> {
        let client = address(url).and_then(Client::open);
        RedisStore::new(client.map(Box::new).map(Target::Server))
    }

    /// The cluster that the nodes at `urls` belong to. Only a bad URL, or none, is an error.
    pub fn cluster(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<RedisStore, StoreError> {
        let nodes: RedisResult<Vec<_>> =
            urls.into_iter().map(|url| address(url.as_ref())).collect();
        // The client's own retries would resend a command that may have run.
        let client = nodes.and_then(|nodes| ClusterClient::builder(nodes).retries(0).build());
        RedisStore::new(client.map(Box::new).map(Target::Cluster))
    }

    fn new(target: RedisResult<Target>) -> Result<RedisStore, StoreError> {
        let link = Link {
            target: target.map_err(StoreError::redis)?,
            connection: RwLock::default(),
            last_dial: Arc::default(),
        };
        Ok(RedisStore { link: Arc::new(link), timeout: DEFAULT_TIMEOUT })
    }

    /// How long a call may take, connecting included, in limiters made from now on. The default is
    /// 500 ms.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> RedisStore {
        RedisStore { timeout: timeout.min(HORIZON), ..self }
    }

    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    pub(super) async fn by<T>(
        &self,
        deadline: Instant,
        step: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let late = Err(StoreError(Cause::Timeout(self.timeout)));
        timeout_at(deadline, step).await.unwrap_or(late)
    }

    /// Runs a script. `command` makes its `EVALSHA`, or its `EVAL` if the server lacks it.
    pub(super) async fn eval(
        &self,
        deadline: Instant,
        command: impl Fn(bool) -> Cmd,
    ) -> Result<Vec<u8>, StoreError> {
        let connection = match self.link.usable() {
            Some(connection) => connection,
            None => self.by(deadline, Box::pin(self.link.connect())).await?,
        };
        let reply = self.by(deadline, connection.eval(command)).await;
        if reply.as_ref().is_err_and(blames_connection) {
            self.link.replace(&connection);
        }
        reply
    }
}

/// RESP3 is what makes the client report a connection that was closed while idle.
fn address(url: &str) -> RedisResult<ConnectionInfo> {
    let info = url.into_connection_info()?;
    let tcp = info.tcp_settings().clone().set_nodelay(true);
    let redis = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
    Ok(info.set_tcp_settings(tcp).set_redis_settings(redis))
}

fn blames_connection(failure: &StoreError) -> bool {
    match &failure.0 {
        Cause::Timeout(_) => true,
        // After a failover, the same address may lead to the new primary.
        Cause::Redis(error) => {
            error.is_io_error()
                || error.is_unrecoverable_error()
                || error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly)
        }
    }
}

impl Link {
    fn usable(&self) -> Option<Arc<Connection>> {
        let connection = self.connection.read().unwrap_or_else(PoisonError::into_inner).clone();
        connection.filter(|connection| match &**connection {
            Connection::Server { closed, .. } => !closed.load(Relaxed),
            Connection::Cluster(_) => true,
        })
    }

    async fn connect(self: &Arc<Self>) -> Result<Arc<Connection>, StoreError> {
        let last = self.last_dial.clone().lock_owned().await;
        if let Some(connection) = self.usable() {
            return Ok(connection);
        }
        if let Some(Dial { ended, failure: Some(failure) }) = &*last
            && ended.elapsed() < REDIAL_AFTER
        {
            return Err(failure.clone());
        }
        // In a task of its own, a dial outlives a timeout that is shorter than a handshake.
        let dialed = tokio::spawn(self.clone().dial(last)).await;
        dialed.map_err(|stopped| StoreError::redis(std::io::Error::from(stopped).into()))?
    }

    fn replace(self: &Arc<Self>, failed: &Connection) {
        match failed {
            Connection::Server { closed, .. } => closed.store(true, Relaxed),
            // The other nodes may be well, so the old connection serves until the new one is ready.
            Connection::Cluster(_) => {
                if let Ok(last) = self.last_dial.clone().try_lock_owned()
                    && last.as_ref().is_none_or(|dial| dial.ended.elapsed() >= REDIAL_CLUSTER_AFTER)
                {
                    tokio::spawn(self.clone().dial(last));
                }
            }
        }
    }

    async fn dial(
        self: Arc<Self>,
        mut last: OwnedMutexGuard<Option<Dial>>,
    ) -> Result<Arc<Connection>, StoreError> {
        let dialed = self.target.dial().await.map(Arc::new).map_err(StoreError::redis);
        if let Ok(connection) = &dialed {
            *self.connection.write().unwrap_or_else(PoisonError::into_inner) =
                Some(connection.clone());
        }
        *last = Some(Dial { ended: Instant::now(), failure: dialed.clone().err() });
        dialed
    }
}

impl Target {
    async fn dial(&self) -> RedisResult<Connection> {
        let client = match self {
            Target::Server(client) => client,
            Target::Cluster(client) => {
                return client.get_async_connection().await.map(Connection::Cluster);
            }
        };
        let closed = Arc::new(AtomicBool::new(false));
        let flag = closed.clone();
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(DIAL_TIMEOUT))
            .set_response_timeout(None)
            .set_push_sender(move |push: PushInfo| {
                flag.fetch_or(push.kind == PushKind::Disconnection, Relaxed);
                Ok::<(), SendError>(())
            });
        let pipe = client.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(Connection::Server { pipe, closed })
    }
}

impl Connection {
    /// Resends only after an error which says that the script did not run.
    async fn eval(&self, command: impl Fn(bool) -> Cmd) -> Result<Vec<u8>, StoreError> {
        use ServerErrorKind::{Ask, Moved, NoScript, TryAgain};
        let mut with_source = false;
        loop {
            let command = command(with_source);
            let reply = match self {
                Connection::Server { pipe, .. } => command.query_async(&mut pipe.clone()).await,
                Connection::Cluster(nodes) => command.query_async(&mut nodes.clone()).await,
            };
            match (reply.as_ref().map_err(redis::RedisError::kind), self) {
                (Err(ErrorKind::Server(NoScript)), _) if !with_source => with_source = true,
                (Err(ErrorKind::Server(Moved | Ask | TryAgain)), Connection::Cluster(_)) => {
                    sleep(REROUTE_AFTER).await;
                }
                _ => return reply.map_err(StoreError::redis),
            }
        }
    }
}

/// Leaves out the address, which may hold a password.
impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
