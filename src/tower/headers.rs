//! The optional headers that tell a client how much of its limit is left.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::{Denied, Policy, Status};

/// The largest integer of a structured field (RFC 9651).
const MAX_INTEGER: u64 = 999_999_999_999_999;

/// A set of rate-limit headers, for [`RateLimitLayer::headers`](super::RateLimitLayer::headers).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RateLimitHeaders {
    /// `RateLimit-Policy: "default";q=100;w=60` and `RateLimit: "default";r=50;t=30`, as in
    /// revision 10 of the IETF draft. Other revisions name the parameters differently.
    IetfDraft10,
    /// `X-RateLimit-Limit`, `X-RateLimit-Remaining`, and `X-RateLimit-Reset` in seconds from now.
    XRateLimit,
}

/// What one response's headers are made from.
#[derive(Clone, Copy, Debug)]
pub(super) struct HeaderFigures {
    pub style: RateLimitHeaders,
    pub policy: Policy,
    pub status: Status,
    pub denied: Option<Denied>,
}

impl HeaderFigures {
    /// Keeps headers that are already there: they may come from an inner layer that refused.
    pub fn write(self, headers: &mut HeaderMap) {
        let (limit, remaining) = (self.status.limit(), self.status.remaining());
        let retry_after = self.denied.and_then(|denied| denied.retry_after());
        // The draft wants a refusal's reset no later than its `Retry-After`.
        let reset_seconds = match (retry_after, self.status.reset_after()) {
            (Some(wait), _) => Some(whole_seconds(wait).max(1)),
            (None, Duration::MAX) => None,
            (None, reset) => Some(whole_seconds(reset)),
        };
        let mut add = |name, value| {
            headers.entry(HeaderName::from_static(name)).or_insert(value);
        };
        match self.style {
            RateLimitHeaders::IetfDraft10 => {
                let policy = [('q', Some(limit)), ('w', window_seconds(self.policy))];
                let state = [('r', Some(remaining)), ('t', reset_seconds)];
                add("ratelimit-policy", structured_field(policy));
                add("ratelimit", structured_field(state));
            }
            RateLimitHeaders::XRateLimit => {
                add("x-ratelimit-limit", limit.into());
                add("x-ratelimit-remaining", remaining.into());
                if let Some(seconds) = reset_seconds {
                    add("x-ratelimit-reset", seconds.into());
                }
            }
        }
    }
}

/// Rounds up, so that a client who waits as told is not refused again.
pub(super) fn whole_seconds(duration: Duration) -> u64 {
    let fraction = u64::from(duration.subsec_nanos() > 0);
    duration.as_secs().saturating_add(fraction)
}

/// How long the rate takes to yield the limit: a window's period, or a bucket's time to refill.
fn window_seconds(policy: Policy) -> Option<u64> {
    let rate = policy.rate();
    let nanos = rate.period().as_nanos().saturating_mul(policy.limit().into());
    let per_second = u128::from(rate.count()) * Duration::from_secs(1).as_nanos();
    (per_second > 0).then(|| u64::try_from(nanos.div_ceil(per_second)).unwrap_or(u64::MAX).max(1))
}

fn structured_field(parameters: [(char, Option<u64>); 2]) -> HeaderValue {
    let mut field = String::from("\"default\"");
    field.extend(
        parameters
            .into_iter()
            .filter_map(|(name, value)| Some(format!(";{name}={}", value?.min(MAX_INTEGER)))),
    );
    HeaderValue::try_from(field).expect("letters, digits and punctuation")
}
