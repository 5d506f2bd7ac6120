//! Pays for a transfer in pieces that suit the policies.

use std::ops::RangeInclusive;
use std::time::Duration;
use std::{fmt, io};

use crate::units::Nanos;
use crate::wait::{self, Terms};
use crate::{Algorithm, Denied, Grant, Limits, OwnedGrant, Policy};

/// A piece is worth waiting for once it holds this much of the rate,
const PIECE_TIME: Duration = Duration::from_millis(20);
/// and this many units.
const PIECE_UNITS: u64 = 256;

pub(super) struct Pacer {
    limits: Limits,
    /// What has been paid for and not yet moved. It is given back if the pacer is dropped.
    paid: Vec<Piece>,
    #[cfg(feature = "tokio")]
    wait: asynchronous::PendingPiece,
}

/// Units that each limit has granted.
struct Piece {
    units: u64,
    grants: Vec<OwnedGrant>,
}

impl Pacer {
    pub fn new(limits: Limits) -> Pacer {
        Pacer {
            limits,
            paid: Vec::new(),
            #[cfg(feature = "tokio")]
            wait: Default::default(),
        }
    }

    /// The most that one piece can cover.
    pub fn limit(&self) -> u64 {
        self.limits.policies().map(|policy| policy.limit()).min().unwrap_or(u64::MAX)
    }

    /// Waits until at least `wanted.start()` is paid for, and returns how much of `wanted` is.
    #[inline]
    pub fn pay_blocking(&mut self, wanted: RangeInclusive<u64>) -> Result<u64, Denied> {
        while let Some(rest) = self.unpaid(&wanted) {
            let order = Order::new(&self.limits, rest);
            let granted = wait::block(self.limits.claims(order.least), order.terms);
            self.paid.extend(order.outcome(&self.limits, granted)?);
        }
        Ok(self.paid().min(*wanted.end()))
    }

    /// Keeps the charge for what was `moved`, and gives the rest back.
    pub fn settle(&mut self, mut moved: u64) {
        for Piece { units, grants } in self.paid.drain(..) {
            grants.into_iter().for_each(|grant| grant.settle(units.min(moved)));
            moved = moved.saturating_sub(units);
        }
    }

    fn paid(&self) -> u64 {
        self.paid.iter().map(|piece| piece.units).sum()
    }

    fn unpaid(&self, wanted: &RangeInclusive<u64>) -> Option<RangeInclusive<u64>> {
        let paid = self.paid();
        (paid < *wanted.start()).then(|| wanted.start() - paid..=wanted.end() - paid)
    }
}

impl Drop for Pacer {
    fn drop(&mut self) {
        self.settle(0);
    }
}

impl fmt::Debug for Pacer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.limits.fmt(f)
    }
}

/// A piece, cut to suit the policies that are in force.
struct Order {
    policies: Vec<Policy>,
    least: u64,
    terms: Terms,
}

impl Order {
    fn new(limits: &Limits, wanted: RangeInclusive<u64>) -> Order {
        let policies = Vec::from_iter(limits.policies());
        let (mut least, mut most) = wanted.into_inner();
        let mut largest_wait = u64::MAX;
        for sizes in policies.iter().map(PieceSizes::of) {
            least = least.max(sizes.worthwhile);
            largest_wait = largest_wait.min(sizes.largest_wait.max(1));
            most = most.min(sizes.most.max(1));
        }
        let terms = Terms { max_wait: Nanos::MAX, most, is_transfer: true };
        Order { policies, least: least.min(largest_wait).min(most), terms }
    }

    /// `None` if it was refused because a policy has been replaced since it was cut.
    fn outcome(
        self,
        limits: &Limits,
        granted: Result<Vec<Grant<'_>>, Denied>,
    ) -> Result<Option<Piece>, Denied> {
        match granted {
            Ok(grants) => {
                let units = grants.iter().map(Grant::cost).min().unwrap_or(self.terms.most);
                let grants = grants.into_iter().map(|grant| grant.reduced_to(units).into_owned());
                Ok(Some(Piece { units, grants: grants.collect() }))
            }
            Err(denied) if limits.policies().eq(self.policies) => Err(denied),
            Err(_) => Ok(None),
        }
    }
}

/// The sizes that suit one policy.
struct PieceSizes {
    /// Large enough not to dribble.
    worthwhile: u64,
    /// Small enough that no allowance is lost while it accrues.
    largest_wait: u64,
    most: u64,
}

impl PieceSizes {
    fn of(policy: &Policy) -> PieceSizes {
        let (rate, limit) = (policy.rate(), policy.limit());
        let accrued = u128::from(rate.count()) * PIECE_TIME.as_nanos() / rate.period().as_nanos();
        let ample = u64::try_from(accrued).unwrap_or(u64::MAX).max(PIECE_UNITS);
        let (worthwhile, largest_wait, most) = match policy.algorithm() {
            // Nothing more will come, so the last of it is worth having.
            _ if rate.count() == 0 => (1, 1, limit),
            // A bucket that had to fill to the brim would spill whenever the timer is late.
            Algorithm::TokenBucket => (ample, limit.div_ceil(2), limit),
            // An empty one grants its whole capacity, which would make the outflow lumpy.
            Algorithm::LeakyBucket => (ample, limit, ample.min(limit)),
            // It frees allowance steadily, and forfeits up to one piece at each boundary.
            Algorithm::WeightedWindow => (ample, (limit / 128).max(2), limit),
            // These free allowance in the lumps in which it was taken, and what is left over lapses.
            Algorithm::SlidingWindow | Algorithm::SlidingLog | Algorithm::FixedWindow => {
                (1, limit, limit)
            }
        };
        PieceSizes { worthwhile, largest_wait, most }
    }
}

pub(super) fn quota_exceeded(denied: Denied) -> io::Error {
    io::Error::new(io::ErrorKind::QuotaExceeded, denied)
}

#[cfg(feature = "tokio")]
mod asynchronous {
    use std::pin::Pin;
    use std::sync::{Mutex, PoisonError};
    use std::task::{Context, Poll, ready};

    use super::{Denied, Order, Pacer, Piece, RangeInclusive, wait};

    type PieceFuture = Pin<Box<dyn Future<Output = Result<Option<Piece>, Denied>> + Send>>;

    /// The wait in progress. The mutex is never locked: it only lets a throttle be `Sync`.
    pub(super) type PendingPiece = Mutex<Option<PieceFuture>>;

    impl Pacer {
        /// As [`pay_blocking`](Pacer::pay_blocking). A wait that an earlier call began goes on.
        pub fn poll_pay(
            &mut self,
            cx: &mut Context<'_>,
            wanted: RangeInclusive<u64>,
        ) -> Poll<Result<u64, Denied>> {
            while let Some(rest) = self.unpaid(&wanted) {
                let pending = self.wait.get_mut().unwrap_or_else(PoisonError::into_inner);
                let wait = pending.get_or_insert_with(|| {
                    let (order, limits) = (Order::new(&self.limits, rest), self.limits.clone());
                    Box::pin(async move {
                        let granted = wait::sleep(
                            || (limits.claims(order.least), order.terms),
                            |grants| grants,
                        )
                        .await;
                        order.outcome(&limits, granted)
                    })
                });
                let piece = ready!(wait.as_mut().poll(cx));
                *pending = None;
                self.paid.extend(piece?);
            }
            Poll::Ready(Ok(self.paid().min(*wanted.end())))
        }
    }
}
