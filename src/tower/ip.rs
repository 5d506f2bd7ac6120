//! IP addresses and networks as numbers, and the several ways to write an IPv4 address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;

const MAPPED_IPV4: u128 = 0xffff << 32;
/// `64:ff9b::/96`, where NAT64 puts all of IPv4 (RFC 6052).
const NAT64: u128 = 0x0064_ff9b << 96;
/// `64:ff9b:1::/48`, where each site puts IPv4 at a place of its own choice (RFC 8215).
const LOCAL_NAT64: u128 = 0x0064_ff9b_0001 << 80;

/// An address that fits in registers. Copying the unaligned `IpAddr` costs a fifth of a decision.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PackedIp {
    V4(u32),
    V6(u128),
}

impl From<IpAddr> for PackedIp {
    #[inline]
    fn from(address: IpAddr) -> PackedIp {
        match address {
            IpAddr::V4(address) => PackedIp::V4(address.to_bits()),
            IpAddr::V6(address) => PackedIp::V6(address.to_bits()),
        }
    }
}

impl From<&SocketAddr> for PackedIp {
    #[inline]
    fn from(address: &SocketAddr) -> PackedIp {
        match address {
            SocketAddr::V4(address) => PackedIp::V4(address.ip().to_bits()),
            SocketAddr::V6(address) => PackedIp::V6(address.ip().to_bits()),
        }
    }
}

impl PackedIp {
    #[inline]
    pub fn to_ip(self) -> IpAddr {
        match self {
            PackedIp::V4(bits) => Ipv4Addr::from_bits(bits).into(),
            PackedIp::V6(bits) => Ipv6Addr::from_bits(bits).into(),
        }
    }

    /// A mapped or NAT64 address as the IPv4 address that it stands for.
    #[inline]
    pub fn canonical(self) -> PackedIp {
        match self {
            PackedIp::V6(bits) if [MAPPED_IPV4, NAT64].contains(&(bits & mask(96))) => {
                PackedIp::V4(bits as u32)
            }
            _ => self,
        }
    }

    /// Cuts an IPv6 address to its prefix, since one host can pick any address within that.
    #[inline]
    pub fn network(self, ipv6_prefix: u8) -> PackedIp {
        match self.canonical() {
            PackedIp::V6(bits) if bits & mask(48) != LOCAL_NAT64 => {
                PackedIp::V6(bits & mask(ipv6_prefix))
            }
            whole => whole,
        }
    }

    /// Whether it cannot be reached from the internet, as is usual for a proxy's side of a server.
    #[inline]
    pub fn is_private(self) -> bool {
        match self.canonical().to_ip() {
            IpAddr::V4(ip) => {
                let is_shared = matches!(ip.octets(), [100, 64..128, ..]);
                ip.is_private() || ip.is_loopback() || ip.is_link_local() || is_shared
            }
            IpAddr::V6(ip) => {
                ip.is_unique_local() || ip.is_loopback() || ip.is_unicast_link_local()
            }
        }
    }

    #[inline]
    fn mapped(self) -> u128 {
        match self {
            PackedIp::V4(bits) => MAPPED_IPV4 | u128::from(bits),
            PackedIp::V6(bits) => bits,
        }
    }
}

/// A network, with IPv4 mapped into IPv6, so that both ways to write it are equal.
#[derive(Clone, Copy)]
pub(super) struct Network {
    first: u128,
    mask: u128,
}

impl From<IpNet> for Network {
    fn from(network: IpNet) -> Network {
        let host_bits = network.max_prefix_len() - network.prefix_len();
        Network { first: PackedIp::from(network.network()).mapped(), mask: mask(128 - host_bits) }
    }
}

impl Network {
    /// An IPv6 network that surrounds the mapped range, such as `::/0`, holds no IPv4 address.
    #[inline]
    pub fn contains(self, ip: PackedIp) -> bool {
        let is_ipv4 = |bits| bits & mask(96) == MAPPED_IPV4;
        let bits = if is_ipv4(self.first) { ip.canonical() } else { ip }.mapped();
        bits & self.mask == self.first && is_ipv4(bits) == is_ipv4(self.first)
    }
}

#[inline]
fn mask(prefix_bits: u8) -> u128 {
    !u128::MAX.unbounded_shr(prefix_bits.into())
}
