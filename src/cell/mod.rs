//! What a cell needs beyond its algorithm: a pause, a queue of waiters, and the lock over both.
//!
//! A cell's word alone cannot express these. So while a cell has any of them its word is swapped for
//! [`HELD`], which sends every caller to the lock, and the lock-free path pays nothing for them.

mod pause;
mod queue;
mod schedule;

mod locked;
mod waiting;

pub(crate) use locked::{HELD, Locked, SlowState};
pub(crate) use queue::Wakes;
pub(crate) use waiting::{Join, Standing, WaitRequest};
