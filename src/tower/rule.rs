//! One rule: whose allowance a request spends, how much of it, and under which plan.

use std::borrow::Cow;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use http::{HeaderMap, HeaderName};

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

    /// A charge of nothing, for [`fill`](Self::fill) to complete where it lies. To move a key that was
    /// just written stalls the processor for as long as a decision takes.
    #[inline]
    pub fn blank_charge(&self) -> Charge<'_> {
        Charge {
            limits: Cow::Borrowed(&self.limits),
            key: RequestKey::Unknown,
            cost: 0,
            lacks_key: false,
        }
    }

    #[inline]
    pub fn fill<'a>(&'a self, charge: &mut Charge<'a>, request: &RequestHead<'a>) {
        charge.cost = self.cost.as_ref().map_or(1, |cost| cost(*request));
        self.fill_key(charge, request);
        if !self.plans.is_empty() {
            charge.limits = Cow::Borrowed(self.limits_of(request, &charge.key));
        }
    }

    #[inline]
    pub fn fill_key<'a>(&self, charge: &mut Charge<'a>, request: &RequestHead<'a>) {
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
        if let Some(key) = key {
            charge.key = key;
        } else if let Some(address) =
            self.address(request.peer(), request.headers(), request.resolver)
        {
            charge.key = address.to_ip().into();
        } else {
            charge.lacks_key = self.is_keyed;
        }
    }

    #[inline(always)]
    pub fn address(
        &self,
        peer: Option<PackedIp>,
        headers: &HeaderMap,
        resolver: &AddressResolver,
    ) -> Option<PackedIp> {
        let client = resolver.client(peer, headers, self.is_keyed)?;
        Some(if client.is_ipv4 || self.is_singled_out(client.to_ip()) {
            client
        } else {
            resolver.network_of(client)
        })
    }

    /// A table's owner names a client by its whole address, as a handler or a log shows it. While that
    /// address is paused or has a policy of its own, it is counted apart from its network.
    fn is_singled_out(&self, client: IpAddr) -> bool {
        let mut stores = self.limits.stores.iter().map(|limit| &limit.store.0);
        stores.any(
            |store| matches!(store, StoreKind::Keyed(table) if table.singles_out(&client.into())),
        )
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
