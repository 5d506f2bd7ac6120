//! What all the stores have said to one request.

use std::mem;
use std::time::Duration;

use super::Outcome;
use super::answer::{Answer, SettleFn};
use super::headers::{LimitState, RateLimitHeaders, ResponseHeaders};
use super::limits::Charge;
use super::store::ClaimList;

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
    pub settles: Vec<SettleFn>,
    pub waited: Duration,
}

impl Verdict {
    pub fn findings(&mut self) -> &mut Findings {
        self.0.get_or_insert_default()
    }

    pub fn take_settles(&mut self) -> Vec<SettleFn> {
        self.0.as_mut().map(|findings| mem::take(&mut findings.settles)).unwrap_or_default()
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

    pub fn headers(&self, style: RateLimitHeaders, charges: &[Charge<'_>]) -> ResponseHeaders {
        let mut states =
            Vec::with_capacity(charges.iter().map(|charge| charge.limits.policy_count()).sum());
        for (index, charge) in charges.iter().enumerate() {
            if !charge.limits.dry_run {
                self.add_states(index, charge, &mut states);
            }
        }
        ResponseHeaders { style, limits: states }
    }

    /// Adds the state of each limit of `charge`, which is the request's number `index`.
    pub fn add_states(&self, index: usize, charge: &Charge<'_>, states: &mut Vec<LimitState>) {
        if charge.lacks_key {
            return;
        }
        let first = states.len();
        for (store, limit) in charge.limits.stores.iter().enumerate() {
            let mut claims = ClaimList::new();
            limit.store.add_claims(&charge.key, charge.cost, &mut claims);
            let at = StoreIndex { charge: index, store };
            let answer = self.all_answers().find(|(answered, _)| *answered == at);
            for (policy, listing) in limit.listings.iter().enumerate() {
                let (listing, status) = match claims.get(policy) {
                    Some(claim) => {
                        (listing.under(claim.handle.policy()), Some(claim.handle.status()))
                    }
                    None => {
                        let status = answer.and_then(|(_, answer)| answer.statuses.get(policy));
                        (listing.clone(), status.copied())
                    }
                };
                states.push(LimitState { listing, status, denied: None });
            }
        }
        if let Some(denied) = self.outcome(index).denied() {
            states[first + denied.index()].denied = Some(denied);
        }
    }
}
