//! One waiting call, on one cell or several.
//!
//! Every queue is ordered by the same arrival ticket. So the oldest waiter is first in each queue that
//! it joins, which rules out deadlock, and each waiter in time becomes the oldest, which rules out
//! starvation. A stack keeps its places until all of its turns have come. The one exception is a
//! shared cell's queue, which it stays out of while it waits for a key.

use std::task::{Poll, Waker};
use std::time::Duration;

use crate::algorithm::{Booking, Request};
use crate::cell::{Join, Standing, WaitRequest};
use crate::clock::{Alarm, Clock};
use crate::denied::Denied;
use crate::handle::Handle;
use crate::stack::{Claim, Claims, Part, Stack, grant_at_once};
use crate::store::Need;
use crate::sync::next_ticket;
use crate::units::Nanos;

/// What a waiting call asks for, beyond its claims.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) max_wait: Nanos,
    /// A lone claim takes as much as fits, up to this.
    pub(crate) most: u64,
    /// Whether a full leaky bucket refuses it.
    pub(crate) bounded: bool,
}

impl Terms {
    #[inline]
    pub(crate) fn within(max_wait: Duration) -> Terms {
        Terms { max_wait: max_wait.into(), most: 0, bounded: true }
    }
}

/// How every wait begins: the grants, if they can be had with no place in a queue.
/// Only a full key table is an error.
#[inline(always)]
pub(super) fn pass_at_once<C: Claims>(claims: &C, most: u64) -> Option<Result<C::Grants, Denied>> {
    match (most == 0).then(|| grant_at_once(claims)).flatten() {
        Some(grants) => Some(Ok(grants)),
        None => pass_under_lock(claims, most),
    }
}

#[cold]
fn pass_under_lock<C: Claims>(claims: &C, most: u64) -> Option<Result<C::Grants, Denied>> {
    let mut parts = claims.parts();
    let mut stack = Stack::new(claims.claims(), parts.as_mut());
    if stack.claims.len() > 1 {
        stack.check().ok()?;
    }
    match stack.charge(|handle, least| take_turn(handle, u64::MAX, least, most)) {
        Ok(()) => Some(Ok(claims.grants(parts.as_mut()))),
        Err((index, full)) => Some(Err(full?.at_index(index))),
    }
}

/// It fails with a refusal only if the key table is full.
fn take_turn(
    handle: Handle<'_>,
    ticket: u64,
    least: u64,
    most: u64,
) -> Result<Booking, Option<Denied>> {
    let request = Request { most: most.max(least), ..Request::exactly(least) };
    let taken = handle.locked(Need::RoomFor(least), |cell| cell.take_turn(ticket, request));
    taken.map_err(|missing| missing.room.err())?.ok_or(None)
}

/// A waiter's dealings with one claim's cell.
struct Place {
    deadline: Nanos,
    in_queue: bool,
}

pub(super) struct Waiter<'a> {
    stack: Stack<'a>,
    places: Vec<Place>,
    terms: Terms,
    ticket: u64,
    /// The turn that it is sleeping until.
    turn: Option<Due<'a>>,
    alarm: Option<Alarm>,
}

#[derive(Clone, Copy)]
struct Due<'a> {
    clock: &'a Clock,
    at: Nanos,
}

impl Due<'_> {
    fn wait(self) -> Nanos {
        self.at - self.clock.read()
    }
}

/// Where a waiter stands on all of its cells together.
enum Outlook<'a> {
    Ready,
    /// With the furthest of the turns that it is first for.
    Blocked(Option<Due<'a>>),
    Refused,
}

