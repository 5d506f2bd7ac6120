//! One limit, shared by all who hold it.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::algorithm::step::{Available, Peek, Report, Take, TakeSome};
use crate::clock::Clock;
use crate::denied::Denied;
use crate::grant::{Grant, Reservation};
use crate::policy::{Policy, PolicyError};
use crate::stack::Claim;
use crate::status::Status;
use crate::store::{Single, Target};
use crate::wait::Wait;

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
pub struct Limiter(Arc<Single>);

impl Limiter {
    /// A limiter on the system clock.
    ///
    /// # Panics
    /// If the policy is invalid. [`LimiterBuilder::build`] returns the error instead.
    #[track_caller]
    pub fn new(policy: Policy) -> Limiter {
        match Limiter::builder(policy).build() {
            Ok(built) => built,
            Err(error) => panic!("{error}"),
        }
    }

    /// Starts a limiter with another clock, or with a policy that may be invalid.
    pub fn builder(policy: Policy) -> LimiterBuilder {
        LimiterBuilder { policy, clock: None }
    }

    #[inline(always)]
    pub(crate) fn target(&self) -> Target<'_> {
        Target::Single(&self.0)
    }

    /// The policy in force.
    pub fn policy(&self) -> Policy {
        self.0.policy()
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

    /// Charges `cost` if its turn is now.
    ///
    /// A leaky bucket has a turn now only when it is empty; to queue, use [`reserve`](Limiter::reserve)
    /// or a waiting call.
    #[inline]
    pub fn try_acquire(&self, cost: u64) -> Result<Grant<'_>, Denied> {
        Grant::take(self.target(), Take(cost))
    }

    /// Charges as much of `cost` as fits now, if that is at least its start. The refusal is that of
    /// the start; an empty range is [`TooCostly`](crate::Reason::TooCostly).
    ///
    /// ```
    /// let limiter = ratesluice::Limiter::new("100/min".parse()?);
    /// assert_eq!(limiter.try_acquire_some(10..=70)?.cost(), 70);
    /// assert_eq!(limiter.try_acquire_some(10..=70)?.cost(), 30);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_acquire_some(&self, cost: RangeInclusive<u64>) -> Result<Grant<'_>, Denied> {
        Grant::take(self.target(), TakeSome::new(cost)?)
    }

    /// Books the earliest turn that is not before an earlier booking, if it is at most `max_wait`
    /// away. The caller does the waiting.
    #[inline]
    pub fn reserve(&self, cost: u64, max_wait: Duration) -> Result<Reservation<'_>, Denied> {
        Reservation::make(self.target(), cost, max_wait)
    }

    /// What [`try_acquire`](Limiter::try_acquire) would answer, with no charge.
    #[inline]
    pub fn peek(&self, cost: u64) -> Result<(), Denied> {
        self.target().run(Peek(cost))
    }

    /// The largest cost that [`try_acquire`](Limiter::try_acquire) would grant.
    #[inline]
    pub fn available(&self) -> u64 {
        self.target().run(Available)
    }

    /// The limit, what remains of it, and when all of it will be back.
    #[inline]
    pub fn status(&self) -> Status {
        self.target().run(Report)
    }

    /// Lets no new turn fall within `duration`, as when an upstream says `Retry-After`. Refill goes
    /// on meanwhile. Nothing but [`reset`](Limiter::reset) shortens a pause.
    ///
    /// ```
    /// use ratesluice::{Limiter, Reason};
    ///
    /// let limiter = Limiter::new("30/min".parse()?);
    /// limiter.pause(std::time::Duration::from_secs(120));
    /// assert_eq!(limiter.try_acquire(1).unwrap_err().reason(), Reason::Paused);
    /// # Ok::<(), ratesluice::PolicyError>(())
    /// ```
    pub fn pause(&self, duration: Duration) {
        self.target().pause(duration.into());
    }

    /// Makes it as new: nothing used, and no pause. Those who wait keep their places. A bucket still
    /// takes a credit for a grant from before; a window does not.
    pub fn reset(&self) {
        self.target().reset();
    }

    /// `cost` on this limiter, as one part of a stack. See [`try_acquire_all`](crate::try_acquire_all).
    #[inline]
    pub fn claim(&self, cost: u64) -> Claim<'_> {
        Claim { target: self.target(), cost }
    }

    /// Blocks the thread until `cost` passes, for at most `max_wait`. It needs no runtime.
    ///
    /// Threads and tasks share one line, and are served in the order they came. While anyone waits,
    /// the calls that do not wait are refused. It fails at once if the cost can never pass, if the
    /// leaky bucket is full (waiters count), or if the limiter's own wait is longer than `max_wait`;
    /// otherwise by the deadline.
    ///
    /// Timers fire late, so after one has, the waiting calls that follow may take turns up to 2 ms
    /// in the past. Calls then return in clumps of one timer tick, within
    /// `burst + rate × (T + 2 ms)` in any time `T`. A longer stall is not made up.
    ///
    /// ```
    /// let pace = ratesluice::Limiter::new("token-bucket 200/s burst 1".parse()?);
    /// for _ in 0..3 {
    ///     pace.acquire_blocking(1, std::time::Duration::MAX)?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn acquire_blocking(&self, cost: u64, max_wait: Duration) -> Result<Grant<'_>, Denied> {
        Wait::new(self.target(), cost, max_wait).block()
    }

    /// Blocks until the start of `cost` passes, and then charges as much of it as fits.
    pub fn acquire_some_blocking(
        &self,
        cost: RangeInclusive<u64>,
        max_wait: Duration,
    ) -> Result<Grant<'_>, Denied> {
        Wait::for_some(self.target(), TakeSome::new(cost)?, max_wait).block()
    }

    /// Waits until `cost` passes, in the same line and by the same rules as
    /// [`acquire_blocking`](Limiter::acquire_blocking).
    ///
    /// # Cancelling
    /// Dropping the future leaves the line. It has cost nothing, and delays no one. A future that is
    /// kept but no longer polled holds its place, and so holds up those behind it.
    ///
    /// # Panics
    /// If it has to sleep outside a tokio runtime with time enabled.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pace = ratesluice::Limiter::new("token-bucket 200/s burst 1".parse()?);
    /// for _ in 0..3 {
    ///     pace.acquire(1).await?;
    /// }
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "tokio")]
    #[inline]
    pub async fn acquire(&self, cost: u64) -> Result<Grant<'_>, Denied> {
        if let Some(grant) = Wait::at_once_on(self.target(), cost) {
            return Ok(grant);
        }
        Wait::new(self.target(), cost, Duration::MAX).sleep_in_line().await
    }

    /// [`acquire`](Limiter::acquire) with a deadline. It fails at once if the limiter's own wait is
    /// longer than `max_wait`, and otherwise by the deadline.
    ///
    /// # Cancelling
    /// Dropping the future leaves the line, at no cost.
    #[cfg(feature = "tokio")]
    #[inline]
    pub async fn acquire_within(&self, cost: u64, max_wait: Duration) -> Result<Grant<'_>, Denied> {
        if let Some(grant) = Wait::at_once_on(self.target(), cost) {
            return Ok(grant);
        }
        Wait::new(self.target(), cost, max_wait).sleep_in_line().await
    }

    /// Waits until the start of `cost` passes, and then charges as much of it as fits.
    ///
    /// # Cancelling
    /// Dropping the future leaves the line, at no cost.
    #[cfg(feature = "tokio")]
    pub async fn acquire_some(&self, cost: RangeInclusive<u64>) -> Result<Grant<'_>, Denied> {
        Wait::for_some(self.target(), TakeSome::new(cost)?, Duration::MAX).sleep().await
    }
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
        Ok(Limiter(Arc::new(Single::new(self.policy, self.clock.unwrap_or_default())?)))
    }
}
