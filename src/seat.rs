//! A small number for each thread, which no other living thread has.
//!
//! The lowest free number is given out first, and a thread gives its number back when it ends. So
//! threads that come and go use the same few leases and slots again.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::sync::{Mutex, global, lock, per_thread};

const NOT_YET: usize = usize::MAX;
/// For calls from the destructors of other thread-locals.
const NO_LONGER: usize = usize::MAX - 1;

struct Seats {
    free: BinaryHeap<Reverse<usize>>,
    ever_taken: usize,
}

global! {
    static SEATS: Mutex<Seats> = Mutex::new(Seats { free: BinaryHeap::new(), ever_taken: 0 });
}

per_thread! {
    /// It has no destructor, which makes reading it a single load.
    static SEAT: Cell<usize> = const { Cell::new(NOT_YET) };
    static OCCUPANT: Occupant = Occupant::new();
}

struct Occupant(usize);

impl Occupant {
    fn new() -> Occupant {
        let mut seats = lock(&SEATS);
        let seat = seats.free.pop().map_or(seats.ever_taken, |Reverse(seat)| seat);
        seats.ever_taken = seats.ever_taken.max(seat + 1);
        SEAT.set(seat);
        Occupant(seat)
    }
}

impl Drop for Occupant {
    fn drop(&mut self) {
        SEAT.set(NO_LONGER);
        lock(&SEATS).free.push(Reverse(self.0));
    }
}

/// This thread's seat, or a number above every seat.
#[inline(always)]
pub(crate) fn if_taken() -> usize {
    SEAT.get()
}

/// This thread's seat, which it takes if it has none. A thread that is ending gets none.
#[inline]
pub(crate) fn take() -> Option<usize> {
    match SEAT.get() {
        NOT_YET => OCCUPANT.try_with(|occupant| occupant.0).ok(),
        NO_LONGER => None,
        seat => Some(seat),
    }
}
