//! Turns a limiter's name and a user's key into Redis keys, so that no two of them collide.
//!
//! Text is escaped so that it holds no `:`, which joins parts, no brace, which would end a
//! cluster's hash tag, and `%` only before two hex digits. So `%` followed by a letter after `F`
//! is free to mark the keys that are not text.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;

use sha2::{Digest, Sha256};

/// A longer key is stored as its digest, so that a client cannot choose how much memory it takes.
const LONGEST_KEY: usize = 128;

/// A key that every process and every build encodes the same way, which `Hash` does not promise.
///
/// Text and bytes, unsigned integers, IP addresses and pairs of these are keys. A key of one of
/// those kinds never equals a key of another: `"7"` is not `7`. For a type of your own, pass its
/// bytes.
pub trait StableKey: Identify {}

impl<K: Identify + ?Sized> StableKey for K {}

pub trait Identify {
    fn identity(&self) -> Identity<'_>;
}

/// A key as this process looks it up. The common kinds need no allocation and no encoding.
#[derive(Debug, PartialEq, Eq)]
pub enum Identity<'a> {
    Text(Cow<'a, [u8]>),
    Number(u128),
    Address(IpAddr),
    /// Already in the form that Redis stores: a pair, a digest, or the layer's unknown key.
    Encoded(Vec<u8>),
}

impl<'a> Identity<'a> {
    /// The same key, as its digest if it is long.
    #[inline]
    pub(super) fn shortened(self) -> Identity<'a> {
        match &self {
            Identity::Text(text) if text.len() > LONGEST_KEY => Identity::Encoded(self.stored()),
            Identity::Encoded(text) if text.len() > LONGEST_KEY => Identity::Encoded(self.stored()),
            _ => self,
        }
    }

    pub(super) fn into_owned(self) -> Identity<'static> {
        match self {
            Identity::Text(text) => Identity::Text(text.into_owned().into()),
            Identity::Number(number) => Identity::Number(number),
            Identity::Address(address) => Identity::Address(address),
            Identity::Encoded(encoded) => Identity::Encoded(encoded),
        }
    }

    fn stored(&self) -> Vec<u8> {
        let encoded = self.encoded();
        if encoded.len() <= LONGEST_KEY {
            return encoded;
        }
        format!("%h{:x}", Sha256::digest(encoded)).into()
    }

    fn encoded(&self) -> Vec<u8> {
        match self {
            Identity::Text(text) => escaped(text),
            Identity::Number(number) => format!("%n{number}").into(),
            Identity::Address(address) => [b"%i".into(), escaped(address.to_string())].concat(),
            Identity::Encoded(encoded) => encoded.clone(),
        }
    }
}

/// One write each, as every write costs a round of SipHash. Equality tells the kinds apart.
impl Hash for Identity<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Identity::Text(text) => state.write(text),
            Identity::Number(number) => number.hash(state),
            Identity::Address(IpAddr::V4(address)) => address.hash(state),
            Identity::Address(IpAddr::V6(address)) => address.hash(state),
            Identity::Encoded(encoded) => state.write(encoded),
        }
    }
}

macro_rules! identify {
    ($($kind:ty),+ => |$key:ident| $identity:expr) => {$(
        impl Identify for $kind {
            #[inline]
            fn identity(&self) -> Identity<'_> {
                let $key = self;
                $identity
            }
        }
    )+};
}

identify!([u8], Vec<u8> => |bytes| Identity::Text(bytes.into()));
identify!(str, String => |text| text.as_bytes().identity());
identify!(u16, u32, u64, u128, usize => |number| Identity::Number(*number as _));
identify!(IpAddr => |address| Identity::Address(*address));

impl<const N: usize> Identify for [u8; N] {
    fn identity(&self) -> Identity<'_> {
        self[..].identity()
    }
}

impl<A: Identify, B: Identify> Identify for (A, B) {
    fn identity(&self) -> Identity<'_> {
        Identity::Encoded([self.0.identity().encoded(), self.1.identity().encoded()].join(&b':'))
    }
}

impl<K: Identify + ?Sized> Identify for &K {
    fn identity(&self) -> Identity<'_> {
        K::identity(self)
    }
}

fn escaped(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.as_ref().len());
    for &byte in text.as_ref() {
        match byte {
            b'%' => out.extend(b"%25"),
            b':' => out.extend(b"%3A"),
            b'{' => out.extend(b"%7B"),
            b'}' => out.extend(b"%7D"),
            _ => out.push(byte),
        }
    }
    out
}

/// The keys of the state and of its sorted set. One hash tag keeps both on one cluster node.
pub(super) fn redis_keys(name: &str, key: Option<&Identity<'_>>) -> [Vec<u8>; 2] {
    let parts = Vec::from_iter([escaped(name)].into_iter().chain(key.map(Identity::stored)));
    let state = [b"ratesluice:{", &parts.join(&b':')[..], b"}"].concat();
    let log = [&state[..], b":log"].concat();
    [state, log]
}
