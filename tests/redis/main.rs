//! The Redis tier, against real servers that these tests start on loopback.
//!
//! Tests that need a server are ignored unless asked for, with `--include-ignored`. `REDIS_SERVER`
//! names the program to run; the default is `redis-server`.

#![cfg(feature = "redis")]

mod agreement;
mod calendar;
mod cluster;
mod deploy;
#[cfg(feature = "tower")]
mod fleet;
#[cfg(feature = "tower")]
mod layer;
mod outage;
mod proxy;
mod rig;
mod server;
mod stored;
mod tier;
mod verbs;
mod waiting;
