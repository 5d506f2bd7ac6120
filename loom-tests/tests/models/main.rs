//! The loom models. `docs/architecture.md` lists them.

mod model;
mod race;
mod reclaiming;
mod script;

mod accounts;
mod buckets;
mod callers_time;
mod clocks;
mod corrections;
mod key_forms;
mod keys;
mod policy_changes;
mod queue;
mod search;
mod sharded;
mod stacks;
mod windows;
