//! How one limit is described to a client.

use std::cmp::Reverse;
use std::fmt::NumBuffer;
use std::time::Duration;

use crate::policy::gcd;
use crate::{Denied, Policy, Status};

/// The largest integer of a structured field (RFC 9651).
const MAX_INTEGER: u64 = 999_999_999_999_999;

/// A limit's name and quota in the IETF fields.
#[derive(Debug)]
pub(super) struct Listing {
    /// Ready to stand between quotes.
    pub name: String,
    /// The policy when the layer was built. A key may have another by now.
    pub policy: Policy,
    policy_item: String,
}

impl Listing {
    /// A listing whose name is none of the `others`.
    pub fn new<'a>(
        name: &str,
        policy: Policy,
        others: impl Iterator<Item = &'a str> + Clone,
    ) -> Listing {
        // A string in a structured field is printable ASCII, with `"` and `\` escaped.
        let escape = |byte: u8| match byte {
            b'"' | b'\\' => format!("\\{}", char::from(byte)),
            b' '..=b'~' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let name = unused_name(&String::from_iter(name.bytes().map(escape)), others);
        Listing { policy_item: policy_item(&name, policy), name, policy }
    }
}

/// A client matches the two fields by name, so a name that is taken gets a number.
pub(super) fn unused_name<'a>(name: &str, taken: impl Iterator<Item = &'a str> + Clone) -> String {
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    let mut names = std::iter::once(name.to_owned()).chain(numbered);
    names.find(|name| taken.clone().all(|taken| taken != name)).expect("the numbers do not end")
}

/// The window is in whole seconds. It is the shortest in which the rate yields a whole number that
/// covers the limit, so that the count over the window is exactly the rate. A zero rate has none.
fn policy_item(name: &str, policy: Policy) -> String {
    let (rate, limit) = (policy.rate(), policy.limit());
    if rate.count() == 0 {
        return format!("\"{name}\";q={}", limit.min(MAX_INTEGER));
    }
    let count = u128::from(rate.count()) * Duration::from_secs(1).as_nanos();
    let common = gcd(count, rate.period().as_nanos());
    let (count, seconds) = (count / common, rate.period().as_nanos() / common);
    let times = u128::from(limit).div_ceil(count).max(1);
    let [count, seconds] = [count, seconds].map(|n| (n * times).min(MAX_INTEGER.into()));
    format!("\"{name}\";q={count};w={seconds}")
}

fn begin_item(list: &mut String) {
    if !list.is_empty() {
        list.push_str(", ");
    }
}

/// One limit, as it stands for one request.
#[derive(Clone, Copy)]
pub(super) struct LimitState<'a> {
    pub listing: &'a Listing,
    pub policy: Policy,
    /// Unknown for a remote limit that was not asked, or did not answer.
    pub status: Option<Status>,
    /// Set if this is the limit that refused.
    pub denied: Option<Denied>,
}

impl<'a> LimitState<'a> {
    /// Adds its item to a `RateLimit-Policy` field.
    pub fn add_policy(&self, list: &mut String) {
        begin_item(list);
        match self.policy == self.listing.policy {
            true => list.push_str(&self.listing.policy_item),
            false => list.push_str(&policy_item(&self.listing.name, self.policy)),
        }
    }

    /// Adds its item to a `RateLimit` field, if its status is known.
    pub fn add_state(&self, list: &mut String) {
        let (Some(status), mut digits) = (self.status, NumBuffer::new()) else { return };
        begin_item(list);
        list.push('"');
        list.push_str(&self.listing.name);
        list.push_str("\";r=");
        list.push_str(status.remaining().min(MAX_INTEGER).format_into(&mut digits));
        if let Some(seconds) = self.reset_seconds() {
            list.push_str(";t=");
            list.push_str(seconds.min(MAX_INTEGER).format_into(&mut digits));
        }
    }

    /// Keeps in `tightest` the limit that refused, or else the one that a client will meet first.
    pub fn keep_tighter(self, tightest: &mut Option<LimitState<'a>>) {
        let slack = |limit: &LimitState<'_>| {
            let left =
                limit.status.map(|status| (status.remaining(), Reverse(status.reset_after())));
            (limit.denied.is_none(), left.is_none(), left)
        };
        if tightest.as_ref().is_none_or(|tightest| slack(&self) < slack(tightest)) {
            *tightest = Some(self);
        }
    }

    /// The draft wants a refusal's reset no later than its `Retry-After`.
    pub fn reset_seconds(&self) -> Option<u64> {
        let reset = self.status.map(|status| status.reset_after());
        let reset = reset.filter(|&reset| reset < Duration::MAX).map(whole_seconds);
        self.denied.and_then(retry_seconds).or(reset)
    }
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
