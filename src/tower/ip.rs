//! IP addresses and networks as numbers, and the several ways to write an IPv4 address.

use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;

const MAPPED_IPV4: u128 = 0xffff << 32;
/// `64:ff9b::/96`, where NAT64 puts all of IPv4 (RFC 6052).
const NAT64: u128 = 0x0064_ff9b << 96;
/// `64:ff9b:1::/48`, where each site puts IPv4 at a place of its own choice (RFC 8215).
const LOCAL_NAT64: u128 = 0x0064_ff9b_0001 << 80;

/// An address that fits in registers. Copying the unaligned `IpAddr` costs a fifth of a decision.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PackedIp {
    /// An IPv4 address is mapped into IPv6.
    bits: u128,
    pub is_ipv4: bool,
}

impl From<Ipv4Addr> for PackedIp {
    #[inline]
    fn from(address: Ipv4Addr) -> PackedIp {
        PackedIp { bits: MAPPED_IPV4 | u128::from(address.to_bits()), is_ipv4: true }
    }
}

impl From<IpAddr> for PackedIp {
    #[inline]
    fn from(address: IpAddr) -> PackedIp {
        match address {
            IpAddr::V4(address) => address.into(),
            IpAddr::V6(address) => PackedIp { bits: address.to_bits(), is_ipv4: false },
        }
    }
}

impl From<&SocketAddr> for PackedIp {
    #[inline]
    fn from(address: &SocketAddr) -> PackedIp {
        match address {
            SocketAddr::V4(address) => (*address.ip()).into(),
            SocketAddr::V6(address) => IpAddr::V6(*address.ip()).into(),
        }
    }
}

impl Hash for PackedIp {
    /// Hashes as its `IpAddr` does. With a call for each family, the compiler knows the length.
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.to_ip() {
            IpAddr::V4(address) => IpAddr::V4(address).hash(state),
            IpAddr::V6(address) => IpAddr::V6(address).hash(state),
        }
    }
}

impl PackedIp {
    #[inline]
    pub fn to_ip(self) -> IpAddr {
        if self.is_ipv4 {
            self.last_32_bits().into()
        } else {
            Ipv6Addr::from_bits(self.bits).into()
        }
    }

    /// A mapped or NAT64 address as the IPv4 address that it stands for.
    #[inline]
    pub fn canonical(self) -> PackedIp {
        match self.bits & mask(96) {
            MAPPED_IPV4 | NAT64 => self.last_32_bits().into(),
            _ => self,
        }
    }

    /// Cuts an IPv6 address to its prefix, since one host can pick any address within that.
    #[inline]
    pub fn network(self, ipv6_prefix: u8) -> PackedIp {
        let ip = self.canonical();
        let is_one_host = ip.is_ipv4 || ip.bits & mask(48) == LOCAL_NAT64;
        if is_one_host { ip } else { PackedIp { bits: ip.bits & mask(ipv6_prefix), ..ip } }
    }

    /// Whether it cannot be reached from the internet, as is usual for a proxy's side of a server.
    #[inline]
    pub fn is_private(self) -> bool {
        if self.canonical().is_ipv4 {
            let ip = self.last_32_bits();
            let is_shared = matches!(ip.octets(), [100, 64..128, ..]);
            ip.is_private() || ip.is_loopback() || ip.is_link_local() || is_shared
        } else {
            let ip = Ipv6Addr::from_bits(self.bits);
            ip.is_unique_local() || ip.is_loopback() || ip.is_unicast_link_local()
        }
    }

    #[inline]
    fn last_32_bits(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.bits as u32)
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
        Network { first: PackedIp::from(network.network()).bits, mask: mask(128 - host_bits) }
    }
}

impl Network {
    /// An IPv6 network that surrounds the mapped range, such as `::/0`, holds no IPv4 address.
    #[inline]
    pub fn contains(self, ip: PackedIp) -> bool {
        let is_ipv4 = |bits| bits & mask(96) == MAPPED_IPV4;
        let bits = if is_ipv4(self.first) { ip.canonical() } else { ip }.bits;
        bits & self.mask == self.first && is_ipv4(bits) == is_ipv4(self.first)
    }
}

#[inline]
fn mask(prefix_bits: u8) -> u128 {
    !u128::MAX.unbounded_shr(prefix_bits.into())
}
