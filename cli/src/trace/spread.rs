//! The other way to read times in whole seconds.
//!
//! Such a log does not say when in its second a request came. As logged, a second's requests are
//! one clump. Spread evenly over the second, they are as smooth as the log allows.

use super::{Request, Trace};
use crate::input::unit::SECOND;

impl Trace {
    /// Whether [`Trace::spread`] would move any request.
    pub fn has_clumps(&self) -> bool {
        let has_clump = |requests: &[Request]| !requests.is_sorted_by(|a, b| a.at < b.at);
        self.in_whole_seconds && self.groups().any(|group| has_clump(&self.requests[group]))
    }

    /// Spreads each key's requests evenly over their second. It is done in place, to save memory.
    pub fn spread(&mut self) {
        let mut start = 0;
        for &end in &self.ends {
            spread(&mut self.requests[start..end as usize]);
            start = end as usize;
        }
        self.in_whole_seconds = false;
    }
}

/// A third of a second is no whole number of nanoseconds, and a gap rounded down would be refused
/// by `3/s`. So gaps are rounded up, and what that adds delays the later seconds too, for as long
/// as each request stays in its own.
fn spread(requests: &mut [Request]) {
    let mut lag = 0;
    for clump in requests.chunk_by_mut(|a, b| a.at == b.at) {
        let count = clump.len() as u64;
        let gap = SECOND.div_ceil(count);
        let fits = lag + gap * (count - 1) < SECOND;
        for (index, request) in (0..).zip(clump) {
            request.at += if fits { lag + index * gap } else { index * SECOND / count };
        }
        lag = if fits { lag + count * gap - SECOND } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_stay_in_order_and_in_their_second() {
        let counts = [3, 7, 1, 30_011, 30_011, 200_003, 1, 6];
        let seconds = (0..).zip(counts).flat_map(|(second, count)| vec![second; count]);
        let seconds: Vec<u64> = seconds.collect();
        let mut requests: Vec<Request> =
            seconds.iter().map(|second| Request { at: second * SECOND, cost: 1 }).collect();
        spread(&mut requests);
        assert!(requests.is_sorted_by(|a, b| a.at < b.at));
        assert!(requests.iter().map(|request| request.at / SECOND).eq(seconds));
    }
}
