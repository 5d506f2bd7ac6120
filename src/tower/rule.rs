//! One rule: whose allowance a request spends, how much of it, and under which plan.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use http::HeaderName;

use super::address::AddressResolver;
use super::ip::PackedIp;
use super::limits::{Charge, RuleLimits};
use super::store::StoreKind;
use super::{Caller, RequestHead, RequestKey};

pub(super) type KeyFn = dyn for<'a> Fn(RequestHead<'a>) -> Option<RequestKey<'a>> + Send + Sync;
pub(super) type RequestFn<T> = dyn Fn(RequestHead<'_>) -> T + Send + Sync;

/// Where a rule finds a request's key. Where it finds none, the key is the client's address.
#[derive(Clone)]
pub(super) enum KeySource {
    Address,
    Header(HeaderName),
    Caller,
    All,
    Closure(Arc<KeyFn>),
}

#[derive(Clone)]
pub(super) struct LayerRule {
    pub key: KeySource,
    /// Without one, the cost is 1.
    pub cost: Option<Arc<RequestFn<u64>>>,
    /// Those of a key that has no plan.
    pub limits: Arc<RuleLimits>,
    pub plans: HashMap<String, Arc<RuleLimits>>,
    /// The name of each listed key's plan.
    pub members: HashMap<RequestKey<'static>, String>,
    is_keyed: bool,
}

impl LayerRule {
    pub fn new(
        key: KeySource,
        cost: Option<Arc<RequestFn<u64>>>,
        limits: Arc<RuleLimits>,
    ) -> LayerRule {
        let is_keyed = limits.stores.iter().any(|limit| limit.store.is_keyed());
        LayerRule { key, cost, limits, plans: HashMap::new(), members: HashMap::new(), is_keyed }
    }

    #[inline(always)]
    pub fn charge<'a>(&'a self, request: &RequestHead<'a>) -> Charge<'a> {
        let cost = self.cost.as_ref().map_or(1, |cost| cost(*request));
        let key = self.key(request);
        let lacks_key = key.is_none() && self.is_keyed;
        let key = key.unwrap_or(RequestKey::Unknown);
        let limits =
            if self.plans.is_empty() { &self.limits } else { self.limits_of(request, &key) };
        Charge { limits: Cow::Borrowed(limits), key, cost, lacks_key }
    }

    #[inline(always)]
    pub fn key<'a>(&self, request: &RequestHead<'a>) -> Option<RequestKey<'a>> {
        let key = match &self.key {
            KeySource::Address => None,
            KeySource::Header(name) => RequestKey::from_header(request.headers(), name),
            KeySource::Caller => {
                let caller = request.extensions().get::<Caller>();
                caller.map(|caller| self.counted_as(caller.key().borrowed(), request.resolver))
            }
            KeySource::All => Some(RequestKey::All),
            KeySource::Closure(key) => key(*request),
        };
        key.or_else(|| Some(self.address(request)?.to_ip().into()))
    }

    #[inline(always)]
    fn address(&self, request: &RequestHead<'_>) -> Option<PackedIp> {
        let (resolver, peer) = (request.resolver, request.peer());
        let forwarded = resolver.forwarded(peer, request.headers());
        let client = forwarded.or(peer)?;
        if forwarded.is_none() && self.is_keyed {
            resolver.warn_of_proxy(client, request.headers());
        }
        Some(match client {
            PackedIp::V4(_) => client,
            PackedIp::V6(_) => self.singled_out(client).unwrap_or(resolver.network_of(client)),
        })
    }

    /// A table's owner names a client by its whole address, as a handler or a log shows it. While that
    /// address is paused or has a policy of its own, it is counted apart from its network.
    fn singled_out(&self, client: PackedIp) -> Option<PackedIp> {
        let key = client.to_ip().into();
        let mut stores = self.limits.stores.iter().map(|limit| &limit.store.0);
        let is_named =
            |store: &StoreKind| matches!(store, StoreKind::Keyed(table) if table.singles_out(&key));
        stores.any(is_named).then_some(client)
    }

    /// The key under which a request would be counted that is known by `key`.
    pub fn counted_as<'a>(
        &self,
        key: RequestKey<'a>,
        resolver: &AddressResolver,
    ) -> RequestKey<'a> {
        match (&self.key, key) {
            (KeySource::All, _) => RequestKey::All,
            (KeySource::Address, RequestKey::Text(text)) => match text.parse() {
                Ok(address) => self.counted_as(RequestKey::Address(address), resolver),
                Err(_) => RequestKey::Text(text),
            },
            (KeySource::Header(_), RequestKey::Number(number)) => number.to_string().into(),
            (_, RequestKey::Address(address)) => resolver.network_of(address.into()).to_ip().into(),
            (_, key) => key,
        }
    }

    fn limits_of(&self, request: &RequestHead<'_>, key: &RequestKey<'_>) -> &Arc<RuleLimits> {
        match request.extensions().get().and_then(Caller::plan) {
            Some(plan) => self.plans.get(plan).unwrap_or(&self.limits),
            None => self.limits_of_member(key),
        }
    }

    pub fn limits_of_member(&self, key: &RequestKey<'_>) -> &Arc<RuleLimits> {
        self.members.get(key).map_or(&self.limits, |plan| &self.plans[plan])
    }
}
