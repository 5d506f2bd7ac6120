//! One server: its connection, and a circuit breaker.
//!
//! A connection that fails is replaced, and calls wait for the new one. If a dial fails, or several
//! calls in a row do, the server counts as down. Calls then fail at once, until a dial succeeds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use redis::{Cmd, ConnectionInfo, Value};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::connection::{Connection, needs_new_connection};
use super::deadline::Deadline;
use super::outage_log::OutageLog;
use crate::redis::error::StoreError;

const FAILURES_UNTIL_DOWN: u32 = 3;
pub(super) const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
/// A dial that takes longer gets another beside it, so that a lost one does not delay recovery.
const DIAL_AGAIN_AFTER: Duration = Duration::from_millis(500);

pub(super) struct Node {
    pub server: ConnectionInfo,
    pub outages: OutageLog,
    link: watch::Sender<Link>,
    /// Since the last reply. It orders nothing.
    failures: AtomicU32,
    /// Stops when the node is dropped.
    _dialer: JoinSet<()>,
}

enum Link {
    /// No call has needed a connection yet.
    Unused,
    Dialing,
    Up(Arc<Connection>),
    Down(StoreError),
}

/// Spaces out the dials to one server, whether they fail or the connections that they make do.
struct Backoff {
    last_dial: Instant,
    pause: Duration,
}

impl Node {
    pub fn new(server: ConnectionInfo) -> Node {
        let (link, mut dialer) = (watch::Sender::new(Link::Unused), JoinSet::new());
        dialer.spawn(dial_when_needed(server.clone(), link.clone()));
        let outages = OutageLog::new(server.addr().to_string());
        Node { server, outages, link, failures: AtomicU32::new(0), _dialer: dialer }
    }

    /// Sends `command` once. `asking` is that of [`Connection::send`].
    pub async fn send(
        &self,
        deadline: Deadline,
        command: &Cmd,
        asking: bool,
    ) -> Result<Value, StoreError> {
        // A call that came with little time left says nothing about this server by running out.
        let came_late = deadline.is_half_spent();
        let mut used = None;
        let reply = deadline
            .run(async { used.insert(self.connection().await?).send(command, asking).await });
        let reply = reply.await.unwrap_or_else(Err);
        match &reply {
            Err(failure) if failure.is_timeout() && came_late => {}
            Err(failure) if needs_new_connection(failure) => self.record_failure(used, failure),
            _ if used.is_some() => self.failures.store(0, Relaxed),
            _ => {}
        }
        reply
    }

    async fn connection(&self) -> Result<Arc<Connection>, StoreError> {
        let mut link = self.link.subscribe();
        loop {
            match &*link.borrow_and_update() {
                Link::Up(connection) if connection.is_open() => return Ok(connection.clone()),
                Link::Down(failure) => return Err(failure.clone()),
                _ => {}
            }
            self.link.send_if_modified(Link::dial_if_closed);
            link.changed().await.expect("the node holds the sender");
        }
    }

    fn record_failure(&self, used: Option<Arc<Connection>>, failure: &StoreError) {
        self.link.send_if_modified(|link| {
            let is_news = match link {
                Link::Up(current) => used.is_some_and(|used| Arc::ptr_eq(&used, current)),
                Link::Down(_) => false,
                Link::Unused | Link::Dialing => true,
            };
            if is_news {
                let is_down = self.failures.fetch_add(1, Relaxed) >= FAILURES_UNTIL_DOWN - 1;
                *link = if is_down { Link::Down(failure.clone()) } else { Link::Dialing };
            }
            is_news
        });
    }
}

impl Link {
    fn dial_if_closed(&mut self) -> bool {
        let is_closed = match self {
            Link::Unused => true,
            Link::Up(connection) => !connection.is_open(),
            Link::Dialing | Link::Down(_) => false,
        };
        if is_closed {
            *self = Link::Dialing;
        }
        is_closed
    }
}

async fn dial_when_needed(server: ConnectionInfo, link: watch::Sender<Link>) {
    let mut backoff = Backoff { last_dial: Instant::now(), pause: Duration::ZERO };
    let mut changes = link.subscribe();
    while changes.wait_for(|link| matches!(link, Link::Dialing | Link::Down(_))).await.is_ok() {
        let mut dials = JoinSet::new();
        let connection = loop {
            sleep_until(backoff.next_dial()).await;
            dials.spawn(Deadline::after(DIAL_TIMEOUT).run(Connection::open(server.clone())));
            let Ok(Some(ended)) = timeout(DIAL_AGAIN_AFTER, dials.join_next()).await else {
                continue;
            };
            match ended.unwrap_or_else(|panic| Err(StoreError::stopped(panic))) {
                Ok(Ok(connection)) => break connection,
                Ok(Err(failure)) | Err(failure) => drop(link.send_replace(Link::Down(failure))),
            }
        };
        link.send_replace(Link::Up(Arc::new(connection)));
    }
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_millis(20);
    /// Short, because calls fail for this long after a server is back.
    const LONGEST: Duration = Duration::from_millis(250);
    const FORGET_AFTER: Duration = Duration::from_secs(1);

    fn next_dial(&mut self) -> Instant {
        let now = Instant::now();
        if now >= self.last_dial + Backoff::FORGET_AFTER {
            self.pause = Duration::ZERO;
        }
        self.last_dial = now.max(self.last_dial + self.pause);
        self.pause = (2 * self.pause).clamp(Backoff::SHORTEST, Backoff::LONGEST);
        self.last_dial
    }
}
