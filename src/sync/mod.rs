//! What threads share, below the level of rate limits.

mod shim;
pub(crate) mod thread_index;

pub(crate) use shim::*;
