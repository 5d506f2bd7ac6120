//! Values that are read without a lock or a reference count, and freed once no one reads them.
//!
//! These are hazard pointers. A reader writes the address that it is about to use into its own
//! slot, fences, and checks that the address is still the published one. A writer publishes a new
//! address, fences, and keeps the old value for as long as any slot names it. Of two such fences one
//! comes first, so either the reader sees the new address or the writer sees the slot.
//!
//! A reader may leave the address in its slot, and then needs no fence while it keeps finding the
//! same one. That is why this is not `arc-swap`, whose two locked instructions would be a third of a
//! keyed decision.

use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::TINY;
use crate::sync::{
    Acquire, AtomicU64, Mutex, OnceLock, Relaxed, Release, SeqCst, fence, lock, thread_index,
};

const NOTHING: u64 = 0;

fn address_of<T>(value: &Arc<T>) -> u64 {
    Arc::as_ptr(value).expose_provenance() as u64
}

/// A value, or none. It must be read and replaced through one and the same [`Readers`].
pub(super) struct Published<T> {
    address: AtomicU64,
    /// Whether a reader leaves the address in its slot. Each thread may then keep one old value alive.
    linger: bool,
    owner: Mutex<Option<Arc<T>>>,
}

impl<T> Published<T> {
    pub(super) fn none(linger: bool) -> Published<T> {
        Published { address: AtomicU64::new(NOTHING), linger, owner: Mutex::new(None) }
    }
}

/// Written only by the thread in its seat.
#[derive(Default)]
struct Slot {
    address: AtomicU64,
    /// Whether a [`Reading`] is using the slot.
    busy: AtomicU64,
}

/// The slots of the first few seats, and a longer run of them for the next.
struct Slots {
    slots: Box<[CachePadded<Slot>]>,
    more: OnceLock<Box<Slots>>,
}

impl Slots {
    fn new(count: usize) -> Slots {
        Slots { slots: (0..count).map(|_| CachePadded::default()).collect(), more: OnceLock::new() }
    }

    #[inline]
    fn of_this_thread(&self) -> Option<&Slot> {
        self.slots.get(thread_index::if_taken()).map(Deref::deref).or_else(|| self.of_later_seat())
    }

    #[inline(never)]
    fn of_later_seat(&self) -> Option<&Slot> {
        let (mut run, mut seat) = (self, thread_index::take()?);
        while seat >= run.slots.len() {
            seat -= run.slots.len();
            run = run.more.get_or_init(|| Box::new(Slots::new(2 * run.slots.len())));
        }
        Some(&run.slots[seat])
    }

    fn name(&self, address: u64) -> bool {
        let runs = std::iter::successors(Some(self), |run| run.more.get().map(Box::as_ref));
        // Acquire: a reader has finished with what its slot no longer names.
        runs.flat_map(|run| &run.slots).any(|slot| slot.address.load(Acquire) == address)
    }
}

/// Those who read some [`Published`] values, and the old values that they may still be using.
pub(super) struct Readers<T> {
    slots: Slots,
    retired: Mutex<Vec<Arc<T>>>,
}

impl<T> Readers<T> {
    pub(super) fn new() -> Readers<T> {
        let slots = Slots::new(if TINY { 1 } else { 8 });
        Readers { slots, retired: Mutex::new(Vec::with_capacity(64)) }
    }

    /// The published value. It is `None` also if this thread is ending, or is already reading.
    #[inline]
    pub(super) fn read<'a>(&'a self, published: &'a Published<T>) -> Option<Reading<'a, T>> {
        let slot = self.slots.of_this_thread().filter(|slot| slot.busy.load(Relaxed) == 0)?;
        // Acquire: the value was built before it was published.
        let mut address = published.address.load(Acquire);
        while slot.address.load(Relaxed) != address {
            slot.address.store(address, Release);
            fence(SeqCst);
            address = published.address.load(Acquire);
        }
        let value = NonNull::new(ptr::with_exposed_provenance_mut(address as usize))?;
        slot.busy.store(1, Relaxed);
        Some(Reading { value, slot, linger: published.linger })
    }

    /// Publishes `value`, and frees the old one now or later.
    pub(super) fn replace(&self, published: &Published<T>, value: Option<Arc<T>>) {
        self.retire(published, value, &mut lock(&self.retired));
    }

    /// Publishes nothing, if that takes no waiting and no allocation. The caller is its only writer.
    pub(super) fn try_clear(&self, published: &Published<T>) -> bool {
        let retired =
            self.retired.try_lock().ok().filter(|retired| retired.len() < retired.capacity());
        retired.map(|mut retired| self.retire(published, None, &mut retired)).is_some()
    }

    /// Frees the old values that no slot names, unless another thread is at it.
    pub(super) fn try_free(&self) {
        if let Ok(mut retired) = self.retired.try_lock() {
            self.free_unread(&mut retired);
        }
    }

    fn retire(&self, published: &Published<T>, value: Option<Arc<T>>, retired: &mut Vec<Arc<T>>) {
        let mut owner = lock(&published.owner);
        published.address.store(value.as_ref().map_or(NOTHING, address_of), Release);
        if let Some(old) = std::mem::replace(&mut *owner, value) {
            retired.push(old);
            self.free_unread(retired);
        }
    }

    fn free_unread(&self, retired: &mut Vec<Arc<T>>) {
        fence(SeqCst);
        retired.retain(|old| self.slots.name(address_of(old)));
    }
}

pub(super) struct Reading<'a, T> {
    /// Not a reference, which would promise that the value outlives the drop of this.
    value: NonNull<T>,
    slot: &'a Slot,
    linger: bool,
}

impl<T> Deref for Reading<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: `read` found the address published after the fence behind the slot's last store.
        // Whoever replaces it after that finds it in the slot, and keeps the value alive until the
        // slot changes, which `busy` prevents until this is dropped. The value's owner and the
        // retired values are borrowed for as long.
        unsafe { self.value.as_ref() }
    }
}

impl<T> Drop for Reading<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.slot.busy.store(0, Relaxed);
        if !self.linger {
            // Release: the reads of the value come before it is freed.
            self.slot.address.store(NOTHING, Release);
        }
    }
}
