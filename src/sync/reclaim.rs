//! Freeing what other threads read without a lock, once none of them can be reading it.
//!
//! A reader *pins*: it writes the process's epoch into its own slot, fences, and only then loads
//! pointers. A writer unlinks a value, advances the epoch, fences, and keeps the value for as long
//! as any slot has an older epoch. Of two such fences one comes first, so either the reader misses
//! the value or the writer sees the slot.
//!
//! On Linux the writer's fence is run on every thread, so that a pin is two plain stores. The
//! libraries for this all take a locked instruction for each reading, which is a third of a keyed
//! decision.
//!
//! A slot also says whose values its thread reads, so that a thread which stalls in one store holds up
//! no other. Each value knows its [`Readers`], and refuses the pin of any others.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::compiler_fence;

use crossbeam_utils::CachePadded;

use super::barrier;
use super::shim::{
    AcqRel, Acquire, AtomicU64, OnceLock, Relaxed, Release, SeqCst, fence, global, next_ticket,
    per_thread, thread,
};

/// A slot's epoch while its thread reads nothing.
const UNPINNED: u64 = u64::MAX;
/// The low bits of a slot's epoch are those of its [`Readers`].
const READERS: u64 = 0xfffe;
/// The epoch's lowest bit: writers fence for the readers.
const BARRIERS: u64 = 1;
const ONE_EPOCH: u64 = 1 << 16;
/// The epoch of a nested pin, which holds up everyone.
const NESTED: u64 = 0;

struct ThreadSlot {
    epoch: CachePadded<AtomicU64>,
    /// Whether a thread has it. One that ends gives it back.
    taken: AtomicU64,
    next: OnceLock<Box<ThreadSlot>>,
}

macro_rules! new_slot {
    () => {
        ThreadSlot {
            epoch: CachePadded::new(AtomicU64::new(UNPINNED)),
            taken: AtomicU64::new(0),
            next: OnceLock::new(),
        }
    };
}

global! { static EPOCH: AtomicU64 = AtomicU64::new(ONE_EPOCH); }
global! { static FIRST_SLOT: ThreadSlot = new_slot!(); }

per_thread! {
    /// It has no destructor, which makes reading it a single load.
    static SLOT: Cell<Option<&'static ThreadSlot>> = const { Cell::new(None) };
    static OWNER: SlotOwner = SlotOwner::new();
}

