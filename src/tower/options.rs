//! A layer's options, and how they apply: what a request must pay, and what then becomes of it.

use std::fmt;
use std::sync::Arc;

use http::{Request, Response};

use super::address::{AddressResolver, peer};
use super::headers::{HeaderFigures, RateLimitHeaders};
use super::limits::LayerLimits;
use super::refusal::{Respond, standard_response};
use super::verdict::{FastResult, MaybeVerdict, Query, Verdict};
use super::{Decision, Outcome, RequestGrant, RequestHead, RequestKey, Store};
use crate::Denied;

type KeyFn = dyn for<'a> Fn(RequestHead<'a>) -> Option<RequestKey<'a>> + Send + Sync;
type RequestFn<T> = dyn Fn(RequestHead<'_>) -> T + Send + Sync;
type DecisionHook = dyn Fn(&Decision<'_>) + Send + Sync;

/// All of a layer's options but its responder, whose type is a parameter of the layer.
#[derive(Clone)]
pub(super) struct LayerOptions {
    pub limits: LayerLimits,
    pub resolver: AddressResolver,
    pub key: Option<Arc<KeyFn>>,
    pub cost: Option<Arc<RequestFn<u64>>>,
    pub exempt: Option<Arc<RequestFn<bool>>>,
    pub hook: Option<Arc<DecisionHook>>,
    pub headers: Option<RateLimitHeaders>,
    pub dry_run: bool,
    pub settleable: bool,
}

/// What a request is asked to pay, and from whose allowance.
pub(super) struct RequestCharge<'a> {
    key: RequestKey<'a>,
    /// `None` if the request is exempt.
    cost: Option<u64>,
}

impl RequestCharge<'_> {
    pub fn into_owned(self) -> RequestCharge<'static> {
        RequestCharge { key: self.key.into_owned(), cost: self.cost }
    }
}

/// What becomes of a request. The rare parts are boxed to keep the common future small.
pub(super) enum NextStep<Response> {
    Pass { figures: Option<Box<HeaderFigures>>, grant: Option<RequestGrant> },
    Refuse(Box<Response>),
}

impl LayerOptions {
    pub fn new(store: Store) -> LayerOptions {
        LayerOptions {
            limits: LayerLimits::new(store),
            resolver: AddressResolver::new(),
            key: None,
            cost: None,
            exempt: None,
            hook: None,
            headers: None,
            dry_run: false,
            settleable: false,
        }
    }

    /// The fastest path: a cost of 1 by address, if the layer has no closure. If it lent the
    /// request to a user's closure, the compiler would copy the request once more.
    #[inline]
    pub fn try_default<B>(&self, request: &Request<B>) -> FastResult {
        let store = self.fast_store()?.as_in_process().filter(|_| !self.has_closures())?;
        store.try_acquire_one(|| {
            let client =
                self.resolver.client_behind(peer(request.extensions())?, request.headers());
            Some(self.resolver.network_of(client))
        })
    }

    /// The fast path for any key and cost. It calls the hook only if the request passes.
    #[inline]
    pub fn try_charge(&self, request: RequestHead<'_>, charge: &RequestCharge<'_>) -> FastResult {
        let tried = self.fast_store()?.try_fast(&charge.key, charge.cost?)?;
        if let (Ok(()), Some(hook)) = (tried, &self.hook) {
            hook(&self.decision(request, charge, &Outcome::Admitted.into()));
        }
        Some(tried)
    }

    /// The layer's only store, unless an admitted request also needs a status or a grant from it.
    #[inline]
    fn fast_store(&self) -> Option<&Store> {
        self.limits.only_store().filter(|_| self.headers.is_none() && !self.settleable)
    }

    #[inline]
    fn has_closures(&self) -> bool {
        self.resolver.find_peer.is_some()
            || self.key.is_some()
            || self.cost.is_some()
            || self.exempt.is_some()
            || self.hook.is_some()
    }

    #[inline]
    pub fn charge<'a>(&self, request: RequestHead<'a>) -> RequestCharge<'a> {
        let exempt = self.exempt.as_ref().is_some_and(|exempt| exempt(request));
        let cost = (!exempt).then(|| self.cost.as_ref().map_or(1, |cost| cost(request)));
        if let Some(key) = self.key.as_ref().and_then(|key| key(request)) {
            return RequestCharge { key, cost };
        }
        let client = self.resolver.client(request.extensions(), request.headers());
        let network = |client| RequestKey::Address(self.resolver.network_of(client).to_ip());
        RequestCharge { key: client.map_or(RequestKey::Unknown, network), cost }
    }

    #[inline]
    fn decision<'a>(
        &self,
        request: RequestHead<'a>,
        charge: &'a RequestCharge<'_>,
        verdict: &'a Verdict,
    ) -> Decision<'a> {
        Decision {
            request,
            key: &charge.key,
            cost: charge.cost.unwrap_or(0),
            outcome: verdict.outcome,
            store_failure: verdict.failure.as_deref(),
            dry_run: self.dry_run,
        }
    }

    /// `refused` is the fast path's refusal, if that was tried.
    pub fn decide(&self, charge: &RequestCharge<'_>, refused: Option<Denied>) -> MaybeVerdict {
        let Some(cost) = charge.cost else { return MaybeVerdict::Ready(Outcome::Exempt.into()) };
        let (dry_run, wants_settle) = (self.dry_run, self.settleable);
        let wants_status = self.headers.is_some() && !dry_run;
        let query = |max_wait| Query { cost, max_wait, dry_run, wants_status, wants_settle };
        self.limits.decide(&charge.key, query, refused)
    }

    /// Reports the verdict to the hook, and builds the response if it is a refusal.
    pub fn conclude<B>(
        &self,
        responder: &impl Respond<B>,
        request: RequestHead<'_>,
        charge: &RequestCharge<'_>,
        verdict: Verdict,
    ) -> NextStep<Response<B>> {
        let decision = || self.decision(request, charge, &verdict);
        if let Some(hook) = &self.hook {
            hook(&decision());
        }

        let denied = if let Outcome::Refused(why) = verdict.outcome { Some(why) } else { None };
        let figures = |(style, (policy, status))| HeaderFigures { style, policy, status, denied };
        let figures = self.headers.zip(verdict.status).map(figures);
        match verdict.outcome {
            Outcome::Refused(_) | Outcome::StoreFailed if !self.dry_run => {
                let mut standard = standard_response(request, denied);
                if let Some(figures) = figures {
                    figures.write(standard.headers_mut());
                }
                NextStep::Refuse(Box::new(responder.respond(&decision(), standard)))
            }
            _ => NextStep::Pass {
                figures: figures.map(Box::new),
                grant: self.settleable.then(|| RequestGrant::new(verdict.settle)),
            },
        }
    }
}

impl fmt::Debug for LayerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitLayer")
            .field("limits", &self.limits)
            .field("headers", &self.headers)
            .field("dry_run", &self.dry_run)
            .finish_non_exhaustive()
    }
}
