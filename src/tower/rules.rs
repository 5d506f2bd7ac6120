//! From a request to its charge, and from the limits' verdict to what becomes of the request.

use std::sync::Arc;
use std::time::Duration;

use http::Response;

use super::address::Addressing;
use super::headers::Quota;
use super::limits::Limits;
use super::local::Local;
use super::store::{Answer, Ask, PendingVerdict, Refusal, Verdict};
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
    fn into_owned(self) -> Charge<'static> {
        Charge { key: self.key.into_owned(), cost: self.cost }
    }
}

pub(super) enum Progress<Response> {
    Ruled(Ruling<Response>),
    Pending(PendingVerdict, Charge<'static>),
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

    #[inline(always)]
    fn cost(&self, request: RequestHead<'_>) -> Option<u64> {
        let exempt = self.exempt.as_ref().is_some_and(|exempt| exempt(request));
        (!exempt).then(|| self.cost.as_ref().map_or(1, |cost| cost(request)))
    }

    /// The store, if a charge to it is all there is to admitting a request.
    #[inline(always)]
    fn plain_store(&self) -> Option<&Local> {
        let is_plain = self.hook.is_none() && self.headers.is_none() && !self.settleable;
        self.limits.sole_local().filter(|_| is_plain)
    }

    /// `refused` is the answer of the plain store, if that has been tried.
    fn decide(&self, charge: &Charge<'_>, refused: Option<Denied>) -> Answer {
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
    /// Returns `None` if the request goes on with no more ado. That is the hot path, and it is
    /// kept apart because building a verdict and a ruling costs as much as the decision.
    #[inline(always)]
    pub(super) fn rule<B>(&self, request: RequestHead<'_>) -> Option<Progress<Response<B>>>
    where
        R: Respond<B>,
    {
        let rules = &self.rules;
        let cost = rules.cost(request);
        let chosen = rules.key.as_ref().and_then(|key| key(request));
        let client = if chosen.is_none() { request.client_network() } else { None };
        let refused = match (rules.plain_store(), cost) {
            (Some(store), Some(cost)) => {
                let cell = match client {
                    Some(client) => store.cell(&client),
                    None => store.cell(chosen.as_ref().unwrap_or(&RequestKey::Unknown)),
                };
                Some(Grant::take(cell, Take(cost)).err()?)
            }
            _ => None,
        };
        let key = chosen.or(client.map(|client| client.to_ip().into()));
        let charge = Charge { key: key.unwrap_or(RequestKey::Unknown), cost };
        Some(self.rule_in_full(request, charge, refused))
    }

    #[inline(never)]
    fn rule_in_full<B>(
        &self,
        request: RequestHead<'_>,
        charge: Charge<'_>,
        refused: Option<Denied>,
    ) -> Progress<Response<B>>
    where
        R: Respond<B>,
    {
        match self.rules.decide(&charge, refused) {
            Answer::Now(verdict) => Progress::Ruled(self.conclude(request, &charge, verdict)),
            Answer::Later(verdict) => Progress::Pending(verdict, charge.into_owned()),
        }
    }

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
        let decision = || Decision {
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
            dry_run: rules.dry_run,
        };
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
