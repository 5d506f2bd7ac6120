//! The optional headers that tell a client how much of its limits is left.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use http::header::{Entry, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::policy::gcd;
use crate::{Denied, Policy, Status};

/// The largest integer of a structured field (RFC 9651).
const MAX_INTEGER: u64 = 999_999_999_999_999;

const POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const STATE: HeaderName = HeaderName::from_static("ratelimit");
const LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// A set of rate-limit headers, for [`RateLimitLayer::headers`](super::RateLimitLayer::headers).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RateLimitHeaders {
    /// `RateLimit-Policy: "default";q=100;w=60` and `RateLimit: "default";r=50;t=30`, as in
    /// revision 10 of the IETF draft, with an item for each limit. Other revisions name the
    /// parameters differently. A rules file calls it `ietf`.
    IetfDraft10,
    /// `X-RateLimit-Limit`, `X-RateLimit-Remaining`, and `X-RateLimit-Reset` in seconds from now, of
    /// the limit with least left. A rules file calls it `x-ratelimit`.
    XRateLimit,
}

/// How a limit is listed in the IETF fields.
#[derive(Clone, Debug)]
pub(super) struct Listing {
    /// Ready to stand between quotes.
    name: Arc<str>,
    pub policy: Policy,
    quota: u64,
    window_seconds: Option<u64>,
}

impl Listing {
    pub fn new(name: &str, policy: Policy) -> Listing {
        // A string in a structured field is printable ASCII, with `"` and `\` escaped.
        let escape = |byte: u8| match byte {
            b'"' | b'\\' => format!("\\{}", char::from(byte)),
            b' '..=b'~' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        Listing::escaped(String::from_iter(name.bytes().map(escape)).into(), policy)
    }

    /// The same limit, under the policy that is now in force for one key.
    pub fn under(&self, policy: Policy) -> Listing {
        if policy == self.policy {
            self.clone()
        } else {
            Listing::escaped(self.name.clone(), policy)
        }
    }

    /// The window is in whole seconds. It is the shortest in which the rate yields a whole number
    /// that covers the limit, so that the quota over the window is exactly the rate.
    fn escaped(name: Arc<str>, policy: Policy) -> Listing {
        let (rate, limit) = (policy.rate(), policy.limit());
        if rate.count() == 0 {
            return Listing { name, policy, quota: limit, window_seconds: None };
        }
        let count = u128::from(rate.count()) * Duration::from_secs(1).as_nanos();
        let common = gcd(count, rate.period().as_nanos());
        let (count, seconds) = (count / common, rate.period().as_nanos() / common);
        let times = u128::from(limit).div_ceil(count).max(1);
        let [quota, seconds] =
            [count, seconds].map(|n| u64::try_from(n * times).unwrap_or(u64::MAX));
        Listing { name, policy, quota, window_seconds: Some(seconds) }
    }
}

/// One limit, as it stands for one request.
#[derive(Clone, Debug)]
pub(super) struct LimitState {
    pub listing: Listing,
    /// Unknown for a remote limit that was not asked, or did not answer.
    pub status: Option<Status>,
    /// Set if this is the limit that refused.
    pub denied: Option<Denied>,
}

impl LimitState {
    /// Orders limits by how soon a client will meet them.
    pub fn slack(&self) -> impl Ord + use<> {
        let left = self.status.map(|status| (status.remaining(), Reverse(status.reset_after())));
        (self.denied.is_none(), left.is_none(), left)
    }

