//! The response to a refused request, in HTTP's form and in gRPC's.

use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

use super::answer::NO_ADDRESS;
use super::listing::retry_seconds;
use super::{Decision, Outcome, RequestHead};
use crate::Reason;

const GRPC_RESOURCE_EXHAUSTED: u16 = 8;
const GRPC_INTERNAL: u16 = 13;
const GRPC_UNAVAILABLE: u16 = 14;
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

/// The standard response to a request that does not pass.
pub(super) fn standard_response(request: RequestHead<'_>, outcome: Outcome) -> Response<()> {
    let denied = outcome.denied();
    let (status, grpc_status, message) = match outcome {
        Outcome::NoAddress => (StatusCode::INTERNAL_SERVER_ERROR, GRPC_INTERNAL, NO_ADDRESS),
        Outcome::Refused(denied) if denied.reason() != Reason::TooManyKeys => {
            (StatusCode::TOO_MANY_REQUESTS, GRPC_RESOURCE_EXHAUSTED, "rate limit exceeded")
        }
        // The cause lies with the server rather than with this client.
        _ => (StatusCode::SERVICE_UNAVAILABLE, GRPC_UNAVAILABLE, "rate limiter unavailable"),
    };
    let mut response = Response::new(());
    if request.is_grpc() {
        // A "trailers-only" response: HTTP 200, with the call's status among the headers.
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, request.headers()[CONTENT_TYPE].clone());
        headers.insert("grpc-status", grpc_status.into());
        headers.insert("grpc-message", HeaderValue::from_static(message));
        if let Some(denied) = denied {
            let pushback = denied.retry_after().map_or(GRPC_DO_NOT_RETRY, pushback_millis);
            headers.insert("grpc-retry-pushback-ms", pushback.into());
        }
    } else {
        *response.status_mut() = status;
        if let Some(seconds) = denied.and_then(retry_seconds) {
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        if outcome == Outcome::NoAddress {
            // The body's type is the service's, so the layer cannot write there.
            response.headers_mut().insert("x-ratelimit-error", HeaderValue::from_static(message));
        }
    }
    response
}

/// The field is a signed 32-bit number, and clients read anything else as "do not retry".
fn pushback_millis(wait: Duration) -> i32 {
    let millis = wait.as_nanos().div_ceil(Duration::from_millis(1).as_nanos());
    i32::try_from(millis).unwrap_or(i32::MAX).max(1)
}
