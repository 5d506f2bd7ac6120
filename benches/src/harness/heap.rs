//! An allocator that counts only on request, so that timed cases pay one load and no shared write.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

static COUNTING: AtomicBool = AtomicBool::new(false);
static BYTES: AtomicIsize = AtomicIsize::new(0);
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

/// Counts the process's use of the heap for as long as it lives. Only one may live at a time.
pub struct Meter(());

impl Meter {
    pub fn start() -> Self {
        BYTES.store(0, Relaxed);
        ALLOCATIONS.store(0, Relaxed);
        assert!(!COUNTING.swap(true, Relaxed), "another meter is running");
        Self(())
    }

    /// Bytes requested less bytes freed. The system allocator's own overhead is not seen.
    pub fn bytes(&self) -> f64 {
        BYTES.load(Relaxed) as f64
    }

    pub fn allocations(&self) -> usize {
        ALLOCATIONS.load(Relaxed)
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        COUNTING.store(false, Relaxed);
    }
}

fn record(freed: usize, allocated: usize) {
    if COUNTING.load(Relaxed) {
        BYTES.fetch_add(allocated.cast_signed() - freed.cast_signed(), Relaxed);
        ALLOCATIONS.fetch_add(usize::from(allocated > 0), Relaxed);
    }
}

struct Metered;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

// The default `alloc_zeroed` and `realloc` would touch every page, and so invent stalls.
// SAFETY: each method hands its arguments, and with them its caller's promises, to `System`.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(0, layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record(0, layout.size());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        record(layout.size(), size);
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record(layout.size(), 0);
        unsafe { System.dealloc(block, layout) }
    }
}
