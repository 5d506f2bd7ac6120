//! What the layer reports about each request.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use super::limits::Charge;
use super::listing::LimitState;
use super::verdict::Verdict;
use super::{Outcome, RequestHead, RequestKey};
use crate::{Policy, Status};

/// What one rule decided about one request, for [`on_decision`] and [`on_refusal`].
///
/// A request that passes has a decision for each rule that it matched. One that is refused has only
/// that of the rule that refused it. One that is exempt has one with no rule.
///
/// ```
/// use ratesluice::tower::{Outcome, RateLimitLayer};
///
/// let layer = RateLimitLayer::new(ratesluice::Limiter::new("100/s".parse()?));
/// let layer = layer.on_decision(|decision| {
///     if let (Outcome::Refused(_), Some(limit)) = (decision.outcome(), decision.limit()) {
///         eprintln!("over {limit}, after a wait of {:?}", decision.waited());
///     }
/// });
/// # Ok::<(), ratesluice::PolicyError>(())
/// ```
///
/// [`on_decision`]: super::RateLimitLayer::on_decision
/// [`on_refusal`]: super::RateLimitLayer::on_refusal
#[derive(Clone, Copy)]
pub struct Decision<'a> {
    pub(super) request: &'a RequestHead<'a>,
    pub(super) key: &'a RequestKey<'a>,
    /// With its place among the request's charges. `None` if the request is exempt.
    pub(super) charge: Option<(usize, &'a Charge<'a>)>,
    pub(super) verdict: &'a Verdict,
    pub(super) dry_run: bool,
}

impl<'a> Decision<'a> {
    #[inline]
    pub(super) fn new(
        request: &'a RequestHead<'a>,
        charges: &'a [Charge<'a>],
        index: usize,
        verdict: &'a Verdict,
    ) -> Decision<'a> {
        let charge = &charges[index];
        let (key, dry_run) = (&charge.key, charge.limits.dry_run);
        Decision { request, key, charge: Some((index, charge)), verdict, dry_run }
    }

    /// The request.
    pub fn request(&self) -> RequestHead<'a> {
        *self.request
    }

    /// The rule's name, unless the request is exempt.
    pub fn rule(&self) -> Option<&'a str> {
        self.charge.map(|(_, charge)| charge.limits.rule.as_str())
    }

    /// The name of the plan that applied, unless that was the rule's own `limit`.
    pub fn plan(&self) -> Option<&'a str> {
        self.charge?.1.limits.plan.as_deref()
    }

    /// The request's key under this rule.
    pub fn key(&self) -> &'a RequestKey<'a> {
        self.key
    }

    /// The cost that was asked for; 0 for an exempt request.
    pub fn cost(&self) -> u64 {
        self.charge.map_or(0, |(_, charge)| charge.cost)
    }

    /// What was decided. In a dry run the request goes on, whatever this says.
    #[inline]
    pub fn outcome(&self) -> Outcome {
        self.charge.map_or(Outcome::Exempt, |(index, _)| self.verdict.outcome(index))
    }

    /// The limit that refused the request, or else the rule's limit with least left.
    pub fn limit(&self) -> Option<Policy> {
        Some(self.tightest()?.policy)
    }

    /// What is left of [`limit`](Self::limit). In process it is read when this is called. It is
    /// `None` if Redis failed, and may be if Redis was not asked.
    pub fn status(&self) -> Option<Status> {
        self.tightest()?.status
    }

    /// How long the request waited for its turns and for Redis, under all of its rules.
    pub fn waited(&self) -> Duration {
        self.verdict.waited()
    }

    /// The error of a remote store, even if its outage rule then admitted the request or a local
    /// fallback decided.
    pub fn store_failure(&self) -> Option<&'a (dyn Error + Send + Sync + 'static)> {
        self.verdict.answers(self.charge?.0).find_map(|answer| answer.failure.as_deref())
    }

    /// Whether the rule only reports refusals.
    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    fn tightest(&self) -> Option<LimitState<'a>> {
        let ((index, charge), mut tightest) = (self.charge?, None);
        self.verdict.show_limits(index, charge, &mut |limit| limit.keep_tighter(&mut tightest));
        tightest
    }
}

impl fmt::Debug for Decision<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decision")
            .field("request", self.request)
            .field("rule", &self.rule())
            .field("key", self.key)
            .field("cost", &self.cost())
            .field("outcome", &self.outcome())
            .field("store_failure", &self.store_failure())
            .field("dry_run", &self.dry_run)
            .finish_non_exhaustive()
    }
}
