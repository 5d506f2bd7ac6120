//! The throttles for readers, writers and streams.

#[cfg(feature = "tokio")]
mod asynchronous;
mod blocking;
#[cfg(feature = "tokio")]
mod sharing;
#[cfg(feature = "tokio")]
mod stacked;
#[cfg(feature = "tokio")]
mod streams;
mod support;
