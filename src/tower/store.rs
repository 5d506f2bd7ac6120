//! One interface to every kind of store, in process or remote.

use std::sync::Arc;

use super::key_table::KeyTable;
use super::remote::RemoteStore;
use super::stack::ClaimList;
use super::{LayerKey, RequestKey};
use crate::{Denied, Keyed, Limiter, Plan, Policy, Quotas};

/// Where a layer keeps a limit: a [`Limiter`], a [`Keyed`], or one of the Redis limiters.
///
/// Each of them converts into it, so it need not be named.
#[derive(Clone, Debug)]
pub struct Store(pub(super) StoreKind);

#[derive(Clone, Debug)]
pub(super) enum StoreKind {
    Limiter(Limiter),
    Keyed(KeyTable),
    Quotas(Quotas, Plan),
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    Remote(Arc<dyn RemoteStore>),
}

impl Store {
    #[cfg(feature = "redis")]
    pub(crate) fn remote(store: impl RemoteStore) -> Store {
        Store(StoreKind::Remote(Arc::new(store)))
    }

    #[inline]
    pub(super) fn as_remote(&self) -> Option<&dyn RemoteStore> {
        if let StoreKind::Remote(store) = &self.0 { Some(&**store) } else { None }
    }

    pub(super) fn is_keyed(&self) -> bool {
        match &self.0 {
            StoreKind::Limiter(_) => false,
            StoreKind::Keyed(_) | StoreKind::Quotas(..) => true,
            StoreKind::Remote(store) => store.is_keyed(),
        }
    }

    pub(super) fn policies(&self) -> Vec<Policy> {
        match &self.0 {
            StoreKind::Limiter(limiter) => vec![limiter.policy()],
            StoreKind::Keyed(table) => vec![table.keyed.policy()],
            StoreKind::Quotas(_, plan) => plan.policies().to_vec(),
            StoreKind::Remote(store) => store.policies(),
        }
    }

    /// Charges `cost` now, unless another machine must be asked: for its consent, or for a status.
    #[inline]
    pub(super) fn try_acquire(
        &self,
        key: &RequestKey<'_>,
        cost: u64,
        wants_status: bool,
    ) -> Option<Result<(), Denied>> {
        match &self.0 {
            StoreKind::Limiter(limiter) => Some(limiter.try_acquire(cost).map(drop)),
            StoreKind::Keyed(table) => Some(table.key(key).try_acquire(cost).map(drop)),
            StoreKind::Quotas(quotas, plan) => {
                Some(quotas.key(key, plan).try_acquire(cost).map(drop))
            }
            StoreKind::Remote(_) if wants_status => None,
            StoreKind::Remote(store) => store.try_in_process(key, cost),
        }
    }

    /// Adds a claim for each policy that is kept in process.
    #[inline]
    pub(super) fn add_claims<'a>(
        &'a self,
        key: &RequestKey<'_>,
        cost: u64,
        to: &mut ClaimList<'a>,
    ) {
        match &self.0 {
            StoreKind::Limiter(limiter) => to.0.push(limiter.claim(cost)),
            StoreKind::Keyed(table) => to.0.push(table.key(key).claim(cost)),
            StoreKind::Quotas(quotas, plan) => to.0.extend(quotas.key(key, plan).claims(cost)),
            StoreKind::Remote(_) => {}
        }
    }
}

impl From<Limiter> for Store {
    fn from(limiter: Limiter) -> Store {
        Store(StoreKind::Limiter(limiter))
    }
}

impl<K: LayerKey + ?Sized> From<Keyed<K>> for Store {
    fn from(keyed: Keyed<K>) -> Store {
        Store(StoreKind::Keyed(KeyTable::new(keyed)))
    }
}
