//! Exact, lock-free rate limiting for the hot path.
//!
//! A [`Policy`] says what is allowed. A store holds the state: [`Limiter`] for one limit, [`Keyed`]
//! for one per key. Every policy works in every store, with the same verbs.
//!
//! ```
//! use ratesluice::{Keyed, Limiter, Policy, Rate};
//!
//! let gate = Limiter::new(Policy::token_bucket(Rate::per_second(50), 20));
//! let users: Keyed<str> = Keyed::new("30/min".parse()?);
//!
//! gate.try_acquire(1)?;
//! users.key("alice").try_acquire(1)?;
//! ratesluice::try_acquire_all([gate.claim(1), users.key("bob").claim(1)])?;
//!
//! let estimate = gate.try_acquire(10)?;
//! estimate.settle(4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | pass or refuse now | [`Limiter::try_acquire`], [`Limiter::try_acquire_some`] |
//! | book a later turn | [`Limiter::reserve`] |
//! | wait for a turn | [`Limiter::acquire_blocking`], or `acquire` with the `tokio` feature |
//! | pass several limits or none | [`try_acquire_all`], [`acquire_all_blocking`] |
//! | sell plans, and keep their usage across restarts | [`Quotas`], [`Plan`] |
//! | correct a charge, back off, or retune | [`Grant::settle`], [`Limiter::pause`], [`Limiter::set_policy`] |
//! | decide millions of times a second on many cores | [`ShardedBucket`], [`ShardedWindow`] |
//! | decide on your own timestamps, or in batches | [`AtomicBucket`], [`Keyed::try_acquire_each`] |
//! | throttle bytes | [`io`] |
//! | test without sleeping | [`ManualClock`] |
//!
//! # Features
//! None is on by default.
//!
//! | feature | adds |
//! |---|---|
//! | `tokio` | `acquire`, `acquire_all`, `Clock::tokio`, and throttles for async readers, writers and streams |
//! | `tower` | the `tower` module: a layer for axum and hyper, and a pacing wrapper for clients |
//! | `metrics` | `tower`, and counters of its decisions for the `metrics` crate |
//! | `tonic` | `tower`, and the peer's address from a tonic server |
//! | `redis` | the `redis` module: one limit across many machines |
//! | `redis-tls` | `redis`, and `rediss://` addresses, through rustls |
//! | `serde` | [`Plan`], [`Policy`] and [`Rate`] as their text; with `tower`, rules files |
//!
#![doc = include_str!("../docs/words.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// Each group imports only from those above it.
mod sync;
mod units;

mod denied;
mod policy;
mod stable_key;
mod status;

mod clock;

mod algorithm;

mod cell;

mod store;

mod handle;

mod grant;
mod stack;

mod wait;

mod verbs;

mod atomic_bucket;
mod key;
mod keyed;
mod limiter;
mod quotas;
mod sharded;

mod limits;

pub mod io;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "tower")]
pub mod tower;

pub use atomic_bucket::{AtomicBucket, BucketRule};
pub use clock::{Clock, ManualClock};
#[cfg(ratesluice_loom)]
pub use clock::{CounterClock, Hardware};
pub use denied::{Denied, Reason};
pub use grant::{Grant, OwnedGrant, OwnedReservation, Reservation};
pub use key::{Key, OwnedKey};
pub use keyed::{Keyed, KeyedBuilder};
pub use limiter::{Limiter, LimiterBuilder};
pub use limits::Limits;
pub use policy::{Algorithm, Plan, Policy, PolicyError, Rate};
pub use quotas::{Account, AccountGrant, OwnedAccountGrant, Quotas, QuotasBuilder, RestoreError};
pub use sharded::{ShardedBucket, ShardedBucketBuilder, ShardedWindow, ShardedWindowBuilder};
pub use stable_key::StableKey;
pub use stack::{Claim, Claims, try_acquire_all};
pub use status::Status;
pub use wait::acquire_all_blocking;
#[cfg(feature = "tokio")]
pub use wait::{acquire_all, acquire_all_within};

#[cfg(feature = "tokio")]
pub use io::ThrottledStream;
pub use io::{ThrottledReader, ThrottledWriter};
#[cfg(feature = "redis")]
pub use redis::{RedisKeyed, RedisLimiter, RedisQuotas, RedisStore};
#[cfg(feature = "tower")]
pub use tower::{Paced, RateLimitLayer};

/// Runs the examples in the README and the manual as doctests.
#[cfg(all(doctest, feature = "redis", feature = "serde", feature = "tonic"))]
mod manual {
    macro_rules! pages {
        ($($name:ident)*) => {$(
            #[doc = include_str!(concat!("../docs/", stringify!($name), ".md"))]
            mod $name {}
        )*};
    }
    pages!(architecture clocks command distributed fast governor http keys performance plans policies rules throttles tuning waiting);

    #[doc = include_str!("../README.md")]
    mod readme {}
}
