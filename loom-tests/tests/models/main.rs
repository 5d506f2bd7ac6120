//! The loom models. `docs/architecture.md` lists them.

mod model;
mod race;
mod script;

mod buckets;
mod corrections;
mod hazards;
mod keys;
mod policy_changes;
mod queue;
mod search;
mod sharded;
mod stacks;
mod windows;
