//! The tower layer: in process, over real sockets, and beside nginx.
#![cfg(feature = "tower")]

#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/gateway.rs"]
mod gateway;

mod addresses;
mod keys;
mod nginx;
mod options;
mod paced;
mod responses;
mod sockets;
mod support;
mod waiting;
