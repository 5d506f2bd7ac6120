//! Where cells live: `Single` has one, `Keys` has one for each key, and `Accounts` several.
//!
//! Each offers two ways in: `attempt` runs an operation once on the algorithm alone, which takes no
//! lock except for a log, and `locked` holds the cell.

mod generation;
mod variant;

mod keys;
mod single;

mod cells;

mod batch;

pub(crate) use cells::{CellId, CellStore, Cells};
pub(crate) use generation::Generation;
#[cfg(feature = "redis")]
pub(crate) use keys::Secret;
pub(crate) use keys::{
    Accounts, Bound, Fingerprint, Import, MissingKey, Need, Stopped, StoredPolicy, Unfit, Usage,
};
pub(crate) use variant::Variant;
