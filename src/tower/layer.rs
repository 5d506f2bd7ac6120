//! The layer, and the methods that set its options.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Extensions, HeaderName, Response};
use ipnet::IpNet;
use tower_layer::Layer;

use super::options::LayerOptions;
use super::{Decision, EmptyBody, RateLimit, RateLimitHeaders, RequestHead, RequestKey, Store};

/// Limits the requests that reach an HTTP or gRPC service.
///
/// Every service made from a layer, or from its clones, spends the same allowance. Keep a clone
/// of the store to change its policy while the server runs.
///
/// ```
/// use http::HeaderName;
/// use ratesluice::tower::{RateLimitHeaders, RateLimitLayer};
/// use ratesluice::{Keyed, Limiter};
///
/// let customers: Keyed<str> = Keyed::new("600/min".parse()?);
/// let layer = RateLimitLayer::new(customers)
///     .key_header(HeaderName::from_static("x-api-key"))
///     .and_global(Limiter::new("token-bucket 5000/s burst 500".parse()?))
///     .exempt(|request| request.uri().path() == "/health")
///     .headers(RateLimitHeaders::IetfDraft10);
/// # Ok::<(), ratesluice::PolicyError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayer<R = EmptyBody> {
    options: LayerOptions,
    responder: R,
}

impl RateLimitLayer {
    /// Limits all requests together by a [`Limiter`](crate::Limiter), or each client address by a
    /// [`Keyed`](crate::Keyed).
    ///
    /// The peer's address is taken from the request's extensions: axum's
    /// `ConnectInfo<SocketAddr>`, tonic's `TcpConnectInfo` (with the `tonic` feature), or a plain
    /// `SocketAddr`. Requests that have none share one key.
    pub fn new(store: impl Into<Store>) -> RateLimitLayer {
        RateLimitLayer { options: LayerOptions::new(store.into()), responder: EmptyBody }
    }
}

impl<R> RateLimitLayer<R> {
    /// Adds a limit on all requests together, on top of the one for each key. A request must pass
    /// both, and is charged to neither if it does not.
    ///
    /// # Panics
    ///
    /// If the layer has a global limit from an earlier call.
    pub fn and_global(mut self, store: impl Into<Store>) -> Self {
        self.options.limits.stack(store.into());
        self
    }

