//! Turns a limiter's name and a user's key into a Redis key, so that no two of them collide.

use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;

use sha2::{Digest, Sha256};

pub(super) use crate::stable_key::Identity;
use crate::stable_key::escaped;

/// A longer key is stored as its digest, so that a client cannot choose how much memory it takes.
const LONGEST_KEY: usize = 128;

const PREFIX: &[u8] = b"ratesluice:{";
const SLOTS: u16 = 16_384;

/// `ratesluice:{NAME:KEY}`, with which all the Redis keys of one user's key begin. The braces make a
/// hash tag, which keeps them on one node of a cluster.
#[derive(Clone)]
pub(super) struct KeyName(Arc<[u8]>);

impl KeyName {
    pub fn new(name: &str, key: Option<&Identity<'_>>, is_cluster: bool) -> KeyName {
        let parts = Vec::from_iter([escaped(name)].into_iter().chain(key.map(Identity::stored)));
        let mut tag = parts.join(&b':');
        // A cluster ignores an empty hash tag.
        if tag.is_empty() && is_cluster {
            tag = b"%e".into();
        }
        KeyName([PREFIX, &tag, b"}"].concat().into())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn slot(&self) -> u16 {
        crc16::State::<crc16::XMODEM>::calculate(&self.0[PREFIX.len()..self.0.len() - 1]) % SLOTS
    }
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

    fn stored(&self) -> Vec<u8> {
        let encoded = self.encoded();
        if encoded.len() <= LONGEST_KEY {
            return encoded;
        }
        let digest = Sha256::digest(encoded);
        let [high, low] = [0, 1].map(|half| u128::from_be_bytes(digest.as_chunks().0[half]));
        format!("%h{high:032x}{low:032x}").into()
    }
}

/// Keys are told apart by their hash alone, so each type makes other writes. Text, the commonest,
/// makes only one.
impl Hash for Identity<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Identity::Text(text) => state.write(text),
            Identity::Number(number) => (number, 0_u8).hash(state),
            Identity::Address(IpAddr::V4(address)) => (address.to_bits(), 1_u8).hash(state),
            Identity::Address(IpAddr::V6(address)) => (address.to_bits(), 2_u8).hash(state),
            Identity::Encoded(encoded) => {
                state.write(encoded);
                state.write_u8(3);
            }
        }
    }
}
