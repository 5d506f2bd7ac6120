//! Finding out which address a request comes from.

use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::ConnectInfo;
use http::{Extensions, HeaderMap, HeaderName};
use ipnet::IpNet;

static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const MAPPED_IPV4: u128 = 0xffff << 32;

type PeerFn = dyn Fn(&Extensions) -> Option<IpAddr> + Send + Sync;

/// An IP address as one number, with IPv4 mapped into IPv6, so that both forms of it are equal. It
/// fits in registers, whereas copying the unaligned `IpAddr` costs a fifth of a decision.
#[derive(Clone, Copy)]
pub(super) struct PackedIp(u128);

impl From<IpAddr> for PackedIp {
    #[inline]
    fn from(address: IpAddr) -> PackedIp {
        match address {
            IpAddr::V4(address) => PackedIp(MAPPED_IPV4 | u128::from(address.to_bits())),
            IpAddr::V6(address) => PackedIp(address.to_bits()),
        }
    }
}

impl From<&SocketAddr> for PackedIp {
    #[inline]
    fn from(address: &SocketAddr) -> PackedIp {
        match address {
            SocketAddr::V4(address) => IpAddr::V4(*address.ip()).into(),
            SocketAddr::V6(address) => IpAddr::V6(*address.ip()).into(),
        }
    }
}

impl PackedIp {
    #[inline]
    pub fn is_ipv4(self) -> bool {
        self.0 & mask(96) == MAPPED_IPV4
    }

    #[inline]
    pub fn to_ip(self) -> IpAddr {
        if self.is_ipv4() {
            Ipv4Addr::from_bits(self.0 as u32).into()
        } else {
            Ipv6Addr::from_bits(self.0).into()
        }
    }
}

impl Hash for PackedIp {
    /// Hashes as its `IpAddr` does. With a call for each family, the compiler knows the length.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.to_ip() {
            IpAddr::V4(address) => IpAddr::V4(address).hash(state),
            IpAddr::V6(address) => IpAddr::V6(address).hash(state),
        }
    }
}

#[derive(Clone, Copy)]
struct Network {
    first: PackedIp,
    mask: u128,
}

/// Finds a request's client: the peer of the connection, or whom a trusted proxy forwards for.
#[derive(Clone)]
pub(super) struct AddressResolver {
    pub find_peer: Option<Arc<PeerFn>>,
    proxies: Vec<Network>,
    ipv6_mask: u128,
}

impl AddressResolver {
    pub fn new() -> AddressResolver {
        AddressResolver { find_peer: None, proxies: Vec::new(), ipv6_mask: mask(64) }
    }

    pub fn trust(&mut self, network: IpNet) {
        let host_bits = network.max_prefix_len() - network.prefix_len();
        self.proxies.push(Network { first: network.network().into(), mask: mask(128 - host_bits) });
    }

    pub fn set_ipv6_prefix(&mut self, bits: u8) {
        assert!(bits <= 128, "an IPv6 prefix has at most 128 bits, not {bits}");
        self.ipv6_mask = mask(bits);
    }

    #[inline]
    pub fn client(&self, extensions: &Extensions, headers: &HeaderMap) -> Option<PackedIp> {
        let peer = match &self.find_peer {
            Some(find_peer) => find_peer(extensions)?.into(),
            None => peer(extensions)?,
        };
        Some(self.client_behind(peer, headers))
    }

    #[inline]
    pub fn client_behind(&self, peer: PackedIp, headers: &HeaderMap) -> PackedIp {
        if self.is_proxy(peer) { self.forwarded_client(headers).unwrap_or(peer) } else { peer }
    }

    /// Cuts an IPv6 address to its prefix, since one host can pick any address within that.
    #[inline]
    pub fn network_of(&self, client: PackedIp) -> PackedIp {
        if client.is_ipv4() { client } else { PackedIp(client.0 & self.ipv6_mask) }
    }

    /// An IPv6 network that surrounds the mapped range, such as `::/0`, holds no IPv4 address.
    #[inline]
    fn is_proxy(&self, ip: PackedIp) -> bool {
        self.proxies.iter().any(|n| ip.0 & n.mask == n.first.0 && ip.is_ipv4() == n.first.is_ipv4())
    }

    /// Reads from the right: each proxy appends its own peer, so only entries that trusted proxies
    /// wrote are true. It splits bytes, so that invalid UTF-8 from the client spoils nothing.
    #[inline]
    fn forwarded_client(&self, headers: &HeaderMap) -> Option<PackedIp> {
        let mut client = None;
        for line in headers.get_all(&X_FORWARDED_FOR).iter().rev() {
            for entry in line.as_bytes().rsplit(|&byte| byte == b',') {
                let hop = parse_hop(str::from_utf8(entry.trim_ascii()).ok()?)?;
                if !self.is_proxy(hop) {
                    return Some(hop);
                }
                client = Some(hop);
            }
        }
        client
    }
}

#[inline]
fn mask(prefix_bits: u8) -> u128 {
    !u128::MAX.unbounded_shr(prefix_bits.into())
}

#[inline]
pub(super) fn peer(extensions: &Extensions) -> Option<PackedIp> {
    if let Some(ConnectInfo(peer)) = extensions.get::<ConnectInfo<SocketAddr>>() {
        return Some(peer.into());
    }
    #[cfg(feature = "tonic")]
    if let Some(connection) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return connection.remote_addr.as_ref().map(PackedIp::from);
    }
    extensions.get::<SocketAddr>().map(PackedIp::from)
}

/// Reads `192.0.2.1` or `2001:db8::1`, with or without a port, brackets or a zone.
fn parse_hop(entry: &str) -> Option<PackedIp> {
    if let Ok(address) = entry.parse() {
        return Some(IpAddr::V4(address).into());
    }
    let host = match (entry.strip_prefix('['), entry.split_once(':')) {
        (Some(bracketed), _) => bracketed.split_once(']')?.0,
        (None, Some((ipv4, port))) if port.parse::<u16>().is_ok() => ipv4,
        _ => entry,
    };
    let address = host.split_once('%').map_or(host, |(address, _zone)| address);
    address.parse::<IpAddr>().ok().map(PackedIp::from)
}
