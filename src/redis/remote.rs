//! One key's calls to Redis.

use std::sync::Arc;

use tokio::time::Instant;

use super::error::StoreError;
use super::script::{Reply, Verb};
use super::settings::LimitSettings;
use crate::Key;

pub(super) struct RemoteKey {
    pub settings: Arc<LimitSettings>,
    pub redis_keys: [Vec<u8>; 2],
}

impl RemoteKey {
    pub async fn run(&self, verb: Verb) -> Result<Reply, StoreError> {
        self.run_until(self.settings.transport.deadline(), verb).await
    }

    /// Runs the script once, and reports a failure to the user's hook.
    pub async fn run_until(&self, deadline: Instant, verb: Verb) -> Result<Reply, StoreError> {
        let LimitSettings { transport, script_policy, on_failure, .. } = &*self.settings;
        let command = |with_source| script_policy.command(&self.redis_keys, verb, with_source);
        let packed = transport.eval(deadline, command).await;
        packed.and_then(|packed| script_policy.parse_reply(&packed)).inspect_err(&on_failure.0)
    }

    /// The same key in the in-process limiter that decides during an outage, if there is one.
    pub fn fallback(&self) -> Option<Key<'_>> {
        Some(self.settings.fallback.as_ref()?.key(&self.redis_keys[0][..]))
    }
}

/// Spawns a call that its caller cannot await. Outside a runtime it cannot run, and is dropped.
pub(super) fn in_background(call: impl Future<Output: Send> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(call);
    }
}
