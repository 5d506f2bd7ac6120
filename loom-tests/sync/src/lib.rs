//! What the library's `sync` module exports, built on loom.
//!
//! Each type behaves as the one it stands in for, unless a [`Fault`] is switched on. That is how a
//! model gets its broken variants with no hook in the library.
//!
//! loom runs all of a model's threads on one real thread, and switches only at its own operations.
//! So the `std` cells in this crate are bookkeeping that a model cannot see.

mod atomic;
mod cells;
mod fault;
mod quarantine;
mod statics;
pub mod thread;

use std::sync::Arc;

pub use atomic::{AtomicU64, fence, without_drop_checks};
pub use cells::{Mutex, MutexGuard, OnceLock};
pub use fault::Fault;
#[doc(hidden)]
pub use loom::lazy_static;
pub use statics::LocalKey;

/// Runs `model` in every way that has at most `preemptions` of them, and panics if it does.
///
/// Nothing else ends the search early, whatever loom's environment variables say.
pub fn explore(
    preemptions: Option<usize>,
    fault: Option<Fault>,
    model: impl Fn() + Send + Sync + 'static,
) {
    let mut search = loom::model::Builder::new();
    search.preemption_bound = preemptions;
    search.max_duration = None;
    search.max_permutations = None;
    search.checkpoint_file = None;
    // Passing this limit is a panic too, but a spin is caught well before it.
    search.max_branches = 100_000;
    fault::switch_to(fault);
    let model = Arc::new(model);
    search.check(move || {
        let model = model.clone();
        thread::start_first(move || model());
    });
}
