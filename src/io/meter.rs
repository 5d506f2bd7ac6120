//! Pays for a transfer in pieces that suit the policy.

use std::io;
use std::ops::RangeInclusive;
#[cfg(feature = "tokio")]
use std::task::{Context, Poll};
use std::time::Duration;

#[cfg(feature = "tokio")]
use super::place::Place;
use crate::units::Nanos;
use crate::wait::{self, Terms};
use crate::{Algorithm, Denied, Limiter, OwnedGrant, Policy};

/// A piece is worth waiting for once it holds this much of the rate,
const PIECE_TIME: Duration = Duration::from_millis(20);
/// and this many units.
const PIECE_UNITS: u64 = 256;

#[derive(Debug)]
pub(super) struct Meter {
    limiter: Limiter,
    #[cfg(feature = "tokio")]
    place: Place,
}

impl Meter {
    pub fn new(limiter: Limiter) -> Meter {
        Meter {
            limiter,
            #[cfg(feature = "tokio")]
            place: Place::default(),
        }
    }

    /// The most that one grant can cover.
    pub fn limit(&self) -> u64 {
        self.limiter.policy().limit()
    }

    /// Waits for a piece of `wanted`.
    pub fn take_blocking(&self, wanted: u64) -> Result<OwnedGrant, Denied> {
        loop {
            let policy = self.limiter.policy();
            match wait::block_for_some(self.limiter.handle(), piece(policy, wanted), TERMS) {
                // The piece was cut for a policy that has since been replaced.
                Err(_) if self.limiter.policy() != policy => {}
                taken => return taken.map(|grant| grant.into_owned()),
            }
        }
    }

    /// Waits for a piece of `wanted`. A wait that an earlier call began goes on, so the grant may
    /// be for more than is wanted now.
    #[cfg(feature = "tokio")]
    pub fn poll_take(
        &mut self,
        cx: &mut Context<'_>,
        wanted: u64,
    ) -> Poll<Result<OwnedGrant, Denied>> {
        self.place.poll(cx, || {
            let limiter = self.limiter.clone();
            async move {
                loop {
                    let policy = limiter.policy();
                    match wait::sleep_for_some(limiter.handle(), piece(policy, wanted), TERMS).await
                    {
                        Err(_) if limiter.policy() != policy => {}
                        taken => return taken.map(|grant| grant.into_owned()),
                    }
                }
            }
        })
    }
}

/// A transfer has nowhere else to go, so it joins a leaky bucket's queue even if that is full.
const TERMS: Terms = Terms { max_wait: Nanos::MAX, most: 0, bounded: false };

/// The sizes worth taking of `wanted`: large enough not to dribble, and small enough that no
/// allowance is lost while the piece accrues.
fn piece(policy: Policy, wanted: u64) -> RangeInclusive<u64> {
    let (rate, limit) = (policy.rate(), policy.limit());
    let accrued = u128::from(rate.count()) * PIECE_TIME.as_nanos() / rate.period().as_nanos();
    let worthwhile = u64::try_from(accrued).unwrap_or(u64::MAX).max(PIECE_UNITS);
    let (least, most) = match policy.algorithm() {
        // Nothing more will come, so the last of it is worth having.
        _ if rate.count() == 0 => (1, limit),
        // A bucket that had to fill to the brim would spill whenever the timer is late.
        Algorithm::TokenBucket => (worthwhile.min(limit.div_ceil(2)), limit),
        // An empty one grants its whole capacity, which would make the outflow lumpy.
        Algorithm::LeakyBucket => (worthwhile.min(limit), worthwhile.min(limit)),
        // It frees allowance steadily, and forfeits up to one piece at each boundary.
        Algorithm::WeightedWindow => (worthwhile.min((limit / 128).max(2)).min(limit), limit),
        // These free allowance in the lumps in which it was taken, and what is left over lapses.
        Algorithm::SlidingWindow | Algorithm::SlidingLog | Algorithm::FixedWindow => (1, limit),
    };
    least.max(1).min(wanted)..=most.max(1).min(wanted)
}

/// Runs `transfer` on as many of `wanted` bytes as `grant` covers, and gives back what it did not
/// move. `moved` reads that count from its result.
pub(super) fn spend<T>(
    grant: OwnedGrant,
    wanted: usize,
    transfer: impl FnOnce(usize) -> T,
    moved: impl FnOnce(&T) -> usize,
) -> T {
    let result = transfer(grant.cost().min(wanted as u64) as usize);
    let actual = moved(&result) as u64;
    if actual != grant.cost() {
        grant.settle(actual);
    }
    result
}

pub(super) fn quota_exceeded(denied: Denied) -> io::Error {
    io::Error::new(io::ErrorKind::QuotaExceeded, denied)
}
