//! One key under one plan. Its verbs are a stack's, with a claim on each of the plan's policies.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::grant::{AccountGrant, PlanHandle, Receipts};
use crate::algorithm::{Booking, Request};
use crate::denied::{Denied, Reason};
use crate::policy::Plan;
use crate::stack::{self, Claim, Claims, Part, Stack, sealed::Sealed};
use crate::status::Status;
use crate::store::{Generation, Stopped};
use crate::wait::{self, Terms};

#[cfg(doc)]
use crate::{Limiter, Quotas};

/// One key of a [`Quotas`], under the plan that it was asked for with.
///
/// A call passes every policy of the plan, or is charged to none. A refusal is that of the first policy
/// with the longest wait, and [`Denied::index`] is its place in the plan.
///
/// ```
/// let plan = "token-bucket 10/s burst 20 and 5/day".parse()?;
/// let quotas = ratesluice::Quotas::new();
/// let account = quotas.key("acme", &plan);
///
/// account.try_acquire(5)?;
/// assert_eq!(account.try_acquire(1).unwrap_err().index(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Account<'a>(pub(super) PlanHandle<'a>);

impl<'a> Account<'a> {
    /// Charges `cost` to every policy, if its turn is now under each.
    pub fn try_acquire(self, cost: u64) -> Result<AccountGrant<'a>, Denied> {
        let PlanHandle { store, key, plan } = self.0;
        let (generation, mut receipts) = (store.generation(), Receipts::default());
        match store.accounts().pass(key, plan.policies(), cost, &mut receipts) {
            Ok(()) => Ok(AccountGrant { cells: self.0, cost, receipts }),
            Err(Stopped::Refused(denied)) => Err(denied),
            Err(stopped) => self.go_on(stopped, cost, receipts, generation),
        }
    }

    /// Charges the policies that the first attempt did not. If one refuses, it undoes the others.
    #[cold]
    fn go_on(
        self,
        mut stopped: Stopped,
        cost: u64,
        mut receipts: Receipts,
        generation: Generation,
    ) -> Result<AccountGrant<'a>, Denied> {
        let PlanHandle { store, key, plan } = self.0;
        if matches!(stopped, Stopped::NoRow) && (1..=plan.limit()).contains(&cost) {
            store.accounts().open(key, plan.policies())?;
            match store.accounts().pass(key, plan.policies(), cost, &mut receipts) {
                Ok(()) => return Ok(AccountGrant { cells: self.0, cost, receipts }),
                Err(again) => stopped = again,
            }
        }
        let charged = if let Stopped::After(charged) = stopped { charged } else { 0 };
        // With a claim of nothing in place of each, a refusal has the right index.
        let mut claims = self.plan_claims(cost);
        claims.all[..charged].iter_mut().for_each(|claim| claim.cost = 0);
        let mut grant = stack::check_and_charge(&claims).inspect_err(|_| {
            for (handle, receipt) in self.0.handles().zip(receipts).take(charged) {
                handle.undo(Booking { cost, receipt }, generation);
            }
        })?;
        grant.receipts[..charged].copy_from_slice(&receipts[..charged]);
        Ok(grant)
    }

    /// Takes as much of the range as fits now under every policy, if that is at least `cost.start()`.
    pub fn try_acquire_some(self, cost: RangeInclusive<u64>) -> Result<AccountGrant<'a>, Denied> {
        let Request { least, mut most, .. } = Request::some(cost)?;
        loop {
            let cost = self.available().clamp(least, most);
            match self.try_acquire(cost) {
                Err(_) if cost > least => most = cost - 1,
                answer => return answer,
            }
        }
    }

    /// What [`try_acquire`](Account::try_acquire) would answer. It changes nothing.
    pub fn peek(self, cost: u64) -> Result<(), Denied> {
        let claims = self.plan_claims(cost);
        Stack::new(claims.claims(), &mut claims.parts()).check()
    }

    /// The largest cost that [`try_acquire`](Account::try_acquire) would grant.
    pub fn available(self) -> u64 {
        self.0.handles().map(|handle| handle.available()).min().unwrap_or(0)
    }

    /// The status under each policy, in the plan's order.
    ///
    /// ```
    /// let (quotas, plan) = (ratesluice::Quotas::new(), "30/min and 1000/month".parse()?);
    /// quotas.key("acme", &plan).try_acquire(10)?;
    /// let left: Vec<_> = quotas.key("acme", &plan).statuses().iter().map(|s| s.remaining()).collect();
    /// assert_eq!(left, [20, 990]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn statuses(self) -> Vec<Status> {
        self.0.handles().map(|handle| handle.status()).collect()
    }

    /// Lets this key have no turn within `duration`, under any plan. See [`Limiter::pause`].
    pub fn pause(self, duration: Duration) {
        if !duration.is_zero() {
            self.0.store.accounts().pause(self.0.key, duration.into());
        }
    }

    /// Makes this key as new under every plan: nothing used, and no pause.
    pub fn reset(self) {
        self.0.store.accounts().reset(self.0.key);
    }

    /// Blocks the thread until `cost` passes every policy, for at most `max_wait`. It waits as
    /// [`acquire_all_blocking`](crate::acquire_all_blocking) does.
    pub fn acquire_blocking(
        self,
        cost: u64,
        max_wait: Duration,
    ) -> Result<AccountGrant<'a>, Denied> {
        self.acquire_some_blocking(cost..=cost, max_wait)
    }

    /// Blocks until at least `cost.start()` is available, then takes as much of the range as fits.
    pub fn acquire_some_blocking(
        self,
        cost: RangeInclusive<u64>,
        max_wait: Duration,
    ) -> Result<AccountGrant<'a>, Denied> {
        match self.begin_wait(cost, max_wait) {
            Ok(answer) => answer,
            Err((least, terms)) => wait::block(self.plan_claims(least), terms),
        }
    }

    /// Waits until `cost` passes every policy, as [`acquire_all`](crate::acquire_all) does.
    ///
    /// # Cancelling
    /// Dropping the future leaves every queue. Nothing has been charged.
    #[cfg(feature = "tokio")]
    pub fn acquire(self, cost: u64) -> impl Future<Output = Result<AccountGrant<'a>, Denied>> {
        self.sleep(cost..=cost, Duration::MAX)
    }

    /// [`acquire`](Account::acquire) with a deadline. It fails at once if its turn is more than `max_wait` away.
    ///
    /// # Cancelling
    /// Dropping the future leaves every queue. Nothing has been charged.
    #[cfg(feature = "tokio")]
    pub fn acquire_within(
        self,
        cost: u64,
        max_wait: Duration,
    ) -> impl Future<Output = Result<AccountGrant<'a>, Denied>> {
        self.sleep(cost..=cost, max_wait)
    }

    /// Waits until at least `cost.start()` is available, then takes as much of the range as fits.
    ///
    /// # Cancelling
    /// Dropping the future leaves every queue. Nothing has been charged.
    #[cfg(feature = "tokio")]
    pub fn acquire_some(
        self,
        cost: RangeInclusive<u64>,
    ) -> impl Future<Output = Result<AccountGrant<'a>, Denied>> {
        self.sleep(cost, Duration::MAX)
    }

    #[cfg(feature = "tokio")]
    async fn sleep(
        self,
        cost: RangeInclusive<u64>,
        max_wait: Duration,
    ) -> Result<AccountGrant<'a>, Denied> {
        match self.begin_wait(cost, max_wait) {
            Ok(answer) => answer,
            Err((least, terms)) => {
                wait::sleep(|| (self.plan_claims(least), terms), |grant| grant).await
            }
        }
    }

    /// The answer, if there is no need to wait; or else the least cost, and the terms on which to wait for it.
    #[inline]
    fn begin_wait(
        self,
        cost: RangeInclusive<u64>,
        max_wait: Duration,
    ) -> Result<Result<AccountGrant<'a>, Denied>, (u64, Terms)> {
        let (least, most) = (*cost.start(), *cost.end());
        let is_exact = least == most && !cost.is_empty();
        match if is_exact { self.try_acquire(least) } else { self.try_acquire_some(cost) } {
            Err(denied) if !matches!(denied.reason(), Reason::TooCostly | Reason::TooManyKeys) => {
                Err((
                    least,
                    Terms { most: if is_exact { 0 } else { most }, ..Terms::within(max_wait) },
                ))
            }
            answer => Ok(answer),
        }
    }

    /// `cost` on each policy, as part of a larger stack.
    #[cfg(feature = "tower")]
    pub(crate) fn claims(self, cost: u64) -> impl ExactSizeIterator<Item = Claim<'a>> {
        self.0.handles().map(move |handle| Claim { handle, cost })
    }

    fn plan_claims(self, cost: u64) -> PlanClaims<'a> {
        let policies = self.0.plan.policies();
        let claim = |index: usize| Claim {
            handle: self.0.of(policies.get(index).unwrap_or(&policies[0])),
            cost,
        };
        PlanClaims { cells: self.0, all: std::array::from_fn(claim) }
    }
}

