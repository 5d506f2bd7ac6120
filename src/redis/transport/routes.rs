//! Which node holds each slot, kept up to date by asking a cluster's nodes or the sentinels.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, ConnectionInfo};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::deadline::Deadline;
use super::endpoint::{Endpoint, LAST_SLOT, SlotRange};
use super::node::{DIAL_TIMEOUT, Node};
use super::outage_log::OutageLog;
use crate::redis::error::StoreError;
use crate::sync::{Mutex, lock};

/// The least time between two refreshes.
const REFRESH_PAUSE: Duration = Duration::from_millis(250);
/// If a server takes longer to answer, the next is asked as well.
const ASK_NEXT_AFTER: Duration = Duration::from_millis(100);

/// The primary of each run of slots, by its last slot, in order.
type Primaries = Arc<[(u16, Arc<Node>)]>;

pub(super) struct Routes {
    pub endpoint: Arc<Endpoint>,
    /// By address.
    nodes: Mutex<HashMap<String, Arc<Node>>>,
    /// `None` until the first refresh ends, and a failure only if none has ever succeeded.
    primaries: watch::Sender<Option<Result<Primaries, StoreError>>>,
    in_doubt: Notify,
    /// For the calls that fail before they have a node.
    outages: OutageLog,
}

impl Routes {
    pub fn new(endpoint: Arc<Endpoint>) -> Routes {
        let seeds = Vec::from_iter(endpoint.seeds.iter().map(|seed| seed.addr().to_string()));
        let (nodes, primaries, in_doubt) = Default::default();
        let outages = OutageLog::new(seeds.join(", "));
        let routes = Routes { endpoint, nodes, primaries, in_doubt, outages };
        if routes.endpoint.question().is_none() {
            routes
                .publish(&[SlotRange { last: LAST_SLOT, servers: routes.endpoint.seeds.clone() }]);
        }
        routes
    }

    pub async fn primaries(&self, deadline: Deadline) -> Result<Primaries, StoreError> {
        let mut changes = self.primaries.subscribe();
        let known = deadline.run(async { changes.wait_for(Option::is_some).await.ok()?.clone() });
        let known = known.await.and_then(|known| known.expect("the routes hold the sender"));
        self.outages.record(&known);
        known
    }

    /// A slot that no node holds goes to any, which then says so.
    pub async fn primary_of(&self, slot: u16, deadline: Deadline) -> Result<Arc<Node>, StoreError> {
        let primaries = self.primaries(deadline).await?;
        let at = primaries.partition_point(|&(last, _)| last < slot);
        Ok(primaries[at % primaries.len()].1.clone())
    }

    pub fn node(&self, server: &ConnectionInfo) -> Arc<Node> {
        let mut nodes = lock(&self.nodes);
        let new = || Arc::new(Node::new(server.clone()));
        nodes.entry(server.addr().to_string()).or_insert_with(new).clone()
    }

    pub fn refresh_soon(&self) {
        self.in_doubt.notify_one();
    }

    /// Refreshes the routes for as long as it is polled.
    pub async fn keep_fresh(self: Arc<Self>) {
        let Some((question, interval)) = self.endpoint.question() else {
            return std::future::pending().await;
        };
        let (mut servers, mut first) = (self.endpoint.seeds.clone(), 0);
        loop {
            let answer = self.ask_any(&question, &servers, first).await;
            match &answer {
                Ok((answered, ranges)) => {
                    let named = Vec::from_iter(ranges.iter().flat_map(|range| &range.servers));
                    self.publish(ranges);
                    self.drop_nodes_but([&named[..], &[&servers[*answered]]].concat());
                    first = *answered;
                    // The seeds may all be gone by the next time, or all the others.
                    servers.truncate(self.endpoint.seeds.len());
                    for server in named.into_iter().filter(|_| self.endpoint.is_cluster()) {
                        if servers.iter().all(|known| known.addr() != server.addr()) {
                            servers.push(server.clone());
                        }
                    }
                }
                Err(failure) => self.primaries.send_modify(|primaries| {
                    if !matches!(primaries, Some(Ok(_))) {
                        *primaries = Some(Err(failure.clone()));
                    }
                }),
            }
            sleep(REFRESH_PAUSE).await;
            // While calls fail, ask another server each time: the last one may be cut off from the rest.
            let in_doubt = timeout(interval - REFRESH_PAUSE, self.in_doubt.notified());
            first += usize::from(answer.is_ok() && in_doubt.await.is_ok());
        }
    }

    /// The first answer, and which of `servers` gave it. They are asked in turn, from `first`.
    async fn ask_any(
        self: &Arc<Self>,
        question: &Cmd,
        servers: &[ConnectionInfo],
        first: usize,
    ) -> Result<(usize, Vec<SlotRange>), StoreError> {
        let mut unasked = (first..first + servers.len()).map(|at| at % servers.len());
        let mut asked = JoinSet::new();
        loop {
            if let Some(at) = unasked.next() {
                let (node, question) = (self.node(&servers[at]), question.clone());
                let endpoint = self.endpoint.clone();
                asked.spawn(async move {
                    let answer = node.send(Deadline::after(DIAL_TIMEOUT), &question, false).await?;
                    Ok((at, endpoint.read_answer(answer, &node.server)?))
                });
            }
            if let Ok(Some(ended)) = timeout(ASK_NEXT_AFTER, asked.join_next()).await {
                let answer = ended.unwrap_or_else(|panic| Err(StoreError::stopped(panic)));
                if answer.is_ok() || asked.is_empty() && unasked.len() == 0 {
                    return answer;
                }
            }
        }
    }

    fn publish(&self, ranges: &[SlotRange]) {
        let primaries = ranges.iter().map(|range| (range.last, self.node(&range.servers[0])));
        let primaries: Primaries = primaries.collect();
        // A node that has lost its slots gets no more calls, so none would end its outage.
        let before = self.primaries.send_replace(Some(Ok(primaries.clone())));
        for (_, old) in before.iter().flatten().flat_map(|before| before.iter()) {
            if primaries.iter().all(|(_, node)| !Arc::ptr_eq(node, old)) {
                old.outages.end();
            }
        }
    }

    /// Closes the other nodes' connections, and stops dialling them.
    fn drop_nodes_but(&self, kept: Vec<&ConnectionInfo>) {
        let is_kept = |node: &Node| kept.iter().any(|kept| kept.addr() == node.server.addr());
        lock(&self.nodes).retain(|_, node| is_kept(node));
    }
}
