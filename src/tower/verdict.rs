//! What the layer asks of a store, and the verdict that it gets, whatever the kind of store.

use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::decision::Outcome;
use crate::{Denied, Policy, Status};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Query {
    pub cost: u64,
    pub max_wait: Duration,
    /// Reserve a turn within `max_wait`, but do not wait for it.
    pub dry_run: bool,
    pub wants_status: bool,
    pub wants_settle: bool,
}

pub(crate) struct Verdict {
    pub outcome: Outcome,
    /// Set whenever the store failed, even if its outage rule then admitted the request.
    pub failure: Option<Arc<dyn Error + Send + Sync>>,
    /// The state after the decision, if it was wanted and is known.
    pub status: Option<(Policy, Status)>,
    /// Set if it was wanted and the request was charged.
    pub settle: Option<SettleFn>,
}

pub(crate) enum MaybeVerdict {
    Ready(Verdict),
    /// The future is dropped if the client disconnects, which should cost the client nothing.
    Pending(PendingVerdict),
}

pub(crate) type PendingVerdict = Pin<Box<dyn Future<Output = Verdict> + Send>>;

/// Replaces a charge by the actual cost. It is called from synchronous code.
pub(crate) type SettleFn = Box<dyn FnOnce(u64) + Send>;

/// The result of a fast path, or `None` if it does not apply. Building a [`Verdict`] and acting on
/// it costs twice as much as the decision itself, so most admitted requests skip both.
pub(crate) type FastResult = Option<Result<(), Denied>>;

impl MaybeVerdict {
    pub(super) async fn verdict(self) -> Verdict {
        match self {
            MaybeVerdict::Ready(verdict) => verdict,
            MaybeVerdict::Pending(pending) => pending.await,
        }
    }
}

impl From<Outcome> for Verdict {
    #[inline]
    fn from(outcome: Outcome) -> Verdict {
        Verdict { outcome, failure: None, status: None, settle: None }
    }
}
