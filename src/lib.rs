//! Rate limiting.

#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "redis")]
pub mod redis;

mod policy;
mod rate;

pub use policy::{Algorithm, Policy, PolicyError};
pub use rate::Rate;
