//! The six policies and their verbs in plain rational arithmetic, with no thought for speed or
//! size.
//!
//! Times are in nanoseconds since the clock's zero. Where the promises leave a choice, a step
//! returns every state that they allow, and the test keeps those that agree with what the limiter
//! says next.

mod bucket;
mod window;

use std::time::Duration;

use num_rational::BigRational;
use num_traits::{ToPrimitive, Zero};
use ratesluice::{Denied, Policy, Reason};

use crate::random::is_bucket;
use crate::support::long_ns;
use bucket::Bucket;
use window::Window;

type Exact = BigRational;

/// Tells one charge from another.
pub type ChargeId = usize;

fn exact(n: impl Into<u128>) -> Exact {
    Exact::from_integer(n.into().into())
}

fn nanos(duration: Duration) -> Exact {
    exact(duration.as_nanos())
}

/// Which way to lean within the nanosecond of error that a bucket is allowed.
#[derive(Clone, Copy)]
pub enum Lean {
    Lenient,
    Exact,
    Strict,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Granted { delay: Duration },
    Refused { reason: Reason, retry_after: Option<Duration> },
}

impl Answer {
    pub fn of(delay: Result<Duration, Denied>) -> Answer {
        match delay {
            Ok(delay) => Answer::Granted { delay },
            Err(denied) => {
                Answer::Refused { reason: denied.reason(), retry_after: denied.retry_after() }
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Ledger {
    Bucket(Bucket),
    Window(Window),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    policy: Policy,
    now: Exact,
    paused_until: Exact,
    ledger: Ledger,
}

impl Model {
    pub fn new(policy: Policy, now: Duration) -> Model {
        let ledger = match is_bucket(policy.algorithm()) {
            true => Ledger::Bucket(Bucket::new()),
            false => Ledger::Window(Window::default()),
        };
        Model { policy, now: nanos(now), paused_until: Exact::zero(), ledger }
    }

    fn earliest(&self) -> Exact {
        (&self.now).max(&self.paused_until).clone()
    }

    fn turn(&self, cost: u64, lean: Lean) -> Option<Exact> {
        if cost == 0 {
            return Some(self.now.clone());
        }
        if cost > self.policy.limit() {
            return None;
        }
        match &self.ledger {
            Ledger::Bucket(bucket) => {
                Some((&self.now + bucket.wait(self.policy, cost, lean)?).max(self.earliest()))
            }
            Ledger::Window(window) => Some(window.turn(self.policy, cost, self.earliest())),
        }
    }

    fn until(&self, instant: Exact) -> Duration {
        long_ns((instant - &self.now).ceil().to_u128().unwrap())
    }

    /// The time until `cost` passes, or `None` if it never does.
    pub fn wait(&self, cost: u64, lean: Lean) -> Option<Duration> {
        self.turn(cost, lean).map(|turn| self.until(turn))
    }

    /// The reason that a refusal of `cost` would give.
    pub fn reason(&self, cost: u64, lean: Lean) -> Reason {
        match &self.ledger {
            _ if cost > self.policy.limit() => Reason::TooCostly,
            Ledger::Bucket(bucket) if cost > 0 && bucket.overflows(self.policy, cost, lean) => {
                Reason::QueueFull
            }
            _ if self.now < self.paused_until => Reason::Paused,
            _ => Reason::RateExceeded,
        }
    }

    /// What `reserve` answers.
    pub fn answer(&self, cost: u64, max_wait: Duration, lean: Lean) -> Answer {
        let (reason, retry_after) = (self.reason(cost, lean), self.wait(cost, lean));
        match retry_after {
            Some(delay) if delay <= max_wait && reason != Reason::QueueFull => {
                Answer::Granted { delay }
            }
            _ => Answer::Refused { reason, retry_after },
        }
    }

    /// Whether `answer` lies between the most lenient answer and the strictest.
    pub fn allows(&self, cost: u64, max_wait: Duration, answer: &Answer) -> bool {
        const NEVER: Duration = Duration::MAX;
        let leans = [Lean::Lenient, Lean::Strict];
        let [shortest, longest] = leans.map(|lean| self.wait(cost, lean).unwrap_or(NEVER));
        let reasons = leans.map(|lean| self.reason(cost, lean));
        match *answer {
            Answer::Granted { delay } => {
                (shortest..=longest.min(max_wait)).contains(&delay)
                    && reasons[0] != Reason::QueueFull
            }
            Answer::Refused { reason, retry_after } => {
                let wait = retry_after.unwrap_or(NEVER);
                (shortest..=longest).contains(&wait)
                    && reasons.contains(&reason)
                    && (wait > max_wait || reason == Reason::QueueFull)
            }
        }
    }

    /// The time until nothing is owed and no pause is left.
    pub fn reset_after(&self, lean: Lean) -> Duration {
        let clear = match &self.ledger {
            Ledger::Bucket(bucket) => {
                bucket.time_to_clear(self.policy, lean).map(|time| time + &self.now)
            }
            Ledger::Window(window) => Some(window.clear_at(self.policy)),
        };
        clear.map_or(Duration::MAX, |clear| self.until(clear.max(self.earliest())))
    }

    /// Whether `cost` more would stay clear of where debt saturates, which the model leaves out.
    pub fn can_owe(&self, cost: u64, horizon: Duration) -> bool {
        match &self.ledger {
            Ledger::Bucket(bucket) => bucket.can_owe(self.policy, cost, nanos(horizon)),
            Ledger::Window(window) => window.total() + cost <= u32::MAX.into(),
        }
    }

    /// Whether a bucket has a turn to come. The model cannot carry that to a new rate, so
    /// `policy_changes.rs` tests it.
    pub fn has_turn_to_come(&self) -> bool {
        matches!(&self.ledger, Ledger::Bucket(bucket) if bucket.has_turn_to_come())
    }

    pub fn advance(&mut self, by: Duration) {
        self.now += nanos(by);
        match &mut self.ledger {
            Ledger::Bucket(bucket) => bucket.drain(self.policy, nanos(by)),
            Ledger::Window(window) => window.forget(self.policy, &self.now),
        }
    }

    /// Books a cost that the limiter granted with this `delay`, which is rounded: the turn is the
    /// model's own.
    pub fn charge(&mut self, id: ChargeId, cost: u64, delay: Duration) {
        if cost == 0 {
            return;
        }
        let granted = &self.now + nanos(delay);
        let turn = self.turn(cost, Lean::Exact).map_or(granted.clone(), |turn| turn.min(granted));
        match &mut self.ledger {
            Ledger::Bucket(bucket) => bucket.charge(self.policy, id, cost, turn - &self.now),
            Ledger::Window(window) => window.charge(id, cost, turn),
        }
    }

    pub fn settle(&mut self, id: ChargeId, estimate: u64, actual: u64) {
        match &mut self.ledger {
            _ if estimate == actual => {}
            Ledger::Bucket(bucket) => bucket.adjust(exact(actual) - exact(estimate)),
            Ledger::Window(window) if actual > estimate => {
                window.add_debt(actual - estimate, &self.now)
            }
            Ledger::Window(window) => window.credit(id, estimate - actual),
        }
    }

    /// The states that may follow the cancelling of a reservation whose turn is at `turn`.
    pub fn cancel(self, id: ChargeId, cost: u64, turn: Duration) -> Vec<Model> {
        if cost == 0 || nanos(turn) < self.now {
            return vec![self];
        }
        let ledgers: Vec<_> = match &self.ledger {
            Ledger::Bucket(bucket) => bucket.cancel(id).into_iter().map(Ledger::Bucket).collect(),
            Ledger::Window(window) => {
                let mut window = window.clone();
                window.credit(id, cost);
                vec![Ledger::Window(window)]
            }
        };
        let mut states: Vec<_> =
            ledgers.into_iter().map(|ledger| Model { ledger, ..self.clone() }).collect();
        // The very instant of the turn is neither before it nor after.
        if nanos(turn) == self.now {
            states.push(self);
        }
        states
    }

    pub fn pause(&mut self, duration: Duration) {
        self.paused_until = (&self.now + nanos(duration)).max(self.paused_until.clone());
    }

    pub fn set_policy(&mut self, policy: Policy) {
        if let Ledger::Bucket(bucket) = &mut self.ledger {
            bucket.change(self.policy, policy);
        }
        self.policy = policy;
    }
}
