//! A store's way to its servers, from any runtime.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use redis::{Cmd, Value};
use tokio::runtime::{Handle, Id};
use tokio::task::JoinSet;

use super::deadline::Deadline;
use super::endpoint::Endpoint;
use super::router;
use super::routes::Routes;
use crate::redis::error::StoreError;
use crate::redis::script::CallForm;
use crate::sync::{Mutex, lock};

const DEFAULT_TIMEOUT: Duration = Duration::from_millis(500);

/// Runs scripts on one server or cluster, with a timeout. Clones share the connections.
#[derive(Clone)]
pub(in crate::redis) struct Transport {
    pub endpoint: Arc<Endpoint>,
    /// A connection works only while its runtime does, so each runtime has its own.
    by_runtime: Arc<Mutex<Vec<RuntimeRoutes>>>,
    pub timeout: Duration,
}

struct RuntimeRoutes {
    runtime: Id,
    routes: Weak<Routes>,
    /// The task that owns the routes. It ends with the runtime or with the store.
    _owner: JoinSet<()>,
}

impl Transport {
    pub fn new(endpoint: Endpoint) -> Transport {
        Transport {
            endpoint: endpoint.into(),
            by_runtime: Arc::default(),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    pub fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout)
    }

    pub async fn eval(
        &self,
        deadline: Deadline,
        slot: u16,
        command: impl Fn(CallForm) -> Cmd,
    ) -> Result<Value, StoreError> {
        router::eval(&self.routes(), deadline, slot, command).await
    }

    /// Sends `command` to every primary, and gives the first failure.
    pub async fn send_to_all(&self, command: &Cmd) -> Result<(), StoreError> {
        let routes = self.routes();
        let mut primaries = routes.primaries(self.deadline()).await?.to_vec();
        primaries.sort_by_key(|(_, node)| Arc::as_ptr(node));
        primaries.dedup_by_key(|(_, node)| Arc::as_ptr(node));
        for (_, node) in primaries {
            let reply = node.send(self.deadline(), command, false).await;
            reply.inspect_err(|_| routes.refresh_soon())?;
        }
        Ok(())
    }

    fn routes(&self) -> Arc<Routes> {
        let runtime = Handle::current().id();
        let mut all = lock(&self.by_runtime);
        let mut own = all.iter().filter(|other| other.runtime == runtime);
        own.find_map(|own| own.routes.upgrade()).unwrap_or_else(|| {
            let (routes, mut owner) =
                (Arc::new(Routes::new(self.endpoint.clone())), JoinSet::new());
            owner.spawn(routes.clone().keep_fresh());
            all.retain(|other| other.routes.strong_count() > 0);
            all.push(RuntimeRoutes { runtime, routes: Arc::downgrade(&routes), _owner: owner });
            routes
        })
    }
}

/// Leaves out the addresses, which may hold a password.
impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
