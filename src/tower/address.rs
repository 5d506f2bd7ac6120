//! Finding out which address a request comes from.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::ConnectInfo;
use http::{Extensions, HeaderMap, HeaderName};
use ipnet::{IpNet, Ipv4Net};

static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

type FindPeer = dyn Fn(&Extensions) -> Option<IpAddr> + Send + Sync;

/// Where the peer's address is found, whose word is taken, and how much of it names a client.
#[derive(Clone)]
pub(super) struct Addressing {
    pub find_peer: Option<Arc<FindPeer>>,
    proxies: Vec<IpNet>,
    ipv6_mask: u128,
}

impl Addressing {
    pub fn new() -> Addressing {
        Addressing { find_peer: None, proxies: Vec::new(), ipv6_mask: mask(64) }
    }

    pub fn trust(&mut self, network: IpNet) {
        // Addresses are compared in their IPv4 form, so a network of mapped ones must be too.
        let unmapped = match (network.addr().to_canonical(), network) {
            (IpAddr::V4(address), IpNet::V6(mapped)) if mapped.prefix_len() >= 96 => {
                Ipv4Net::new_assert(address, mapped.prefix_len() - 96).into()
            }
            _ => network,
        };
        self.proxies.push(unmapped);
    }

    pub fn set_ipv6_prefix(&mut self, bits: u8) {
        assert!(bits <= 128, "an IPv6 prefix has at most 128 bits, not {bits}");
        self.ipv6_mask = mask(bits);
    }

    #[inline]
    pub fn client(&self, extensions: &Extensions, headers: &HeaderMap) -> Option<IpAddr> {
        let peer = match &self.find_peer {
            Some(find_peer) => find_peer(extensions),
            None => peer(extensions),
        };
        let peer = peer?.to_canonical();
        if self.is_proxy(peer) {
            return Some(self.forwarded_client(headers).unwrap_or(peer));
        }
        Some(peer)
    }

    /// The addresses that count as one client: an IPv6 host can pick any within its prefix.
    #[inline]
    pub fn network_of(&self, client: IpAddr) -> IpAddr {
        match client {
            IpAddr::V4(_) => client,
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & self.ipv6_mask).into(),
        }
    }

    #[inline]
    fn is_proxy(&self, address: IpAddr) -> bool {
        self.proxies.iter().any(|proxy| proxy.contains(&address))
    }

    /// Each proxy appends its own peer, so an entry is only as good as the one to its right.
    /// Splitting bytes, not text, keeps a client's garbage on the left from spoiling the line.
    fn forwarded_client(&self, headers: &HeaderMap) -> Option<IpAddr> {
        let lines = headers.get_all(&X_FORWARDED_FOR).iter().rev();
        let mut client = None;
        for entry in lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')) {
            let hop = parse_hop(entry)?;
            client = Some(hop);
            if !self.is_proxy(hop) {
                break;
            }
        }
        client
    }
}

fn mask(prefix_bits: u8) -> u128 {
    !u128::MAX.unbounded_shr(prefix_bits.into())
}

#[inline]
fn peer(extensions: &Extensions) -> Option<IpAddr> {
    if let Some(ConnectInfo(peer)) = extensions.get::<ConnectInfo<SocketAddr>>() {
        return Some(peer.ip());
    }
    #[cfg(feature = "tonic")]
    if let Some(connection) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return connection.remote_addr().map(|peer| peer.ip());
    }
    extensions.get::<SocketAddr>().map(SocketAddr::ip)
}

/// Reads `192.0.2.1` or `2001:db8::1`, with or without a port, brackets or a zone.
fn parse_hop(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry.trim_ascii()).ok()?;
    let host = match (entry.strip_prefix('['), entry.split_once(':')) {
        (Some(bracketed), _) => bracketed.split_once(']')?.0,
        (None, Some((ipv4, port))) if port.parse::<u16>().is_ok() => ipv4,
        _ => entry,
    };
    let address = host.split_once('%').map_or(host, |(address, _zone)| address);
    Some(address.parse::<IpAddr>().ok()?.to_canonical())
}
