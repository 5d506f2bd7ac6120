//! Charging a request to all of its limits, or to none.
//!
//! The rules that are enforced form one *group*, which passes or fails as a whole. Each rule in dry run
//! is a group of its own, and comes after them, so it counts only what was served.
//!
//! A group is first attempted in process, as one stack. If it must wait or ask a remote store, its
//! stores are charged in turn, and those before a refusal or a disconnection are refunded.

use std::mem;
use std::ops::Range;

use tokio::time::Instant;

use super::Outcome;
use super::answer::{Answer, CorrectFn, Correction};
use super::limits::{Charge, LayerLimit};
use super::remote::Query;
use super::stack::ClaimList;
use super::store::StoreKind;
use super::verdict::{StoreIndex, Verdict};
use crate::{Denied, Reason};

/// What an admitted request needs from its stores, besides their consent.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub statuses: bool,
    pub corrections: bool,
}

/// Decides all that needs no wait. If a group is left undecided, it gives that group's first charge,
/// for [`finish`].
#[inline]
pub(super) fn begin(
    charges: &[Charge<'_>],
    wanted: Wanted,
    verdict: &mut Verdict,
) -> Option<usize> {
    for group in groups(charges, 0) {
        match group.attempt(wanted, verdict) {
            None => return Some(group.range.start),
            Some(false) if !group.is_dry_run() => break,
            Some(_) => {}
        }
    }
    None
}

/// Decides the groups from the charge number `first` on. Dropping it refunds what it has charged.
pub(super) async fn finish(charges: &[Charge<'_>], first: usize, verdict: &mut Verdict) {
    let start = Instant::now();
    let mut charged = Refund::default();
    for group in groups(charges, first) {
        match group.charge_in_turn(start, verdict).await {
            Some(corrections) => charged.0.extend(corrections),
            None if group.is_dry_run() => {}
            None => break,
        }
    }
    verdict.findings().corrections.append(&mut charged.0);
    verdict.findings().waited = start.elapsed();
}

/// The charges come with those in dry run last.
#[inline]
fn groups<'a>(charges: &'a [Charge<'a>], mut start: usize) -> impl Iterator<Item = RuleGroup<'a>> {
    std::iter::from_fn(move || {
        let rest = charges.get(start + 1..)?;
        let end = start + 1 + rest.iter().take_while(|charge| !charge.limits.dry_run).count();
        Some(RuleGroup { charges, range: mem::replace(&mut start, end)..end })
    })
}

struct RuleGroup<'a> {
    charges: &'a [Charge<'a>],
    range: Range<usize>,
}

/// One charge, on one of its stores.
#[derive(Clone, Copy)]
struct Step<'a> {
    at: StoreIndex,
    charge: &'a Charge<'a>,
    limit: &'a LayerLimit,
}

impl<'a> RuleGroup<'a> {
    #[inline]
    fn is_dry_run(&self) -> bool {
        self.charges[self.range.start].limits.dry_run
    }

