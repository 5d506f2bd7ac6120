//! Both buckets are one number that drains at the rate: the tokens missing from a full token
//! bucket, or a leaky bucket's level.

use num_traits::{One, Signed, Zero};
use ratesluice::{Algorithm, Policy};

use super::{ChargeId, Exact, Lean, exact, nanos};

#[derive(Clone, Debug, PartialEq)]
pub struct Bucket {
    /// Goes on draining below zero, so that a bucket long at rest is at rest whichever way the
    /// model leans.
    owed: Exact,
    /// The error that changes of policy may have added, each rounding in its own units.
    carried_error: Exact,
    /// The time until the latest turn that a pause put off. `owed` includes what drains before it,
    /// though nobody queued that.
    gap: Exact,
    /// The time until the latest turn that was reserved.
    reserved: Exact,
    /// The charges that a cancel may give back, the latest last.
    charges: Vec<Charge>,
}

#[derive(Clone, Debug, PartialEq)]
struct Charge {
    id: ChargeId,
    cost: u64,
    /// Whether a settling or a gap has come since, which may or may not count as a booking behind it.
    disturbed: bool,
}

fn per_nanosecond(policy: Policy) -> Exact {
    exact(policy.rate().count()) / nanos(policy.rate().period())
}

/// One nanosecond's worth, or one unit where that is less.
fn allowed_error(policy: Policy) -> Exact {
    per_nanosecond(policy).min(Exact::one())
}

fn time_to_drain(policy: Policy, amount: Exact) -> Option<Exact> {
    if !amount.is_positive() {
        return Some(Exact::zero());
    }
    (policy.rate().count() > 0).then(|| amount / per_nanosecond(policy))
}

impl Bucket {
    pub fn new() -> Bucket {
        Bucket {
            owed: -exact(2u8),
            carried_error: Exact::zero(),
            gap: Exact::zero(),
            reserved: Exact::zero(),
            charges: Vec::new(),
        }
    }

    fn owed(&self, policy: Policy, lean: Lean) -> Exact {
        let error = allowed_error(policy) + &self.carried_error;
        let on_a_whole_boundary = self.owed.is_integer() && self.carried_error.is_zero();
        let owed = match lean {
            Lean::Lenient => &self.owed - error,
            Lean::Strict if !on_a_whole_boundary => &self.owed + error,
            Lean::Strict | Lean::Exact => self.owed.clone(),
        };
        owed.max(Exact::zero())
    }

    pub fn wait(&self, policy: Policy, cost: u64, lean: Lean) -> Option<Exact> {
        let may_be_owed = policy.burst().map_or(0, |burst| burst - cost);
        time_to_drain(policy, self.owed(policy, lean) - exact(may_be_owed))
    }

    pub fn overflows(&self, policy: Policy, cost: u64, lean: Lean) -> bool {
        // What was queued before the pause may count until it has drained, or not at all.
        let gap = if matches!(lean, Lean::Lenient) {
            &self.gap * per_nanosecond(policy)
        } else {
            Exact::zero()
        };
        let level = (self.owed(policy, lean) - gap).max(Exact::zero());
        policy.capacity().is_some_and(|capacity| level.floor() + exact(cost) > exact(capacity))
    }

    pub fn has_turn_to_come(&self) -> bool {
        self.reserved.is_positive()
    }

    pub fn time_to_clear(&self, policy: Policy, lean: Lean) -> Option<Exact> {
        time_to_drain(policy, self.owed(policy, lean))
    }

    pub fn can_owe(&self, policy: Policy, cost: u64, horizon: Exact) -> bool {
        let debt =
            self.owed(policy, Lean::Strict) + exact(cost) - exact(policy.burst().unwrap_or(0));
        debt <= horizon * per_nanosecond(policy)
    }

    pub fn drain(&mut self, policy: Policy, time: Exact) {
        self.gap = (&self.gap - &time).max(Exact::zero());
        self.reserved = (&self.reserved - &time).max(Exact::zero());
        self.owed -= time * per_nanosecond(policy);
        if !self.has_turn_to_come() && self.owed < -&self.carried_error - exact(2u8) {
            *self = Bucket::new();
        }
    }

    pub fn charge(&mut self, policy: Policy, id: ChargeId, cost: u64, delay: Exact) {
        if delay.is_positive() {
            // The limiter rounds it up.
            self.reserved = self.reserved.clone().max(&delay + exact(2u8));
        }
        // What would have drained past empty by the turn is lost, as it is to a call that comes
        // then.
        let drained_by_then = &delay * per_nanosecond(policy);
        if drained_by_then > self.owed {
            (self.owed, self.gap) = (drained_by_then, delay);
            self.charges.iter_mut().for_each(|charge| charge.disturbed = true);
        }
        self.owed += exact(cost);
        self.charges.push(Charge { id, cost, disturbed: false });
    }

    pub fn adjust(&mut self, by: Exact) {
        self.owed = Exact::zero().max(self.owed.clone()) + by;
        self.charges.iter_mut().for_each(|charge| charge.disturbed = true);
    }

    pub fn cancel(&self, id: ChargeId) -> Vec<Bucket> {
        let Some(position) = self.charges.iter().position(|charge| charge.id == id) else {
            return vec![self.clone()];
        };
        let mut refunded = self.clone();
        let charge = refunded.charges.remove(position);
        refunded.owed -= exact(charge.cost);
        if charge.disturbed {
            vec![self.clone(), refunded]
        } else if position + 1 == self.charges.len() {
            vec![refunded]
        } else {
            vec![self.clone()]
        }
    }

    pub fn change(&mut self, old: Policy, new: Policy) {
        if old == new {
            return self.charges.iter_mut().for_each(|charge| charge.disturbed = true);
        }
        self.charges.clear();
        if self.owed(old, Lean::Strict).is_zero() {
            *self = Bucket::new();
            return;
        }
        if old.algorithm() == Algorithm::TokenBucket {
            let used = self.owed.clone().min(exact(old.limit()));
            let debt = &self.owed - &used;
            self.owed = used.min(exact(new.limit())) + debt;
        }
        // A bucket that never refills need keep no fraction.
        let rounding = if new.rate().count() == 0 { Exact::one() } else { allowed_error(new) };
        self.carried_error += allowed_error(old) + rounding;
    }
}
