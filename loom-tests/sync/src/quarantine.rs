//! An allocator that frees nothing until a run is over.
//!
//! A broken variant may read a table that has been dropped, and this keeps the bytes there for its
//! atomics to say so. It also keeps addresses from being used twice, which would differ from run to
//! run where loom needs a replay to be exact.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::RefCell;
use std::mem::ManuallyDrop;

struct Quarantine;

#[global_allocator]
static ALLOCATOR: Quarantine = Quarantine;

type Blocks = Vec<(*mut u8, Layout)>;

std::thread_local! {
    /// `Some` during a run. It has no destructor, so that the allocator can always reach it.
    static HELD: RefCell<ManuallyDrop<Option<Blocks>>> =
        const { RefCell::new(ManuallyDrop::new(None)) };
}

// SAFETY: every block comes from `System` and goes back to it once, with its own layout.
unsafe impl GlobalAlloc for Quarantine {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // The borrow fails for the list's own old buffer, as it grows.
        let held = HELD.with(|held| {
            let mut held = held.try_borrow_mut().ok()?;
            held.as_mut().map(|blocks| blocks.push((block, layout)))
        });
        if held.is_none() {
            // SAFETY: as in `alloc`.
            unsafe { System.dealloc(block, layout) }
        }
    }
}

/// Frees nothing on this thread until `run` has returned.
pub(crate) fn around<R>(run: impl FnOnce() -> R) -> R {
    HELD.with_borrow_mut(|held| **held = Some(Vec::new()));
    let out = run();
    for (block, layout) in HELD.with_borrow_mut(|held| held.take()).into_iter().flatten() {
        // SAFETY: `dealloc` was given this block and layout, and did not free it.
        unsafe { System.dealloc(block, layout) }
    }
    out
}
