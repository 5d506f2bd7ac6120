//! The verbs, on one key.

use std::fmt;
use std::hash::Hash;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::algorithm::step::{Available, Peek, Report, Take, TakeSome};
use crate::denied::Denied;
use crate::grant::{Grant, Reservation};
use crate::policy::{Policy, PolicyError};
use crate::stack::Claim;
use crate::status::Status;
use crate::store::{Fingerprint, Keys, Target};
use crate::wait::Wait;
#[cfg(doc)]
use crate::{Keyed, Limiter};

/// One key of a [`Keyed`], with all the verbs of a [`Limiter`]. It borrows only the `Keyed`.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    keys: &'a Arc<Keys>,
    key: Fingerprint,
}

impl<'a> Key<'a> {
    #[inline(always)]
    pub(super) fn new<Q: Hash + ?Sized>(keys: &'a Arc<Keys>, key: &Q) -> Key<'a> {
        Key { keys, key: keys.fingerprint(key) }
    }

    #[inline(always)]
    pub(crate) fn target(self) -> Target<'a> {
        Target::Key(self.keys, self.key)
    }

    /// The policy in force for this key: its own, or else the table's.
    pub fn policy(self) -> Policy {
        self.keys.policy_of(self.key)
    }

    /// Gives this key a policy of its own, by the rules of [`Limiter::set_policy`]: what it has used
    /// carries over. The key keeps it, owing or not, until [`clear_policy`](Key::clear_policy).
    ///
    /// ```
    /// let users: ratesluice::Keyed<str> = ratesluice::Keyed::new("30/min".parse()?);
    /// users.key("alice").try_acquire(30)?;
    /// users.key("alice").set_policy("600/min".parse()?)?;
    /// assert_eq!(users.key("alice").available(), 570);
    /// assert_eq!(users.key("bob").available(), 30);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_policy(self, policy: Policy) -> Result<(), PolicyError> {
        self.keys.policy().check_change(policy)?;
        self.keys.set_own_policy(self.key, Some(policy));
        Ok(())
    }

    /// Puts this key back under the table's policy. What it has used carries over.
    pub fn clear_policy(self) {
        self.keys.set_own_policy(self.key, None);
    }

    /// See [`Limiter::try_acquire`].
    #[inline]
    pub fn try_acquire(self, cost: u64) -> Result<Grant<'a>, Denied> {
        Grant::take(self.target(), Take(cost))
    }

    /// See [`Limiter::try_acquire_some`].
    #[inline]
    pub fn try_acquire_some(self, cost: RangeInclusive<u64>) -> Result<Grant<'a>, Denied> {
        Grant::take(self.target(), TakeSome::new(cost)?)
    }

    /// See [`Limiter::reserve`].
    #[inline]
    pub fn reserve(self, cost: u64, max_wait: Duration) -> Result<Reservation<'a>, Denied> {
        Reservation::make(self.target(), cost, max_wait)
    }

    /// See [`Limiter::peek`]. It stores nothing for an unknown key.
    #[inline]
    pub fn peek(self, cost: u64) -> Result<(), Denied> {
        self.target().run(Peek(cost))
    }

    /// See [`Limiter::available`]. It stores nothing for an unknown key.
    #[inline]
    pub fn available(self) -> u64 {
        self.target().run(Available)
    }

    /// See [`Limiter::status`]. It stores nothing for an unknown key.
    #[inline]
    pub fn status(self) -> Status {
        self.target().run(Report)
    }

    /// See [`Limiter::pause`]. It stores the key even if the table is full.
    pub fn pause(self, duration: Duration) {
        self.target().pause(duration.into());
    }

    /// See [`Limiter::reset`]. The key keeps a policy of its own.
    pub fn reset(self) {
        self.target().reset();
    }

    /// See [`Limiter::claim`].
    #[inline]
    pub fn claim(self, cost: u64) -> Claim<'a> {
        Claim { target: self.target(), cost }
    }

    /// See [`Limiter::acquire_blocking`]. Each key has its own line. A new key that finds the table
    /// full fails at once, in every waiting call.
    #[inline]
    pub fn acquire_blocking(self, cost: u64, max_wait: Duration) -> Result<Grant<'a>, Denied> {
        Wait::new(self.target(), cost, max_wait).block()
    }

    /// See [`Limiter::acquire_some_blocking`].
    pub fn acquire_some_blocking(
        self,
        cost: RangeInclusive<u64>,
        max_wait: Duration,
    ) -> Result<Grant<'a>, Denied> {
        Wait::for_some(self.target(), TakeSome::new(cost)?, max_wait).block()
    }

    /// See [`Limiter::acquire`]. Each key has its own line.
    ///
    /// # Cancelling
    /// Dropping the future leaves the line, at no cost.
    #[cfg(feature = "tokio")]
    #[inline]
    pub async fn acquire(self, cost: u64) -> Result<Grant<'a>, Denied> {
        if let Some(grant) = Wait::at_once_on(self.target(), cost) {
            return Ok(grant);
        }
        Wait::new(self.target(), cost, Duration::MAX).sleep_in_line().await
    }

    /// See [`Limiter::acquire_within`].
    ///
    /// # Cancelling
    /// Dropping the future leaves the line, at no cost.
    #[cfg(feature = "tokio")]
    #[inline]
    pub async fn acquire_within(self, cost: u64, max_wait: Duration) -> Result<Grant<'a>, Denied> {
        if let Some(grant) = Wait::at_once_on(self.target(), cost) {
            return Ok(grant);
        }
        Wait::new(self.target(), cost, max_wait).sleep_in_line().await
    }

    /// See [`Limiter::acquire_some`].
    ///
    /// # Cancelling
    /// Dropping the future leaves the line, at no cost.
    #[cfg(feature = "tokio")]
    pub async fn acquire_some(self, cost: RangeInclusive<u64>) -> Result<Grant<'a>, Denied> {
        Wait::for_some(self.target(), TakeSome::new(cost)?, Duration::MAX).sleep().await
    }
}

/// Shows no fingerprint: strangers who could read those could search for two keys that collide.
impl fmt::Debug for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").field("policy", &self.policy()).finish_non_exhaustive()
    }
}
