//! A [`LeaseCache`] that threads share. Its two commonest results, a grant from the oldest lease
//! and a repeated refusal, are copied into atomics, so that they need no lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::lease_cache::LeaseCache;
use crate::Denied;
use crate::sync::{Mutex, MutexGuard, lock};
use crate::units::Nanos;

#[derive(Default)]
#[repr(C)]
pub(super) struct SharedCache {
    /// What is left of the oldest lease, and when it expires.
    lease_units: AtomicU64,
    expires_at: AtomicU64,
    /// The cached refusal. A reader may mix the fields of two, which is harmless: both are recent.
    refused_until: AtomicU64,
    refused_cost: AtomicU64,
    retry_at: AtomicU64,
    refused_by: AtomicU64,
    cache: Mutex<LeaseCache>,
}

impl SharedCache {
    #[inline]
    pub fn try_decide(&self, cost: u64, now: Nanos) -> Option<Result<(), Denied>> {
        // Acquire, with Release in `edit`: a thread that sees a newer lease's expiry cannot spend
        // the older lease's units.
        if now.0 < self.expires_at.load(Acquire)
            && self.lease_units.try_update(Relaxed, Relaxed, |n| n.checked_sub(cost)).is_ok()
        {
            return Some(Ok(()));
        }
        // Acquire, likewise: a thread that sees a refusal also sees its cost.
        let refused =
            now.0 < self.refused_until.load(Acquire) && cost >= self.refused_cost.load(Relaxed);
        refused.then(|| {
            let denied = Denied::for_another(Nanos(self.retry_at.load(Relaxed)) - now);
            Err(denied.at_index(self.refused_by.load(Relaxed) as usize))
        })
    }

    /// Locks the cache to read it. Changes must go through [`edit`](Self::edit).
    pub fn read(&self) -> MutexGuard<'_, LeaseCache> {
        lock(&self.cache)
    }

    /// Moves the unspent units back into the cache, runs `change`, and fills the atomics again.
    pub fn edit<T>(&self, change: impl FnOnce(&mut LeaseCache) -> T) -> T {
        let cache = &mut *self.read();
        cache.sync(self.lease_units.swap(0, Relaxed));
        let result = change(cache);
        if let Some(lease) = cache.leases.front() {
            self.expires_at.store(lease.expires_at.0, Release);
            self.lease_units.store(lease.units, Relaxed);
        }
        let refusal = cache.lock_free_refusal();
        if let Some(refusal) = refusal {
            self.refused_cost.store(refusal.cost, Relaxed);
            self.retry_at.store(refusal.retry_at.0, Relaxed);
            self.refused_by.store(refusal.index as u64, Relaxed);
        }
        self.refused_until.store(refusal.map_or(0, |refusal| refusal.until.0), Release);
        result
    }
}