/// Shows no fingerprint: strangers who could read those could search for two keys that collide.
impl fmt::Debug for Account<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account").field("plan", self.0.plan).finish_non_exhaustive()
    }
}

/// A plan's claims, with no allocation. Those past its last policy are of no account.
struct PlanClaims<'a> {
    cells: PlanHandle<'a>,
    all: [Claim<'a>; Plan::MOST_POLICIES],
}

impl<'a> Claims for PlanClaims<'a> {
    type Grants = AccountGrant<'a>;
}

impl<'a> Sealed<AccountGrant<'a>> for PlanClaims<'a> {
    type Parts = [Part; Plan::MOST_POLICIES];

    fn claims(&self) -> &[Claim<'_>] {
        &self.all[..self.cells.plan.policies().len()]
    }

    fn parts(&self) -> Self::Parts {
        Self::Parts::default()
    }

    /// A wait for a range takes what fits of each policy, and gives back what the tightest has not.
    fn grants(&self, parts: &[Part]) -> AccountGrant<'a> {
        let taken = || self.claims().iter().zip(parts).filter(|(_, part)| part.total > 0);
        let cost = taken().map(|(_, part)| part.booking.cost).min().unwrap_or(0);
        taken().for_each(|(claim, part)| claim.handle.settle(part.booking, cost));
        AccountGrant {
            cells: self.cells,
            cost,
            receipts: std::array::from_fn(|at| parts[at].booking.receipt),
        }
    }
}
