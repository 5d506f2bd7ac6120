//! Lets a handler correct the charge for its request.

use std::fmt;
use std::sync::Arc;

use super::answer::{CorrectFn, Correction};
use crate::sync::{Mutex, lock};

/// Lets a handler replace its request's estimated cost by the actual one.
///
/// A [`settleable`](super::RateLimitLayer::settleable) layer puts one in the extensions of every
/// request that it lets through. Dropping it keeps the charge.
///
/// ```
/// use axum::Extension;
/// use ratesluice::tower::RequestGrant;
///
/// async fn search(Extension(grant): Extension<RequestGrant>) -> String {
///     let rows = ["first", "second"];
///     grant.settle(rows.len() as u64);
///     rows.join("\n")
/// }
/// ```
#[derive(Clone)]
pub struct RequestGrant(Arc<Mutex<Vec<CorrectFn>>>);

impl RequestGrant {
    pub(super) fn new(corrections: Vec<CorrectFn>) -> RequestGrant {
        RequestGrant(Arc::new(Mutex::new(corrections)))
    }

    /// Settles the request at `actual` in each of the layer's limits, as
    /// [`Grant::settle`](crate::Grant::settle) does.
    ///
    /// Only the first call counts, among all clones. It does nothing for a request that was not
    /// charged: an exempt one, or one that a dry run would have refused.
    pub fn settle(&self, actual: u64) {
        let unsettled = std::mem::take(&mut *lock(&self.0));
        unsettled.into_iter().for_each(|correct| correct(Correction::Settle(actual)));
    }
}

impl fmt::Debug for RequestGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestGrant").finish_non_exhaustive()
    }
}
