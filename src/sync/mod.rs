//! What threads share, below the level of rate limits.

mod shim;

mod barrier;
mod prefetch;
pub(crate) mod reclaim;
pub(crate) mod thread_index;
mod versioned;

pub(crate) use prefetch::prefetch;
pub(crate) use shim::*;
pub(crate) use versioned::Versioned;
