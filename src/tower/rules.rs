//! From a request to its charge, and from the limits' verdict to what becomes of the request.

use std::sync::Arc;
use std::time::Duration;

use http::Response;

use super::address::Addressing;
use super::headers::Quota;
use super::limits::Limits;
use super::store::{Answer, Ask, Refusal, Verdict};
use super::{
    Decision, Outcome, RateLimitHeaders, RateLimitLayer, RequestGrant, RequestHead, RequestKey,
    Respond, Store,
};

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

    #[inline]
    pub fn charge<'a>(&self, request: RequestHead<'a>) -> Charge<'a> {
        let chosen = self.key.as_ref().and_then(|key| key(request));
        let key = chosen.unwrap_or_else(|| {
            request.client_network().map_or(RequestKey::Unknown, RequestKey::Address)
        });
        let exempt = self.exempt.as_ref().is_some_and(|exempt| exempt(request));
        let cost = (!exempt).then(|| self.cost.as_ref().map_or(1, |cost| cost(request)));
        Charge { key, cost }
    }

    #[inline]
    pub fn decide(&self, charge: &Charge<'_>) -> Answer {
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
        self.limits.decide(ask, self.max_wait.is_some())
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