    /// Takes the key from a closure. Where that returns `None`, the key is the client's address.
    ///
    /// ```
    /// # use ratesluice::{Keyed, tower::RateLimitLayer};
    /// #[derive(Clone)]
    /// struct AccountId(u64);
    ///
    /// let accounts: Keyed<u64> = Keyed::new("100/min".parse()?);
    /// let layer = RateLimitLayer::new(accounts)
    ///     .key(|request| Some(request.extensions().get::<AccountId>()?.0.into()));
    /// # Ok::<(), ratesluice::PolicyError>(())
    /// ```
    pub fn key<F>(mut self, key: F) -> Self
    where
        F: for<'a> Fn(RequestHead<'a>) -> Option<RequestKey<'a>> + Send + Sync + 'static,
    {
        self.options.key = Some(Arc::new(key));
        self
    }

    /// Takes the key from a header. Where that is missing, empty, repeated or not UTF-8, the key
    /// is the client's address.
    ///
    /// A client can write any value, and each value has an allowance of its own: put
    /// authentication in front of this layer.
    pub fn key_header(self, name: HeaderName) -> Self {
        self.key(move |request| RequestKey::from_header(request.headers(), &name))
    }

    /// Trusts `X-Forwarded-For` from the proxies in `network`. Call it once for each network.
    ///
    /// If the peer is a trusted proxy, the client is the rightmost entry that is not one. If an
    /// entry on the way there cannot be read, the client is the peer.
    pub fn trust_proxy(mut self, network: IpNet) -> Self {
        self.options.resolver.trust(network);
        self
    }

    /// Counts IPv6 clients by their first `bits` bits, instead of 64.
    ///
    /// # Panics
    ///
    /// If `bits` is above 128.
    pub fn ipv6_prefix(mut self, bits: u8) -> Self {
        self.options.resolver.set_ipv6_prefix(bits);
        self
    }

    /// Finds the peer's address with a closure, for a server that records it in a type of its own.
    pub fn peer_address<F>(mut self, find: F) -> Self
    where
        F: Fn(&Extensions) -> Option<IpAddr> + Send + Sync + 'static,
    {
        self.options.resolver.find_peer = Some(Arc::new(find));
        self
    }

    /// Takes each request's cost from a closure, instead of 1.
    pub fn cost(mut self, cost: impl Fn(RequestHead<'_>) -> u64 + Send + Sync + 'static) -> Self {
        self.options.cost = Some(Arc::new(cost));
        self
    }

    /// Lets the requests for which `test` is true through, with no charge. Exemptions add up.
    pub fn exempt(
        mut self,
        test: impl Fn(RequestHead<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.options.exempt = Some(match self.options.exempt.take() {
            Some(earlier) => Arc::new(move |request| earlier(request) || test(request)),
            None => Arc::new(test),
        });
        self
    }

    /// Lets a request wait up to `max_wait` for its turn before it is refused.
    ///
    /// Without this, a leaky bucket queues as much as its capacity holds, and every other policy
    /// refuses at once. `Duration::ZERO` makes a leaky bucket refuse too.
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.options.limits.max_wait = Some(max_wait);
        self
    }

    /// Adds rate-limit headers to responses. Of two limits, they describe the one with less left.
    pub fn headers(mut self, style: RateLimitHeaders) -> Self {
        self.options.headers = Some(style);
        self
    }

    /// Calls `hook` with each decision, before the request goes on or is refused. Hooks add up.
    ///
    /// It runs on the request's task, so it should not block. A request that is dropped while it
    /// waits has no decision.
    pub fn on_decision(mut self, hook: impl Fn(&Decision<'_>) + Send + Sync + 'static) -> Self {
        self.options.hook = Some(match self.options.hook.take() {
            Some(earlier) => Arc::new(move |decision| {
                earlier(decision);
                hook(decision);
            }),
            None => Arc::new(hook),
        });
        self
    }

    /// If `enabled`, decides, charges and [reports](Self::on_decision) as usual, but lets every
    /// request through with no wait and no rate-limit headers.
    pub fn dry_run(mut self, enabled: bool) -> Self {
        self.options.dry_run = enabled;
        self
    }

    /// Gives each handler a [`RequestGrant`](super::RequestGrant). This allocates for each request.
    pub fn settleable(mut self) -> Self {
        self.options.settleable = true;
        self
    }

    /// Builds the response to a refused request. `respond` gets the standard one, to give it a
    /// body or to replace it. gRPC clients expect [theirs](RequestHead::is_grpc) to have no body.
    ///
    /// ```
    /// # use ratesluice::{Limiter, tower::RateLimitLayer};
    /// use axum::body::Body;
    ///
    /// let layer = RateLimitLayer::new(Limiter::new("100/s".parse()?))
    ///     .on_refusal(|_decision, standard| standard.map(|()| Body::from("Slow down.")));
    /// # Ok::<(), ratesluice::PolicyError>(())
    /// ```
    pub fn on_refusal<B, F>(self, respond: F) -> RateLimitLayer<F>
    where
        F: Fn(&Decision<'_>, Response<()>) -> Response<B>,
    {
        RateLimitLayer { options: self.options, responder: respond }
    }
}

impl<S, R: Clone> Layer<S> for RateLimitLayer<R> {
    type Service = RateLimit<S, R>;

    fn layer(&self, inner: S) -> RateLimit<S, R> {
        RateLimit::new(inner, self.options.clone(), self.responder.clone())
    }
}

impl<R> fmt::Debug for RateLimitLayer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.options.fmt(f)
    }
}
