//! The tower layer: in process, over real sockets, and beside nginx.
#![cfg(feature = "tower")]

#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/gateway.rs"]
mod gateway;

mod addresses;
mod keys;
#[cfg(all(feature = "metrics", feature = "serde"))]
mod metrics;
mod nginx;
mod options;
mod paced;
#[cfg(all(unix, feature = "serde"))]
mod process;
mod responses;
#[cfg(feature = "serde")]
mod rules;
mod sockets;
mod support;
mod waiting;
