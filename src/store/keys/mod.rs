//! The store of one cell per key.
//!
//! A key is known only by its [`Fingerprint`], whose top bits lead through a directory to a *shard*.
//! Each shard has one flat table, which decisions read without a lock, and a lock for all that adds,
//! moves or holds a cell. Shards stay small, so no call ever moves more than a few thousand entries.
//!
//! An entry is sixteen bytes. A bucket fits in it, and so does a window that is booked in one slot.
//! Any other cell is in a *block* of its own, as large as it needs. [`Accounts`] has several cells for
//! each key, as the rows of such a block.

mod block;
mod fingerprint;
mod shard;

mod budget;
mod stored_policy;

mod row;

mod entry;
mod table;

mod directory;
mod policies;
mod sizes;

mod visit;

mod hold;
mod reopen;
mod sweep;

mod rebuild;

mod eviction;

mod admission;

mod calls;

mod accounts;
mod usage;

pub(crate) use accounts::{Accounts, Stopped};
pub(crate) use budget::Bound;
pub(crate) use calls::{Keys, MissingKey, Need};
pub(crate) use fingerprint::Fingerprint;
#[cfg(feature = "redis")]
pub(crate) use fingerprint::Secret;
pub(crate) use stored_policy::StoredPolicy;
pub(crate) use usage::{Import, Unfit, Usage};
