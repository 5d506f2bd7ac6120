//! The atomic word. It also works round two flaws of loom 0.7.
//!
//! loom remembers only the last access to an atomic. A thread that loads and then writes, as every
//! CAS loop does, so hides the other threads' loads, and its write is never tried before them. Here
//! each load leaves a trace that the next write runs into.
//!
//! loom leaves a plain store unordered with a racing CAS, and then lets both be the newest value,
//! which no machine does. Here a store is a swap.

use std::cell::Cell;
use std::sync::atomic::Ordering::{self, Relaxed};

use loom::sync::atomic::{AtomicBool, AtomicU64 as Word};

use crate::fault::{caller_is_in, strikes};
use crate::thread::{self, MOST_THREADS};

/// A write shows in finite time, which loom does not know: a retry loop could miss it for ever.
const MOST_STALE_LOADS: u8 = 4;

/// Where the library reads a manual clock.
const CLOCK: &str = "clock/source.rs";

std::thread_local! {
    static CHECKS_DROPS: Cell<bool> = const { Cell::new(true) };
}

/// For models in which only an `Arc`'s count, which loom cannot see, orders a use before a drop. A
/// use after the drop still panics.
pub fn without_drop_checks(models: impl FnOnce()) {
    CHECKS_DROPS.set(false);
    models();
    CHECKS_DROPS.set(true);
}

/// Stands in for [`std::sync::atomic::AtomicU64`].
#[derive(Debug)]
pub struct AtomicU64 {
    word: Word,
    traces: [AtomicBool; MOST_THREADS],
    readers: std::sync::Mutex<[Reader; MOST_THREADS]>,
    newest: std::sync::atomic::AtomicU64,
    dropped: std::sync::atomic::AtomicBool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Reader {
    last_seen: Option<u64>,
    /// Whether it has loaded since the last write.
    left_trace: bool,
    stale_loads: u8,
}

impl Default for AtomicU64 {
    fn default() -> AtomicU64 {
        AtomicU64::new(0)
    }
}

impl Drop for AtomicU64 {
    #[inline(never)]
    fn drop(&mut self) {
        self.dropped.store(true, Relaxed);
        if CHECKS_DROPS.get() && !std::thread::panicking() {
            // loom checks that every access has happened before this.
            self.word.with_mut(|_| ());
        }
    }
}

#[expect(missing_docs, reason = "as in std")]
impl AtomicU64 {
    pub fn new(value: u64) -> AtomicU64 {
        AtomicU64 {
            word: Word::new(value),
            traces: Default::default(),
            readers: Default::default(),
            newest: value.into(),
            dropped: false.into(),
        }
    }

    #[track_caller]
    pub fn load(&self, order: Ordering) -> u64 {
        thread::count_load();
        let me = thread::index();
        let Reader { last_seen, stale_loads, .. } = self.readers.lock().unwrap()[me];
        if strikes!(NoSecondLook)
            && let Some(seen) = last_seen
        {
            return seen;
        }
        let value = if stale_loads < MOST_STALE_LOADS {
            self.word.load(weakened(order))
        } else {
            self.word.fetch_add(0, weakened(order))
        };
        self.assert_not_dropped();
        self.touch_trace(me);
        let stale_loads = stale_loads + u8::from(value != self.newest.load(Relaxed));
        self.readers.lock().unwrap()[me] =
            Reader { last_seen: Some(value), left_trace: true, stale_loads };
        match thread::clock_lag() {
            lag if lag > 0 && caller_is_in(CLOCK) => value.saturating_sub(lag),
            _ => value,
        }
    }

    #[track_caller]
    pub fn store(&self, value: u64, order: Ordering) {
        if !strikes!(LostStore) {
            self.word.swap(value, weakened(order));
            self.wrote(value);
        }
    }

    #[track_caller]
    pub fn swap(&self, value: u64, order: Ordering) -> u64 {
        if strikes!(LostUpdate) {
            return self.load_newest();
        }
        if strikes!(SplitSwap) {
            let old = self.load_newest();
            self.store(value, order);
            return old;
        }
        let old = self.word.swap(value, weakened(order));
        self.wrote(value);
        old
    }

    #[track_caller]
    pub fn compare_exchange(
        &self,
        expected: u64,
        new: u64,
        success: Ordering,
        failure: Ordering,
    ) -> Result<u64, u64> {
        if strikes!(SplitCas) {
            let old = self.load_newest();
            if old != expected {
                return Err(old);
            }
            self.store(new, success);
            return Ok(old);
        }
        let result =
            self.word.compare_exchange(expected, new, weakened(success), weakened(failure));
        self.wrote(result.err().unwrap_or(new));
        result
    }

    #[track_caller]
    pub fn fetch_add(&self, value: u64, order: Ordering) -> u64 {
        if strikes!(LostUpdate) {
            return self.load_newest();
        }
        let old = self.word.fetch_add(value, weakened(order));
        self.wrote(old.wrapping_add(value));
        old
    }

    #[track_caller]
    pub fn fetch_max(&self, value: u64, order: Ordering) -> u64 {
        let old = self.word.fetch_max(value, weakened(order));
        self.wrote(old.max(value));
        old
    }

    #[track_caller]
    pub fn fetch_or(&self, value: u64, order: Ordering) -> u64 {
        let old = self.word.fetch_or(value, weakened(order));
        self.wrote(old | value);
        old
    }

    /// So that a split operation fails by its gap alone, and not by a stale value.
    fn load_newest(&self) -> u64 {
        let value = self.word.fetch_add(0, Ordering::Acquire);
        self.wrote(value);
        value
    }

    fn assert_not_dropped(&self) {
        assert!(!self.dropped.load(Relaxed), "used after free, by thread {}", thread::index());
    }

    fn wrote(&self, value: u64) {
        self.assert_not_dropped();
        self.newest.store(value, Relaxed);
        let me = thread::index();
        let mut readers = self.readers.lock().unwrap();
        readers[me].last_seen = Some(value);
        for (index, reader) in readers.iter_mut().enumerate() {
            if std::mem::take(&mut reader.left_trace) && index != me {
                self.touch_trace(index);
            }
        }
    }

    /// loom does not switch threads here, and takes a race here for one at the access just before.
    fn touch_trace(&self, reader: usize) {
        loom::stop_exploring();
        self.traces[reader].store(true, Relaxed);
        loom::explore();
    }
}

/// Stands in for [`std::sync::atomic::fence`].
#[track_caller]
pub fn fence(order: Ordering) {
    if !strikes!(NoFence) {
        loom::sync::atomic::fence(order);
    }
}

#[track_caller]
fn weakened(order: Ordering) -> Ordering {
    if strikes!(Relaxed) { Relaxed } else { order }
}
