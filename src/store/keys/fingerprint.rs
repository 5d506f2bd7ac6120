//! A key's identity.
//!
//! The table stores no keys, so two keys with one hash would share a limit. With a keyed
//! pseudorandom function no one can choose such a pair, and among a million keys the chance that
//! one exists is 3 in 10^8.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use super::TINY;
use super::sip::SipKey;

/// A key's 64-bit keyed hash. It is never one of the two values that mark an unused entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint(pub(super) u64);

impl Fingerprint {
    /// No key has it.
    pub(crate) const NONE: Fingerprint = Fingerprint(Fingerprint::EMPTY);
    pub(super) const EMPTY: u64 = 0;
    pub(super) const REMOVED: u64 = 1;

    /// Which of `count` branches, a power of two, it takes after the trie has used `depth` bits.
    #[inline]
    pub(super) fn branch(self, depth: u32, count: usize) -> usize {
        (self.0 >> depth) as usize & (count - 1)
    }
}

pub(super) struct Secret(SipKey);

impl Secret {
    pub(super) fn new() -> Secret {
        if TINY {
            return Secret(SipKey::new(0, 0));
        }
        let random = RandomState::new();
        Secret(SipKey::new(random.hash_one(0), random.hash_one(1)))
    }

    #[inline]
    pub(super) fn fingerprint<Q: Hash + ?Sized>(&self, key: &Q) -> Fingerprint {
        let mut hasher = self.0.hasher();
        key.hash(&mut hasher);
        Fingerprint(hasher.finish().max(Fingerprint::REMOVED + 1))
    }
}
