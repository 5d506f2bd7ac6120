//! One limit across many machines, kept in Redis or Valkey.
//!
//! ```no_run
//! use ratesluice::redis::{AcquireError, RedisStore};
//!
//! # async fn handle() -> Result<(), Box<dyn std::error::Error>> {
//! let store = RedisStore::open("redis://127.0.0.1/")?;
//! let users = store.limiter("api", "30/min".parse()?).build_keyed()?;
//!
//! match users.key("alice").try_acquire(1).await {
//!     Ok(_) => println!("go ahead"),
//!     Err(AcquireError::Denied(denied)) => println!("retry in {:?}", denied.retry_after()),
//!     Err(AcquireError::Store(failure)) => println!("no answer: {failure}"),
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A decision is one atomic script and one round trip, on the server's clock. To decide in process
//! instead, see [`RedisBuilder::local_tier`]; for what happens without a server, [`Outage`]. All
//! calls need a tokio runtime with I/O and time enabled.

// Each file imports only from those above it.
mod background;
mod error;
mod key;
mod script_policy;

mod script;

mod transport;

mod settings;

mod lease_cache;
mod remote;
mod shared_cache;
mod state;

mod resolution;
mod tier;
mod wait;

mod outage;

mod decide;
mod grant;
mod limiter;

mod account;
mod active_keys;

mod keyed;
mod quotas;

mod builder;
mod store;

#[cfg(feature = "tower")]
mod layer;

pub use crate::StableKey;
pub use account::RedisAccount;
pub use builder::{RedisBuilder, RedisQuotasBuilder};
pub use error::{AcquireError, StoreError};
pub use grant::{RedisGrant, RedisReservation};
pub use keyed::{RedisKey, RedisKeyed};
pub use limiter::RedisLimiter;
pub use quotas::RedisQuotas;
pub use settings::Outage;
pub use store::RedisStore;
