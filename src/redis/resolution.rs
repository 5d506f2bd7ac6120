//! How a call for allowance ended, whether Redis, the local tier or the outage rule decided it.

use std::time::Duration;

use super::error::{AcquireError, StoreError};
use super::script::{ChargeId, Reply};
use crate::{Denied, OwnedGrant, OwnedReservation, Reason, Status};

/// What a call does if its cost fits only after a delay.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallMode {
    Reserve,
    Wait,
}

pub(super) struct Resolution {
    pub result: Result<GrantedCost, AcquireError>,
    /// One for each policy if Redis answered, and otherwise none.
    #[cfg_attr(not(feature = "tower"), expect(dead_code, reason = "only the layer reports them"))]
    pub statuses: Vec<Status>,
    /// Set if Redis failed, even if the outage rule then replaced the result.
    pub failure: Option<StoreError>,
}

/// A cost that was charged, and may go ahead after `delay`.
pub(super) struct GrantedCost {
    pub cost: u64,
    pub delay: Duration,
    /// `None` if the cost was zero or came from a lease. The box keeps that hot case small.
    pub charged_to: Option<Box<ChargedTo>>,
}

/// Where a cost was counted, and so where to correct it.
#[derive(Debug)]
pub(super) enum ChargedTo {
    Redis(ChargeId),
    FallbackGrant(OwnedGrant),
    FallbackReservation(OwnedReservation),
    Nowhere,
}

impl GrantedCost {
    pub fn new(cost: u64, delay: Duration, charged_to: ChargedTo) -> GrantedCost {
        GrantedCost { cost, delay, charged_to: Some(Box::new(charged_to)) }
    }
}

impl Resolution {
    /// A result that was reached without asking Redis.
    pub fn local(cost: u64, result: Result<(), Denied>) -> Resolution {
        let result = result.map(|()| GrantedCost { cost, delay: Duration::ZERO, charged_to: None });
        Resolution::new(result.map_err(Into::into), Vec::new())
    }

    pub fn remote(reply: Result<Reply, StoreError>) -> Resolution {
        let Reply { turn, cost, statuses, charge_id } = match reply {
            Ok(reply) => reply,
            Err(failure) => return Resolution::new(Err(failure.into()), Vec::new()),
        };
        let result = turn.map(|delay| GrantedCost::new(cost, delay, ChargedTo::Redis(charge_id)));
        Resolution::new(result.map_err(Into::into), statuses)
    }

    fn new(result: Result<GrantedCost, AcquireError>, statuses: Vec<Status>) -> Resolution {
        let failure = match &result {
            Err(AcquireError::Store(failure)) => Some(failure.clone()),
            _ => None,
        };
        Resolution { result, statuses, failure }
    }

    /// `None` if this is a refusal that the caller would rather wait out.
    pub fn if_final(self, max_wait: Duration) -> Option<Resolution> {
        match self.result {
            Err(AcquireError::Denied(denied)) if !is_final(denied, max_wait) => None,
            _ => Some(self),
        }
    }
}

/// Whether a caller who would wait up to `max_wait` is refused as well.
pub(super) fn is_final(denied: Denied, max_wait: Duration) -> bool {
    denied.reason() == Reason::QueueFull || denied.retry_after().is_none_or(|wait| wait > max_wait)
}
