//! What a call that passed gets back, and how its charge is corrected.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::algorithm::{Booking, Request, Turn};
use crate::denied::Denied;
use crate::handle::{Handle, OwnedHandle};
use crate::store::Generation;
use crate::units::Nanos;

/// A cost that was charged. Dropping it keeps the charge.
///
/// ```
/// use ratesluice::{Limiter, ManualClock};
///
/// let tokens = Limiter::builder("10k/min".parse()?).clock(&ManualClock::new()).build()?;
/// let estimate = tokens.try_acquire(4_000)?;
/// estimate.settle(2_500);
/// assert_eq!(tokens.available(), 7_500);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Grant<'a> {
    handle: Handle<'a>,
    booking: Booking,
}

impl<'a> Grant<'a> {
    #[inline]
    pub(crate) fn new(handle: Handle<'a>, booking: Booking) -> Grant<'a> {
        Grant { handle, booking }
    }

    #[inline]
    fn at(handle: Handle<'a>, turn: Turn) -> Grant<'a> {
        Grant::new(handle, turn.booking)
    }

    #[inline]
    pub(crate) fn try_acquire(handle: Handle<'a>, cost: u64) -> Result<Grant<'a>, Denied> {
        handle.decide(cost, Request::exactly, Grant::at)
    }

    #[inline]
    pub(crate) fn try_acquire_some(
        handle: Handle<'a>,
        cost: RangeInclusive<u64>,
    ) -> Result<Grant<'a>, Denied> {
        let Request { least, most, .. } = Request::some(cost)?;
        handle.decide(
            (least, most),
            |(least, most)| Request { most, ..Request::exactly(least) },
            Grant::at,
        )
    }

    /// What was charged.
    #[inline]
    pub fn cost(&self) -> u64 {
        self.booking.cost
    }

    /// Replaces the charge by the `actual` cost.
    ///
    /// More is charged now, into debt if need be. Less is a credit: a bucket gets it now, capped at
    /// full, and a window takes it off the original booking while that still counts. A window's
    /// credit takes the [cell](crate#words)'s lock.
    pub fn settle(self, actual: u64) {
        self.handle.settle(self.booking, actual);
    }

    /// Gives back all but `cost`, which is at most what was charged.
    pub(crate) fn reduced_to(self, cost: u64) -> Grant<'a> {
        self.handle.settle(self.booking, cost);
        Grant { booking: Booking { cost, ..self.booking }, ..self }
    }

    /// A grant that keeps its limiter alive instead of borrowing it.
    pub fn into_owned(self) -> OwnedGrant {
        OwnedGrant { handle: self.handle.to_owned(), booking: self.booking }
    }
}

/// A [`Grant`] that can be stored or sent to another task.
///
/// ```
/// let limiter = ratesluice::Limiter::new("100/min".parse()?);
/// let grant = limiter.try_acquire(10)?.into_owned();
/// std::thread::spawn(move || grant.settle(3)).join().unwrap();
/// assert_eq!(limiter.available(), 97);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct OwnedGrant {
    handle: OwnedHandle,
    booking: Booking,
}

impl OwnedGrant {
    /// What was charged.
    pub fn cost(&self) -> u64 {
        self.booking.cost
    }

    /// See [`Grant::settle`].
    pub fn settle(self, actual: u64) {
        self.handle.borrow().settle(self.booking, actual);
    }
}

/// A cost that was charged for a turn that may still be to come. Dropping it keeps the charge.
///
/// ```
/// use ratesluice::{Limiter, ManualClock};
/// use std::time::Duration;
///
/// let policy = "leaky-bucket 50/s capacity 20".parse()?;
/// let outlet = Limiter::builder(policy).clock(&ManualClock::new()).build()?;
/// outlet.try_acquire(1)?;
///
/// let next = outlet.reserve(1, Duration::from_secs(1))?;
/// assert_eq!(next.delay(), Duration::from_millis(20));
/// next.cancel();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "the turn comes only after `delay()`"]
pub struct Reservation<'a> {
    handle: Handle<'a>,
    turn: Turn,
    generation: Generation,
}

impl<'a> Reservation<'a> {
    #[inline]
    pub(crate) fn reserve(
        handle: Handle<'a>,
        cost: u64,
        max_wait: Nanos,
    ) -> Result<Reservation<'a>, Denied> {
        let generation = handle.store.generation();
        let request = |(cost, max_wait)| Request { max_wait, ..Request::exactly(cost) };
        handle.decide((cost, max_wait), request, move |handle, turn| Reservation {
            handle,
            turn,
            generation,
        })
    }

    /// What was charged.
    pub fn cost(&self) -> u64 {
        self.turn.booking.cost
    }

    /// The time from the call that made it to its turn.
    #[inline]
    pub fn delay(&self) -> Duration {
        self.turn.delay.into()
    }

    /// Gives the cost back, if the turn is still to come. It takes the [cell](crate#words)'s lock.
    ///
    /// A bucket takes it back only if nothing was booked behind it, so cancelling in reverse order
    /// returns all; and not after a `reset` or a change of policy. A window always takes the cost
    /// back, but not the turn: no new turn comes before this one would have.
    pub fn cancel(self) {
        if self.turn.delay > Nanos::ZERO {
            self.handle.cancel(self.turn.booking, self.turn.at, self.generation);
        }
    }

    /// The grant, to settle once the work is done.
    pub fn into_grant(self) -> Grant<'a> {
        Grant::new(self.handle, self.turn.booking)
    }

    /// A reservation that keeps its limiter alive instead of borrowing it.
    pub fn into_owned(self) -> OwnedReservation {
        OwnedReservation {
            handle: self.handle.to_owned(),
            turn: self.turn,
            generation: self.generation,
        }
    }
}

/// A [`Reservation`] that can be stored or sent to another task.
#[must_use = "the turn comes only after `delay()`"]
pub struct OwnedReservation {
    handle: OwnedHandle,
    turn: Turn,
    generation: Generation,
}

impl OwnedReservation {
    /// What was charged.
    pub fn cost(&self) -> u64 {
        self.turn.booking.cost
    }

    /// The time from the call that made it to its turn.
    pub fn delay(&self) -> Duration {
        self.turn.delay.into()
    }

    /// See [`Reservation::cancel`].
    pub fn cancel(self) {
        let OwnedReservation { handle, turn, generation } = self;
        Reservation { handle: handle.borrow(), turn, generation }.cancel();
    }

    /// The grant, to settle once the work is done.
    pub fn into_grant(self) -> OwnedGrant {
        OwnedGrant { handle: self.handle, booking: self.turn.booking }
    }
}

/// Shows what the getters return, and nothing of the store.
macro_rules! debug_by_getters {
    ($($name:ident $(<$lifetime:lifetime>)? { $($getter:ident),+ })+) => {$(
        impl fmt::Debug for $name $(<$lifetime>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))$(.field(stringify!($getter), &self.$getter()))+.finish()
            }
        }
    )+};
}
pub(crate) use debug_by_getters;

debug_by_getters! {
    Grant<'_> { cost }
    OwnedGrant { cost }
    Reservation<'_> { cost, delay }
    OwnedReservation { cost, delay }
}
