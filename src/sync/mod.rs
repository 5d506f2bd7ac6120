//! What threads share, below the level of rate limits.

mod shim;

mod barrier;
pub(crate) mod reclaim;
pub(crate) mod thread_index;

pub(crate) use shim::*;
