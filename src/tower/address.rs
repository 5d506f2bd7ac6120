//! Finding out which address a request comes from.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, atomic::AtomicBool};

use axum::extract::ConnectInfo;
use axum::extract::connect_info::MockConnectInfo;
use http::{Extensions, HeaderMap};

use super::forwarding::{ClientHeader, is_forwarding_header};
use super::ip::{Network, PackedIp};

/// Which proxies are believed, and how much of an address tells one client from another.
#[derive(Clone)]
pub(super) struct AddressResolver {
    pub proxies: Vec<Network>,
    /// A peer on a Unix socket is known by its having no address.
    pub trusts_unix: bool,
    pub header: ClientHeader,
    pub hops: Option<NonZeroUsize>,
    pub ipv6_prefix: u8,
    has_warned: Arc<AtomicBool>,
}

impl Default for AddressResolver {
    fn default() -> AddressResolver {
        AddressResolver {
            proxies: Vec::new(),
            trusts_unix: false,
            header: ClientHeader::default(),
            hops: None,
            ipv6_prefix: 64,
            has_warned: Arc::default(),
        }
    }
}

impl AddressResolver {
    /// The client that `peer` forwards for, if it is a trusted proxy and names one.
    #[inline]
    pub fn forwarded(&self, peer: Option<PackedIp>, headers: &HeaderMap) -> Option<PackedIp> {
        self.is_trusted(peer).then(|| self.read_header(headers))?
    }

    #[inline]
    pub fn network_of(&self, client: PackedIp) -> PackedIp {
        client.network(self.ipv6_prefix)
    }

    #[inline]
    fn is_trusted(&self, peer: Option<PackedIp>) -> bool {
        peer.map_or(self.trusts_unix, |ip| self.proxies.iter().any(|proxy| proxy.contains(ip)))
    }

    fn read_header(&self, headers: &HeaderMap) -> Option<PackedIp> {
        let mut entries = self.header.entries(headers);
        if let Some(hops) = self.hops {
            return entries.nth(hops.get() - 1)?;
        }
        let mut client = None;
        for entry in entries {
            client = Some(entry?);
            if !self.is_trusted(client) {
                break;
            }
        }
        client
    }

    /// For a request that is counted under its `peer`. If that looks like a proxy, all its clients
    /// share one allowance, which is said once.
    #[inline]
    pub fn warn_of_proxy(&self, peer: PackedIp, headers: &HeaderMap) {
        // Relaxed: the flag guards nothing else.
        if (peer.is_private() || self.is_trusted(Some(peer))) && !self.has_warned.load(Relaxed) {
            self.warn_of_ignored_header(peer, headers);
        }
    }

    #[inline(never)]
    fn warn_of_ignored_header(&self, peer: PackedIp, headers: &HeaderMap) {
        let believed = &self.header.name;
        let mut ignored =
            headers.keys().filter(|&name| is_forwarding_header(name) || name == believed);
        let Some(header) = ignored.next().filter(|_| !self.has_warned.swap(true, Relaxed)) else {
            return;
        };
        let fix = if !self.is_trusted(Some(peer)) {
            "if it is your proxy, name it in `trust_proxy`, or in `trust` under `[client]`"
        } else if headers.contains_key(believed) {
            "the header has no address where the client's should be; check the proxy and `hops`"
        } else {
            "to read that header, name it in `client_header`, or in `header` under `[client]`"
        };
        let peer = peer.to_ip();
        tracing::warn!(
            "ignoring `{header}` from {peer}, so all its clients share one limit: {fix}"
        );
    }
}

/// The peer of the connection, wherever the common servers record it.
#[inline]
pub(super) fn peer(extensions: &Extensions) -> Option<PackedIp> {
    if let Some(ConnectInfo(peer)) = extensions.get::<ConnectInfo<SocketAddr>>() {
        return Some(peer.into());
    }
    #[cfg(feature = "tonic")]
    if let Some(connection) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return connection.remote_addr.as_ref().map(PackedIp::from);
    }
    let mock = || extensions.get().map(|MockConnectInfo(peer)| peer);
    extensions.get::<SocketAddr>().or_else(mock).map(PackedIp::from)
}
