//! The time that a call may take, over all its steps.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::redis::error::{Cause, StoreError};

#[derive(Clone, Copy)]
pub(in crate::redis) struct Deadline {
    at: Instant,
    timeout: Duration,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Deadline {
        Deadline { at: Instant::now() + timeout, timeout }
    }

    /// Runs `step` until the deadline.
    pub async fn run<T>(self, step: impl Future<Output = T>) -> Result<T, StoreError> {
        timeout_at(self.at, step).await.map_err(|_| StoreError(Cause::Timeout(self.timeout)))
    }

    pub(super) fn is_half_spent(self) -> bool {
        Instant::now() + self.timeout / 2 > self.at
    }
}
