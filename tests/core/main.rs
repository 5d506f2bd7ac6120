//! The core's promises, checked through its public API alone.
//!
//! The property tests are seeded. `RATESLUICE_EFFORT=100` makes each try a hundred times as many
//! seeds.

#[path = "../common/bound.rs"]
mod bound;
mod gate;
mod model;
mod random;
mod real_traffic;
mod support;
#[cfg(feature = "tokio")]
mod tasks;

mod against_model;
mod atomic_bucket;
mod blocking;
mod calendar;
mod cases;
mod clocks;
mod deciding;
mod keys;
#[cfg(feature = "tokio")]
mod lapses;
#[cfg(feature = "tokio")]
mod lateness;
mod pausing;
mod policy_changes;
mod properties;
#[cfg(feature = "tokio")]
mod queueing;
mod quotas;
mod reserving;
mod saturation;
mod settling;
mod sharded_bucket;
mod sharded_window;
#[cfg(feature = "tokio")]
mod simulation;
mod stacks;
mod text;
mod types;
#[cfg(feature = "tokio")]
mod waiting;
#[cfg(feature = "tokio")]
mod waking;