impl<'a> Waiter<'a> {
    pub(super) fn new(claims: &'a [Claim<'a>], parts: &'a mut [Part], terms: Terms) -> Waiter<'a> {
        let place = |claim: &Claim<'_>| Place {
            deadline: claim.handle.store.clock().read() + terms.max_wait,
            in_queue: false,
        };
        let (stack, places) = (Stack::new(claims, parts), claims.iter().map(place).collect());
        Waiter { stack, places, terms, ticket: next_ticket(), turn: None, alarm: None }
    }

    /// How long to sleep before the next poll, unless woken first. `None` is until woken.
    pub(super) fn sleep(&self) -> Option<Duration> {
        match self.alarm {
            Some(Alarm::After(sleep)) => Some(sleep),
            _ => None,
        }
    }

    pub(super) fn poll(&mut self, waker: &Waker) -> Poll<Result<(), Denied>> {
        self.alarm = None;
        let mut late = self.turn.take().map_or(Nanos::ZERO, |turn| turn.clock.read() - turn.at);
        loop {
            match self.survey(waker, std::mem::take(&mut late))? {
                Outlook::Ready if self.take_turns()? => return Poll::Ready(Ok(())),
                Outlook::Ready => {}
                Outlook::Refused => {
                    self.leave_all();
                    // If the way has cleared since, there is no refusal to give, and it goes on.
                    self.stack.check()?;
                }
                Outlook::Blocked(turn) => {
                    self.turn = turn;
                    self.alarm = turn
                        .or_else(|| self.deadline())
                        .map(|turn| turn.clock.alarm(turn.at, waker));
                    return Poll::Pending;
                }
            }
        }
    }

    fn deadline(&self) -> Option<Due<'a>> {
        let index =
            self.places.iter().position(|place| place.in_queue && place.deadline < Nanos::MAX)?;
        Some(Due {
            clock: self.stack.claims[index].handle.store.clock(),
            at: self.places[index].deadline,
        })
    }

    fn survey(&mut self, waker: &Waker, late: Nanos) -> Result<Outlook<'a>, Denied> {
        if self.places.iter().any(|place| place.in_queue) {
            return self.stand(Join::Always, waker, late);
        }
        match self.stand(Join::IfBlocked, waker, late)? {
            // It has joined only the queues that block it.
            Outlook::Blocked(_) if self.stack.claims.len() > 1 => {
                self.stand(Join::Always, waker, Nanos::ZERO)
            }
            outlook => Ok(outlook),
        }
    }

    fn stand(&mut self, join: Join, waker: &Waker, late: Nanos) -> Result<Outlook<'a>, Denied> {
        let (mut blocked, mut blocked_by_key, mut furthest) = (false, false, None::<Due<'a>>);
        for index in self.stack.keys_first() {
            let (handle, place) = (self.stack.claims[index].handle, &mut self.places[index]);
            let cost = self.stack.parts[index].total;
            if cost == 0 {
                continue;
            }
            let join = if blocked_by_key && !handle.is_key() { Join::No } else { join };
            if join == Join::No && std::mem::take(&mut place.in_queue) {
                let _waker = handle.locked(Need::Nothing, |cell| cell.leave(self.ticket));
            }
            let (ticket, deadline, bounded) = (self.ticket, place.deadline, self.terms.bounded);
            let request = WaitRequest { ticket, cost, deadline, bounded, join, waker, late };
            let (standing, joined) = handle
                .locked(Need::RoomFor(cost), |cell| cell.stand(&request))
                .or_else(|missing| missing.room.map(|()| (Standing::Refused, false)))
                .map_err(|full| full.at_index(index))?;
            place.in_queue |= joined;
            match standing {
                Standing::Refused => return Ok(Outlook::Refused),
                Standing::Ready => continue,
                Standing::Until(at) if joined => {
                    let turn = Due { clock: handle.store.clock(), at };
                    furthest = furthest.filter(|other| other.wait() > turn.wait()).or(Some(turn));
                }
                Standing::Until(_) | Standing::Behind => {}
            }
            blocked = true;
            blocked_by_key |= handle.is_key();
        }
        Ok(if blocked { Outlook::Blocked(furthest) } else { Outlook::Ready })
    }

    /// Whether it got them all. A table that has room for each new key, but not for all, is an error.
    fn take_turns(&mut self) -> Result<bool, Denied> {
        let (ticket, most) = (self.ticket, self.terms.most);
        match self.stack.charge(|handle, least| take_turn(handle, ticket, least, most)) {
            Err((index, Some(full))) => Err(full.at_index(index)),
            charged => Ok(charged.is_ok()),
        }
    }

    fn leave_all(&mut self) {
        for (claim, place) in self.stack.claims.iter().zip(&mut self.places) {
            if std::mem::take(&mut place.in_queue) {
                let _waker = claim.handle.locked(Need::Nothing, |cell| cell.leave(self.ticket));
            }
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.leave_all();
    }
}
