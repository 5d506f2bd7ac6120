//! A stack's usual case: no lock, no refusal, and one reading of the clock for all.

use super::sealed::Booked;
use super::{Claim, Claims, Stack, grants};
use crate::algorithm::step::{Booking, Peek, Take};
use crate::algorithm::{Miss, Receipt, Step};
use crate::denied::Denied;
use crate::store::{Missed, Stored, Target, Then, retry};
use crate::units::Nanos;

/// The grants, or `None` with nothing charged; then the full check has the answer.
#[inline(always)]
pub(crate) fn take_at_once<C: Claims>(claims: &C) -> Option<C::Grants> {
    match *claims.claims() {
        [a, b] if a.target.id() != b.target.id() => {
            let bookings = if b.target.is_key() {
                take_pair(b, a).map(|[b, a]| [a, b])
            } else {
                take_pair(a, b)
            }?;
            Some(claims.grants(|index| Booked(bookings[index])))
        }
        _ => take_any(claims),
    }
}

/// Nearly every stack is a pair. With no loop, it stays in registers, and takes a third less time.
#[inline(always)]
fn take_pair(first: Claim<'_>, second: Claim<'_>) -> Option<[Booking; 2]> {
    let (era, now) = (first.target.era(), first.target.clock().read());
    let second_now = time_of(second.target, first.target, now);
    // The first is checked by charging it.
    passes(second.target, second.cost, second_now)?;
    let first_booking = take(first.target, first.cost, now)?;
    let Some(second_booking) = take(second.target, second.cost, second_now) else {
        first.target.undo(first_booking, era);
        return None;
    };
    Some([first_booking, second_booking])
}

#[inline(never)]
fn take_any<C: Claims>(claims: &C) -> Option<C::Grants> {
    let mut parts = claims.parts();
    let mut stack = Stack::new(claims.claims(), parts.as_mut());
    if let Some(first) = stack.claims.first() {
        let now = first.target.clock().read();
        let time = |target| time_of(target, first.target, now);
        for (claim, part) in stack.claims.iter().zip(&*stack.parts) {
            passes(claim.target, part.total, time(claim.target))?;
        }
        stack.charge(|target, total| take(target, total, time(target)).ok_or(())).ok()?;
    }
    Some(grants(claims, parts.as_mut()))
}

/// The time on the target's clock, given that it is `now` on the other's.
#[inline(always)]
fn time_of(target: Target<'_>, other: Target<'_>, now: Nanos) -> Nanos {
    if target.clock().agrees_with(other.clock()) { now } else { target.clock().read() }
}

#[inline(always)]
fn passes(target: Target<'_>, cost: u64, now: Nanos) -> Option<()> {
    target.run_then(Peek(cost), move |_| now, LockFree(drop))
}

#[inline(always)]
fn take(target: Target<'_>, cost: u64, now: Nanos) -> Option<Booking> {
    let receipt: Receipt =
        target.run_then(Take(cost), move |_| now, LockFree(|booking: Booking| booking.receipt))?;
    Some(Booking { cost, receipt })
}

/// Keeps a word of what a step gives, if it passes with no lock.
struct LockFree<F>(F);

impl<'a, T, U, F, S> Then<'a, S> for LockFree<F>
where
    S: Step<Out = Result<T, Denied>>,
    F: FnOnce(T) -> U,
{
    type Out = Option<U>;

    #[inline(always)]
    fn done(self, _: Target<'a>, out: S::Out) -> Option<U> {
        out.ok().map(self.0)
    }

    #[inline(always)]
    fn missed(self, cell: impl Stored<'a>, step: S, missed: Missed) -> Option<U> {
        // A lost CAS is no reason to undo the other claims.
        if missed.miss == Miss::Raced { retry(cell, step, missed, self) } else { None }
    }
}
