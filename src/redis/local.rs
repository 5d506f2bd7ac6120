//! The local tier's hot path: the two commonest answers, copied out of its [`Memory`] into atomics.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::memory::Memory;
use crate::Denied;
use crate::sync::{Mutex, MutexGuard, lock};
use crate::units::Nanos;

#[derive(Default)]
#[repr(C)]
pub(super) struct Local {
    /// What is left of the oldest lease, and when that is void.
    stock: AtomicU64,
    void_at: AtomicU64,
    /// The refusal that stands while there is no lease. A torn reading mixes two that were just
    /// made.
    refused_until: AtomicU64,
    refused_cost: AtomicU64,
    retry_at: AtomicU64,
    memory: Mutex<Memory>,
    /// Held while a lease is being fetched.
    pub fetching: tokio::sync::Mutex<()>,
}

impl Local {
    #[inline]
    pub fn decide(&self, cost: u64, now: Nanos) -> Option<Result<(), Denied>> {
        // Acquire, with Release in `edit`: who sees a newer lease's expiry cannot spend the older
        // one's units.
        if now.0 < self.void_at.load(Acquire)
            && self.stock.fetch_update(Relaxed, Relaxed, |stock| stock.checked_sub(cost)).is_ok()
        {
            return Some(Ok(()));
        }
        // Acquire, likewise: who sees that there is a refusal sees its cost.
        let refused =
            now.0 < self.refused_until.load(Acquire) && cost >= self.refused_cost.load(Relaxed);
        refused.then(|| Err(Denied::for_another(Nanos(self.retry_at.load(Relaxed)) - now)))
    }

    /// For reading. Changes go through [`edit`](Self::edit).
    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        lock(&self.memory)
    }

    /// Takes the stock back, runs `change`, and copies the answers out again.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Memory) -> T) -> T {
        let memory = &mut *self.memory();
        memory.take_back(self.stock.swap(0, Relaxed));
        let result = change(memory);
        if let Some(lease) = memory.leases.front() {
            self.void_at.store(lease.void_at.0, Release);
            self.stock.store(lease.units, Relaxed);
        }
        let refusal = memory.plain_refusal();
        if let Some(refusal) = refusal {
            self.refused_cost.store(refusal.cost, Relaxed);
            self.retry_at.store(refusal.retry_at.0, Relaxed);
        }
        self.refused_until.store(refusal.map_or(0, |refusal| refusal.until.0), Release);
        result
    }
}
