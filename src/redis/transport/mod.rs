//! Takes a script to the server that holds its keys, and brings back the reply.
//!
//! A command that may have run is never sent again. The `redis` crate supplies only the connection to
//! one server: its cluster and Sentinel clients hold up every call while any one node hangs.

// Each file imports only from those above it.
mod connection;
mod deadline;
mod outage_log;

mod node;

mod endpoint;

mod routes;

mod router;

mod client;

pub(super) use client::Transport;
pub(super) use deadline::Deadline;
pub(super) use endpoint::Endpoint;
