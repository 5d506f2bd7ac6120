//! What the layer asks of a store on another machine.

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use super::RequestKey;
use super::answer::{Answer, CorrectFn};
use crate::{Denied, Policy};

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "only a remote store reads it"))]
pub(crate) struct Query {
    pub cost: u64,
    pub max_wait: Duration,
    /// Reserve a turn within `max_wait`, but do not wait for it.
    pub dry_run: bool,
}

/// The answer, and a way to correct the charge if there was one.
pub(crate) type PendingAnswer = Pin<Box<dyn Future<Output = (Answer, Option<CorrectFn>)> + Send>>;

/// A store that may have to ask another machine, and may fail. One without keys ignores `key`.
pub(crate) trait RemoteStore: fmt::Debug + Send + Sync + 'static {
    fn policies(&self) -> Vec<Policy>;

    fn is_keyed(&self) -> bool;

    /// Grants or refuses with no wait, if that can be done in process.
    fn try_in_process(&self, _key: &RequestKey<'_>, _cost: u64) -> Option<Result<(), Denied>> {
        None
    }

    /// A refusal that is known in process. Asking charges nothing.
    fn remembered_refusal(&self, _key: &RequestKey<'_>, _cost: u64) -> Option<Answer> {
        None
    }

    /// The future is dropped if the client disconnects, which must cost the client nothing.
    fn decide(&self, key: &RequestKey<'_>, query: Query) -> PendingAnswer;
}
