//! The core's promises, checked through its public API alone.
//!
//! The property tests are seeded. `RATESLUICE_EFFORT=100` makes each try a hundred times as many
//! seeds.

#[path = "../common/bound.rs"]
mod bound;
mod gate;
mod model;
mod random;
mod support;
#[cfg(feature = "tokio")]
mod tasks;

mod against_model;
mod blocking;
mod cases;
mod clocks;
mod keys;
#[cfg(feature = "tokio")]
mod lateness;
mod promises;
mod properties;
mod sharded;
mod stacks;
mod text;
mod types;
#[cfg(feature = "tokio")]
mod waiting;
