//! What a call that passed a plan gets back.

use std::fmt;
use std::sync::Arc;

use crate::algorithm::{Booking, Receipt};
use crate::handle::Handle;
use crate::policy::{Plan, Policy};
use crate::store::{CellId, CellStore, Fingerprint};

pub(super) type Receipts = [Receipt; Plan::MOST_POLICIES];

/// One key's cells under one plan.
#[derive(Clone, Copy)]
pub(super) struct PlanHandle<'a> {
    pub(super) store: &'a Arc<CellStore>,
    pub(super) key: Fingerprint,
    pub(super) plan: &'a Plan,
}

impl<'a> PlanHandle<'a> {
    #[inline]
    pub(super) fn of(self, policy: &'a Policy) -> Handle<'a> {
        Handle { store: self.store, cell: CellId { key: self.key, policy: Some(policy) } }
    }

    /// One for each policy, in the plan's order.
    #[inline]
    pub(super) fn handles(self) -> impl ExactSizeIterator<Item = Handle<'a>> {
        self.plan.policies().iter().map(move |policy| self.of(policy))
    }
}

/// A cost that was charged to every policy of a plan. Dropping it keeps the charge.
///
/// ```
/// let plan = "10k/min and 1M/month".parse()?;
/// let quotas = ratesluice::Quotas::new();
/// let estimate = quotas.key("acme", &plan).try_acquire(4_000)?;
/// estimate.settle(2_500);
/// assert_eq!(quotas.key("acme", &plan).available(), 7_500);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct AccountGrant<'a> {
    pub(super) cells: PlanHandle<'a>,
    pub(super) cost: u64,
    pub(super) receipts: Receipts,
}

impl AccountGrant<'_> {
    /// What was charged.
    #[inline]
    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// Replaces the charge by the `actual` cost under each policy, as [`Grant::settle`](crate::Grant::settle) does.
    pub fn settle(self, actual: u64) {
        for (handle, receipt) in self.cells.handles().zip(self.receipts) {
            handle.settle(Booking { cost: self.cost, receipt }, actual);
        }
    }

    /// A grant that keeps its quotas and its plan alive instead of borrowing them.
    pub fn into_owned(self) -> OwnedAccountGrant {
        let AccountGrant { cells: PlanHandle { store, key, plan }, cost, receipts } = self;
        OwnedAccountGrant { store: store.clone(), key, plan: plan.clone(), cost, receipts }
    }
}

/// An [`AccountGrant`] that can be stored or sent to another task.
///
/// ```
/// let (quotas, plan) = (ratesluice::Quotas::new(), "100/min".parse()?);
/// let grant = quotas.key("acme", &plan).try_acquire(10)?.into_owned();
/// std::thread::spawn(move || grant.settle(3)).join().unwrap();
/// assert_eq!(quotas.key("acme", &plan).available(), 97);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct OwnedAccountGrant {
    store: Arc<CellStore>,
    key: Fingerprint,
    plan: Plan,
    cost: u64,
    receipts: Receipts,
}

impl OwnedAccountGrant {
    /// What was charged.
    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// See [`AccountGrant::settle`].
    pub fn settle(self, actual: u64) {
        let cells = PlanHandle { store: &self.store, key: self.key, plan: &self.plan };
        AccountGrant { cells, cost: self.cost, receipts: self.receipts }.settle(actual);
    }
}

crate::grant::debug_by_getters! {
    AccountGrant<'_> { cost }
    OwnedAccountGrant { cost }
}
