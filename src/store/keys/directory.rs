//! Which shard a key belongs to, and which table that has.
//!
//! This is extendible hashing. The top bits of a fingerprint pick a slot, and a shard has all the slots
//! of its span. When one with a single slot splits, the slots are doubled first. Shards never merge.

use std::ptr;
use std::sync::Arc;

use super::fingerprint::Fingerprint;
use super::shard::{Shard, Span};
use super::table::{Outline, Table};
use crate::sync::reclaim::{Garbage, Pin, Published, Readers, Retired};
use crate::sync::{Acquire, AtomicU64, Mutex, MutexGuard, Relaxed, Release, lock};
use crate::units::mul_high;

/// Addresses, since a count for each slot would make doubling them a stall. A shard with no keys may
/// have no table.
#[derive(Default)]
struct Slot {
    table: AtomicU64,
    shard: AtomicU64,
    /// A hint, so `Relaxed`.
    outline: AtomicU64,
}

/// Owns the shards, and one count of each table.
pub(super) struct Directory {
    slots: Published<Box<[Slot]>>,
    /// Its lock is also for writing the slots.
    #[expect(clippy::vec_box, reason = "the slots have their addresses")]
    shards: Mutex<Vec<Box<Mutex<Shard>>>>,
}

/// The right to change the directory.
pub(super) struct Editor<'a> {
    slots: &'a Published<Box<[Slot]>>,
    #[expect(clippy::vec_box, reason = "as in `Directory`")]
    shards: MutexGuard<'a, Vec<Box<Mutex<Shard>>>>,
}

fn address_of<T>(value: *const T) -> u64 {
    value.expose_provenance() as u64
}

#[inline]
fn index_in(slots: &[Slot], key: Fingerprint) -> usize {
    mul_high(key.0, slots.len() as u64) as usize
}

fn slots_of(slots: &[Slot], span: Span) -> &[Slot] {
    &slots[index_in(slots, Fingerprint(span.first))..][..slots.len() >> span.depth]
}

/// # Safety
/// The address is from [`Arc::into_raw`], and its count is the caller's to give up.
unsafe fn free_table(address: usize) {
    // SAFETY: as the caller promises.
    drop(unsafe { Arc::<Table>::from_raw(ptr::with_exposed_provenance(address)) });
}

impl Directory {
    pub(super) const SHARD_BYTES: usize = size_of::<Mutex<Shard>>() + 2 * size_of::<Slot>() + 16;

    pub(super) fn new() -> Directory {
        let root = Box::new(Mutex::new(Shard::default()));
        let slot = Slot { shard: AtomicU64::new(address_of(&*root)), ..Slot::default() };
        Directory {
            slots: Published::new(Box::new([slot]), Readers::new()),
            shards: Mutex::new(vec![root]),
        }
    }

    #[inline]
    pub(super) fn readers(&self) -> Readers {
        self.slots.readers()
    }

    #[inline]
    fn slot<'a>(&'a self, key: Fingerprint, pin: &'a Pin) -> &'a Slot {
        let slots = self.slots.get(pin);
        &slots[index_in(slots, key)]
    }

    /// It also asks for the key's group, so that this and the table's own fields arrive together.
    #[inline]
    pub(super) fn table<'a>(&'a self, key: Fingerprint, pin: &'a Pin) -> Option<&'a Table> {
        let slot = self.slot(key, pin);
        Outline(slot.outline.load(Relaxed)).prefetch(key);
        // Acquire: the table was filled before it was published.
        let address = slot.table.load(Acquire) as usize;
        // SAFETY: a table is retired only after it has left the newest slots. Those that are older were
        // replaced after this pin began, and so before that.
        unsafe { ptr::with_exposed_provenance::<Table>(address).as_ref() }
    }

    pub(super) fn has_split(&self, pin: &Pin) -> bool {
        self.slots.get(pin).len() > 1
    }

    /// Locks the key's shard with `lock`.
    #[inline]
    pub(super) fn shard<'a, E>(
        &'a self,
        key: Fingerprint,
        pin: &Pin,
        lock: impl Fn(&'a Mutex<Shard>) -> Result<MutexGuard<'a, Shard>, E>,
    ) -> Result<MutexGuard<'a, Shard>, E> {
        loop {
            let address = self.slot(key, pin).shard.load(Acquire) as usize;
            // SAFETY: a shard lives as long as the directory.
            let shard = lock(unsafe { &*ptr::with_exposed_provenance(address) })?;
            // It may have split meanwhile.
            if shard.span.contains(key) {
                return Ok(shard);
            }
        }
    }

    pub(super) fn edit(&self) -> Editor<'_> {
        Editor { slots: &self.slots, shards: lock(&self.shards) }
    }

    pub(super) fn try_edit(&self) -> Option<Editor<'_>> {
        Some(Editor { slots: &self.slots, shards: self.shards.try_lock().ok()? })
    }
}

impl Editor<'_> {
    /// Gives each part of a locked shard's span one of `tables`, and each part after the first one of
    /// `shards`. With no tables, the span has none. It allocates only for a split.
    pub(super) fn replace(
        &mut self,
        span: Span,
        tables: &[Arc<Table>],
        shards: Vec<Shard>,
        pin: &Pin,
        garbage: &mut Garbage,
    ) {
        let bits = tables.len().max(1).ilog2();
        self.deepen(span.depth + bits, pin, garbage);
        let slots = self.slots.get(pin);
        // Relaxed: slots are written under this lock.
        let old = slots_of(slots, span)[0].table.load(Relaxed);
        let mut shards = shards.into_iter().map(|shard| Box::new(Mutex::new(shard)));
        for (part, span) in span.parts(bits).enumerate() {
            let table =
                tables.get(part).map_or(0, |table| address_of(Arc::into_raw(table.clone())));
            let shard = if part == 0 { None } else { shards.next() };
            // The table first, so that whoever locks a new shard finds it.
            let outline = tables.get(part).map_or_default(|table| table.outline());
            for slot in slots_of(slots, span) {
                slot.outline.store(outline.0, Relaxed);
                slot.table.store(table, Release);
            }
            if let Some(shard) = shard {
                slots_of(slots, span)
                    .iter()
                    .for_each(|slot| slot.shard.store(address_of(&*shard), Release));
                self.shards.push(shard);
            }
        }
        // SAFETY: the pin keeps it, and it has just left the slots of its span, which are all that had it.
        unsafe {
            if let Some(table) = ptr::with_exposed_provenance::<Table>(old as usize).as_ref() {
                garbage.add(Retired::new(old as usize, free_table, table.bytes(), pin));
            }
        }
    }

    fn deepen(&mut self, depth: u32, pin: &Pin, garbage: &mut Garbage) {
        let old = self.slots.get(pin);
        if old.len() < 1 << depth {
            let copy = |from: &AtomicU64| AtomicU64::new(from.load(Relaxed));
            let from =
                (0..1_usize << depth).map(|index| &old[index >> (depth - old.len().ilog2())]);
            let new = from.map(|slot| Slot {
                table: copy(&slot.table),
                shard: copy(&slot.shard),
                outline: copy(&slot.outline),
            });
            // Their bytes are counted with the shards.
            garbage.add(self.slots.replace(new.collect(), 0));
        }
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        let mut tables: Vec<_> =
            self.slots.get_mut().iter().map(|slot| slot.table.load(Relaxed) as usize).collect();
        tables.dedup();
        // SAFETY: a table's slots are neighbours, and its readers all borrowed `self`.
        tables
            .into_iter()
            .filter(|&table| table != 0)
            .for_each(|table| unsafe { free_table(table) });
    }
}
