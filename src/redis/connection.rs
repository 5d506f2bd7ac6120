//! The connection to Redis. It is made on first use and replaced when it breaks. A command that
//! may have run is never sent again.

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

const DEFAULT_TIMEOUT: Duration = Duration::from_millis(500);
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause after a failed dial. It is short, as calls fail for this long once a server is back.
const REDIAL_AFTER: Duration = Duration::from_millis(20);
/// Longer, because dialling a cluster connects to every node, including the healthy ones.
const REDIAL_CLUSTER_AFTER: Duration = Duration::from_millis(250);
const REROUTE_AFTER: Duration = Duration::from_millis(2);

/// Runs scripts on one server or cluster, with a timeout. Clones share the connection.
#[derive(Clone)]
pub(super) struct Transport {
    connector: Arc<Connector>,
    pub timeout: Duration,
}

/// Keeps the current connection, and dials a new one when that fails.
struct Connector {
    endpoint: Endpoint,
    connection: RwLock<Option<Arc<Connection>>>,
    /// Locked throughout a dial, so that only one runs at a time.
    last_dial: Arc<Mutex<Option<Dial>>>,
}

enum Endpoint {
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

impl Transport {
    pub fn server(url: &str) -> RedisResult<Transport> {
        Ok(Transport::new(Endpoint::Server(Box::new(Client::open(parse_url(url)?)?))))
    }

    pub fn cluster(urls: impl Iterator<Item = impl AsRef<str>>) -> RedisResult<Transport> {
        let nodes = urls.map(|url| parse_url(url.as_ref())).collect::<RedisResult<Vec<_>>>()?;
        // The client's own retries would resend a command that may have run.
        let client = ClusterClient::builder(nodes).retries(0).build()?;
        Ok(Transport::new(Endpoint::Cluster(Box::new(client))))
    }

    fn new(endpoint: Endpoint) -> Transport {
        let connector =
            Connector { endpoint, connection: RwLock::default(), last_dial: Arc::default() };
        Transport { connector: Arc::new(connector), timeout: DEFAULT_TIMEOUT }
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    pub async fn timeout_at<T>(
        &self,
        deadline: Instant,
        step: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let late = Err(StoreError(Cause::Timeout(self.timeout)));
        timeout_at(deadline, step).await.unwrap_or(late)
    }

    /// Runs a script. `command(false)` is its `EVALSHA`, and `command(true)` its `EVAL`.
    pub async fn eval(
        &self,
        deadline: Instant,
        command: impl Fn(bool) -> Cmd,
    ) -> Result<Vec<u8>, StoreError> {
        let connection = match self.connector.usable() {
            Some(connection) => connection,
            None => self.timeout_at(deadline, Box::pin(self.connector.connect())).await?,
        };
        let reply = self.timeout_at(deadline, connection.eval(command)).await;
        if reply.as_ref().is_err_and(needs_new_connection) {
            self.connector.replace(&connection);
        }
        reply
    }
}

/// Asks for RESP3, without which the client does not report a connection that closed while idle.
fn parse_url(url: &str) -> RedisResult<ConnectionInfo> {
    let info = url.into_connection_info()?;
    let tcp = info.tcp_settings().clone().set_nodelay(true);
    let redis = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
    Ok(info.set_tcp_settings(tcp).set_redis_settings(redis))
}

fn needs_new_connection(failure: &StoreError) -> bool {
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

impl Connector {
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
        // Spawned, so that the dial finishes even if the timeout is shorter than a handshake.
        let dialed = tokio::spawn(self.clone().dial(last)).await;
        dialed.map_err(|stopped| StoreError::redis(std::io::Error::from(stopped).into()))?
    }

    fn replace(self: &Arc<Self>, failed: &Connection) {
        match failed {
            Connection::Server { closed, .. } => closed.store(true, Relaxed),
            // The other nodes may be fine, so the old connection serves until the new one is ready.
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
        let dialed = self.endpoint.dial().await.map(Arc::new).map_err(StoreError::redis);
        if let Ok(connection) = &dialed {
            *self.connection.write().unwrap_or_else(PoisonError::into_inner) =
                Some(connection.clone());
        }
        *last = Some(Dial { ended: Instant::now(), failure: dialed.clone().err() });
        dialed
    }
}

impl Endpoint {
    async fn dial(&self) -> RedisResult<Connection> {
        let client = match self {
            Endpoint::Server(client) => client,
            Endpoint::Cluster(client) => {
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
impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
