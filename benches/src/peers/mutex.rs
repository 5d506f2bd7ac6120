//! The algorithms as people write them by hand: a struct behind a `Mutex`.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use ratesluice::{Algorithm, Clock, Policy};

use crate::harness::{Path, Side, Subject};
use crate::policies;

/// On `Instant`, as usual, and on our clock, so that the lock's own share shows.
pub fn sides(algorithm: Algorithm, path: Path) -> Option<[Side; 2]> {
    macro_rules! on_both_clocks {
        ($name:literal, $state:ident) => {
            Some([
                side::<Instant, $state<_>>($name, algorithm, path),
                side::<Duration, $state<_>>(concat!($name, ", our clock"), algorithm, path),
            ])
        };
    }
    match algorithm {
        Algorithm::TokenBucket => on_both_clocks!("mutex", TokenBucket),
        Algorithm::LeakyBucket => on_both_clocks!("mutex", LeakyBucket),
        Algorithm::SlidingWindow => on_both_clocks!("mutex ring", Ring),
        Algorithm::SlidingLog => on_both_clocks!("mutex `VecDeque`", Log),
        Algorithm::WeightedWindow | Algorithm::FixedWindow => None,
    }
}

fn side<T: Time, S: State<T>>(name: &str, algorithm: Algorithm, path: Path) -> Side {
    Side::new(name, move || {
        let clock = Clock::system();
        let mut state = S::new(policies::for_path(algorithm, path), T::now(&clock));
        while path == Path::Deny && state.admit(T::now(&clock)) {}
        Subject::new(path, (Mutex::new(state), clock), |(state, clock), _| {
            state.lock().unwrap().admit(T::now(clock))
        })
    })
}

trait Time: Copy + Send + 'static {
    fn now(clock: &Clock) -> Self;
    fn since(self, earlier: Self) -> Duration;
}

impl Time for Instant {
    fn now(_: &Clock) -> Self {
        Instant::now()
    }

    fn since(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}

impl Time for Duration {
    fn now(clock: &Clock) -> Self {
        clock.now()
    }

    fn since(self, earlier: Self) -> Duration {
        self.saturating_sub(earlier)
    }
}

trait State<T>: Send + 'static {
    fn new(policy: Policy, now: T) -> Self;
    fn admit(&mut self, now: T) -> bool;
}

fn per_second(policy: Policy) -> f64 {
    policy.rate().count() as f64 / policy.rate().period().as_secs_f64()
}

struct TokenBucket<T> {
    per_second: f64,
    burst: f64,
    tokens: f64,
    refilled: T,
}

impl<T: Time> State<T> for TokenBucket<T> {
    fn new(policy: Policy, now: T) -> Self {
        Self {
            per_second: per_second(policy),
            burst: policy.limit() as f64,
            tokens: policy.limit() as f64,
            refilled: now,
        }
    }

    fn admit(&mut self, now: T) -> bool {
        let refill = now.since(self.refilled).as_secs_f64() * self.per_second;
        self.tokens = (self.tokens + refill).min(self.burst);
        self.refilled = now;
        let fits = self.tokens >= 1.0;
        if fits {
            self.tokens -= 1.0;
        }
        fits
    }
}

struct LeakyBucket<T> {
    per_second: f64,
    capacity: f64,
    level: f64,
    drained: T,
}

impl<T: Time> State<T> for LeakyBucket<T> {
    fn new(policy: Policy, now: T) -> Self {
        Self {
            per_second: per_second(policy),
            capacity: policy.limit() as f64,
            level: 0.0,
            drained: now,
        }
    }

    fn admit(&mut self, now: T) -> bool {
        let outflow = now.since(self.drained).as_secs_f64() * self.per_second;
        self.level = (self.level - outflow).max(0.0);
        self.drained = now;
        let fits = self.level + 1.0 <= self.capacity;
        if fits {
            self.level += 1.0;
        }
        fits
    }
}

const SLOTS: u64 = 60;

struct Ring<T> {
    limit: u64,
    start: T,
    slot_nanos: u64,
    slot: u64,
    counts: [u64; SLOTS as usize],
    total: u64,
}

impl<T: Time> State<T> for Ring<T> {
    fn new(policy: Policy, now: T) -> Self {
        Self {
            limit: policy.limit(),
            start: now,
            slot_nanos: policy.rate().period().as_nanos() as u64 / SLOTS,
            slot: 0,
            counts: [0; SLOTS as usize],
            total: 0,
        }
    }

    fn admit(&mut self, now: T) -> bool {
        let slot = now.since(self.start).as_nanos() as u64 / self.slot_nanos;
        while self.slot < slot {
            self.slot += 1;
            self.total -= std::mem::take(&mut self.counts[(self.slot % SLOTS) as usize]);
        }
        let fits = self.total < self.limit;
        if fits {
            self.counts[(self.slot % SLOTS) as usize] += 1;
            self.total += 1;
        }
        fits
    }
}

struct Log<T> {
    limit: usize,
    period: Duration,
    grants: VecDeque<T>,
}

impl<T: Time> State<T> for Log<T> {
    fn new(policy: Policy, _: T) -> Self {
        Self {
            limit: policy.limit() as usize,
            period: policy.rate().period(),
            grants: VecDeque::new(),
        }
    }

    fn admit(&mut self, now: T) -> bool {
        let expired = |grant: &mut T| now.since(*grant) >= self.period;
        while self.grants.pop_front_if(expired).is_some() {}
        let fits = self.grants.len() < self.limit;
        if fits {
            self.grants.push_back(now);
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of twenty calls pass at 0 s, at 0.5 s and at 1 s, under ten a second.
    fn timeline<S: State<Duration>>(algorithm: Algorithm) -> [usize; 3] {
        let policy = policies::per(algorithm, 10, Duration::from_secs(1));
        let mut state = S::new(policy, Duration::ZERO);
        [0, 500, 1000]
            .map(Duration::from_millis)
            .map(|now| (0..20).filter(|_| state.admit(now)).count())
    }

    #[test]
    fn the_peers_do_the_whole_job() {
        assert_eq!(timeline::<TokenBucket<_>>(Algorithm::TokenBucket), [10, 5, 5]);
        assert_eq!(timeline::<LeakyBucket<_>>(Algorithm::LeakyBucket), [10, 5, 5]);
        assert_eq!(timeline::<Ring<_>>(Algorithm::SlidingWindow), [10, 0, 10]);
        assert_eq!(timeline::<Log<_>>(Algorithm::SlidingLog), [10, 0, 10]);
    }
}
