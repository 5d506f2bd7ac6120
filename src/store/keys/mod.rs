//! The store of one cell per key.
//!
//! A key is known only by its [`Fingerprint`], whose top bits lead through a directory to a *shard*.
//! Each shard has one flat table, which decisions read without a lock, and a lock for all that adds,
//! moves or holds a cell. Shards stay small, so no call ever moves more than a few thousand entries.
//!
//! An entry is sixteen bytes. A bucket fits in it, and so does a window that is booked in one slot.
//! Any other cell is in a *block* of its own, as large as it needs.

mod block;
mod fingerprint;

mod entry;
mod shard;
mod table;

mod budget;
mod directory;
mod policies;
mod sizes;

mod visit;

mod hold;
mod sweep;

mod rebuild;

mod eviction;

mod admission;

mod calls;

pub(crate) use budget::Bound;
pub(crate) use calls::{Keys, MissingKey, Need};
pub(crate) use fingerprint::Fingerprint;
