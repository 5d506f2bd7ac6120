//! A key's identity.
//!
//! The table stores no keys, so two keys with one hash would share a limit. Each write that a key's
//! [`Hash`] makes is hashed under a secret of its own, and the results are added. PolymurHash is almost
//! pairwise independent, so the sums of two keys of up to `n` bytes are equal with a chance of at most
//! `n × 2^-60.2`, whoever chose them. Writes past the first few go through std's keyed SipHash.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};

use polymur_hash::PolymurHash;

/// Enough for a pair of strings, each of which makes two writes.
const POLYMUR_WRITES: usize = 4;

/// A key's 64-bit keyed hash. It is never zero, which marks an empty entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fingerprint(pub(crate) u64);

impl Fingerprint {
    /// No key has it.
    pub(crate) const NONE: Fingerprint = Fingerprint(0);
}

pub(crate) struct Secret {
    by_write: [PolymurHash; POLYMUR_WRITES],
    rest: RandomState,
}

impl Secret {
    pub(crate) fn new() -> Secret {
        let random = RandomState::new();
        // A loom model must be the same in every run.
        let seed = |n: usize| if cfg!(ratesluice_loom) { n as u64 } else { random.hash_one(n) };
        let polymur = |write| PolymurHash::from_u64x2_seed(seed(2 * write), seed(2 * write + 1));
        Secret { by_write: std::array::from_fn(polymur), rest: RandomState::new() }
    }

    #[inline]
    pub(crate) fn fingerprint<Q: Hash + ?Sized>(&self, key: &Q) -> Fingerprint {
        let mut hasher = SumHasher { secret: self, writes: 0, sum: 0, rest: None };
        key.hash(&mut hasher);
        Fingerprint(hasher.finish().max(1))
    }
}

struct SumHasher<'a> {
    secret: &'a Secret,
    writes: usize,
    sum: u64,
    rest: Option<DefaultHasher>,
}

impl SumHasher<'_> {
    #[inline(always)]
    fn add(&mut self, bytes: &[u8], hash: impl FnOnce(&PolymurHash, &[u8]) -> u64) {
        match self.secret.by_write.get(self.writes) {
            Some(polymur) => self.sum = self.sum.wrapping_add(hash(polymur, bytes)),
            None => self.rest.get_or_insert_with(|| self.secret.rest.build_hasher()).write(bytes),
        }
        self.writes += 1;
    }
}

/// The code for every length is too much for each call site.
#[inline(never)]
fn hash_any_length(polymur: &PolymurHash, bytes: &[u8]) -> u64 {
    polymur.hash(bytes)
}

macro_rules! write_integers {
    ($($method:ident: $type:ty),*) => {$(
        #[inline(always)]
        fn $method(&mut self, number: $type) {
            self.add(&number.to_ne_bytes(), #[inline(always)] |polymur, bytes| polymur.hash(bytes));
        }
    )*};
}

impl Hasher for SumHasher<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.add(bytes, hash_any_length);
    }

    write_integers!(write_u8: u8, write_u16: u16, write_u32: u32, write_u64: u64, write_usize: usize);

    #[inline]
    fn finish(&self) -> u64 {
        self.sum.wrapping_add(self.rest.as_ref().map_or(0, Hasher::finish))
    }
}
