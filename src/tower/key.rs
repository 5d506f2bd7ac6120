//! The key that says whose allowance a request spends.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;

use http::{HeaderMap, HeaderName};

use super::field::only_value;
use crate::stable_key::{Identify, Identity};

/// The key that a request is counted under.
///
/// A [`Keyed`](crate::Keyed) gets it as a value of its [own key type](super::LayerKey). So
/// `keyed.key(..)` reaches the state that the layer uses, to pause a client or to give it a policy
/// of its own.
///
/// It displays as the value that it holds, or as `all` or `unknown`. Text is shown in full, even an API key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestKey<'a> {
    /// An address. The layer gives an IPv6 client's with the bits after its prefix cleared.
    Address(IpAddr),
    /// Text, such as an API key or a user's name.
    Text(Cow<'a, str>),
    /// A number, such as an account's.
    Number(u64),
    /// The one key of a rule that limits all requests together.
    All,
    /// A request that has neither a key nor an address.
    Unknown,
}

impl<'a> RequestKey<'a> {
    /// Copies borrowed text, so that the key can outlive its request.
    pub fn into_owned(self) -> RequestKey<'static> {
        match self {
            RequestKey::Address(address) => RequestKey::Address(address),
            RequestKey::Text(text) => RequestKey::Text(Cow::Owned(text.into_owned())),
            RequestKey::Number(number) => RequestKey::Number(number),
            RequestKey::All => RequestKey::All,
            RequestKey::Unknown => RequestKey::Unknown,
        }
    }

    /// The same key, with its text borrowed.
    pub(super) fn borrowed(&self) -> RequestKey<'_> {
        match self {
            RequestKey::Text(text) => text.as_ref().into(),
            other => other.clone(),
        }
    }

    pub(super) fn from_header(headers: &'a HeaderMap, name: &HeaderName) -> Option<RequestKey<'a>> {
        Some(str::from_utf8(only_value(headers, name)?).ok()?.into())
    }
}

impl Identify for RequestKey<'_> {
    #[inline]
    fn identity(&self) -> Identity<'_> {
        match self {
            RequestKey::Address(address) => address.identity(),
            RequestKey::Text(text) => text.identity(),
            RequestKey::Number(number) => number.identity(),
            RequestKey::All | RequestKey::Unknown => Identity::Encoded(b"%u".into()),
        }
    }
}

impl Hash for RequestKey<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            RequestKey::Address(address) => address.hash(state),
            RequestKey::Text(text) => text.hash(state),
            RequestKey::Number(number) => number.hash(state),
            // Every other key writes something, even the empty text.
            RequestKey::All | RequestKey::Unknown => {}
        }
    }
}

impl fmt::Display for RequestKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RequestKey::Address(address) => address.fmt(f),
            RequestKey::Text(text) => text.fmt(f),
            RequestKey::Number(number) => number.fmt(f),
            RequestKey::All => f.pad("all"),
            RequestKey::Unknown => f.pad("unknown"),
        }
    }
}

impl From<IpAddr> for RequestKey<'_> {
    fn from(address: IpAddr) -> Self {
        RequestKey::Address(address)
    }
}

impl<'a> From<&'a str> for RequestKey<'a> {
    fn from(text: &'a str) -> Self {
        RequestKey::Text(text.into())
    }
}

impl From<String> for RequestKey<'_> {
    fn from(text: String) -> Self {
        RequestKey::Text(text.into())
    }
}

impl From<u64> for RequestKey<'_> {
    fn from(number: u64) -> Self {
        RequestKey::Number(number)
    }
}
