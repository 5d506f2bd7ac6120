//! From a limiter's name and a user's key to Redis keys, one to one.
//!
//! Text is escaped so that it holds no `:`, which joins parts, no brace, which would end a
//! cluster's hash tag, and no `%` but before two hex digits. That leaves `%` and a later letter to
//! mark other types.

use std::net::IpAddr;

use sha2::{Digest, Sha256};

/// A longer key is stored as its digest, so that a client cannot choose how much memory it takes.
const LONGEST_KEY: usize = 128;

/// A key that every process and every build spells the same way, which `Hash` does not promise.
///
/// Text and bytes, unsigned integers, IP addresses and pairs of these are keys. A key of one of
/// those kinds never equals a key of another: `"7"` is not `7`. For a type of your own, pass its
/// bytes.
pub trait StableKey: Spell {}

impl<K: Spell + ?Sized> StableKey for K {}

pub trait Spell {
    fn spell(&self, out: &mut Vec<u8>);
}

impl Spell for [u8] {
    fn spell(&self, out: &mut Vec<u8>) {
        for &byte in self {
            match byte {
                b'%' => out.extend(b"%25"),
                b':' => out.extend(b"%3A"),
                b'{' => out.extend(b"%7B"),
                b'}' => out.extend(b"%7D"),
                _ => out.push(byte),
            }
        }
    }
}

impl<const N: usize> Spell for [u8; N] {
    fn spell(&self, out: &mut Vec<u8>) {
        self[..].spell(out);
    }
}

macro_rules! spell {
    ($($kind:ty),+ => $mark:literal, |$key:ident| $text:expr) => {$(
        impl Spell for $kind {
            fn spell(&self, out: &mut Vec<u8>) {
                let $key = self;
                out.extend($mark.as_bytes());
                <[u8]>::spell($text.as_ref(), out);
            }
        }
    )+};
}

spell!(str, String, Vec<u8> => "", |text| text);
spell!(u16, u32, u64, u128, usize => "%n", |number| number.to_string());
spell!(IpAddr => "%i", |address| address.to_string());

impl<A: Spell, B: Spell> Spell for (A, B) {
    fn spell(&self, out: &mut Vec<u8>) {
        self.0.spell(out);
        out.push(b':');
        self.1.spell(out);
    }
}

impl<K: Spell + ?Sized> Spell for &K {
    fn spell(&self, out: &mut Vec<u8>) {
        K::spell(self, out);
    }
}

/// What follows the limiter's name in this key's Redis keys.
pub(super) fn suffix(key: &(impl Spell + ?Sized)) -> Vec<u8> {
    let mut spelled = Vec::with_capacity(64);
    spelled.push(b':');
    key.spell(&mut spelled);
    if spelled.len() - 1 <= LONGEST_KEY {
        return spelled;
    }
    format!(":%h{:x}", Sha256::digest(&spelled[1..])).into()
}

/// The state's key and the sorted set's. They share a hash tag, and so a cluster's slot.
pub(super) fn redis_keys(name: &str, suffix: &[u8]) -> [Vec<u8>; 2] {
    let mut state = b"ratesluice:{".to_vec();
    name.spell(&mut state);
    state.extend(suffix);
    state.push(b'}');
    let log = [&state[..], b":log"].concat();
    [state, log]
}
