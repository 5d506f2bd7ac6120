//! The in-process stores, alone or as one atomic stack.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Duration;

use super::RequestKey;
use super::address::Address;
use super::store::{Answer, Ask, Settle, Verdict};
use crate::algorithm::step::{Peek, Take};
use crate::store::Target;
use crate::{
    Claim, Denied, Grant, Keyed, Limiter, Policy, Reason, Reservation, Status, acquire_all_within,
    try_acquire_all,
};

#[derive(Clone, Debug)]
pub(super) enum Local {
    Single(Limiter),
    Keyed(Keyed<AnyKey>),
}

/// Stands for every type of key, as a store keeps only their hashes.
#[derive(Hash)]
pub(super) enum AnyKey {}

impl Borrow<Address> for AnyKey {
    fn borrow(&self) -> &Address {
        match *self {}
    }
}

impl<'a> Borrow<RequestKey<'a>> for AnyKey {
    fn borrow(&self) -> &RequestKey<'a> {
        match *self {}
    }
}

impl Local {
    pub fn policy(&self) -> Policy {
        match self {
            Local::Single(limiter) => limiter.policy(),
            Local::Keyed(keyed) => keyed.policy(),
        }
    }

    #[inline(always)]
    pub fn cell<Q: Hash>(&self, key: &Q) -> Target<'_>
    where
        AnyKey: Borrow<Q>,
    {
        match self {
            Local::Single(limiter) => limiter.target(),
            Local::Keyed(keyed) => keyed.key(key).target(),
        }
    }

    pub fn decide(&self, ask: Ask<'_>) -> Answer {
        match Grant::take(self.cell(ask.key), Take(ask.cost)) {
            Ok(grant) => Answer::Now(verdict([self], ask, Ok([grant]))),
            Err(denied) => self.decide_after(denied, ask),
        }
    }

    /// Goes on from a first try that was refused.
    pub fn decide_after(&self, denied: Denied, ask: Ask<'_>) -> Answer {
        match (may_wait(denied, ask.max_wait), ask.dry_run) {
            (true, true) => self.book(ask),
            (true, false) => wait([self], ask),
            (false, _) => Answer::Now(verdict([self], ask, Err(denied))),
        }
    }

    /// Charges both or neither.
    pub fn decide_with(&self, other: &Local, ask: Ask<'_>) -> Answer {
        let stack = [self, other];
        match try_acquire_all(stack.map(|local| local.claim(ask))) {
            Err(denied) if may_wait(denied, ask.max_wait) => wait(stack, ask),
            tried => Answer::Now(verdict(stack, ask, tried)),
        }
    }

    /// The refusal that `decide` would give with no wait, if any.
    pub fn foresee_refusal(&self, ask: Ask<'_>) -> Option<Verdict> {
        let denied = self.cell(ask.key).run(Peek(ask.cost)).err()?;
        Some(verdict([self], ask, Err(denied)))
    }

    /// A dry run takes the turn that the request would have waited for, so that the line fills
    /// as it would in earnest.
    fn book(&self, ask: Ask<'_>) -> Answer {
        let booked = Reservation::make(self.cell(ask.key), ask.cost, ask.max_wait);
        Answer::Now(verdict([self], ask, booked.map(Reservation::into_grant).map(|grant| [grant])))
    }

    fn claim(&self, ask: Ask<'_>) -> Claim<'_> {
        Claim { target: self.cell(ask.key), cost: ask.cost }
    }

    fn status(&self, key: &RequestKey<'_>) -> (Policy, Status) {
        match self {
            Local::Single(limiter) => (limiter.policy(), limiter.status()),
            Local::Keyed(keyed) => {
                let key = keyed.key(key);
                (key.policy(), key.status())
            }
        }
    }
}

/// A full key table has no line to bound the wait, so it is refused at once.
#[inline]
fn may_wait(denied: Denied, max_wait: Duration) -> bool {
    !max_wait.is_zero() && denied.reason() != Reason::TooManyKeys
}

fn wait<const N: usize>(stack: [&Local; N], ask: Ask<'_>) -> Answer {
    let stack = stack.map(Local::clone);
    let ask = ask.detach();
    Answer::Later(Box::pin(async move {
        let (stack, ask) = (stack.each_ref(), ask.get());
        let granted = acquire_all_within(stack.map(|local| local.claim(ask)), ask.max_wait).await;
        verdict(stack, ask, granted)
    }))
}

#[inline]
fn verdict<const N: usize>(
    stack: [&Local; N],
    ask: Ask<'_>,
    granted: Result<[Grant<'_>; N], Denied>,
) -> Verdict {
    let mut verdict = Verdict::from(granted.as_ref().map(drop).map_err(|&denied| denied));
    if ask.wants_status {
        let statuses = stack.iter().map(|local| local.status(ask.key));
        verdict.status = statuses.min_by_key(|(_, status)| status.remaining());
    }
    if ask.wants_settle {
        verdict.settle = granted.ok().map(settle_all);
    }
    verdict
}

fn settle_all<const N: usize>(grants: [Grant<'_>; N]) -> Settle {
    let grants = grants.map(Grant::into_owned);
    Box::new(move |actual| grants.into_iter().for_each(|grant| grant.settle(actual)))
}
