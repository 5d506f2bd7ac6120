//! The six algorithms, and the three operations that run on any of them.
//!
//! A [`Rule`] is a policy made ready to compute with. A [`Cell`] is one reading of the state of one
//! limit, under its rule. An operation on a cell makes a single attempt; if it loses a race, the
//! store that owns the state reads it again and repeats the operation.

mod body;
mod request;
mod search;
mod tick;
mod word;

mod ledger;
mod packing;

mod log;
mod ring;

mod sliding_log;
mod sliding_window;
mod token_bucket;

mod fixed_window;
mod leaky_bucket;
mod weighted_window;

mod bare;
mod rule;

mod cell;
mod storage;

mod replay;

pub(crate) use bare::BareRule;
pub(crate) use body::Body;
pub(crate) use cell::Cell;
pub(crate) use ledger::Ledger;
pub(crate) use request::{Adjustment, Booking, Owed, Receipt, Request, Retry, Turn};
pub(crate) use rule::{Kind, Rule};
pub(crate) use sliding_window::Grid;
pub(crate) use storage::Packed;
pub(crate) use token_bucket::Bucket;
pub(crate) use word::Word;
