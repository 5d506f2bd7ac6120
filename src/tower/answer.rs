//! What a store says to a request, whatever the kind of store.

use std::error::Error;
use std::sync::Arc;

use crate::{Denied, Status};

pub(super) const NO_ADDRESS: &str = "the rate limiter does not know the client's address: serve \
    with into_make_service_with_connect_info::<SocketAddr>() (axum), turn on ratesluice's tonic \
    feature (tonic), add a MockConnectInfo (tests), or trust a proxy that names the client (Unix \
    sockets)";

/// What the layer decided about a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It goes on to the service.
    Admitted,
    /// It is exempt or matches no rule, and goes on with no charge.
    Exempt,
    /// A limit refused it. [`Denied::index`] is that limit's place in its rule.
    Refused(Denied),
    /// A remote store failed, and its outage rule is to refuse.
    StoreFailed,
    /// It would be counted by its address, but the server did not record one. It gets a 500.
    NoAddress,
}

impl Outcome {
    pub(super) fn denied(self) -> Option<Denied> {
        if let Outcome::Refused(denied) = self { Some(denied) } else { None }
    }
}

pub(crate) struct Answer {
    pub outcome: Outcome,
    /// Set whenever the store failed, even if its outage rule then admitted the request.
    pub failure: Option<Arc<dyn Error + Send + Sync>>,
    /// One for each of a remote store's policies, if they are known. Other stores are asked later.
    pub statuses: Vec<Status>,
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Answer {
        Answer { outcome, failure: None, statuses: Vec::new() }
    }
}

/// What becomes of a charge after all.
#[derive(Clone, Copy)]
pub(crate) enum Correction {
    /// The request was served, at this cost.
    Settle(u64),
    /// It was never served.
    Refund,
}

/// Corrects one charge. It is called from synchronous code.
pub(crate) type CorrectFn = Box<dyn FnOnce(Correction) + Send>;
