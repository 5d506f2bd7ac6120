//! A charge that can still be corrected.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use super::error::StoreError;
use super::lease_cache::LeaseCache;
use super::resolution::{ChargedTo, GrantedCost};
use super::script::{ChargeId, Verb};
use super::state::KeyState;

/// Permission to go ahead. Dropping it keeps the charge.
#[derive(Debug)]
pub struct RedisGrant<'a> {
    /// Borrowed where possible: cloning the `Arc` would cost more than spending from a lease does.
    pub(super) key: Cow<'a, Arc<KeyState>>,
    pub(super) cost: u64,
    pub(super) charged_to: Option<Box<ChargedTo>>,
}

/// Permission to go ahead after a [delay](Self::delay). Dropping it keeps the charge.
#[derive(Debug)]
#[must_use = "the turn comes only after `delay`"]
pub struct RedisReservation {
    grant: RedisGrant<'static>,
    delay: Duration,
}

impl RedisGrant<'_> {
    /// What was charged.
    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// The same grant, free of its borrow of the limiter.
    pub fn into_owned(self) -> RedisGrant<'static> {
        let RedisGrant { key, cost, charged_to } = self;
        RedisGrant { key: Cow::Owned(key.into_owned()), cost, charged_to }
    }

    /// Replaces the charge by the `actual` cost, as [`Grant::settle`](crate::Grant::settle) does.
    ///
    /// That takes a round trip unless the two are equal. If it fails or is
    /// [cancelled](super::RedisLimiter#cancelling), either cost may stand.
    pub async fn settle(self, actual: u64) -> Result<(), StoreError> {
        let RedisGrant { key, cost, charged_to } = self;
        let charged_to = charged_to.map_or(ChargedTo::Redis(ChargeId::default()), |boxed| *boxed);
        match (charged_to, actual.cmp(&cost)) {
            (ChargedTo::Nowhere, _) | (_, Ordering::Equal) => {}
            (ChargedTo::FallbackGrant(grant), _) => grant.settle(actual),
            (ChargedTo::FallbackReservation(turn), _) => turn.into_grant().settle(actual),
            (ChargedTo::Redis(_), Ordering::Greater) => {
                key.remote.run(Verb::Charge(actual - cost)).await?;
            }
            (ChargedTo::Redis(id), Ordering::Less) => {
                key.remote.run(Verb::Credit(cost - actual, id)).await?;
                key.cache.edit(LeaseCache::forget_refusal);
            }
        }
        Ok(())
    }

    /// Takes back a grant that is `age` old, and was never used.
    #[cfg(feature = "tower")]
    pub(super) async fn undo(self, age: Duration) -> Result<(), StoreError> {
        /// After this a bucket may have refilled in the grant's place, and a plain credit would add to its burst.
        const CREDIT_WITHIN: Duration = Duration::from_millis(10);
        match self.charged_to.as_deref() {
            Some(ChargedTo::Redis(id)) => {
                self.key.remote.run(Verb::Undo(self.cost, id.clone())).await?;
                self.key.cache.edit(LeaseCache::forget_refusal);
                Ok(())
            }
            _ if age < CREDIT_WITHIN => self.settle(0).await,
            _ => Ok(()),
        }
    }
}

impl RedisReservation {
    pub(super) fn new(key: &Arc<KeyState>, granted: GrantedCost) -> RedisReservation {
        let GrantedCost { cost, delay, charged_to } = granted;
        let grant = RedisGrant { key: Cow::Owned(key.clone()), cost, charged_to };
        RedisReservation { grant, delay }
    }

    /// The time from the call to its turn.
    pub fn delay(&self) -> Duration {
        self.delay
    }

    /// Gives the cost back before the turn, as [`Reservation::cancel`](crate::Reservation::cancel)
    /// does.
    ///
    /// If it fails or is [cancelled](super::RedisLimiter#cancelling), the charge may stand.
    pub async fn cancel(self) -> Result<(), StoreError> {
        let RedisGrant { key, cost, charged_to } = self.grant;
        match charged_to.map(|boxed| *boxed) {
            Some(ChargedTo::Redis(id)) if !self.delay.is_zero() => {
                key.remote.run(Verb::Cancel(cost, id)).await?;
            }
            Some(ChargedTo::FallbackReservation(turn)) => turn.cancel(),
            _ => {}
        }
        Ok(())
    }

    /// The grant, to settle once the work is done.
    pub fn into_grant(self) -> RedisGrant<'static> {
        self.grant
    }
}
