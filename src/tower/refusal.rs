//! The response to a refused request, in HTTP's form and in gRPC's.

use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

use super::headers::whole_seconds;
use super::store::Refusal;
use super::{Decision, RequestHead};
use crate::Reason;

const GRPC_RESOURCE_EXHAUSTED: u16 = 8;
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

impl Refusal {
    pub(super) fn retry_after(self) -> Option<Duration> {
        match self {
            Refusal::Denied(denied) => denied.retry_after(),
            Refusal::StoreFailed => None,
        }
    }

    pub(super) fn response(self, request: RequestHead<'_>) -> Response<()> {
        if request.is_grpc() {
            self.grpc_response(request.headers()[CONTENT_TYPE].clone())
        } else {
            self.http_response()
        }
    }

    /// Whether the cause lies with the server rather than with this client.
    fn is_outage(self) -> bool {
        match self {
            Refusal::Denied(denied) => denied.reason() == Reason::TooManyKeys,
            Refusal::StoreFailed => true,
        }
    }

    fn http_response(self) -> Response<()> {
        let mut response = Response::new(());
        *response.status_mut() = if self.is_outage() {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::TOO_MANY_REQUESTS
        };
        if let Some(wait) = self.retry_after() {
            // Behind waiters the wait is a lower bound, and 0 would invite a busy loop.
            let seconds = whole_seconds(wait).max(1);
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        response
    }

    /// A "trailers-only" response: HTTP 200, with the call's status among the headers.
    fn grpc_response(self, content_type: HeaderValue) -> Response<()> {
        let (status, message) = if self.is_outage() {
            (GRPC_UNAVAILABLE, "rate limiter unavailable")
        } else {
            (GRPC_RESOURCE_EXHAUSTED, "rate limit exceeded")
        };
        let mut response = Response::new(());
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, content_type);
        headers.insert("grpc-status", status.into());
        headers.insert("grpc-message", HeaderValue::from_static(message));
        if let Refusal::Denied(denied) = self {
            let pushback = denied.retry_after().map_or(GRPC_DO_NOT_RETRY, pushback_millis);
            headers.insert("grpc-retry-pushback-ms", pushback.into());
        }
        response
    }
}

/// The field is a signed 32-bit number, and clients read anything else as "do not retry".
fn pushback_millis(wait: Duration) -> i32 {
    let millis = wait.as_nanos().div_ceil(Duration::from_millis(1).as_nanos());
    i32::try_from(millis).unwrap_or(i32::MAX).max(1)
}
