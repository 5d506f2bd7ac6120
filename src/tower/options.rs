//! A layer's rules and hooks, and the way of a request through them.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use http::{HeaderMap, Request, Response};

use super::admission::{self, Wanted};
use super::builder::RuleBuilder;
use super::headers::{LimitState, RateLimitHeaders};
use super::limits::Charge;
use super::refusal::{Respond, standard_response};
use super::report::report;
use super::request::PeerFn;
use super::rule::{LayerRule, RequestFn};
use super::settings::CommonSettings;
use super::verdict::Verdict;
use super::{Decision, RequestGrant, RequestHead, RequestKey, RuleSet};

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

/// What becomes of a request. The rare parts are boxed to keep the common case small.
pub(super) enum NextStep<Response> {
    Pass(Option<Box<Additions>>),
    Refuse(Box<Response>),
    Wait(PendingVerdict),
}

/// What an admitted request takes with it.
pub(super) struct Additions {
    pub grant: Option<RequestGrant>,
    headers: Option<(RateLimitHeaders, Vec<LimitState>)>,
}

impl Additions {
    pub fn write_headers(&self, to: &mut HeaderMap) {
        if let Some((style, limits)) = &self.headers {
            style.write(limits, to);
        }
    }
}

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

    #[inline(always)]
    pub fn admit<ReqBody, B>(
        &self,
        request: &Request<ReqBody>,
        responder: &impl Respond<B>,
    ) -> NextStep<Response<B>> {
        match &self.rules {
            LayerRules::One { rule, settings, .. } => {
                let head = &self.head(request, settings);
                if self.is_exempt(head) {
                    return self.pass_exempt(head, rule.key(head), rule.limits.dry_run);
                }
                self.decide(head, settings, &[rule.charge(head)], responder)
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
        let charges = if self.is_exempt(head) { Default::default() } else { table.charges(head) };
        if charges.is_empty() {
            return self.pass_exempt(head, head.client_address().map(RequestKey::from), false);
        }
        self.decide(head, &table.settings, &charges, responder)
    }

    /// Goes on from a [`NextStep::Wait`].
    pub fn resume<ReqBody, B>(
        &self,
        request: &Request<ReqBody>,
        responder: &impl Respond<B>,
        late: LateVerdict,
    ) -> NextStep<Response<B>> {
        let LateVerdict { settings, charges, mut verdict } = late;
        self.conclude(&self.head(request, &settings), &settings, &charges, &mut verdict, responder)
    }

    #[inline(always)]
    fn head<'a, B>(
        &'a self,
        request: &'a Request<B>,
        settings: &'a CommonSettings,
    ) -> RequestHead<'a> {
        RequestHead::new(request, &settings.resolver, self.find_peer.as_deref())
    }

    #[inline(always)]
    fn is_exempt(&self, request: &RequestHead<'_>) -> bool {
        self.exempt.as_ref().is_some_and(|exempt| exempt(*request))
    }

    fn pass_exempt<T>(
        &self,
        request: &RequestHead<'_>,
        key: Option<RequestKey<'_>>,
        dry_run: bool,
    ) -> NextStep<T> {
        let (key, verdict) = (&key.unwrap_or(RequestKey::Unknown), &Verdict::default());
        self.announce(&Decision { request, key, charge: None, verdict, dry_run });
        let grant = self.settleable.then(|| RequestGrant::new(Vec::new()));
        NextStep::Pass(grant.map(|grant| Box::new(Additions { grant: Some(grant), headers: None })))
    }

    #[inline(always)]
    fn decide<B>(
        &self,
        request: &RequestHead<'_>,
        settings: &Arc<CommonSettings>,
        charges: &[Charge<'_>],
        responder: &impl Respond<B>,
    ) -> NextStep<Response<B>> {
        let wanted = Wanted { statuses: settings.headers.is_some(), settles: self.settleable };
        let mut verdict = Verdict::default();
        match admission::begin(charges, wanted, &mut verdict) {
            None => self.conclude(request, settings, charges, &mut verdict, responder),
            Some(first) => NextStep::Wait(decide_later(settings, charges, first, verdict)),
        }
    }

    /// Announces the decisions, and builds the response if the request is refused.
    #[inline(always)]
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
            self.announce(&decision);
            let mut standard = standard_response(*request, decision.outcome());
            if let Some(style) = settings.headers {
                style.write(&verdict.shown_states(charges), standard.headers_mut());
            }
            return NextStep::Refuse(Box::new(responder.respond(&decision, standard)));
        }
        for index in 0..charges.len() {
            self.announce(&Decision::new(request, charges, index, verdict));
        }
        NextStep::Pass((self.settleable || settings.headers.is_some()).then(|| {
            let headers = settings.headers.map(|style| (style, verdict.shown_states(charges)));
            let grant =
                self.settleable.then(|| RequestGrant::new(std::mem::take(&mut verdict.settles)));
            Box::new(Additions { grant, headers })
        }))
    }

    #[inline(always)]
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
