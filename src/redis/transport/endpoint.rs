//! What a store was told to connect to, and how to ask it where its primaries are.

use std::time::Duration;

use redis::{Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, Value};

use crate::redis::error::StoreError;

pub(super) const LAST_SLOT: u16 = 16_383;

/// A host and a port.
pub(super) type HostPort = (String, u16);

pub(in crate::redis) struct Endpoint {
    pub(super) topology: Topology,
    /// The servers that can be asked at the start. There is at least one.
    pub(super) seeds: Vec<ConnectionInfo>,
    /// The user, password, database and TLS settings for the servers that they name.
    template: ConnectionInfo,
}

#[derive(PartialEq)]
pub(super) enum Topology {
    Server,
    /// With the name by which the sentinels know the primary.
    Sentinel(String),
    Cluster,
}

/// The servers that hold a run of slots.
pub(super) struct SlotRange {
    pub last: u16,
    /// The primary, then its replicas.
    pub servers: Vec<ConnectionInfo>,
}

impl Endpoint {
    pub fn server(server: ConnectionInfo) -> Endpoint {
        Endpoint { topology: Topology::Server, seeds: vec![server.clone()], template: server }
    }

    pub fn cluster(seeds: Vec<ConnectionInfo>) -> Result<Endpoint, StoreError> {
        let first = seeds.first().ok_or_else(|| StoreError::config("no cluster node was given"))?;
        if seeds.iter().any(|seed| host(seed).is_none()) {
            return Err(StoreError::config("a cluster's nodes need a host, not a Unix socket"));
        }
        Ok(Endpoint { topology: Topology::Cluster, template: first.clone(), seeds })
    }

    pub fn sentinel(
        seeds: Vec<ConnectionInfo>,
        primary: ConnectionInfo,
    ) -> Result<Endpoint, StoreError> {
        if seeds.is_empty() {
            return Err(StoreError::config("no sentinel was given"));
        }
        let no_name = || StoreError::config("the primary needs its name as a host, not a socket");
        let name = host(&primary).ok_or_else(no_name)?.into();
        Ok(Endpoint { topology: Topology::Sentinel(name), seeds, template: primary })
    }

    pub fn is_cluster(&self) -> bool {
        self.topology == Topology::Cluster
    }

    /// The command that asks for the primaries, and how often to send it while no call fails.
    pub(super) fn question(&self) -> Option<(Cmd, Duration)> {
        let mut command = Cmd::new();
        let interval = match &self.topology {
            Topology::Server => return None,
            // Often, because the old primary takes writes for seconds after a planned failover.
            Topology::Sentinel(name) => {
                command.arg(("SENTINEL", "get-master-addr-by-name", name));
                Duration::from_millis(500)
            }
            Topology::Cluster => {
                command.arg(("CLUSTER", "SLOTS"));
                Duration::from_secs(5)
            }
        };
        Some((command, interval))
    }

    /// Reads what `from` said to the [question](Self::question). The ranges are in order, and
    /// there is at least one.
    pub(super) fn read_answer(
        &self,
        answer: Value,
        from: &ConnectionInfo,
    ) -> Result<Vec<SlotRange>, StoreError> {
        let server = |words: &Value| {
            let [host, port, ..] = words.as_sequence()? else { return None };
            let host = Option::<String>::from_redis_value_ref(host).ok()?.unwrap_or_default();
            Some(self.server_at((host, u16::from_redis_value_ref(port).ok()?), from))
        };
        if let Topology::Sentinel(name) = &self.topology {
            let unknown = || StoreError::config(format!("the sentinels know no primary `{name}`"));
            let servers = vec![server(&answer).ok_or_else(unknown)?];
            return Ok(vec![SlotRange { last: LAST_SLOT, servers }]);
        }
        let range = |words: &Value| {
            let [_, last, servers @ ..] = words.as_sequence()? else { return None };
            let servers = servers.iter().map(server).collect::<Option<Vec<_>>>()?;
            let last = u16::from_redis_value_ref(last).ok()?;
            (!servers.is_empty()).then_some(SlotRange { last, servers })
        };
        let mut ranges =
            Vec::from_iter(answer.as_sequence().into_iter().flatten().filter_map(range));
        if ranges.is_empty() {
            return Err(StoreError::config("no node of the cluster has any slots"));
        }
        ranges.sort_by_key(|range| range.last);
        Ok(ranges)
    }

    /// The settings for a server that `named_by` has named. An empty host stands for its own.
    pub(super) fn server_at(
        &self,
        (mut new_host, new_port): HostPort,
        named_by: &ConnectionInfo,
    ) -> ConnectionInfo {
        if new_host.is_empty() {
            new_host = host(named_by).unwrap_or_default().into();
        }
        let mut address = self.template.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            (*host, *port) = (new_host, new_port);
        }
        self.template.clone().set_addr(address)
    }
}

fn host(server: &ConnectionInfo) -> Option<&str> {
    match server.addr() {
        ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. } => Some(host),
        _ => None,
    }
}
