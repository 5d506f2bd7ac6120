//! What is allowed, how it is written as text, and the range that it must keep to.

mod algorithm;
mod error;
mod rate;

mod definition;
mod limits;
mod scanner;
mod text;

mod plan;

#[cfg(feature = "serde")]
mod serde;

pub use algorithm::Algorithm;
pub use definition::Policy;
pub(crate) use definition::PolicyKind;
pub use error::PolicyError;
pub(crate) use error::or_panic;
pub(crate) use limits::HORIZON;
pub use plan::Plan;
pub use rate::Rate;
#[cfg(any(feature = "redis", feature = "tower"))]
pub(crate) use scanner::gcd;
#[cfg(feature = "tower")]
pub(crate) use {rate::period_text, scanner::Quoted, text::parse_duration};
