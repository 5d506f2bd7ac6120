//! What the limiters take from the process: heap and threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

#[path = "../../examples/packets.rs"]
#[expect(dead_code, reason = "its `main`")]
mod packets;

use ratesluice::{
    Keyed, Limiter, ManualClock, Plan, Policy, Quotas, Rate, ShardedBucket, try_acquire_all,
};

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static BYTES: Cell<isize> = const { Cell::new(0) };
}

/// Counts by thread, since the other tests and the harness allocate all the while.
struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;

// SAFETY: both calls go unchanged to `System`, and the counters neither allocate nor unwind.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get().wrapping_add(1));
        BYTES.set(BYTES.get().wrapping_add_unsigned(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        BYTES.set(BYTES.get().wrapping_sub_unsigned(layout.size()));
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

/// Gives the bytes allocated from now on and not yet freed.
fn meter() -> impl Fn() -> usize {
    let before = BYTES.get();
    move || (BYTES.get() - before).max(0).unsigned_abs()
}

/// Every algorithm at `n` a second, the sliding log last.
fn policies(n: u64) -> [Policy; 6] {
    let rate = Rate::per_second(n);
    [
        Policy::token_bucket(rate, n),
        Policy::leaky_bucket(rate, n),
        Policy::sliding_window(rate),
        Policy::weighted_window(rate),
        Policy::fixed_window(rate),
        Policy::sliding_log(rate),
    ]
}

fn stores(policy: Policy) -> (Limiter, Keyed<u64>, ManualClock) {
    let clock = ManualClock::new();
    let limiter = Limiter::builder(policy).clock(&clock).build().unwrap();
    (limiter, Keyed::builder(policy).clock(&clock).build().unwrap(), clock)
}

/// Calls each verb that does not wait, and gives whether `try_acquire` passed.
macro_rules! call_every_verb {
    ($cell:expr) => {{
        let answer = $cell.try_acquire(3).map(drop).map_err(|denied| denied.retry_after());
        let _ = ($cell.try_acquire_some(1..=4), $cell.reserve(2, SECOND), $cell.peek(1));
        let _ = ($cell.available(), $cell.status().reset_after());
        answer.is_ok()
    }};
}

fn plan(text: &str) -> Plan {
    text.parse().unwrap()
}

mod calls;
mod keys;
mod limiters;
mod plans;
