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
//! [`Paced`] is for clients: it waits for its turn before it sends, whatever the request type.

// Each file imports only from those above it.
mod address;
mod headers;
mod key;
mod request;

mod decision;
mod refusal;
pub(crate) mod verdict;

mod grant;
mod in_process;
pub(crate) mod store;

mod limits;
mod options;
mod service;

mod layer;
mod paced;

pub use decision::{Decision, Outcome};
pub use grant::RequestGrant;
pub use headers::RateLimitHeaders;
#[doc(no_inline)]
pub use ipnet::IpNet;
pub use key::RequestKey;
pub use layer::RateLimitLayer;
pub use paced::{Paced, PacedFuture};
pub use refusal::{EmptyBody, Respond};
pub use request::RequestHead;
pub use service::{RateLimit, RateLimitFuture};
pub use store::Store;
