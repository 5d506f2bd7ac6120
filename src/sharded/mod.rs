//! Limits that threads spend from without meeting.

mod leases;

mod bucket;
mod window;

pub use bucket::{ShardedBucket, ShardedBucketBuilder};
pub use window::{ShardedWindow, ShardedWindowBuilder};
