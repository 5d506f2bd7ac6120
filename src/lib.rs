//! Exact, lock-free rate limiting.

mod seat;
mod sync;
mod units;

mod denied;
mod policy;
mod rate;
mod status;

mod clock;

mod algorithm;

mod store;

mod grant;
mod stack;

mod wait;

mod keyed;
mod limiter;
mod sharded;

pub mod io;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "tower")]
pub mod tower;

pub use clock::{Clock, ManualClock};
pub use denied::{Denied, Reason};
pub use grant::{Grant, OwnedGrant, OwnedReservation, Reservation};
pub use keyed::{Key, Keyed, KeyedBuilder};
pub use limiter::{Limiter, LimiterBuilder};
pub use policy::{Algorithm, Policy, PolicyError};
pub use rate::Rate;
pub use sharded::{ShardedBucket, ShardedBucketBuilder};
pub use stack::{Claim, Claims, try_acquire_all};
pub use status::Status;
pub use wait::acquire_all_blocking;
#[cfg(feature = "tokio")]
pub use wait::{acquire_all, acquire_all_within};
