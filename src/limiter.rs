//! One limit, shared by all who hold it.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::clock::Clock;
use crate::denied::Denied;
use crate::grant::{Grant, Reservation};
use crate::handle::Handle;
use crate::policy::{Policy, PolicyError, or_panic};
use crate::stack::Claim;
use crate::status::Status;
use crate::store::{CellStore, Fingerprint};
use crate::verbs::verbs;
use crate::wait::{self, Terms};

/// One limit, under any [`Policy`]. Clones share the state.
///
/// ```
/// use ratesluice::{Limiter, Policy, Rate};
///
/// let limiter = Limiter::new(Policy::token_bucket(Rate::per_second(50), 20));
/// match limiter.try_acquire(1) {
///     Ok(_) => println!("go ahead"),
///     Err(denied) => println!("try again in {:?}", denied.retry_after()),
/// }
/// ```
///
/// A cost of 0 always passes. A refusal changes nothing. No argument panics or wraps: debt, pauses
/// and reservations reach at most 3,660 days ahead, and a window's debt stops at 2^32 − 1.
///
/// # What may lock
/// `try_acquire`, `try_acquire_some`, `reserve`, `peek`, `available` and `status` are lock-free and
/// do not allocate, except:
/// - under the sliding log;
/// - while the limiter is paused, or has waiters (and for 2 ms after one overslept);
/// - in calls that overlap `set_policy`, `reset`, `cancel`, a window's credit, or a reservation that
///   moves a window to a later slot.
#[derive(Clone)]
pub struct Limiter(Arc<CellStore>);

impl Limiter {
    /// A limiter on the system clock.
    ///
    /// # Panics
    /// If the policy is invalid. [`LimiterBuilder::build`] returns the error instead.
    #[track_caller]
    pub fn new(policy: Policy) -> Limiter {
        or_panic(Limiter::builder(policy).build())
    }

    /// Starts a limiter with another clock, or with a policy that may be invalid.
    pub fn builder(policy: Policy) -> LimiterBuilder {
        LimiterBuilder { policy, clock: None }
    }

    #[inline]
    pub(crate) fn handle(&self) -> Handle<'_> {
        Handle::new(&self.0, Fingerprint::NONE)
    }

    /// The policy in force.
    pub fn policy(&self) -> Policy {
        self.handle().policy()
    }

    /// Changes the rate or the limit of a running limiter.
    ///
    /// The algorithm, and a window's period and slots, must stay. What has been used stays used (a
    /// token bucket's cut to the new burst, debt aside), turns already issued stand, and those who
    /// wait are served under the new policy.
    ///
    /// ```
    /// let limiter = ratesluice::Limiter::new("30/min".parse()?);
    /// limiter.try_acquire(30)?;
    /// limiter.set_policy("50/min".parse()?)?;
    /// assert_eq!(limiter.available(), 20);
    /// assert!(limiter.set_policy("50/h".parse()?).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        self.0.set_policy(policy)
    }

    /// What [`set_policy`](Limiter::set_policy) would answer. The answer cannot change, so check
    /// every rule of a reload first, and the reload is all or nothing.
    pub fn check_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        self.policy().check_change(policy)
    }

    verbs!(&self, '_);
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter")
            .field("policy", &self.policy())
            .field("clock", self.0.clock())
            .finish()
    }
}

/// Builds a [`Limiter`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LimiterBuilder {
    policy: Policy,
    clock: Option<Clock>,
}

impl LimiterBuilder {
    /// Sets the clock. The default is [`Clock::system`].
    pub fn clock(self, clock: impl Into<Clock>) -> LimiterBuilder {
        LimiterBuilder { clock: Some(clock.into()), ..self }
    }

    /// The limiter, or what is wrong with its policy.
    pub fn build(self) -> Result<Limiter, PolicyError> {
        CellStore::single(self.policy, self.clock.unwrap_or_default()).map(Limiter)
    }
}
