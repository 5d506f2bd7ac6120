//! The layer, and the methods that set its options.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use http::{Extensions, HeaderName, Response};
use ipnet::IpNet;
use tower_layer::Layer;

use super::builder::RuleBuilder;
use super::forwarding::ClientHeader;
use super::options::{LayerOptions, LayerRules};
use super::rule::KeySource;
use super::settings::CommonSettings;
use super::{
    Decision, EmptyBody, RateLimit, RateLimitHeaders, RequestHead, RequestKey, RuleSet, Store,
};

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
    /// The peer's address is taken from the request's extensions: axum's `ConnectInfo<SocketAddr>`
    /// or `MockConnectInfo`, tonic's `TcpConnectInfo` (with the `tonic` feature), or a plain
    /// `SocketAddr`. A request that needs one and has none gets a 500.
    pub fn new(store: impl Into<Store>) -> RateLimitLayer {
        let builder = RuleBuilder::new(store.into());
        let rules = LayerRules::One { rule: builder.build(), builder, settings: Arc::default() };
        RateLimitLayer { options: LayerOptions::new(rules), responder: EmptyBody }
    }

    /// Applies a set of rules, and follows each [reload](RuleSet::reload) of it.
    ///
    /// Such a layer takes [`exempt`](Self::exempt), [`peer_address`](Self::peer_address),
    /// [`on_decision`](Self::on_decision), [`on_refusal`](Self::on_refusal) and
    /// [`settleable`](Self::settleable). The other options belong in the rules, and their methods panic.
    pub fn rules(set: RuleSet) -> RateLimitLayer {
        RateLimitLayer { options: LayerOptions::new(LayerRules::Set(set)), responder: EmptyBody }
    }
}

impl<R> RateLimitLayer<R> {
    /// `field` is what a rules file has in place of the method that calls this.
    #[track_caller]
    fn edit(
        mut self,
        field: &str,
        edit: impl FnOnce(&mut RuleBuilder, &mut CommonSettings),
    ) -> Self {
        let LayerRules::One { builder, rule, settings } = &mut self.options.rules else {
            panic!("this layer follows a RuleSet, so set `{field}` in its rules instead");
        };
        edit(builder, Arc::make_mut(settings));
        *rule = builder.build();
        self
    }

    #[track_caller]
    fn key_source(self, key: KeySource) -> Self {
        self.edit("key", |rule, _| {
            assert!(
                rule.stores.iter().any(Store::is_keyed),
                "a single limiter is one allowance for all requests, and would ignore the key: \
                 give the layer a `Keyed` or a `RedisKeyed`"
            );
            rule.key = key;
        })
    }

    /// Adds another limit, for each key or for all requests together. A request must pass every
    /// limit of the layer, and is charged to none if it does not.
    ///
    /// ```
    /// # use std::net::IpAddr;
    /// # use ratesluice::{Keyed, tower::RateLimitLayer};
    /// let layer = RateLimitLayer::new(Keyed::<IpAddr>::new("5/s".parse()?))
    ///     .and(Keyed::<IpAddr>::new("1000/day".parse()?));
    /// # Ok::<(), ratesluice::PolicyError>(())
    /// ```
    #[track_caller]
    pub fn and(self, store: impl Into<Store>) -> Self {
        self.edit("limit", |rule, _| rule.stores.push(store.into()))
    }

    /// Adds a limit on all requests together. It is [`and`](Self::and), named for its use with a
    /// [`Limiter`](crate::Limiter).
    #[track_caller]
    pub fn and_global(self, store: impl Into<Store>) -> Self {
        self.and(store)
    }

    /// Names the layer's rule in decisions, metrics and headers, instead of `default`.
    #[track_caller]
    pub fn name(self, name: impl Into<String>) -> Self {
        self.edit("name", |rule, _| rule.name = name.into())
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
    ///
    /// # Panics
    ///
    /// If none of the layer's limits so far is for each key.
    #[track_caller]
    pub fn key<F>(self, key: F) -> Self
    where
        F: for<'a> Fn(RequestHead<'a>) -> Option<RequestKey<'a>> + Send + Sync + 'static,
    {
        self.key_source(KeySource::Closure(Arc::new(key)))
    }

