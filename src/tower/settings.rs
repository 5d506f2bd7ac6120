//! What all of a layer's rules have in common.

use super::RateLimitHeaders;
use super::address::AddressResolver;

/// A rules file sets these, or else the layer's builder methods do.
#[derive(Clone, Default)]
pub(super) struct CommonSettings {
    pub resolver: AddressResolver,
    pub headers: Option<RateLimitHeaders>,
}