    fn steps(&self) -> Vec<Step<'a>> {
        let steps = self.range.clone().flat_map(|index| {
            let charge = &self.charges[index];
            let step = move |(store, limit)| Step {
                at: StoreIndex { charge: index, store },
                charge,
                limit,
            };
            charge.limits.stores.iter().enumerate().map(step)
        });
        steps.collect()
    }

    /// Whether the group passes, if that can be told with no wait.
    #[inline]
    fn attempt(&self, wanted: Wanted, verdict: &mut Verdict) -> Option<bool> {
        let charges = &self.charges[self.range.clone()];
        let granted = match charges {
            _ if charges.iter().any(|charge| charge.lacks_key) => return None,
            [Charge { limits, key, cost, .. }]
                if limits.stores.len() == 1 && !wanted.corrections =>
            {
                limits.stores[0].store.try_acquire(key, *cost, wanted.statuses)?
            }
            _ => try_as_stack(
                charges,
                wanted.corrections.then(|| &mut verdict.findings().corrections),
            )?,
        };
        granted.map_or_else(|denied| self.refuse(denied, verdict), |()| Some(true))
    }

    /// Records the refusal of an attempt, unless the request may wait it out.
    #[cold]
    fn refuse(&self, denied: Denied, verdict: &mut Verdict) -> Option<bool> {
        let (step, denied) = blame(&self.steps(), denied);
        // A full key table has no queue to join.
        (step.limit.max_wait.is_zero() || denied.reason() == Reason::TooManyKeys).then(|| {
            verdict.record(step.at, Outcome::Refused(denied).into());
            false
        })
    }

    /// The way to correct each charge, if the group passes.
    async fn charge_in_turn(
        &self,
        start: Instant,
        verdict: &mut Verdict,
    ) -> Option<Vec<CorrectFn>> {
        let mut steps = self.steps();
        if let Some((at, answer)) = foresee_refusal(&steps) {
            verdict.record(at, answer);
            return None;
        }
        steps.sort_by_key(Step::order);
        let (mut charged, dry_run) = (Refund::default(), self.is_dry_run());
        while let Some(&Step { at, charge, limit }) = steps.first() {
            let max_wait = limit.max_wait.saturating_sub(start.elapsed());
            let (at, answer) = if let Some(remote) = limit.store.as_remote() {
                steps.remove(0);
                let query = Query { cost: charge.cost, max_wait, dry_run };
                let (answer, correct) = remote.decide(&charge.key, query).await;
                charged.0.extend(correct);
                (at, answer)
            } else {
                // A stack has one deadline.
                let joins = |step: &mut Step<'_>| {
                    step.is_in_process() && step.limit.max_wait == limit.max_wait
                };
                let stack = Vec::from_iter(steps.extract_if(.., joins));
                let claims = claims_of(&stack);
                let granted = match dry_run {
                    true => claims.reserve(max_wait, &mut charged.0),
                    false => claims.acquire_within(max_wait, &mut charged.0).await,
                };
                let Err(denied) = granted else { continue };
                let (step, denied) = blame(&stack, denied);
                (step.at, Outcome::Refused(denied).into())
            };
            let passed = answer.outcome == Outcome::Admitted;
            verdict.record(at, answer);
            if !passed {
                verdict.note_refund(|index| {
                    self.range.contains(&index).then(|| self.charges[index].cost)
                });
                return None;
            }
        }
        Some(mem::take(&mut charged.0))
    }
}

impl Step<'_> {
    fn is_in_process(&self) -> bool {
        self.limit.store.as_remote().is_none()
    }

    /// A client that is over its own limit should take nothing from one that all share. A crash can
    /// lose a remote refund, which matters least where the period is short. And no one should wait
    /// only to be refused by a limit that does not.
    fn order(&self) -> impl Ord + use<> {
        let periods = self.limit.listings.iter().map(|listing| listing.policy.rate().period());
        let remote_period = periods.max().filter(|_| !self.is_in_process());
        (!self.limit.store.is_keyed(), remote_period, self.limit.max_wait)
    }
}

/// `None` if one of the stores is remote.
fn try_as_stack(
    charges: &[Charge<'_>],
    corrections: Option<&mut Vec<CorrectFn>>,
) -> Option<Result<(), Denied>> {
    let mut claims = ClaimList::default();
    for charge in charges {
        for limit in &charge.limits.stores {
            if limit.store.as_remote().is_some() {
                return None;
            }
            limit.store.add_claims(&charge.key, charge.cost, &mut claims);
        }
    }
    Some(claims.try_acquire(corrections))
}

/// Finds what would refuse the request only after its first steps had been charged, or had waited.
fn foresee_refusal(steps: &[Step<'_>]) -> Option<(StoreIndex, Answer)> {
    if let Some(step) = steps.iter().find(|step| step.charge.lacks_key) {
        return Some((step.at, Outcome::NoAddress.into()));
    }
    let mut impatient = steps.iter().filter(|step| step.limit.max_wait.is_zero());
    impatient.find_map(|&Step { at, charge, limit }| match &limit.store.0 {
        StoreKind::Limiter(limiter) => {
            Some((at, Outcome::Refused(limiter.peek(charge.cost).err()?).into()))
        }
        StoreKind::Remote(remote) => {
            Some((at, remote.remembered_refusal(&charge.key, charge.cost)?))
        }
        StoreKind::Keyed(_) | StoreKind::Quotas(..) => None,
    })
}

fn claims_of<'a>(stack: &[Step<'a>]) -> ClaimList<'a> {
    let mut claims = ClaimList::default();
    for Step { charge, limit, .. } in stack {
        limit.store.add_claims(&charge.key, charge.cost, &mut claims);
    }
    claims
}

/// The step whose claim `denied` names, and the refusal as that of its store alone.
fn blame<'a>(stack: &[Step<'a>], denied: Denied) -> (Step<'a>, Denied) {
    let policies =
        |&step: &Step<'a>| (0..step.limit.listings.len()).map(move |index| (step, index));
    let (step, index) =
        stack.iter().flat_map(policies).nth(denied.index()).expect("it has a claim");
    (step, denied.at_index(index))
}

/// Gives back the charges that are still in it when it is dropped.
#[derive(Default)]
struct Refund(Vec<CorrectFn>);

impl Drop for Refund {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|correct| correct(Correction::Refund));
    }
}
