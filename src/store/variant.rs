//! Compiling a verb's first attempt once for each pairing of a store with an algorithm.
//!
//! One function for all pairings spills its registers, and takes a third longer. So each gets its
//! own, and a verb is one call through a table of them. This file is all that there is to that.

use crate::algorithm::Kind;

/// A pairing of a store with an algorithm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Variant(u8);

impl Variant {
    const KEYED: u8 = 4;
    /// Every call on a log takes the lock, so it needs only one.
    const LOG: Variant = Variant(8);

    #[inline]
    pub(super) fn new(keyed: bool, kind: &Kind) -> Variant {
        let store = if keyed { Variant::KEYED } else { 0 };
        match kind {
            Kind::TokenBucket => Variant(store),
            Kind::LeakyBucket => Variant(store + 1),
            Kind::Window(_) => Variant(store + 2),
            Kind::WeightedWindow(_) => Variant(store + 3),
            Kind::SlidingLog(_) => Variant::LOG,
        }
    }

    pub(super) fn is_keyed(self) -> bool {
        self.0 & Variant::KEYED != 0
    }

    pub(super) fn is_bucket(self) -> bool {
        self.0 & 2 == 0
    }

    pub(super) fn always_locks(self) -> bool {
        self == Variant::LOG
    }

    /// Always holds. Where the variant is a constant, the compiler can then drop the other kinds.
    #[inline(always)]
    pub(super) fn assert_kind(self, kind: &Kind) {
        assert!(Variant::new(self.is_keyed(), kind) == self);
    }

    /// Calls `verb` in a function of its own, in which this variant is a constant. The arguments come
    /// apart from the closure so that they are passed in registers.
    #[inline(always)]
    pub(crate) fn call<A, B, T, F: FnOnce(Variant, A, B) -> T>(self, a: A, b: B, verb: F) -> T {
        fn with<const V: u8, A, B, T>(a: A, b: B, verb: impl FnOnce(Variant, A, B) -> T) -> T {
            verb(Variant(V), a, b)
        }
        macro_rules! table {
            ($($variant:literal)*) => { const { &[$(with::<$variant, A, B, T>),*] } };
        }
        let table: &[fn(A, B, F) -> T; 9] = table!(0 1 2 3 4 5 6 7 8);
        table[usize::from(self.0)](a, b, verb)
    }
}
