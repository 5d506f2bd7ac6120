//! Where cells live: `Single` has one, and `Keys` has one for each key.
//!
//! Each offers two ways in: `attempt` runs an operation once with no lock, and `locked` holds the
//! cell.

mod generation;
mod variant;

mod keys;
mod single;

mod cells;

pub(crate) use cells::{CellStore, Cells};
pub(crate) use generation::Generation;
pub(crate) use keys::{Bound, Fingerprint, MissingKey, Need};
