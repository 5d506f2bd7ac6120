//! All that this process keeps for one key.

use std::fmt;
use std::sync::Arc;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::error::StoreError;
use super::key::{Identity, redis_keys};
use super::remote::RemoteKey;
use super::settings::LimitSettings;
use super::shared_cache::SharedCache;

/// In this order, the atomic that each leased grant writes is on another cache line than the
/// pointer to the settings, which each grant reads.
#[repr(C)]
pub(super) struct KeyState {
    pub cache: SharedCache,
    /// Locked while a lease is fetched, so that there is one fetch at a time.
    pub fetching: Mutex<()>,
    pub remote: RemoteKey,
    /// Waiters queue for this lock, which is fair. The first leaves its failure here, with the
    /// time, so that those behind it fail too instead of timing out one after another.
    pub queue: Mutex<Option<(Instant, StoreError)>>,
}

impl KeyState {
    pub fn new(settings: Arc<LimitSettings>, key: Option<&Identity<'_>>) -> Arc<KeyState> {
        let remote = RemoteKey { redis_keys: redis_keys(&settings.name, key), settings };
        let (cache, fetching, queue) = Default::default();
        Arc::new(KeyState { cache, fetching, remote, queue })
    }
}

/// Leaves out the key, which may be a user's secret.
impl fmt::Debug for KeyState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.remote.settings.fmt(f)
    }
}
