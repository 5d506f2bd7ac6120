//! What all the stores have said to one request.

use std::mem;
use std::time::Duration;

use super::Outcome;
use super::answer::{Answer, CorrectFn};
use super::headers::{RateLimitHeaders, ResponseHeaders};
use super::limits::Charge;
use super::listing::LimitState;
use super::stack::ClaimList;

/// One store among a request's charges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct StoreIndex {
    pub charge: usize,
    pub store: usize,
}

/// It stays one null word for a request that passes at once in process.
#[derive(Default)]
pub(super) struct Verdict(Option<Box<Findings>>);

#[derive(Default)]
pub(super) struct Findings {
    /// The answers that say more than "admitted".
    answers: Vec<(StoreIndex, Answer)>,
    pub corrections: Vec<CorrectFn>,
    pub waited: Duration,
}

impl Verdict {
    pub fn findings(&mut self) -> &mut Findings {
        self.0.get_or_insert_default()
    }

    pub fn take_corrections(&mut self) -> Vec<CorrectFn> {
        self.0.as_mut().map_or_default(|findings| mem::take(&mut findings.corrections))
    }

    #[inline]
    pub fn waited(&self) -> Duration {
        self.0.as_ref().map_or(Duration::ZERO, |findings| findings.waited)
    }

    #[inline]
    fn all_answers(&self) -> impl Iterator<Item = &(StoreIndex, Answer)> {
        self.0.as_ref().map_or(&[][..], |findings| &findings.answers).iter()
    }

    pub fn record(&mut self, at: StoreIndex, mut answer: Answer) {
        if let Outcome::Refused(denied) = &mut answer.outcome {
            *denied = denied.at_index(at.store + denied.index());
        }
        self.findings().answers.push((at, answer));
    }

    /// What the stores of one charge said.
    #[inline]
    pub fn answers(&self, charge: usize) -> impl Iterator<Item = &Answer> {
        self.all_answers().filter(move |(at, _)| at.charge == charge).map(|(_, answer)| answer)
    }

    #[inline]
    pub fn outcome(&self, charge: usize) -> Outcome {
        let mut outcomes = self.answers(charge).map(|answer| answer.outcome);
        outcomes.find(|&outcome| outcome != Outcome::Admitted).unwrap_or(Outcome::Admitted)
    }

    /// The charge that stops the request, if one does.
    #[inline]
    pub fn refusing(&self, charges: &[Charge<'_>]) -> Option<usize> {
        let failed = self.all_answers().filter(|(_, answer)| answer.outcome != Outcome::Admitted);
        failed.map(|(at, _)| at.charge).find(|&charge| !charges[charge].limits.dry_run)
    }

    /// Notes that the cost which a remote store counted for one of `charges` has been given back.
    pub fn note_refund(&mut self, charges: impl Fn(usize) -> Option<u64>) {
        for (at, answer) in &mut self.findings().answers {
            if let (Some(cost), Outcome::Admitted) = (charges(at.charge), answer.outcome) {
                for status in &mut answer.statuses {
                    let (limit, used) = (status.limit(), status.used().saturating_sub(cost));
                    let remaining = status.remaining().saturating_add(cost).min(limit);
                    *status = crate::Status::new(limit, used, remaining, status.reset_after());
                }
            }
        }
    }

    /// The headers for all but the rules in dry run.
    pub fn headers(
        &self,
        style: RateLimitHeaders,
        charges: &[Charge<'_>],
    ) -> Option<ResponseHeaders> {
        ResponseHeaders::new(style, |show| {
            for (index, charge) in charges.iter().enumerate() {
                if !charge.limits.dry_run {
                    self.show_limits(index, charge, show);
                }
            }
        })
    }

    /// Shows the state of each limit of `charge`, which is the request's number `index`.
    pub fn show_limits<'a>(
        &self,
        index: usize,
        charge: &'a Charge<'_>,
        show: &mut dyn FnMut(LimitState<'a>),
    ) {
        if charge.lacks_key {
            return;
        }
        let denied = self.outcome(index).denied();
        for (store, limit) in charge.limits.stores.iter().enumerate() {
            let mut claims = ClaimList::default();
            limit.store.add_claims(&charge.key, charge.cost, &mut claims);
            let at = StoreIndex { charge: index, store };
            let answer = self.all_answers().find(|(answered, _)| *answered == at);
            let remote_statuses = answer.map_or(&[][..], |(_, answer)| &answer.statuses);
            for (place, listing) in limit.listings.iter().enumerate() {
                let (policy, status) = match claims.0.get(place) {
                    Some(claim) => (claim.handle.policy(), Some(claim.handle.status())),
                    None => (listing.policy, remote_statuses.get(place).copied()),
                };
                let denied = denied.filter(|denied| denied.index() == store + place);
                show(LimitState { listing, policy, status, denied });
            }
        }
    }
}
