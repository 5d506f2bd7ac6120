//! The library's limiters on a manual clock, one for each policy of a plan.

use std::rc::Rc;
use std::time::Duration;

use ratesluice::{Algorithm, Limiter, ManualClock, Plan, Policy, Reason};

use crate::calendar::Start;
use crate::input::unit::nanos_in;
use crate::trace::{Request, Trace};

/// The nanoseconds that a request waits for its turn, or the policies that refuse it.
pub type Answer = Result<u64, Refusers>;

/// A bit for each policy of a plan, which has at most eight.
#[derive(Clone, Copy, Debug)]
pub struct Refusers(u8);

impl Refusers {
    /// Whether the policy at this place in the plan is one of them.
    pub fn has(self, index: usize) -> bool {
        self.0 >> index & 1 == 1
    }
}

/// Answers requests that come in order of time. Each passes every policy, or is charged to none.
///
/// The library's `Quotas` would do that too, but it cannot reserve a turn in a leaky bucket.
pub struct Gate {
    limits: Vec<Limit>,
    clock: ManualClock,
}

impl Gate {
    /// New limiters, at the clock's zero.
    pub fn new(plan: &Plan, start: Start) -> Gate {
        let clock = start.clock();
        let limit = |&policy| {
            let limiter = Limiter::builder(policy).clock(&clock).build();
            Limit { policy, limiter: limiter.expect("a plan's policies are valid") }
        };
        Gate { limits: plan.policies().iter().map(limit).collect(), clock }
    }

    #[inline]
    pub fn offer(&self, Request { at, cost }: Request) -> Answer {
        self.clock.advance_to(Duration::from_nanos(at));
        if let [only] = &self.limits[..] {
            return only.charge(cost).ok_or(Refusers(1));
        }
        self.check(cost)?;
        let delays = self.limits.iter().map(|limit| limit.charge(cost).expect("it had room"));
        Ok(delays.fold(0, u64::max))
    }

    /// For each policy, how much of its limit is in use at a time.
    pub fn used_at(&self, at: u64) -> impl Iterator<Item = f64> {
        self.clock.advance_to(Duration::from_nanos(at));
        self.limits.iter().map(Limit::used)
    }

    fn check(&self, cost: u64) -> Result<(), Refusers> {
        let bit = |(index, limit): (usize, &Limit)| u8::from(!limit.has_room(cost)) << index;
        match self.limits.iter().enumerate().map(bit).sum() {
            0 => Ok(()),
            bits => Err(Refusers(bits)),
        }
    }
}

struct Limit {
    policy: Policy,
    limiter: Limiter,
}

impl Limit {
    fn has_room(&self, cost: u64) -> bool {
        match self.limiter.peek(cost) {
            Ok(()) => true,
            // A leaky bucket with no room says `QueueFull`.
            Err(denied) => queues(self.policy) && denied.reason() == Reason::RateExceeded,
        }
    }

    /// The nanoseconds until the cost's turn, or `None` if it is refused.
    fn charge(&self, cost: u64) -> Option<u64> {
        if queues(self.policy) {
            Some(nanos_in(self.limiter.reserve(cost, Duration::MAX).ok()?.delay()))
        } else {
            self.limiter.try_acquire(cost).ok().map(|_| 0)
        }
    }

    /// Tokens spent, cost queued, or cost in the window.
    fn used(&self) -> f64 {
        let status = self.limiter.status();
        if queues(self.policy) {
            let rate = self.policy.rate();
            status.reset_after().div_duration_f64(rate.period()) * rate.count() as f64
        } else {
            (status.limit() - status.remaining()) as f64
        }
    }
}

/// What [`Gate::offer`] answers to each request of a trace, with a new gate for each key.
pub fn answers(trace: &Trace, plan: &Plan) -> impl Iterator<Item = Answer> {
    let unused = Rc::new(Gate::new(plan, trace.start));
    trace.groups().flat_map(move |group| {
        // Making a limiter takes longer than reading a row, and a lone request needs no record.
        let gate = (group.len() > 1).then(|| Gate::new(plan, trace.start));
        let unused = unused.clone();
        trace.requests()[group].iter().map(move |&request| match &gate {
            Some(gate) => gate.offer(request),
            None => unused.check(request.cost).map(|()| 0),
        })
    })
}

/// Whether the policy makes requests wait, where the others only grant or refuse.
pub fn queues(policy: Policy) -> bool {
    policy.algorithm() == Algorithm::LeakyBucket
}
