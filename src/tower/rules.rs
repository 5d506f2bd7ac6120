//! From a request to its charge, and from the limits' verdict to what becomes of the request.

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};

use super::address::{Addressing, peer};
use super::headers::Quota;
use super::limits::Limits;
use super::local::Local;
use super::store::{Answer, Ask, Refusal, Tried, Verdict};
use super::{
    Decision, Outcome, RateLimitHeaders, RateLimitLayer, RequestGrant, RequestHead, RequestKey,
    Respond, Store,
};
use crate::algorithm::step::Take;
use crate::{Denied, Grant};

type FindKey = dyn for<'a> Fn(RequestHead<'a>) -> Option<RequestKey<'a>> + Send + Sync;
type Examine<T> = dyn Fn(RequestHead<'_>) -> T + Send + Sync;
type Hook = dyn Fn(&Decision<'_>) + Send + Sync;

/// Everything that a layer was told, apart from how to refuse.
#[derive(Clone)]
pub(super) struct Rules {
    pub limits: Limits,
    pub max_wait: Option<Duration>,
    pub addressing: Addressing,
    pub key: Option<Arc<FindKey>>,
    pub cost: Option<Arc<Examine<u64>>>,
    pub exempt: Option<Arc<Examine<bool>>>,
    pub hook: Option<Arc<Hook>>,
    pub headers: Option<RateLimitHeaders>,
    pub dry_run: bool,
    pub settleable: bool,
}

/// What a request is asked to pay, and from whose allowance.
pub(super) struct Charge<'a> {
    key: RequestKey<'a>,
    /// `None` if the request is exempt.
    cost: Option<u64>,
}

impl Charge<'_> {
    pub fn into_owned(self) -> Charge<'static> {
        Charge { key: self.key.into_owned(), cost: self.cost }
    }
}

/// What becomes of a request. The rare parts are boxed to keep the common future small.
pub(super) enum Ruling<Response> {
    Pass { quota: Option<Box<Quota>>, grant: Option<RequestGrant> },
    Refuse(Box<Response>),
}

impl Rules {
    pub fn new(store: Store) -> Rules {
        Rules {
            limits: Limits::new(store),
            max_wait: None,
            addressing: Addressing::new(),
            key: None,
            cost: None,
            exempt: None,
            hook: None,
            headers: None,
            dry_run: false,
            settleable: false,
        }
    }

    /// Decides a request by its address, at the cost of 1, unless a closure or an option takes part.
    /// It lends the request to no unknown code, which would make the compiler copy it once more.
    #[inline(always)]
    pub fn try_by_default<B>(&self, request: &Request<B>) -> Tried {
        let store = self.plain_store()?.as_local().filter(|_| !self.has_closures())?;
        let cell = match store {
            Local::Single(limiter) => limiter.target(),
            Local::Keyed(_) => {
                let client =
                    self.addressing.client_behind(peer(request.extensions())?, request.headers());
                store.cell(&self.addressing.network_of(client))
            }
        };
        Some(Grant::take(cell, Take(1)).map(drop))
    }

    /// Tries any charge to a plain store, and reports it if it passes.
    #[inline(always)]
    pub fn try_charge(&self, request: RequestHead<'_>, charge: &Charge<'_>) -> Tried {
        let tried = self.plain_store()?.try_at_once(&charge.key, charge.cost?)?;
        if let (Ok(()), Some(hook)) = (tried, &self.hook) {
            hook(&self.decision(request, charge, &tried.into()));
        }
        Some(tried)
    }

    /// The store, if a request that it admits needs nothing more from it.
    #[inline(always)]
    fn plain_store(&self) -> Option<&Store> {
        self.limits.sole().filter(|_| self.headers.is_none() && !self.settleable)
    }

    #[inline(always)]
    fn has_closures(&self) -> bool {
        self.addressing.find_peer.is_some()
            || self.key.is_some()
            || self.cost.is_some()
            || self.exempt.is_some()
            || self.hook.is_some()
    }

    #[inline(always)]
    pub fn charge<'a>(&self, request: RequestHead<'a>) -> Charge<'a> {
        let exempt = self.exempt.as_ref().is_some_and(|exempt| exempt(request));
        let cost = (!exempt).then(|| self.cost.as_ref().map_or(1, |cost| cost(request)));
        if let Some(key) = self.key.as_ref().and_then(|key| key(request)) {
            return Charge { key, cost };
        }
        match request.client_network() {
            Some(client) => Charge { key: RequestKey::Address(client.to_ip()), cost },
            None => Charge { key: RequestKey::Unknown, cost },
        }
    }

    #[inline]
    fn decision<'a>(
        &self,
        request: RequestHead<'a>,
        charge: &'a Charge<'_>,
        verdict: &'a Verdict,
    ) -> Decision<'a> {
        Decision {
            request,
            key: &charge.key,
            cost: charge.cost.unwrap_or(0),
            outcome: match verdict.result {
                Ok(()) if charge.cost.is_none() => Outcome::Exempt,
                Ok(()) => Outcome::Admitted,
                Err(Refusal::Denied(denied)) => Outcome::Refused(denied),
                Err(Refusal::StoreFailed) => Outcome::StoreFailed,
            },
            store_failure: verdict.failure.as_deref(),
            dry_run: self.dry_run,
        }
    }

    /// `refused` is the answer of a shortcut, if one applied.
    #[inline]
    pub fn decide(&self, charge: &Charge<'_>, refused: Option<Denied>) -> Answer {
        let Some(cost) = charge.cost else {
            return Answer::Now(Ok(()).into());
        };
        let ask = Ask {
            key: &charge.key,
            cost,
            max_wait: self.max_wait.unwrap_or(Duration::MAX),
            dry_run: self.dry_run,
            wants_status: self.headers.is_some() && !self.dry_run,
            wants_settle: self.settleable,
        };
        self.limits.decide(ask, self.max_wait.is_some(), refused)
    }
}

impl<R> RateLimitLayer<R> {
    #[inline]
    pub(super) fn conclude<B>(
        &self,
        request: RequestHead<'_>,
        charge: &Charge<'_>,
        verdict: Verdict,
    ) -> Ruling<Response<B>>
    where
        R: Respond<B>,
    {
        let rules = &self.rules;
        let decision = || rules.decision(request, charge, &verdict);
        if let Some(hook) = &rules.hook {
            hook(&decision());
        }

        let quota = rules.headers.zip(verdict.status).map(|(style, status)| {
            Quota::new(style, status, verdict.result.err().and_then(Refusal::retry_after))
        });
        match verdict.result {
            Err(refusal) if !rules.dry_run => {
                let mut standard = refusal.response(request);
                if let Some(quota) = quota {
                    quota.write(standard.headers_mut());
                }
                Ruling::Refuse(Box::new(self.responder.respond(&decision(), standard)))
            }
            _ => Ruling::Pass {
                quota: quota.map(Box::new),
                grant: rules.settleable.then(|| RequestGrant::new(verdict.settle)),
            },
        }
    }
}
