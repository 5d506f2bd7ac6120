//! The Redis tier, against real servers that these tests start on loopback.
//!
//! Tests that need a server are ignored unless asked for, with `--include-ignored`. `REDIS_SERVER`
//! names the program to run; the default is `redis-server`.

#![cfg(feature = "redis")]

mod access;
mod agreement;
mod calendar;
mod cluster;
mod deploy;
mod events;
#[cfg(feature = "tower")]
mod fleet;
#[cfg(feature = "tower")]
mod layer;
mod long_logs;
mod memory;
mod migration;
mod outage;
mod plan_agreement;
mod proxy;
mod quotas;
mod recovery;
mod rig;
mod sentinel;
mod server;
mod stored;
mod tier;
#[cfg(feature = "redis-tls")]
mod tls;
mod verbs;
mod waiting;
