//! The one import of everything that threads share. The loom models swap it for their own.

#[cfg(ratesluice_loom)]
pub(crate) use loom_sync::*;
#[cfg(not(ratesluice_loom))]
pub(crate) use {
    arc_swap::ArcSwapOption,
    std::sync::atomic::AtomicU64,
    std::sync::{Mutex, MutexGuard, OnceLock},
    std::thread,
};

pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Locks `mutex`, poisoned or not: a panic elsewhere must not take a service's limiter with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// `count` atomic words, all zero.
pub(crate) fn zeroed(count: usize) -> Box<[AtomicU64]> {
    (0..count).map(|_| AtomicU64::new(0)).collect()
}

/// A number above all that it gave before, in any thread. It orders nothing else, so the loom
/// models leave it alone.
pub(crate) fn next_ticket() -> u64 {
    static TICKETS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    TICKETS.fetch_add(1, Relaxed)
}
