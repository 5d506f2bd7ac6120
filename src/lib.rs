//! Rate limiting.

#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "redis")]
pub mod redis;