    /// The draft wants a refusal's reset no later than its `Retry-After`.
    fn reset_seconds(&self) -> Option<u64> {
        let reset = self.status.map(|status| status.reset_after());
        let reset = reset.filter(|&reset| reset < Duration::MAX).map(whole_seconds);
        self.denied.and_then(retry_seconds).or(reset)
    }
}

/// What one response's headers are made from.
pub(super) struct ResponseHeaders {
    pub style: RateLimitHeaders,
    pub limits: Vec<LimitState>,
}

impl ResponseHeaders {
    /// Adds to the headers that are already there, which may come from an inner layer.
    pub fn write(&self, headers: &mut HeaderMap) {
        match self.style {
            RateLimitHeaders::IetfDraft10 => list_each(&self.limits, headers),
            RateLimitHeaders::XRateLimit => show_tightest(&self.limits, headers),
        }
    }
}

fn list_each(limits: &[LimitState], headers: &mut HeaderMap) {
    let (Some(mut policies), Some(mut states)) = (list(headers, POLICY), list(headers, STATE))
    else {
        return;
    };
    for limit in limits {
        let Listing { name, quota, window_seconds, .. } = &limit.listing;
        let name = unused_name(name, &policies);
        add_item(&mut policies, &name, [(";q=", Some(*quota)), (";w=", *window_seconds)]);
        if let Some(remaining) = limit.status.map(|status| status.remaining()) {
            add_item(
                &mut states,
                &name,
                [(";r=", Some(remaining)), (";t=", limit.reset_seconds())],
            );
        }
    }
    for (name, list) in [(POLICY, policies), (STATE, states)] {
        if !list.is_empty() {
            headers.insert(name, list.try_into().expect("it is printable ASCII"));
        }
    }
}

/// The items that a field has so far. `None` if it is in the syntax of another revision.
fn list(headers: &HeaderMap, name: HeaderName) -> Option<String> {
    let mut list = String::with_capacity(256);
    for line in headers.get_all(name) {
        list += if list.is_empty() { "" } else { ", " };
        list += line.to_str().ok().filter(|line| line.starts_with('"'))?;
    }
    Some(list)
}

/// A client matches the two fields by name, so a name that is taken gets a number.
fn unused_name<'a>(name: &'a str, list: &str) -> Cow<'a, str> {
    let is_taken = |name: &str| {
        let mut after_quotes = list.match_indices('"').map(|(at, _)| &list[at + 1..]);
        after_quotes.any(|rest| rest.strip_prefix(name).is_some_and(|rest| rest.starts_with('"')))
    };
    let numbered = (2..).map(|number| format!("{name}-{number}").into());
    let mut names = std::iter::once(name.into()).chain(numbered);
    names.find(|name: &Cow<'_, str>| !is_taken(name)).expect("the numbers do not end")
}

fn add_item(list: &mut String, name: &str, parameters: [(&str, Option<u64>); 2]) {
    list.extend([if list.is_empty() { "\"" } else { ", \"" }, name, "\""]);
    for (parameter, value) in parameters {
        if let Some(value) = value {
            list.push_str(parameter);
            let _ = write!(list, "{}", value.min(MAX_INTEGER));
        }
    }
}

fn show_tightest(limits: &[LimitState], headers: &mut HeaderMap) {
    let Some(limit @ LimitState { status: Some(status), .. }) =
        limits.iter().min_by_key(|limit| limit.slack())
    else {
        return;
    };
    // The figures of an inner refusal belong with its wait.
    let has_wait =
        headers.contains_key(RETRY_AFTER) || headers.contains_key("grpc-retry-pushback-ms");
    if let Entry::Occupied(inner) = headers.entry(REMAINING) {
        let inner = inner.get().to_str().ok().and_then(|text| text.parse::<u64>().ok());
        if has_wait || inner.is_none_or(|inner| inner <= status.remaining()) {
            return;
        }
    }
    headers.insert(LIMIT, status.limit().into());
    headers.insert(REMAINING, status.remaining().into());
    match limit.reset_seconds() {
        Some(seconds) => headers.insert(RESET, HeaderValue::from(seconds)),
        None => headers.remove(RESET),
    };
}

/// While others are queued the wait is a lower bound, and 0 would invite a busy loop.
pub(super) fn retry_seconds(denied: Denied) -> Option<u64> {
    Some(whole_seconds(denied.retry_after()?).max(1))
}

/// Rounds up, so that a client who waits as told is not refused again.
fn whole_seconds(duration: Duration) -> u64 {
    let fraction = u64::from(duration.subsec_nanos() > 0);
    duration.as_secs().saturating_add(fraction)
}
