//! Finding out which address a request comes from.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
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
    /// Whom `peer` forwards for, if it is a trusted proxy and names someone; or else `peer` itself. If
    /// the address `is_key`, and that of what looks like a proxy, all of that proxy's clients share one
    /// allowance, which is said once.
    #[inline(always)]
    pub fn client(
        &self,
        peer: Option<PackedIp>,
        headers: &HeaderMap,
        is_key: bool,
    ) -> Option<PackedIp> {
        let is_trusted = match peer {
            Some(peer) => self.is_proxy(peer),
            None => self.trusts_unix,
        };
        if is_trusted && let Some(client) = self.read_header(headers) {
            return Some(client);
        }
        let peer = peer?;
        // Relaxed: the flag guards nothing else.
        if is_key && (is_trusted || peer.is_private()) && !self.has_warned.load(Relaxed) {
            self.warn_of_ignored_header(peer.to_ip(), is_trusted, headers);
        }
        Some(peer)
    }

    #[inline]
    pub fn network_of(&self, client: PackedIp) -> PackedIp {
        client.network(self.ipv6_prefix)
    }

    #[inline]
    fn is_proxy(&self, ip: PackedIp) -> bool {
        !self.proxies.is_empty() && self.proxies.iter().any(|proxy| proxy.contains(ip))
    }

    fn read_header(&self, headers: &HeaderMap) -> Option<PackedIp> {
        let (mut count, mut last_proxy) = (0, None);
        let client = self.header.visit(headers, |entry| {
            count += 1;
            match (self.hops, entry) {
                (Some(hops), _) if count < hops.get() => {}
                (None, Some(proxy)) if self.is_proxy(proxy) => last_proxy = entry,
                _ => return ControlFlow::Break(entry),
            }
            ControlFlow::Continue(())
        });
        // If all of them are trusted, the request began at the first.
        client.break_value().unwrap_or(last_proxy)
    }

    #[inline(never)]
    fn warn_of_ignored_header(&self, peer: IpAddr, is_trusted: bool, headers: &HeaderMap) {
        let believed = &self.header.name;
        let mut ignored =
            headers.keys().filter(|&name| is_forwarding_header(name) || name == believed);
        let Some(header) = ignored.next().filter(|_| !self.has_warned.swap(true, Relaxed)) else {
            return;
        };
        let fix = if !is_trusted {
            "if it is your proxy, name it in `trust_proxy`, or in `trust` under `[client]`"
        } else if headers.contains_key(believed) {
            "the header has no address where the client's should be; check the proxy and `hops`"
        } else {
            "to read that header, name it in `client_header`, or in `header` under `[client]`"
        };
        tracing::warn!(
            "ignoring `{header}` from {peer}, so all its clients share one limit: {fix}"
        );
    }
}

/// The peer of the connection, wherever the common servers record it.
#[inline(always)]
pub(super) fn peer(extensions: &Extensions) -> Option<PackedIp> {
    if let Some(ConnectInfo(peer)) = extensions.get::<ConnectInfo<SocketAddr>>() {
        return Some(peer.into());
    }
    other_peer(extensions).map(PackedIp::from)
}

fn other_peer(extensions: &Extensions) -> Option<&SocketAddr> {
    #[cfg(feature = "tonic")]
    if let Some(connection) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return connection.remote_addr.as_ref();
    }
    let mock = || extensions.get().map(|MockConnectInfo(peer)| peer);
    extensions.get::<SocketAddr>().or_else(mock)
}
