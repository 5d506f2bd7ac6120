//! All that this process keeps for one key.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::error::StoreError;
use super::key::Identity;
use super::remote::RemoteKey;
use super::settings::LimitSettings;
use super::shared_cache::SharedCache;

/// A way to a key's [`SharedState`]. Each thread that looks the key up gets its own, so that their
/// handles and grants do not all write one reference count.
pub(super) struct KeyState(Arc<SharedState>);

/// In this order, the atomic that each leased grant writes is on another cache line than the
/// pointer to the settings, which each grant reads.
#[repr(C)]
pub(super) struct SharedState {
    pub cache: SharedCache,
    /// Locked while a lease is fetched, so that there is one fetch at a time.
    pub fetching: Mutex<()>,
    pub remote: RemoteKey,
    /// Waiters queue for this lock, which is fair. The first leaves its failure here, with the
    /// time, so that those behind it fail too instead of timing out one after another.
    pub queue: Mutex<Option<(Instant, StoreError)>>,
}

impl SharedState {
    pub fn new(settings: Arc<LimitSettings>, key: Option<&Identity<'_>>) -> Arc<SharedState> {
        let (cache, fetching, queue) = Default::default();
        Arc::new(SharedState { cache, fetching, remote: RemoteKey::new(settings, key), queue })
    }
}

impl KeyState {
    pub fn new(shared: Arc<SharedState>) -> Arc<KeyState> {
        Arc::new(KeyState(shared))
    }
}

impl Deref for KeyState {
    type Target = SharedState;

    #[inline]
    fn deref(&self) -> &SharedState {
        &self.0
    }
}

/// Leaves out the key, which may be a user's secret.
impl fmt::Debug for KeyState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.remote.settings.fmt(f)
    }
}
