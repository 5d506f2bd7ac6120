//! What a call that passed gets back, and how its charge is corrected.

use std::fmt;
use std::time::Duration;

use crate::algorithm::step::{Booking, Books, Reserve, Reserved};
use crate::clock::Clock;
use crate::denied::Denied;
use crate::store::{Era, OwnedTarget, Target, Then};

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
    target: Target<'a>,
    booking: Booking,
}

impl<'a> Grant<'a> {
    #[inline(always)]
    pub(crate) fn new(target: Target<'a>, booking: Booking) -> Grant<'a> {
        Grant { target, booking }
    }

    #[inline(always)]
    pub(crate) fn take(target: Target<'a>, step: impl Books) -> Result<Grant<'a>, Denied> {
        target.run_then(step, Clock::read, AsGrant)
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
    /// credit takes the cell's lock.
    pub fn settle(self, actual: u64) {
        self.target.settle(self.booking, actual);
    }

    /// A grant that keeps its limiter alive instead of borrowing it.
    pub fn into_owned(self) -> OwnedGrant {
        OwnedGrant { target: self.target.to_owned(), booking: self.booking }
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
    target: OwnedTarget,
    booking: Booking,
}

impl OwnedGrant {
    /// What was charged.
    pub fn cost(&self) -> u64 {
        self.booking.cost
    }

    /// See [`Grant::settle`].
    pub fn settle(self, actual: u64) {
        self.target.borrow().settle(self.booking, actual);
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
    target: Target<'a>,
    reserved: Reserved,
    era: Era,
}

impl<'a> Reservation<'a> {
    #[inline]
    pub(crate) fn make(
        target: Target<'a>,
        cost: u64,
        max_wait: Duration,
    ) -> Result<Reservation<'a>, Denied> {
        let era = target.era();
        let step = Reserve { cost, max_wait: max_wait.into() };
        target.run_then(step, Clock::read, AsReservation(era))
    }

    /// What was charged.
    pub fn cost(&self) -> u64 {
        self.reserved.booking.cost
    }

    /// The time from the call that made it to its turn.
    #[inline]
    pub fn delay(&self) -> Duration {
        self.reserved.delay.into()
    }

    /// Gives the cost back, if the turn is still to come. It takes the cell's lock.
    ///
    /// A bucket takes it back only if nothing was booked behind it, so cancelling in reverse order
    /// returns all; and not after a `reset` or a change of policy. A window always takes the cost
    /// back, but not the turn: no new turn comes before this one would have.
    pub fn cancel(self) {
        self.target.cancel(self.reserved, self.era);
    }

    /// The grant, to settle once the work is done.
    pub fn into_grant(self) -> Grant<'a> {
        Grant::new(self.target, self.reserved.booking)
    }

    /// A reservation that keeps its limiter alive instead of borrowing it.
    pub fn into_owned(self) -> OwnedReservation {
        OwnedReservation { target: self.target.to_owned(), reserved: self.reserved, era: self.era }
    }
}

/// A [`Reservation`] that can be stored or sent to another task.
#[must_use = "the turn comes only after `delay()`"]
pub struct OwnedReservation {
    target: OwnedTarget,
    reserved: Reserved,
    era: Era,
}

impl OwnedReservation {
    /// What was charged.
    pub fn cost(&self) -> u64 {
        self.reserved.booking.cost
    }

    /// The time from the call that made it to its turn.
    pub fn delay(&self) -> Duration {
        self.reserved.delay.into()
    }

    /// See [`Reservation::cancel`].
    pub fn cancel(self) {
        self.target.borrow().cancel(self.reserved, self.era);
    }

    /// The grant, to settle once the work is done.
    pub fn into_grant(self) -> OwnedGrant {
        OwnedGrant { target: self.target, booking: self.reserved.booking }
    }
}

struct AsGrant;

impl<'a, S: Books> Then<'a, S> for AsGrant {
    type Out = Result<Grant<'a>, Denied>;

    #[inline(always)]
    fn done(self, target: Target<'a>, taken: S::Out) -> Self::Out {
        Ok(Grant { target, booking: taken? })
    }
}

struct AsReservation(Era);

impl<'a> Then<'a, Reserve> for AsReservation {
    type Out = Result<Reservation<'a>, Denied>;

    #[inline(always)]
    fn done(self, target: Target<'a>, made: Result<Reserved, Denied>) -> Self::Out {
        Ok(Reservation { target, reserved: made?, era: self.0 })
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

debug_by_getters! {
    Grant<'_> { cost }
    OwnedGrant { cost }
    Reservation<'_> { cost, delay }
    OwnedReservation { cost, delay }
}
