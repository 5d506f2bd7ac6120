//! A key's identity, which must outlive the process. This hash is part of the snapshot's format.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;

use polymur_hash::PolymurHash;

use crate::stable_key::Identity;
use crate::store::Fingerprint;

/// Two for each type of key.
pub(super) type Seeds = [u64; 8];

pub(super) struct KeyHash {
    pub(super) seeds: Seeds,
    by_type: [PolymurHash; 4],
    /// A snapshot lists keys in the order of their fingerprints, which is the worst order in which to fill a
    /// table. So each store multiplies the hashes by an odd number of its own.
    shuffle: u64,
    unshuffle: u64,
}

fn random() -> u64 {
    // A loom model must be the same in every run.
    if cfg!(ratesluice_loom) { 1 } else { RandomState::new().hash_one(()) }
}

impl KeyHash {
    pub(super) fn new(seeds: Option<Seeds>) -> KeyHash {
        let (seeds, shuffle) = (seeds.unwrap_or_else(|| [(); 8].map(|()| random())), random() | 1);
        let polymur = |at: usize| PolymurHash::from_u64x2_seed(seeds[2 * at], seeds[2 * at + 1]);
        // Newton's method. An odd number is its own inverse in three bits, and each step doubles them.
        let step = |x: u64, _| x.wrapping_mul(2_u64.wrapping_sub(shuffle.wrapping_mul(x)));
        KeyHash {
            seeds,
            by_type: std::array::from_fn(polymur),
            shuffle,
            unshuffle: (0..5).fold(shuffle, step),
        }
    }

    #[inline]
    pub(super) fn of(&self, key: &Identity<'_>) -> Fingerprint {
        let hash = match key {
            Identity::Text(text) => self.hash(0, text),
            Identity::Number(number) => match u64::try_from(*number) {
                Ok(small) => self.by_type[1].hash(small.to_le_bytes()),
                Err(_) => self.hash(1, &number.to_le_bytes()),
            },
            Identity::Address(IpAddr::V4(address)) => self.hash(2, &address.octets()),
            Identity::Address(IpAddr::V6(address)) => self.hash(2, &address.octets()),
            Identity::Encoded(encoded) => self.hash(3, encoded),
        };
        self.fingerprint(hash)
    }

    fn hash(&self, key_type: usize, bytes: &[u8]) -> u64 {
        self.by_type[key_type].hash(bytes)
    }

    #[inline]
    pub(super) fn fingerprint(&self, hash: u64) -> Fingerprint {
        Fingerprint(hash.max(1).wrapping_mul(self.shuffle))
    }

    pub(super) fn hash_behind(&self, key: Fingerprint) -> u64 {
        key.0.wrapping_mul(self.unshuffle)
    }
}
