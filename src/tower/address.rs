//! Finding out which address a request comes from.

use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::ConnectInfo;
use http::{Extensions, HeaderMap, HeaderName};
use ipnet::IpNet;

static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const MAPPED_IPV4: u128 = 0xffff << 32;

type FindPeer = dyn Fn(&Extensions) -> Option<IpAddr> + Send + Sync;

/// An address as one number, with IPv4 in its mapped form. So the two forms of an IPv4 address are
/// one, and it stays in registers: copying the unaligned `IpAddr` costs a fifth of a decision.
#[derive(Clone, Copy)]
pub(super) struct Address(u128);

impl From<IpAddr> for Address {
    #[inline(always)]
    fn from(address: IpAddr) -> Address {
        match address {
            IpAddr::V4(address) => Address(MAPPED_IPV4 | u128::from(address.to_bits())),
            IpAddr::V6(address) => Address(address.to_bits()),
        }
    }
}

impl From<&SocketAddr> for Address {
    #[inline(always)]
    fn from(address: &SocketAddr) -> Address {
        match address {
            SocketAddr::V4(address) => IpAddr::V4(*address.ip()).into(),
            SocketAddr::V6(address) => IpAddr::V6(*address.ip()).into(),
        }
    }
}

impl Address {
    #[inline(always)]
    pub fn is_ipv4(self) -> bool {
        self.0 & mask(96) == MAPPED_IPV4
    }

    #[inline(always)]
    pub fn to_ip(self) -> IpAddr {
        if self.is_ipv4() {
            Ipv4Addr::from_bits(self.0 as u32).into()
        } else {
            Ipv6Addr::from_bits(self.0).into()
        }
    }
}

impl Hash for Address {
    /// As its `IpAddr` does. Each family has its own call, so that each hashes a known length.
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.to_ip() {
            IpAddr::V4(address) => IpAddr::V4(address).hash(state),
            IpAddr::V6(address) => IpAddr::V6(address).hash(state),
        }
    }
}

#[derive(Clone, Copy)]
struct Network {
    first: Address,
    mask: u128,
}

impl Network {
    /// An IPv6 network that surrounds the mapped range, such as `::/0`, holds no IPv4 address.
    #[inline]
    fn contains(self, address: Address) -> bool {
        address.0 & self.mask == self.first.0 && address.is_ipv4() == self.first.is_ipv4()
    }
}

/// Where the peer's address is found, whose word is taken, and how much of it names a client.
#[derive(Clone)]
pub(super) struct Addressing {
    pub find_peer: Option<Arc<FindPeer>>,
    proxies: Vec<Network>,
    ipv6_mask: u128,
}

impl Addressing {
    pub fn new() -> Addressing {
        Addressing { find_peer: None, proxies: Vec::new(), ipv6_mask: mask(64) }
    }

    pub fn trust(&mut self, network: IpNet) {
        let host_bits = network.max_prefix_len() - network.prefix_len();
        self.proxies.push(Network { first: network.network().into(), mask: mask(128 - host_bits) });
    }

    pub fn set_ipv6_prefix(&mut self, bits: u8) {
        assert!(bits <= 128, "an IPv6 prefix has at most 128 bits, not {bits}");
        self.ipv6_mask = mask(bits);
    }

    #[inline(always)]
    pub fn client(&self, extensions: &Extensions, headers: &HeaderMap) -> Option<Address> {
        let peer = match &self.find_peer {
            Some(find_peer) => find_peer(extensions)?.into(),
            None => peer(extensions)?,
        };
        Some(self.client_behind(peer, headers))
    }

    #[inline(always)]
    pub fn client_behind(&self, peer: Address, headers: &HeaderMap) -> Address {
        if self.is_proxy(peer) { self.forwarded_client(headers).unwrap_or(peer) } else { peer }
    }

    /// The addresses that count as one client: an IPv6 host can pick any within its prefix.
    #[inline(always)]
    pub fn network_of(&self, client: Address) -> Address {
        if client.is_ipv4() { client } else { Address(client.0 & self.ipv6_mask) }
    }

    #[inline(always)]
    fn is_proxy(&self, address: Address) -> bool {
        self.proxies.iter().any(|proxy| proxy.contains(address))
    }

    /// Each proxy appends its own peer, so an entry is only as good as the one to its right.
    /// Splitting bytes, not text, keeps a client's garbage on the left from spoiling the line.
    #[inline]
    fn forwarded_client(&self, headers: &HeaderMap) -> Option<Address> {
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

#[inline(always)]
fn mask(prefix_bits: u8) -> u128 {
    !u128::MAX.unbounded_shr(prefix_bits.into())
}

#[inline(always)]
pub(super) fn peer(extensions: &Extensions) -> Option<Address> {
    if let Some(ConnectInfo(peer)) = extensions.get::<ConnectInfo<SocketAddr>>() {
        return Some(peer.into());
    }
    #[cfg(feature = "tonic")]
    if let Some(connection) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return connection.remote_addr.as_ref().map(Address::from);
    }
    extensions.get::<SocketAddr>().map(Address::from)
}

/// Reads `192.0.2.1` or `2001:db8::1`, with or without a port, brackets or a zone.
fn parse_hop(entry: &str) -> Option<Address> {
    if let Ok(address) = entry.parse() {
        return Some(IpAddr::V4(address).into());
    }
    let host = match (entry.strip_prefix('['), entry.split_once(':')) {
        (Some(bracketed), _) => bracketed.split_once(']')?.0,
        (None, Some((ipv4, port))) if port.parse::<u16>().is_ok() => ipv4,
        _ => entry,
    };
    let address = host.split_once('%').map_or(host, |(address, _zone)| address);
    address.parse::<IpAddr>().ok().map(Address::from)
}
