//! A few words that are read as one and seldom replaced, with no one waiting for anyone.
//!
//! It is a sequence lock with two copies. A writer fills the one that is not in use and then switches,
//! so readers go on with the old value for as long as it stalls.

use super::shim::{AcqRel, Acquire, AtomicU64, Release};

pub(crate) struct Versioned<const N: usize> {
    /// Twice the number of switches, plus one while a writer is at work.
    version: AtomicU64,
    copies: [[AtomicU64; N]; 2],
}

impl<const N: usize> Versioned<N> {
    #[cfg(not(ratesluice_loom))]
    pub(crate) const fn zeroed() -> Versioned<N> {
        Versioned {
            version: AtomicU64::new(0),
            copies: [const { [const { AtomicU64::new(0) }; N] }; 2],
        }
    }

    #[cfg(ratesluice_loom)]
    pub(crate) fn zeroed() -> Versioned<N> {
        let copy = || std::array::from_fn(|_| AtomicU64::new(0));
        Versioned { version: AtomicU64::new(0), copies: [copy(), copy()] }
    }

    #[inline]
    fn copy(&self, version: u64) -> &[AtomicU64; N] {
        &self.copies[(version >> 1 & 1) as usize]
    }

    /// The value, unless a writer came or went meanwhile.
    #[inline(always)]
    pub(crate) fn try_read(&self) -> Option<[u64; N]> {
        // Acquire, throughout: whoever sees a word of a later value then sees that the version has moved.
        let version = self.version.load(Acquire);
        let words = self.copy(version).each_ref().map(|word| word.load(Acquire));
        (self.version.load(Acquire) == version).then_some(words)
    }

    #[inline]
    pub(crate) fn read(&self) -> [u64; N] {
        loop {
            if let Some(words) = self.try_read() {
                return words;
            }
        }
    }

    /// Replaces the value by what `change` makes of it, unless another thread is at that.
    pub(crate) fn try_update(&self, change: impl FnOnce([u64; N]) -> [u64; N]) {
        let idle = self.version.load(Acquire) & !1;
        if self.version.compare_exchange(idle, idle + 1, AcqRel, Acquire).is_ok() {
            let new = change(self.copy(idle).each_ref().map(|word| word.load(Acquire)));
            self.copy(idle + 2).iter().zip(new).for_each(|(word, new)| word.store(new, Release));
            self.version.store(idle + 2, Release);
        }
    }
}
