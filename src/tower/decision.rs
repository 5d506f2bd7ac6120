//! What the layer reports about each request.

use std::error::Error;

use super::{RequestHead, RequestKey};
use crate::Denied;

/// What the layer decided about a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It goes on to the service.
    Admitted,
    /// It is exempt, and goes on with no charge.
    Exempt,
    /// A limit refused it.
    Refused(Denied),
    /// A remote store failed, and its outage rule is to refuse.
    StoreFailed,
}

/// One request and its outcome, for [`on_decision`] and [`on_refusal`].
///
/// [`on_decision`]: super::RateLimitLayer::on_decision
/// [`on_refusal`]: super::RateLimitLayer::on_refusal
#[derive(Clone, Copy, Debug)]
pub struct Decision<'a> {
    pub(super) request: RequestHead<'a>,
    pub(super) key: &'a RequestKey<'a>,
    pub(super) cost: u64,
    pub(super) outcome: Outcome,
    pub(super) store_failure: Option<&'a (dyn Error + Send + Sync + 'static)>,
    pub(super) dry_run: bool,
}

impl<'a> Decision<'a> {
    /// The request.
    pub fn request(&self) -> RequestHead<'a> {
        self.request
    }

    /// The request's key.
    pub fn key(&self) -> &'a RequestKey<'a> {
        self.key
    }

    /// The cost that was asked for; 0 for an exempt request.
    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// What was decided. In a dry run the request goes on, whatever this says.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The error of a remote store, even if its outage rule then admitted the request or a local
    /// fallback decided.
    pub fn store_failure(&self) -> Option<&'a (dyn Error + Send + Sync + 'static)> {
        self.store_failure
    }

    /// Whether the layer only reports refusals.
    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }
}
