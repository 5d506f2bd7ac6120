//! What the layer's closures see of a request.

use std::fmt;
use std::net::IpAddr;

use http::{Extensions, HeaderMap, Method, Request, Uri};

use super::address::{AddressResolver, PackedIp};

/// A request without its body, so that one layer fits services of any body type.
#[derive(Clone, Copy)]
pub struct RequestHead<'a> {
    method: &'a Method,
    uri: &'a Uri,
    headers: &'a HeaderMap,
    extensions: &'a Extensions,
    resolver: &'a AddressResolver,
}

impl<'a> RequestHead<'a> {
    #[inline]
    pub(super) fn new<B>(
        request: &'a Request<B>,
        resolver: &'a AddressResolver,
    ) -> RequestHead<'a> {
        RequestHead {
            method: request.method(),
            uri: request.uri(),
            headers: request.headers(),
            extensions: request.extensions(),
            resolver,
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

    /// The peer's address, or the one that [trusted proxies] report. A mapped IPv4 address comes
    /// as IPv4; an IPv6 address comes whole.
    ///
    /// [trusted proxies]: super::RateLimitLayer::trust_proxy
    #[inline]
    pub fn client_address(self) -> Option<IpAddr> {
        self.resolver.client(self.extensions, self.headers).map(PackedIp::to_ip)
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
