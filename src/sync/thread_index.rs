//! A small number for each thread, which no other living thread has.
//!
//! The lowest free number is given out first, and a thread gives its number back when it ends. So
//! threads that come and go use the same few leases and slots again.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::shim::{Mutex, global, lock, per_thread};

const NOT_YET: usize = usize::MAX;
/// For calls from the destructors of other thread-locals.
const NO_LONGER: usize = usize::MAX - 1;

struct Indices {
    free: BinaryHeap<Reverse<usize>>,
    ever_taken: usize,
}

global! {
    static INDICES: Mutex<Indices> = Mutex::new(Indices { free: BinaryHeap::new(), ever_taken: 0 });
}

per_thread! {
    /// It has no destructor, which makes reading it a single load.
    static INDEX: Cell<usize> = const { Cell::new(NOT_YET) };
    static OWNER: IndexOwner = IndexOwner::new();
}

struct IndexOwner(usize);

impl IndexOwner {
    fn new() -> IndexOwner {
        let mut indices = lock(&INDICES);
        let index = indices.free.pop().map_or(indices.ever_taken, |Reverse(index)| index);
        indices.ever_taken = indices.ever_taken.max(index + 1);
        INDEX.set(index);
        IndexOwner(index)
    }
}

impl Drop for IndexOwner {
    fn drop(&mut self) {
        INDEX.set(NO_LONGER);
        lock(&INDICES).free.push(Reverse(self.0));
    }
}

/// This thread's index, or a number above every index.
#[inline]
pub(crate) fn if_taken() -> usize {
    INDEX.get()
}

/// This thread's index, which it takes if it has none. A thread that is ending gets none.
#[inline]
pub(crate) fn take() -> Option<usize> {
    match INDEX.get() {
        NOT_YET => OWNER.try_with(|owner| owner.0).ok(),
        NO_LONGER => None,
        index => Some(index),
    }
}
