//! Compiling a verb's first attempt once for each pairing of a store with an algorithm.
//!
//! One function for all pairings spills its registers, and takes a third longer. So each gets its
//! own, and a verb is one call through a table of them. This file is all that there is to that.
//!
//! A table takes a second or two to compile. So the functions that lead to one are `#[inline]` or
//! generic, and a program compiles only the verbs that it calls.

use crate::algorithm::Kind;

/// A pairing of a store with an algorithm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Variant(u8);

impl Variant {
    const KEYED: u8 = 6;
    /// Each row of an account has its own algorithm.
    pub(super) const ACCOUNTS: Variant = Variant(12);

    pub(super) fn new(keyed: bool, kind: Kind) -> Variant {
        Variant(kind as u8 + u8::from(keyed) * Variant::KEYED)
    }

    #[inline]
    pub(super) fn is_keyed(self) -> bool {
        self.0 >= Variant::KEYED
    }

    #[inline]
    pub(crate) fn has_accounts(self) -> bool {
        self == Variant::ACCOUNTS
    }

    /// Not for accounts.
    #[inline]
    pub(super) fn kind(self) -> Kind {
        match self.0 {
            0 | 6 => Kind::TokenBucket,
            1 | 7 => Kind::LeakyBucket,
            2 | 8 => Kind::SlidingWindow,
            3 | 9 => Kind::FixedWindow,
            4 | 10 => Kind::WeightedWindow,
            _ => Kind::SlidingLog,
        }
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
        let table: &[fn(A, B, F) -> T; 13] = table!(0 1 2 3 4 5 6 7 8 9 10 11 12);
        table[usize::from(self.0)](a, b, verb)
    }
}
