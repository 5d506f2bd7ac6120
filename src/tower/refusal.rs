//! The response to a refused request, in HTTP's form and in gRPC's.

use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

use super::headers::whole_seconds;
use super::{Decision, RequestHead};
use crate::{Denied, Reason};

const GRPC_RESOURCE_EXHAUSTED: (u16, &str) = (8, "rate limit exceeded");
const GRPC_UNAVAILABLE: (u16, &str) = (14, "rate limiter unavailable");
const GRPC_DO_NOT_RETRY: i32 = -1;

/// Turns the layer's refusal into a response with the service's body type `B`.
///
/// It is implemented by [`EmptyBody`] and by the closures that
/// [`on_refusal`](super::RateLimitLayer::on_refusal) takes.
pub trait Respond<B> {
    /// Completes or replaces `standard`, which has the layer's own status and headers.
    fn respond(&self, decision: &Decision<'_>, standard: Response<()>) -> Response<B>;
}

/// Refuses with the standard status and headers, and the body type's default.
#[derive(Clone, Copy, Debug)]
pub struct EmptyBody;

impl<B: Default> Respond<B> for EmptyBody {
    fn respond(&self, _: &Decision<'_>, standard: Response<()>) -> Response<B> {
        standard.map(|()| B::default())
    }
}

impl<B, F: Fn(&Decision<'_>, Response<()>) -> Response<B>> Respond<B> for F {
    fn respond(&self, decision: &Decision<'_>, standard: Response<()>) -> Response<B> {
        self(decision, standard)
    }
}

/// The standard response to a refusal. `denied` is `None` if the store failed.
pub(super) fn standard_response(request: RequestHead<'_>, denied: Option<Denied>) -> Response<()> {
    // Whether the cause lies with the server rather than with this client.
    let unavailable = denied.is_none_or(|denied| denied.reason() == Reason::TooManyKeys);
    let mut response = Response::new(());
    if request.is_grpc() {
        // A "trailers-only" response: HTTP 200, with the call's status among the headers.
        let (status, message) =
            if unavailable { GRPC_UNAVAILABLE } else { GRPC_RESOURCE_EXHAUSTED };
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, request.headers()[CONTENT_TYPE].clone());
        headers.insert("grpc-status", status.into());
        headers.insert("grpc-message", HeaderValue::from_static(message));
        if let Some(denied) = denied {
            let pushback = denied.retry_after().map_or(GRPC_DO_NOT_RETRY, pushback_millis);
            headers.insert("grpc-retry-pushback-ms", pushback.into());
        }
    } else {
        *response.status_mut() = if unavailable {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::TOO_MANY_REQUESTS
        };
        if let Some(wait) = denied.and_then(|denied| denied.retry_after()) {
            // While others are queued the wait is a lower bound, and 0 would invite a busy loop.
            response.headers_mut().insert(RETRY_AFTER, whole_seconds(wait).max(1).into());
        }
    }
    response
}

/// The field is a signed 32-bit number, and clients read anything else as "do not retry".
fn pushback_millis(wait: Duration) -> i32 {
    let millis = wait.as_nanos().div_ceil(Duration::from_millis(1).as_nanos());
    i32::try_from(millis).unwrap_or(i32::MAX).max(1)
}
