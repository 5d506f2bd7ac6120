//! The optional headers that tell a client how much of its limits is left.

use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::field::split_from_right;
use super::listing::{LimitState, unused_name};

const USUAL_LIST_BYTES: usize = 192;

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

/// The headers of one response, as they were when its request was decided.
pub(super) enum ResponseHeaders {
    /// An item for each limit, in the same order in both; but no state for one that is not known.
    Ietf {
        policies: HeaderValue,
        states: HeaderValue,
    },
    Conventional {
        limit: u64,
        remaining: u64,
        reset_seconds: Option<u64>,
    },
}

impl ResponseHeaders {
    /// Describes each limit that `limits` shows to its argument.
    pub fn new<'a>(
        style: RateLimitHeaders,
        limits: impl FnOnce(&mut dyn FnMut(LimitState<'a>)),
    ) -> Option<ResponseHeaders> {
        if style == RateLimitHeaders::XRateLimit {
            let mut tightest = None;
            limits(&mut |limit| limit.keep_tighter(&mut tightest));
            let (status, reset_seconds) = (tightest?.status?, tightest?.reset_seconds());
            let (limit, remaining) = (status.limit(), status.remaining());
            return Some(ResponseHeaders::Conventional { limit, remaining, reset_seconds });
        }
        let [mut policies, mut states] = [(); 2].map(|()| String::with_capacity(USUAL_LIST_BYTES));
        limits(&mut |limit| {
            limit.add_policy(&mut policies);
            limit.add_state(&mut states);
        });
        (!policies.is_empty()).then(|| ResponseHeaders::Ietf {
            policies: header_value(policies),
            states: header_value(states),
        })
    }

    /// Adds to the headers that are already there, which may come from an inner layer.
    pub fn write(self, headers: &mut HeaderMap) {
        match self {
            ResponseHeaders::Ietf { policies, states } => {
                let fields = match headers.contains_key(POLICY) || headers.contains_key(STATE) {
                    true => after_inner_items(headers, [&policies, &states]),
                    false => Some([policies, states]),
                };
                for (name, value) in [POLICY, STATE].into_iter().zip(fields.into_iter().flatten()) {
                    if !value.is_empty() {
                        headers.insert(name, value);
                    }
                }
            }
            ResponseHeaders::Conventional { remaining, .. }
                if inner_is_tighter(headers, remaining) => {}
            ResponseHeaders::Conventional { limit, remaining, reset_seconds } => {
                headers.insert(LIMIT, limit.into());
                headers.insert(REMAINING, remaining.into());
                match reset_seconds {
                    Some(seconds) => headers.insert(RESET, seconds.into()),
                    None => headers.remove(RESET),
                };
            }
        }
    }
}

fn header_value(text: String) -> HeaderValue {
    text.try_into().expect("it is printable ASCII")
}

/// The two fields, each with `ours` after the items that it has. `None` if those are in the syntax of
/// another revision, which ours would spoil.
fn after_inner_items(headers: &HeaderMap, ours: [&HeaderValue; 2]) -> Option<[HeaderValue; 2]> {
    let inner = |name| items(headers.get_all(name));
    let [mut policies, mut states] = [inner(POLICY)?, inner(STATE)?];
    let [our_policies, our_states] = [items([ours[0]])?, items([ours[1]])?];
    for (name, policy) in our_policies {
        let new_name =
            unused_name(&name, policies.iter().chain(&states).map(|(name, _)| name.as_str()));
        let state = our_states.iter().find(|(of, _)| *of == name);
        states.extend(state.map(|&(_, state)| (new_name.clone(), state)));
        policies.push((new_name, policy));
    }
    Some([policies, states].map(|items| {
        let items = items.iter().map(|(name, parameters)| format!("\"{name}\"{parameters}"));
        header_value(Vec::from_iter(items).join(", "))
    }))
}

/// Each item's name as it stands between its quotes, and all that follows them.
fn items<'a>(lines: impl IntoIterator<Item = &'a HeaderValue>) -> Option<Vec<(String, &'a str)>> {
    let mut items = Vec::new();
    for line in lines {
        let parts = Vec::from_iter(split_from_right(line.to_str().ok()?.as_bytes(), b','));
        for item in parts.into_iter().rev().filter(|item| !item.is_empty()) {
            let name = split_from_right(item, b';').last()?;
            let (name, parameters) = str::from_utf8(item).ok()?.split_at(name.len());
            items.push((name.strip_prefix('"')?.strip_suffix('"')?.to_owned(), parameters));
        }
    }
    Some(items)
}

/// The figures of an inner refusal stay in any case, since they belong with its wait.
fn inner_is_tighter(headers: &HeaderMap, remaining: u64) -> bool {
    headers.get(REMAINING).is_some_and(|inner| {
        let inner = inner.to_str().ok().and_then(|text| text.parse::<u64>().ok());
        inner.is_none_or(|inner| inner <= remaining)
            || headers.contains_key(RETRY_AFTER)
            || headers.contains_key("grpc-retry-pushback-ms")
    })
}
