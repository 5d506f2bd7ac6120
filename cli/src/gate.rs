//! One of the library's limiters on a manual clock.

use std::time::Duration;

use ratesluice::{Algorithm, Limiter, ManualClock, Policy};

use crate::trace::{Request, Trace};

/// Answers requests that come in order of time.
pub struct Gate {
    policy: Policy,
    limiter: Limiter,
    clock: ManualClock,
    now: u64,
}

impl Gate {
    /// A new limiter at the clock's zero. The policy must be valid.
    pub fn new(policy: Policy) -> Gate {
        let clock = ManualClock::new();
        let limiter = Limiter::builder(policy).clock(&clock).build();
        let limiter = limiter.expect("policies are validated when they are parsed or proposed");
        Gate { policy, limiter, clock, now: 0 }
    }

    /// The nanoseconds that a request waits for its turn, or `None` if it is refused.
    pub fn offer(&mut self, request: Request) -> Option<u64> {
        self.advance_to(request.at);
        if queues(self.policy) {
            let reservation = self.limiter.reserve(request.cost, Duration::MAX).ok()?;
            Some(nanos(reservation.delay()))
        } else {
            self.limiter.try_acquire(request.cost).ok().map(|_| 0)
        }
    }

    /// How much of the limit is in use at a time: tokens spent, cost queued, or cost in the window.
    pub fn used_at(&mut self, at: u64) -> f64 {
        self.advance_to(at);
        let status = self.limiter.status();
        if queues(self.policy) {
            let rate = self.policy.rate();
            status.reset_after().div_duration_f64(rate.period()) * rate.count() as f64
        } else {
            (status.limit() - status.remaining()) as f64
        }
    }

    fn advance_to(&mut self, at: u64) {
        if at > self.now {
            self.clock.advance(Duration::from_nanos(at - self.now));
            self.now = at;
        }
    }
}

/// What [`Gate::offer`] answers to each request of a trace, with a new gate for each key.
pub fn answers(trace: &Trace, policy: Policy) -> impl Iterator<Item = Option<u64>> {
    let unused = Gate::new(policy).limiter;
    trace.groups().flat_map(move |group| {
        // Making a limiter takes longer than reading a row, and a lone request needs no record.
        let mut gate = (group.len() > 1).then(|| Gate::new(policy));
        let unused = unused.clone();
        trace.requests()[group].iter().map(move |&request| match &mut gate {
            Some(gate) => gate.offer(request),
            None => unused.peek(request.cost).ok().map(|()| 0),
        })
    })
}

/// Whether the policy makes requests wait, where the others only grant or refuse.
pub fn queues(policy: Policy) -> bool {
    policy.algorithm() == Algorithm::LeakyBucket
}

/// A duration in nanoseconds, up to 584 years.
pub fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
