//! A `Limiter` or a `Keyed` as a layer's store, alone or stacked with another in one atomic step.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Duration;

use super::address::PackedIp;
use super::verdict::{FastResult, MaybeVerdict, Query, Verdict};
use super::{Outcome, RequestKey};
use crate::handle::Handle;
use crate::{
    Claim, Denied, Grant, Keyed, Limiter, Policy, Reason, Reservation, Status, acquire_all_within,
    try_acquire_all,
};

#[derive(Clone, Debug)]
pub(super) enum InProcessStore {
    Limiter(Limiter),
    Keyed(Keyed<AnyKey>),
}

/// Stands in for the key type of any `Keyed`, which keeps only the hashes of its keys.
#[derive(Hash)]
pub(super) enum AnyKey {}

impl Borrow<PackedIp> for AnyKey {
    fn borrow(&self) -> &PackedIp {
        match *self {}
    }
}

impl<'a> Borrow<RequestKey<'a>> for AnyKey {
    fn borrow(&self) -> &RequestKey<'a> {
        match *self {}
    }
}

impl InProcessStore {
    #[inline]
    fn cell<Q: Hash>(&self, key: &Q) -> Handle<'_>
    where
        AnyKey: Borrow<Q>,
    {
        match self {
            InProcessStore::Limiter(limiter) => limiter.handle(),
            InProcessStore::Keyed(keyed) => keyed.key(key).handle(),
        }
    }

    #[inline]
    pub fn try_acquire(&self, key: &RequestKey<'_>, cost: u64) -> Result<Grant<'_>, Denied> {
        Grant::try_acquire(self.cell(key), cost)
    }

    /// Charges 1 to a client, whose address is looked for only if the store has keys.
    #[inline]
    pub fn try_acquire_one(&self, client: impl FnOnce() -> Option<PackedIp>) -> FastResult {
        let cell = match self {
            InProcessStore::Limiter(limiter) => limiter.handle(),
            InProcessStore::Keyed(_) => self.cell(&client()?),
        };
        Some(Grant::try_acquire(cell, 1).map(drop))
    }

    /// `refused` is the fast path's refusal, which stands in for the first attempt.
    pub fn decide(
        &self,
        key: &RequestKey<'_>,
        query: Query,
        refused: Option<Denied>,
    ) -> MaybeVerdict {
        let granted = match refused.map_or_else(|| self.try_acquire(key, query.cost), Err) {
            Err(denied) if may_wait(denied, query.max_wait) => {
                if !query.dry_run {
                    return wait([self], key, query);
                }
                // A dry run reserves the turn, so the queue fills as if the request had waited.
                Reservation::reserve(self.cell(key), query.cost, query.max_wait.into())
                    .map(Reservation::into_grant)
            }
            granted => granted,
        };
        MaybeVerdict::Ready(verdict([self], key, query, granted.map(|grant| [grant])))
    }

    /// Charges both stores or neither.
    pub fn decide_with(&self, other: &Self, key: &RequestKey<'_>, query: Query) -> MaybeVerdict {
        let stack = [self, other];
        match try_acquire_all(stack.map(|store| store.claim(key, query.cost))) {
            Err(denied) if may_wait(denied, query.max_wait) => wait(stack, key, query),
            granted => MaybeVerdict::Ready(verdict(stack, key, query, granted)),
        }
    }

    /// The refusal that `decide` would give with no wait, if any. It charges nothing.
    pub fn peek_refusal(&self, key: &RequestKey<'_>, query: Query) -> Option<Verdict> {
        let denied = self.cell(key).peek(query.cost).err()?;
        Some(verdict([self], key, query, Err(denied)))
    }

    fn claim(&self, key: &RequestKey<'_>, cost: u64) -> Claim<'_> {
        Claim { handle: self.cell(key), cost }
    }

    fn status(&self, key: &RequestKey<'_>) -> (Policy, Status) {
        match self {
            InProcessStore::Limiter(limiter) => (limiter.policy(), limiter.status()),
            InProcessStore::Keyed(keyed) => {
                let key = keyed.key(key);
                (key.policy(), key.status())
            }
        }
    }
}

/// A request that finds the key table full is refused at once, as there is no queue for it to join.
fn may_wait(denied: Denied, max_wait: Duration) -> bool {
    !max_wait.is_zero() && denied.reason() != Reason::TooManyKeys
}

fn wait<const N: usize>(
    stack: [&InProcessStore; N],
    key: &RequestKey<'_>,
    query: Query,
) -> MaybeVerdict {
    let (stack, key) = (stack.map(InProcessStore::clone), key.clone().into_owned());
    MaybeVerdict::Pending(Box::pin(async move {
        let claims = stack.each_ref().map(|store| store.claim(&key, query.cost));
        verdict(stack.each_ref(), &key, query, acquire_all_within(claims, query.max_wait).await)
    }))
}

fn verdict<const N: usize>(
    stack: [&InProcessStore; N],
    key: &RequestKey<'_>,
    query: Query,
    granted: Result<[Grant<'_>; N], Denied>,
) -> Verdict {
    let denied = granted.as_ref().err().copied();
    let mut verdict = Verdict::from(denied.map_or(Outcome::Admitted, Outcome::Refused));
    if query.wants_status {
        let statuses = stack.iter().map(|store| store.status(key));
        verdict.status = statuses.min_by_key(|(_, status)| status.remaining());
    }
    if let (Ok(grants), true) = (granted, query.wants_settle) {
        let grants = grants.map(Grant::into_owned);
        let settle = move |actual| grants.into_iter().for_each(|grant| grant.settle(actual));
        verdict.settle = Some(Box::new(settle));
    }
    verdict
}
