//! What each algorithm supplies, and the decision that all of them share.

use super::request::{Booking, Owed, Receipt, Request, Retry, Turn};
use crate::denied::Denied;
use crate::units::Nanos;

/// The most that a window or a log counts, debt included.
pub(super) const WINDOW_MAX: u64 = u32::MAX as u64;

/// One algorithm's account of what has been used.
///
/// A race may tear what the `&self` methods say, and they must not panic if it does. What they said
/// holds once [`confirm`](Ledger::confirm), or a method that writes, has succeeded.
pub(crate) trait Ledger {
    /// The largest cost that can ever pass.
    fn limit(&self) -> u64;

    /// Whether a `cost` from 1 to the limit has its turn at `now`.
    fn fits(&self, now: Nanos, cost: u64) -> Result<(), Denied>;

    /// Whether `cost` more may queue for a later turn.
    fn has_room(&self, _now: Nanos, _cost: u64) -> bool {
        true
    }

    /// The largest cost that fits.
    fn available(&self, now: Nanos) -> u64;

    /// What counts at `now`, rounded up. Debt takes it past the limit.
    fn used(&self, now: Nanos) -> u64;

    /// The first turn, from `from` on, of a `cost` from 1 to the limit, if `ahead` more is booked
    /// before it as early as can be. `None` is never.
    ///
    /// It takes `ahead` for divisible, so a window's real turn may be later, but never earlier.
    fn turn_after(&self, from: Nanos, ahead: u64, cost: u64) -> Option<Nanos>;

    /// When nothing will be owed. `None` is never.
    fn clear_at(&self) -> Option<Nanos>;

    /// Adds all that counts at `now` to `list`, oldest first.
    fn list_owed(&self, now: Nanos, list: &mut Vec<Owed>);

    /// Succeeds if the state is still as it was read.
    fn confirm(&self) -> Result<(), Retry>;

    /// Books `cost` for its turn, which `fits` at `now` said is `wait` away.
    fn book(&mut self, now: Nanos, wait: Nanos, cost: u64) -> Result<Receipt, Retry>;

    /// Charges `amount`, whether it fits or not.
    fn charge(&mut self, now: Nanos, amount: u64) -> Result<(), Retry>;

    /// Takes `amount` off a booking.
    fn credit(&mut self, receipt: Receipt, amount: u64) -> Result<(), Retry>;

    /// Undoes a booking, where that is safe.
    fn cancel(&mut self, booking: Booking) -> Result<(), Retry> {
        self.credit(booking.receipt, booking.cost)
    }

    /// Undoes as much of a booking as is safe, if no turn is after `now`.
    fn undo(&mut self, _now: Nanos, booking: Booking) -> Result<(), Retry> {
        self.cancel(booking)
    }

    /// Forgets all bookings. Only under the lock.
    fn reset(&mut self, now: Nanos) -> Result<(), Retry>;

    /// [`fits`](Ledger::fits), for any cost.
    #[inline(always)]
    fn check(&self, now: Nanos, cost: u64) -> Result<(), Denied> {
        // One comparison serves for both ends of the range.
        if cost.wrapping_sub(1) < self.limit() {
            self.fits(now, cost)
        } else if cost == 0 {
            Ok(())
        } else {
            Err(Denied::too_costly())
        }
    }
}

/// For a window that gets back each unit one period after it was booked: how many whole periods
/// `total` takes, and the rest, which is from 1 to the limit.
pub(super) fn periods_and_rest(total: u64, limit: u64) -> (u64, u64) {
    let periods = (total - 1) / limit;
    (periods, total - periods * limit)
}

/// Answers a request, and books it if it passes.
#[inline(always)]
pub(super) fn decide(
    ledger: &mut impl Ledger,
    now: Nanos,
    request: Request,
) -> Result<Result<Turn, Denied>, Retry> {
    if let Err(denied) = ledger.check(now, request.least) {
        let Some(delay) = request.waits_out(denied) else {
            return ledger.confirm().map(|()| Err(denied));
        };
        let booking =
            Booking { cost: request.least, receipt: ledger.book(now, delay, request.least)? };
        return Ok(Ok(Turn { booking, at: now + delay, delay }));
    }
    let booking = match request.cost(|| ledger.available(now)) {
        0 => ledger.confirm().map(|()| Booking::default())?,
        cost => Booking { cost, receipt: ledger.book(now, Nanos::ZERO, cost)? },
    };
    Ok(Ok(Turn { booking, at: now, delay: Nanos::ZERO }))
}
