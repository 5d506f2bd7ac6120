//! Keys that mean the same in every process and every build.
//!
//! In a key's encoded form, text is escaped so that it holds no `:`, which joins the halves of a pair,
//! no brace, and `%` only before two hex digits. So `%` followed by a letter after `F` is free to mark
//! the keys that are not text.

use std::borrow::Cow;
use std::net::IpAddr;

/// A key that every process and every build encodes the same way, which `Hash` does not promise.
///
/// Text and bytes, integers of 16 bits or more, IP addresses and pairs of these are keys. A key of one of
/// those sorts never equals a key of another: `"7"` is not `7`, but `7_i64` is `7_u32`. For a type of your
/// own, pass its bytes.
pub trait StableKey: Identify {}

impl<K: Identify + ?Sized> StableKey for K {}

pub trait Identify {
    fn identity(&self) -> Identity<'_>;
}

/// A key as this process looks it up. The common types need no allocation and no encoding.
#[derive(Debug, PartialEq, Eq)]
pub enum Identity<'a> {
    Text(Cow<'a, [u8]>),
    Number(u128),
    Address(IpAddr),
    /// Already in its encoded form, as a pair is.
    Encoded(Vec<u8>),
}

impl Identity<'_> {
    pub(crate) fn encoded(&self) -> Vec<u8> {
        match self {
            Identity::Text(text) => escaped(text),
            Identity::Number(number) => format!("%n{number}").into(),
            Identity::Address(address) => [b"%i".into(), escaped(address.to_string())].concat(),
            Identity::Encoded(encoded) => encoded.clone(),
        }
    }
}

macro_rules! identify {
    ($($type:ty),+ => |$key:ident| $identity:expr) => {$(
        impl Identify for $type {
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
identify!(i16, i32, i64, i128, isize => |number| match u128::try_from(*number) {
    Ok(number) => Identity::Number(number),
    Err(_) => Identity::Encoded(format!("%n{number}").into()),
});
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

pub(crate) fn escaped(text: impl AsRef<[u8]>) -> Vec<u8> {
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
