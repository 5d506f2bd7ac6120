//! Requests in the order in which they are replayed.

mod keys;
mod read;
mod spread;
mod time;

use std::ops::Range;

use keys::KeyNames;
pub use read::TraceColumns;

use crate::calendar::Start;
use crate::input::LeftOut;

/// The 100 years, in nanoseconds, for which the library's limiters promise to stay exact.
pub const MAX_SPAN: u64 = 36_525 * 86_400 * crate::input::unit::SECOND;

/// One request.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// Nanoseconds from the clock's zero.
    pub at: u64,
    pub cost: u64,
}

/// At least one request, grouped by key, and in order of time within each key.
///
/// Keys are independent, so each is replayed on a limiter of its own, one after the other. No table
/// can fill up, however many keys there are. A trace with no key column is one group.
#[derive(Clone, Debug)]
pub struct Trace {
    requests: Vec<Request>,
    /// Where each key's requests end.
    ends: Vec<u32>,
    names: Option<KeyNames>,
    pub start: Start,
    /// The rows of its file that it does not hold.
    pub left_out: LeftOut,
    /// Whether no time in its file has a fraction of a second.
    pub in_whole_seconds: bool,
}

impl Trace {
    /// Made-up traffic with no keys, from requests in order of time.
    pub fn made_up(requests: Vec<Request>) -> Trace {
        let ends = vec![requests.len() as u32];
        Trace {
            requests,
            ends,
            names: None,
            start: Start::MadeUp,
            left_out: LeftOut::default(),
            in_whole_seconds: false,
        }
    }

    pub fn requests(&self) -> &[Request] {
        &self.requests
    }

    /// For each key, where its requests lie.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        (0..self.ends.len()).map(|key| {
            let start = key.checked_sub(1).map_or(0, |before| self.ends[before]);
            start as usize..self.ends[key] as usize
        })
    }

    /// How many keys there are, if the trace has a key column.
    pub fn keys(&self) -> Option<usize> {
        self.names.as_ref().map(|_| self.ends.len())
    }

    /// The key of a group, if the trace has a key column.
    pub fn key_name(&self, group: usize) -> Option<String> {
        Some(crate::input::text(self.names.as_ref()?.get(group)).into())
    }

    /// The time of the last request.
    pub fn end(&self) -> u64 {
        let lasts = self.groups().map(|group| self.requests[group.end - 1].at);
        lasts.max().unwrap_or(0)
    }

    /// The cost of all the requests.
    pub fn cost(&self) -> u128 {
        self.requests.iter().map(|request| u128::from(request.cost)).sum()
    }
}
