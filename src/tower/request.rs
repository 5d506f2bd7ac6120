//! What the layer's closures see of a request.

use std::fmt;
use std::net::IpAddr;

use axum::extract::{NestedPath, OriginalUri};
use http::{Extensions, HeaderMap, Method, Request, Uri};

use super::address::{AddressResolver, peer};
use super::ip::PackedIp;

pub(super) type PeerFn = dyn Fn(&Extensions) -> Option<IpAddr> + Send + Sync;

/// A request without its body, so that one layer fits services of any body type.
#[derive(Clone, Copy)]
pub struct RequestHead<'a> {
    method: &'a Method,
    uri: &'a Uri,
    headers: &'a HeaderMap,
    extensions: &'a Extensions,
    pub(super) resolver: &'a AddressResolver,
    find_peer: Option<&'a PeerFn>,
}

impl<'a> RequestHead<'a> {
    #[inline]
    pub(super) fn new<B>(
        request: &'a Request<B>,
        resolver: &'a AddressResolver,
        find_peer: Option<&'a PeerFn>,
    ) -> RequestHead<'a> {
        RequestHead {
            method: request.method(),
            uri: request.uri(),
            headers: request.headers(),
            extensions: request.extensions(),
            resolver,
            find_peer,
        }
    }

    /// The request's method.
    pub fn method(self) -> &'a Method {
        self.method
    }

    /// The request's URI.
    pub fn uri(self) -> &'a Uri {
        self.uri
    }

    /// The request's headers.
    pub fn headers(self) -> &'a HeaderMap {
        self.headers
    }

    /// What the server and the outer layers attached, such as an authenticated user.
    pub fn extensions(self) -> &'a Extensions {
        self.extensions
    }

    /// The peer's address, or the one that [trusted proxies] report. A mapped or NAT64 address
    /// comes as IPv4; any other IPv6 address comes whole.
    ///
    /// [trusted proxies]: super::RateLimitLayer::trust_proxy
    #[inline]
    pub fn client_address(self) -> Option<IpAddr> {
        Some(self.resolver.client(self.peer(), self.headers, false)?.canonical().to_ip())
    }

    #[inline]
    pub(super) fn peer(self) -> Option<PackedIp> {
        match self.find_peer {
            Some(find_peer) => find_peer(self.extensions).map(PackedIp::from),
            None => peer(self.extensions),
        }
    }

    /// The path as a router sees it. Inside a nested router, the outer one has seen it with the prefix.
    pub(super) fn paths(self) -> impl Iterator<Item = &'a str> + Clone {
        let nested = self.extensions.get::<NestedPath>();
        let whole = nested.and_then(|_| self.extensions.get::<OriginalUri>());
        std::iter::once(self.uri.path()).chain(whole.map(|uri| uri.path()))
    }

    /// Whether the content type is that of gRPC or gRPC-Web.
    pub fn is_grpc(self) -> bool {
        const GRPC: &[u8] = b"application/grpc";
        let content_type = self.headers.get(http::header::CONTENT_TYPE);
        content_type
            .and_then(|value| value.as_bytes().get(..GRPC.len()))
            .is_some_and(|prefix| prefix.eq_ignore_ascii_case(GRPC))
    }
}

impl fmt::Debug for RequestHead<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestHead")
            .field("method", self.method)
            .field("uri", self.uri)
            .finish_non_exhaustive()
    }
}
