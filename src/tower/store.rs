//! One interface to every kind of store, in process or remote.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use super::in_process::InProcessStore;
use super::verdict::{FastResult, MaybeVerdict, Query};
use super::{Outcome, RequestKey};
use crate::{Algorithm, Denied, Keyed, Limiter};

/// Where a layer keeps its state: a [`Limiter`], a [`Keyed`], or one of the Redis limiters.
///
/// Each of them converts into it, so it need not be named.
#[derive(Clone, Debug)]
pub struct Store(StoreKind);

#[derive(Clone, Debug)]
enum StoreKind {
    InProcess(InProcessStore),
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    Remote(Arc<dyn RemoteStore>, Algorithm),
}

/// A store that may have to ask another machine, and may fail.
pub(crate) trait RemoteStore: fmt::Debug + Send + Sync + 'static {
    /// Grants or refuses with no wait, if that can be done in process.
    fn try_fast(&self, key: &RequestKey<'_>, cost: u64) -> FastResult;

    /// A store without keys ignores `key`.
    fn decide(&self, key: &RequestKey<'_>, query: Query) -> MaybeVerdict;
}

impl Store {
    #[cfg(feature = "redis")]
    pub(crate) fn remote(algorithm: Algorithm, store: impl RemoteStore) -> Store {
        Store(StoreKind::Remote(Arc::new(store), algorithm))
    }

    #[inline]
    pub(super) fn as_in_process(&self) -> Option<&InProcessStore> {
        match &self.0 {
            StoreKind::InProcess(store) => Some(store),
            StoreKind::Remote(..) => None,
        }
    }

    pub(super) fn algorithm(&self) -> Algorithm {
        match &self.0 {
            StoreKind::InProcess(InProcessStore::Limiter(limiter)) => limiter.policy().algorithm(),
            StoreKind::InProcess(InProcessStore::Keyed(keyed)) => keyed.policy().algorithm(),
            StoreKind::Remote(_, algorithm) => *algorithm,
        }
    }

    #[inline]
    pub(super) fn try_fast(&self, key: &RequestKey<'_>, cost: u64) -> FastResult {
        match &self.0 {
            StoreKind::InProcess(store) => Some(store.try_acquire(key, cost).map(drop)),
            StoreKind::Remote(store, _) => store.try_fast(key, cost),
        }
    }

    /// `refused` is the fast path's refusal, if that was tried. The request may still wait.
    pub(super) fn decide(
        &self,
        key: &RequestKey<'_>,
        query: Query,
        refused: Option<Denied>,
    ) -> MaybeVerdict {
        match (&self.0, refused) {
            (StoreKind::InProcess(store), _) => store.decide(key, query, refused),
            (_, Some(denied)) if query.max_wait.is_zero() => {
                MaybeVerdict::Ready(Outcome::Refused(denied).into())
            }
            (StoreKind::Remote(store, _), _) => store.decide(key, query),
        }
    }
}

impl From<Limiter> for Store {
    fn from(limiter: Limiter) -> Store {
        Store(StoreKind::InProcess(InProcessStore::Limiter(limiter)))
    }
}

impl<K: Hash + ?Sized> From<Keyed<K>> for Store {
    fn from(keyed: Keyed<K>) -> Store {
        Store(StoreKind::InProcess(InProcessStore::Keyed(keyed.cast())))
    }
}