    /// Takes the key from a header. Where that is missing, empty, repeated or not UTF-8, the key
    /// is the client's address.
    ///
    /// A client can write any value, and each value has an allowance of its own: put
    /// authentication in front of this layer.
    ///
    /// # Panics
    ///
    /// If none of the layer's limits so far is for each key.
    #[track_caller]
    pub fn key_header(self, name: HeaderName) -> Self {
        self.key_source(KeySource::Header(name))
    }

    /// Believes the proxies in `network` when they name the client. Call it once for each network.
    ///
    /// If the peer is a trusted proxy, the client is the rightmost entry of `X-Forwarded-For` that is
    /// not one. If an entry on the way there cannot be read, the client is the peer.
    #[track_caller]
    pub fn trust_proxy(self, network: IpNet) -> Self {
        self.edit("client.trust", |_, settings| settings.resolver.proxies.push(network.into()))
    }

    /// Believes a proxy on a Unix socket, which is any peer that has no IP address. So a TCP listener
    /// that serves the same layer must record its peers.
    #[track_caller]
    pub fn trust_unix_socket(self) -> Self {
        self.edit("client.trust", |_, settings| settings.resolver.trusts_unix = true)
    }

    /// Names the header in which trusted proxies give the client, instead of `X-Forwarded-For`.
    /// `Forwarded` is read as RFC 7239 has it. Any other must hold one address.
    ///
    /// ```
    /// # use ratesluice::{Keyed, tower::RateLimitLayer};
    /// let layer = RateLimitLayer::new(Keyed::<std::net::IpAddr>::new("30/min".parse()?))
    ///     .trust_proxy("10.0.0.0/8".parse()?)
    ///     .client_header("x-real-ip".parse()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn client_header(self, name: HeaderName) -> Self {
        self.edit("client.header", |_, settings| settings.resolver.header = ClientHeader::new(name))
    }

    /// Takes the client to be entry number `hops` from the right of a trusted proxy's list, instead of
    /// the first that is not trusted. A proxy that appends its own address needs 2.
    ///
    /// # Panics
    ///
    /// If `hops` is 0.
    #[track_caller]
    pub fn proxy_hops(self, hops: usize) -> Self {
        let hops = NonZeroUsize::new(hops).expect("hops count from 1, the rightmost entry");
        self.edit("client.hops", |_, settings| settings.resolver.hops = Some(hops))
    }

    /// Counts IPv6 clients by their first `bits` bits, instead of 64.
    ///
    /// # Panics
    ///
    /// If `bits` is above 128.
    #[track_caller]
    pub fn ipv6_prefix(self, bits: u8) -> Self {
        assert!(bits <= 128, "an IPv6 prefix has at most 128 bits, not {bits}");
        self.edit("client.ipv6_prefix", |_, settings| settings.resolver.ipv6_prefix = bits)
    }

    /// Finds the peer's address with a closure, for a server that records it in a type of its own.
    pub fn peer_address<F>(mut self, find: F) -> Self
    where
        F: Fn(&Extensions) -> Option<IpAddr> + Send + Sync + 'static,
    {
        self.options.find_peer = Some(Arc::new(find));
        self
    }

    /// Takes each request's cost from a closure, instead of 1.
    #[track_caller]
    pub fn cost(self, cost: impl Fn(RequestHead<'_>) -> u64 + Send + Sync + 'static) -> Self {
        self.edit("costs", |rule, _| rule.cost = Some(Arc::new(cost)))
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
    #[track_caller]
    pub fn max_wait(self, max_wait: Duration) -> Self {
        self.edit("max_wait", |rule, _| rule.max_wait = Some(max_wait))
    }

    /// Adds rate-limit headers to responses.
    #[track_caller]
    pub fn headers(self, style: RateLimitHeaders) -> Self {
        self.edit("headers", |_, settings| settings.headers = Some(style))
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
    #[track_caller]
    pub fn dry_run(self, enabled: bool) -> Self {
        self.edit("dry_run", |rule, _| rule.dry_run = enabled)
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