/// Has a slot until it is dropped.
struct SlotOwner(&'static ThreadSlot);

impl SlotOwner {
    fn new() -> SlotOwner {
        let mut slot: &'static ThreadSlot = &FIRST_SLOT;
        while slot.taken.compare_exchange(0, 1, Acquire, Relaxed).is_err() {
            slot = slot.next.get_or_init(|| Box::new(new_slot!()));
        }
        SLOT.set(Some(slot));
        SlotOwner(slot)
    }
}

impl Drop for SlotOwner {
    fn drop(&mut self) {
        SLOT.set(None);
        self.0.taken.store(0, Release);
    }
}

/// While it lives, nothing that this thread finds linked is freed.
pub(crate) struct Pin {
    slot: &'static ThreadSlot,
    /// The epoch of the pin that this one is nested in.
    outer: u64,
    readers: Readers,
    not_send: PhantomData<*const ()>,
}

impl Pin {
    #[inline(always)]
    fn new(slot: &'static ThreadSlot, outer: u64, readers: Readers) -> Pin {
        // Acquire: what was unlinked before this epoch is seen to be so.
        let epoch = EPOCH.load(Acquire);
        // Release: as in `drop`, since a writer may see this store in place of that one.
        slot.epoch.store(if outer == UNPINNED { epoch | readers.0 } else { NESTED }, Release);
        if epoch & BARRIERS == 0 {
            fence(SeqCst);
        }
        compiler_fence(SeqCst);
        Pin { slot, outer, readers, not_send: PhantomData }
    }
}

impl Drop for Pin {
    #[inline(always)]
    fn drop(&mut self) {
        // Release: the reads of a value come before it is freed.
        self.slot.epoch.store(self.outer, Release);
    }
}

/// Those who read the values of one store. Two may happen to be equal, which only delays some freeing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Readers(u64);

impl Readers {
    /// The first in a process may take milliseconds, to make pins cheap where the system allows.
    pub(crate) fn new() -> Readers {
        if barrier::register() {
            EPOCH.fetch_or(BARRIERS, AcqRel);
        }
        Readers(next_ticket() << 1 & READERS)
    }

    /// Runs `read` pinned, unless the thread is pinned already, or has yet to take a slot.
    #[inline(always)]
    pub(crate) fn try_pinned<T>(self, read: impl FnOnce(&Pin) -> T) -> Option<T> {
        let slot = SLOT.get().filter(|slot| slot.epoch.load(Relaxed) == UNPINNED)?;
        Some(read(&Pin::new(slot, UNPINNED, self)))
    }

    pub(crate) fn pinned<T>(self, read: impl FnOnce(&Pin) -> T) -> T {
        // A thread that is ending has a slot only for the length of this call.
        let passing;
        let slot = match SLOT.get().or_else(|| OWNER.try_with(|owner| owner.0).ok()) {
            Some(slot) => slot,
            None => {
                passing = SlotOwner::new();
                passing.0
            }
        };
        read(&Pin::new(slot, slot.epoch.load(Relaxed), self))
    }

    /// The oldest epoch in which any of them is pinned.
    fn oldest(self) -> u64 {
        let first: &ThreadSlot = &FIRST_SLOT;
        let slots = std::iter::successors(Some(first), |slot| slot.next.get().map(Box::as_ref));
        // Acquire: a reader has finished with all that it found under an earlier pin.
        let epochs = slots.map(|slot| slot.epoch.load(Acquire));
        epochs
            .filter(|&epoch| epoch == NESTED || epoch & READERS == self.0)
            .fold(UNPINNED, u64::min)
    }
}

/// A value that no new reader can find. Dropping this leaks it.
#[must_use = "only a `Garbage` can free it"]
pub(crate) struct Retired {
    address: usize,
    free: unsafe fn(usize),
    bytes: usize,
    readers: Readers,
}

impl Retired {
    /// # Safety
    /// `free(address)` must be sound, on any thread, once the pins like this one that live now have ended.
    pub(crate) unsafe fn new(
        address: usize,
        free: unsafe fn(usize),
        bytes: usize,
        pin: &Pin,
    ) -> Retired {
        Retired { address, free, bytes, readers: pin.readers }
    }
}

/// Retired values, until they can be freed.
#[derive(Default)]
pub(crate) struct Garbage {
    /// Each with the first epoch whose readers cannot have found it, once that is known.
    items: Vec<(Retired, u64)>,
    bytes: usize,
}

impl Garbage {
    const UNKNOWN: u64 = u64::MAX;

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn shrink_to(&mut self, items: usize) {
        self.items.shrink_to(items);
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether one more would make it allocate.
    pub(crate) fn is_full(&self) -> bool {
        self.items.len() == self.items.capacity()
    }

    pub(crate) fn reserve(&mut self, total: usize) {
        self.items.reserve(total.saturating_sub(self.items.len()));
    }

    pub(crate) fn add(&mut self, retired: Retired) {
        self.bytes += retired.bytes;
        self.items.push((retired, Garbage::UNKNOWN));
    }

    pub(crate) fn append(&mut self, other: &mut Garbage) {
        self.bytes += std::mem::take(&mut other.bytes);
        self.items.append(&mut other.items);
    }

    /// Frees what no thread can be reading, and returns how many bytes that was. It waits for no one.
    pub(crate) fn collect(&mut self) -> usize {
        if self.items.iter().any(|&(_, epoch)| epoch == Garbage::UNKNOWN) {
            let next = EPOCH.fetch_add(ONE_EPOCH, AcqRel) + ONE_EPOCH;
            fence(SeqCst);
            if next & BARRIERS != 0 && !barrier::on_all_threads() {
                return 0;
            }
            self.items.iter_mut().for_each(|(_, epoch)| *epoch = next.min(*epoch));
        } else {
            // The fence may have been another thread's.
            fence(SeqCst);
        }
        let Some(readers) = self.items.first().map(|(retired, _)| retired.readers) else {
            return 0;
        };
        let (oldest, before) = (readers.oldest(), self.bytes);
        let is_unread =
            |(retired, epoch): &mut (Retired, u64)| retired.readers == readers && *epoch <= oldest;
        for (retired, _) in self.items.extract_if(.., is_unread) {
            self.bytes -= retired.bytes;
            // SAFETY: every pin that lives is from after it was retired.
            unsafe { (retired.free)(retired.address) };
        }
        before - self.bytes
    }

    #[cold]
    fn wait_for_readers(&mut self) {
        let is_pinned = SLOT.get().is_some_and(|slot| slot.epoch.load(Relaxed) != UNPINNED);
        self.collect();
        // Neither this thread's own pin nor a refused barrier would ever end.
        while !is_pinned && self.items.last().is_some_and(|&(_, epoch)| epoch != Garbage::UNKNOWN) {
            thread::yield_now();
            self.collect();
        }
    }
}

impl Drop for Garbage {
    #[inline]
    fn drop(&mut self) {
        if !self.items.is_empty() {
            self.wait_for_readers();
        }
    }
}

/// A value that is read without a lock, and replaced as a whole.
pub(crate) struct Published<T>(AtomicU64, Readers, PhantomData<Box<T>>);

impl<T: Send + Sync + 'static> Published<T> {
    pub(crate) fn new(value: T, readers: Readers) -> Published<T> {
        Published(AtomicU64::new(Published::leak(value)), readers, PhantomData)
    }

    #[inline]
    pub(crate) fn readers(&self) -> Readers {
        self.1
    }

    fn leak(value: T) -> u64 {
        Box::into_raw(Box::new(value)).expose_provenance() as u64
    }

    #[inline]
    pub(crate) fn get<'a>(&'a self, pin: &'a Pin) -> &'a T {
        assert!(pin.readers == self.1);
        // SAFETY: it is from `leak`, and is freed only after the pin, or with `self`.
        unsafe { &*ptr::with_exposed_provenance(self.0.load(Acquire) as usize) }
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        // SAFETY: it is from `leak`, and every reader borrows `self`.
        unsafe { &mut *ptr::with_exposed_provenance_mut(self.0.load(Acquire) as usize) }
    }

    /// `bytes` is the size of the old value.
    pub(crate) fn replace(&self, value: T, bytes: usize) -> Retired {
        let old = self.0.swap(Published::leak(value), AcqRel) as usize;
        Retired { address: old, free: free_box::<T>, bytes, readers: self.1 }
    }
}

/// # Safety
/// The address is that of a leaked box, which no one uses any more.
unsafe fn free_box<T>(address: usize) {
    // SAFETY: as the caller promises.
    drop(unsafe { Box::<T>::from_raw(ptr::with_exposed_provenance_mut(address)) });
}

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        // SAFETY: every reader borrowed `self`.
        unsafe { free_box::<T>(self.0.load(Acquire) as usize) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// Says whether a value that is retired during `around` is still there at the end of it.
    fn survives(around: impl FnOnce(Readers, &mut dyn FnMut())) -> bool {
        let (value, readers, mut garbage) = (Arc::new(()), Readers::new(), Garbage::default());
        let published = Published::new(Some(value.clone()), readers);
        around(readers, &mut || {
            garbage.add(published.replace(None, 1));
            garbage.collect();
        });
        let survived = Arc::strong_count(&value) > 1;
        drop(garbage);
        assert_eq!(Arc::strong_count(&value), 1);
        survived
    }

    #[test]
    fn a_pin_outlasts_those_that_are_nested_in_it() {
        assert!(
            survives(|readers, retire| readers.pinned(|_| Readers::new().pinned(|_| retire())))
        );
        assert!(survives(|readers, retire| {
            readers.pinned(|_| {
                Readers::new().pinned(|_| ());
                assert!(readers.try_pinned(|_| ()).is_none());
                retire();
            })
        }));
    }

    #[test]
    #[should_panic = "pin.readers"]
    fn a_value_refuses_the_pin_of_other_readers() {
        let published = Published::new(0, Readers::new());
        Readers::new().pinned(|pin| *published.get(pin));
    }
}
