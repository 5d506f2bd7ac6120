//! A charge that can still be corrected.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::time::Duration;

use super::memory::Memory;
use super::script::{Booking, Verb};
use super::{RedisLimiter, StoreError};
use crate::{OwnedGrant, OwnedReservation};

/// Permission to go ahead. Dropping it keeps the charge.
#[derive(Debug)]
pub struct RedisGrant<'a> {
    /// Counting a reference would cost more than spending from a lease does.
    pub(super) limiter: Cow<'a, RedisLimiter>,
    pub(super) cost: u64,
    /// `None` for a lease's share, since a bucket is corrected without finding the booking, and for
    /// no cost at all. The box keeps that hot case small.
    pub(super) charge: Option<Box<Charge>>,
}

/// A turn that may lie ahead. Dropping it keeps the charge.
#[derive(Debug)]
#[must_use = "the turn comes only after `delay`"]
pub struct RedisReservation {
    pub(super) grant: RedisGrant<'static>,
    pub(super) delay: Duration,
}

/// Where a cost was counted.
#[derive(Debug)]
pub(super) enum Charge {
    Redis(Booking),
    Fallback(OwnedGrant),
    FallbackTurn(OwnedReservation),
    Nowhere,
}

impl RedisGrant<'_> {
    /// What was charged.
    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// The same grant, free of its borrow of the limiter.
    pub fn into_owned(self) -> RedisGrant<'static> {
        let RedisGrant { limiter, cost, charge } = self;
        RedisGrant { limiter: Cow::Owned(limiter.into_owned()), cost, charge }
    }

    /// Replaces the charge by the `actual` cost, as [`Grant::settle`](crate::Grant::settle) does.
    ///
    /// That takes a round trip unless the two are equal. If it fails or is
    /// [cancelled](RedisLimiter#cancelling), either cost may stand.
    pub async fn settle(self, actual: u64) -> Result<(), StoreError> {
        let RedisGrant { limiter, cost, charge } = self;
        let charge = charge.map_or(Charge::Redis(Booking::NONE), |charge| *charge);
        match (charge, actual.cmp(&cost)) {
            (Charge::Nowhere, _) | (_, Ordering::Equal) => {}
            (Charge::Fallback(grant), _) => grant.settle(actual),
            (Charge::FallbackTurn(turn), _) => turn.into_grant().settle(actual),
            (Charge::Redis(_), Ordering::Greater) => {
                limiter.run(Verb::Charge(actual - cost)).await?;
            }
            (Charge::Redis(booking), Ordering::Less) => {
                limiter.run(Verb::Credit(cost - actual, booking)).await?;
                limiter.0.local.edit(Memory::forget_refusal);
            }
        }
        Ok(())
    }
}

impl RedisReservation {
    /// The time from the call to its turn.
    pub fn delay(&self) -> Duration {
        self.delay
    }

    /// Gives the cost back before the turn, as [`Reservation::cancel`](crate::Reservation::cancel)
    /// does.
    ///
    /// If it fails or is [cancelled](RedisLimiter#cancelling), the charge may stand.
    pub async fn cancel(self) -> Result<(), StoreError> {
        let RedisGrant { limiter, cost, charge } = self.grant;
        match charge.map(|charge| *charge) {
            Some(Charge::Redis(booking)) if !self.delay.is_zero() => {
                limiter.run(Verb::Cancel(cost, booking)).await?;
            }
            Some(Charge::FallbackTurn(turn)) => turn.cancel(),
            _ => {}
        }
        Ok(())
    }

    /// The grant, to settle once the work is done.
    pub fn into_grant(self) -> RedisGrant<'static> {
        self.grant
    }
}
