//! A layer's rules and hooks, and the way of a request through them.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use http::{Request, Response};

use super::admission::{self, Wanted};
use super::builder::RuleBuilder;
use super::headers::ResponseHeaders;
use super::limits::Charge;
use super::refusal::{Respond, standard_response};
use super::report::report;
use super::request::PeerFn;
use super::rule::{LayerRule, RequestFn};
use super::settings::CommonSettings;
use super::table::ChargeList;
use super::verdict::Verdict;
use super::{Decision, RateLimitHeaders, RequestGrant, RequestHead, RequestKey, RuleSet};

type DecisionHook = dyn Fn(&Decision<'_>) + Send + Sync;

/// All of a layer's options but its responder, whose type is a parameter of the layer.
#[derive(Clone)]
pub(super) struct LayerOptions {
    pub rules: LayerRules,
    pub find_peer: Option<Arc<PeerFn>>,
    pub exempt: Option<Arc<RequestFn<bool>>>,
    pub hook: Option<Arc<DecisionHook>>,
    pub settleable: bool,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a box would put a load on the hot path")]
pub(super) enum LayerRules {
    /// `rule` is what `builder` builds.
    One {
        builder: RuleBuilder,
        rule: LayerRule,
        settings: Arc<CommonSettings>,
    },
    Set(RuleSet),
}

/// What becomes of a request that does not simply go on to the service.
pub(super) enum Detour<Response> {
    Add { grant: Option<RequestGrant>, headers: Option<Box<ResponseHeaders>> },
    Refuse(Response),
    Wait(PendingVerdict),
}

/// It is one word, so that the common case costs nothing to return or to drop.
type NextStep<Response> = Option<Box<Detour<Response>>>;

/// The future is dropped if the client disconnects, which costs the client nothing.
pub(super) type PendingVerdict = Pin<Box<dyn Future<Output = LateVerdict> + Send>>;

/// A verdict, with the rules as they were when its request came.
pub(super) struct LateVerdict {
    settings: Arc<CommonSettings>,
    charges: Vec<Charge<'static>>,
    verdict: Verdict,
}

impl LayerOptions {
    pub fn new(rules: LayerRules) -> LayerOptions {
        LayerOptions { rules, find_peer: None, exempt: None, hook: None, settleable: false }
    }

    #[inline(never)]
    pub fn admit<ReqBody, B>(
        &self,
        request: &Request<ReqBody>,
        responder: &impl Respond<B>,
    ) -> NextStep<Response<B>> {
        match &self.rules {
            LayerRules::One { rule, settings, .. } => {
                let head = &self.head(request, settings);
                let charge = &mut rule.blank_charge();
                if self.is_exempt(head) {
                    rule.fill_key(charge, head);
                    return self.pass_exempt(head, &charge.key, rule.limits.dry_run);
                }
                rule.fill(charge, head);
                self.decide(head, settings, std::slice::from_ref(charge), responder)
            }
            LayerRules::Set(set) => self.admit_by_set(set, request, responder),
        }
    }

    #[inline(never)]
    fn admit_by_set<ReqBody, B>(
        &self,
        set: &RuleSet,
        request: &Request<ReqBody>,
        responder: &impl Respond<B>,
    ) -> NextStep<Response<B>> {
        let table = set.table();
        let head = &self.head(request, &table.settings);
        let mut charges = ChargeList::new();
        if !self.is_exempt(head) {
            table.add_charges(head, &mut charges);
        }
        if charges.is_empty() {
            let key = head.client_address().map_or(RequestKey::Unknown, RequestKey::from);
            return self.pass_exempt(head, &key, false);
        }
        self.decide(head, &table.settings, &charges, responder)
    }

    /// Goes on from a [`Detour::Wait`].
    pub fn resume<ReqBody, B>(
        &self,
        request: &Request<ReqBody>,
        responder: &impl Respond<B>,
        late: LateVerdict,
    ) -> NextStep<Response<B>> {
        let LateVerdict { settings, charges, mut verdict } = late;
        self.conclude(&self.head(request, &settings), &settings, &charges, &mut verdict, responder)
    }

    #[inline]
    fn head<'a, B>(
        &'a self,
        request: &'a Request<B>,
        settings: &'a CommonSettings,
    ) -> RequestHead<'a> {
        RequestHead::new(request, &settings.resolver, self.find_peer.as_deref())
    }

    #[inline]
    fn is_exempt(&self, request: &RequestHead<'_>) -> bool {
        self.exempt.as_ref().is_some_and(|exempt| exempt(*request))
    }

    fn pass_exempt<T>(
        &self,
        request: &RequestHead<'_>,
        key: &RequestKey<'_>,
        dry_run: bool,
    ) -> NextStep<T> {
        let verdict = &Verdict::default();
        self.announce(&Decision { request, key, charge: None, verdict, dry_run });
        self.additions(None, &[], &mut Verdict::default())
    }

    #[inline]
    fn decide<B>(
        &self,
        request: &RequestHead<'_>,
        settings: &Arc<CommonSettings>,
        charges: &[Charge<'_>],
        responder: &impl Respond<B>,
    ) -> NextStep<Response<B>> {
        let wanted = Wanted { statuses: settings.headers.is_some(), corrections: self.settleable };
        let mut verdict = Verdict::default();
        match admission::begin(charges, wanted, &mut verdict) {
            None => self.conclude(request, settings, charges, &mut verdict, responder),
            Some(first) => {
                Some(Box::new(Detour::Wait(decide_later(settings, charges, first, verdict))))
            }
        }
    }

    /// Announces the decisions, and builds the response if the request is refused.
    #[inline]
    fn conclude<B>(
        &self,
        request: &RequestHead<'_>,
        settings: &CommonSettings,
        charges: &[Charge<'_>],
        verdict: &mut Verdict,
        responder: &impl Respond<B>,
    ) -> NextStep<Response<B>> {
        if let Some(index) = verdict.refusing(charges) {
            let decision = Decision::new(request, charges, index, verdict);
            return self.refuse(&decision, settings.headers, charges, responder);
        }
        for index in 0..charges.len() {
            self.announce(&Decision::new(request, charges, index, verdict));
        }
        (self.settleable || settings.headers.is_some())
            .then(|| self.additions(settings.headers, charges, verdict))?
    }

    #[inline(never)]
    fn refuse<B>(
        &self,
        decision: &Decision<'_>,
        style: Option<RateLimitHeaders>,
        charges: &[Charge<'_>],
        responder: &impl Respond<B>,
    ) -> NextStep<Response<B>> {
        self.announce(decision);
        let mut standard = standard_response(decision.request(), decision.outcome());
        if let Some(headers) = style.and_then(|style| decision.verdict.headers(style, charges)) {
            headers.write(standard.headers_mut());
        }
        Some(Box::new(Detour::Refuse(responder.respond(decision, standard))))
    }

    #[inline(never)]
    fn additions<T>(
        &self,
        style: Option<RateLimitHeaders>,
        charges: &[Charge<'_>],
        verdict: &mut Verdict,
    ) -> NextStep<T> {
        let headers = style.and_then(|style| verdict.headers(style, charges)).map(Box::new);
        let grant = self.settleable.then(|| RequestGrant::new(verdict.take_corrections()));
        (headers.is_some() || grant.is_some()).then(|| Box::new(Detour::Add { grant, headers }))
    }

    #[inline]
    fn announce(&self, decision: &Decision<'_>) {
        report(decision);
        if let Some(hook) = &self.hook {
            hook(decision);
        }
    }
}

#[cold]
fn decide_later(
    settings: &Arc<CommonSettings>,
    charges: &[Charge<'_>],
    first: usize,
    mut verdict: Verdict,
) -> PendingVerdict {
    let (settings, charges) =
        (settings.clone(), Vec::from_iter(charges.iter().map(Charge::to_static)));
    Box::pin(async move {
        admission::finish(&charges, first, &mut verdict).await;
        LateVerdict { settings, charges, verdict }
    })
}

impl fmt::Debug for LayerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut layer = f.debug_struct("RateLimitLayer");
        match &self.rules {
            LayerRules::One { builder, settings, .. } => layer
                .field("stores", &builder.stores)
                .field("max_wait", &builder.max_wait)
                .field("dry_run", &builder.dry_run)
                .field("headers", &settings.headers),
            LayerRules::Set(set) => layer.field("rules", set),
        }
        .finish_non_exhaustive()
    }
}
