//! The one import of everything that threads share. The loom models swap it for their own.

pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

cfg_select! {
    ratesluice_loom => {
        pub(crate) use loom_sync::{
            AtomicU64, Mutex, MutexGuard, OnceLock, fence, global, per_thread, thread,
        };

        pub(crate) use self::{Mutex as ReadMostly, lock as read, lock as write};
    }
    _ => {
        pub(crate) use std::sync::atomic::{AtomicU64, fence};
        pub(crate) use std::sync::{Mutex, MutexGuard, OnceLock};
        pub(crate) use std::{thread, thread_local as per_thread};

        /// A `static`. Under loom it is new in each run of a model.
        macro_rules! global {
            ($item:item) => {
                $item
            };
        }
        pub(crate) use global;

        /// A lock whose readers, on different cores, write to different lines.
        pub(crate) type ReadMostly<T> = crossbeam_utils::sync::ShardedLock<T>;

        pub(crate) fn read<T>(lock: &ReadMostly<T>) -> impl std::ops::Deref<Target = T> {
            lock.read().unwrap_or_else(std::sync::PoisonError::into_inner)
        }

        pub(crate) fn write<T>(lock: &ReadMostly<T>) -> impl std::ops::DerefMut<Target = T> {
            lock.write().unwrap_or_else(std::sync::PoisonError::into_inner)
        }
    }
}

/// Locks `mutex`, poisoned or not: a panic elsewhere must not take a service's limiter with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// `count` atomic words, all zero.
pub(crate) fn zeroed(count: usize) -> Box<[AtomicU64]> {
    (0..count).map(|_| AtomicU64::new(0)).collect()
}

/// A number above all that it gave before, in any thread.
pub(crate) fn next_ticket() -> u64 {
    global! { static TICKETS: AtomicU64 = AtomicU64::new(0); }
    // Relaxed: it orders nothing else.
    TICKETS.fetch_add(1, Relaxed)
}
