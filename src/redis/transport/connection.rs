//! One connection to one server.

use std::sync::{Arc, Weak};

use redis::aio::{MultiplexedConnection, SendError};
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, ErrorKind, ProtocolVersion, RedisResult,
    ServerErrorKind, Value,
};

use crate::redis::error::{Cause, StoreError};

/// No limit has this key, since it has no braces.
const PROBE_KEY: &str = "ratesluice:probe";

pub(super) struct Connection {
    pipe: MultiplexedConnection,
    /// Dangles once the client's task has ended: the server closed the socket, or the runtime stopped.
    task: Weak<()>,
}

impl Connection {
    /// Connects, and checks that the server answers a write.
    pub async fn open(server: ConnectionInfo) -> Result<Connection, StoreError> {
        #[cfg(feature = "redis-tls")]
        if matches!(server.addr(), redis::ConnectionAddr::TcpTls { .. }) {
            // rustls panics if it cannot tell which provider to use. One that is installed stays.
            #[allow(
                deprecated,
                reason = "ring lacks post-quantum key exchange, but builds anywhere"
            )]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        let tcp = server.tcp_settings().clone().set_nodelay(true);
        // The client takes a push sender only under RESP3, and its task keeps that until it ends.
        let redis = server.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        // No ACL can allow `CLIENT SETINFO` on every server, since Redis 7.0 does not know it.
        let redis = redis.set_skip_set_lib_name();
        let kept = Arc::new(());
        let task = Arc::downgrade(&kept);
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_push_sender(move |_| {
                let _captured = &kept;
                Ok::<(), SendError>(())
            });
        let client = Client::open(server.set_tcp_settings(tcp).set_redis_settings(redis));
        let client = client.map_err(StoreError::redis)?;
        let pipe = client.get_multiplexed_async_connection_with_config(&config).await;
        let connection = Connection { pipe: pipe.map_err(StoreError::redis)?, task };

        // Any other error is an answer too: the key is another node's, or this is a sentinel.
        match connection.send(redis::cmd("UNLINK").arg(PROBE_KEY), false).await {
            Err(failure) if needs_new_connection(&failure) => Err(failure),
            _ => Ok(connection),
        }
    }

    pub fn is_open(&self) -> bool {
        self.task.strong_count() > 0
    }

    /// With `asking`, a cluster's node runs the command on a slot that it is still importing.
    pub async fn send(&self, command: &Cmd, asking: bool) -> Result<Value, StoreError> {
        let pipe = &mut self.pipe.clone();
        let reply: RedisResult<Value> = if asking {
            // In one pipeline, so that no other caller's command comes between the two.
            let mut both = redis::pipe();
            both.ignore_errors().cmd("ASKING").add_command(command.clone());
            both.query_async(pipe).await.map(|(_, reply): (Value, Value)| reply)
        } else {
            command.query_async(pipe).await
        };
        reply.and_then(Value::extract_error).map_err(StoreError::redis)
    }
}

/// Whether a failure is the connection's, and not just that of one call.
pub(super) fn needs_new_connection(failure: &StoreError) -> bool {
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
