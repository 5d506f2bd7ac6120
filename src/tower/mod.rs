//! Rate limits for [tower](https://docs.rs/tower) services: axum, hyper and tonic.
//!
//! [`RateLimitLayer`] protects a server. This one allows each client address 30 requests a
//! minute, and answers the rest with `429 Too Many Requests` and a `Retry-After`:
//!
//! ```no_run
//! use std::net::{IpAddr, SocketAddr};
//!
//! use axum::{Router, routing::get};
//! use ratesluice::{Keyed, tower::RateLimitLayer};
//!
//! # async fn serve(listener: tokio::net::TcpListener) -> Result<(), Box<dyn std::error::Error>> {
//! let clients: Keyed<IpAddr> = Keyed::new("30/min".parse()?);
//! let app = Router::new().route("/", get("hello")).layer(RateLimitLayer::new(clients));
//! axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?;
//! # Ok(()) }
//! ```
//!
//! A [`RuleSet`] gives the layer the limits of a whole API, from one file that can be reloaded.
//!
//! [`Paced`] is for clients: it waits for its turn before it sends, whatever the request type.

// Each group imports only from itself and those above it.

// A request, and whose it is.
mod address;
mod caller;
mod field;
mod forwarding;
mod ip;
mod key;
mod request;

// Where limits are kept.
pub(crate) mod answer;
mod key_table;
pub(crate) mod remote;
mod stack;
mod store;

// One rule.
mod builder;
mod headers;
mod limits;
mod listing;
#[cfg(feature = "metrics")]
mod metrics;
mod rule;
mod settings;

// A set of rules.
mod compile;
mod config;
mod error;
mod paths;
mod rule_set;
mod snapshot;
mod table;

// Deciding, and what follows from it.
mod admission;
mod decision;
mod grant;
mod refusal;
mod report;
mod verdict;

// The services.
mod attempt;
mod layer;
mod options;
mod paced;
mod service;

pub use answer::Outcome;
pub use caller::Caller;
pub use config::{ClientConfig, RuleConfig, RuleEntry};
pub use decision::Decision;
pub use error::RuleError;
pub use grant::RequestGrant;
pub use headers::RateLimitHeaders;
#[doc(no_inline)]
pub use ipnet::IpNet;
pub use key::RequestKey;
pub use key_table::LayerKey;
pub use layer::RateLimitLayer;
pub use paced::{Paced, PacedFuture};
pub use refusal::{EmptyBody, Respond};
pub use request::RequestHead;
pub use rule_set::RuleSet;
pub use service::{RateLimit, RateLimitFuture};
pub use store::Store;
