//! One waiting call, on one cell or several.
//!
//! Every queue is ordered by the same arrival ticket. So the oldest waiter is first in each queue
//! that it joins, which rules out deadlock, and each waiter in time becomes the oldest, which rules
//! out starvation. Each waiter sleeps on a timer of its own, so none depends on another being polled.

use std::task::{Poll, Waker};
use std::time::Duration;

use crate::algorithm::Request;
use crate::cell::{Locked, NEWCOMER, Place, Watchdog};
use crate::clock::Alarm;
use crate::denied::Denied;
use crate::handle::Handle;
use crate::stack::{Claim, Claims, Part, Stack, grant_at_once};
use crate::store::Need;
use crate::sync::next_ticket;
use crate::units::Nanos;

/// No timer fires when the wall clock is stepped, or counts the time that a machine has slept.
const BETWEEN_LOOKS_AT_CALENDAR: Nanos = Nanos(500_000_000);

/// How long a waiter may go unpolled once it is due. Each lapse doubles it, up to the most.
const FIRST_GRACE: Nanos = Nanos(10_000_000);
const MOST_GRACE: Nanos = Nanos(1_000_000_000);

/// What a waiting call asks for, beyond its claims.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) max_wait: Nanos,
    /// Each claim takes as much as fits, up to this.
    pub(crate) most: u64,
    /// Whether it is a throttle's transfer. That has nowhere else to go, so a full leaky bucket does
    /// not refuse it. And it holds back `most` from a window, which frees its allowance in lumps, so
    /// that transfers get those in turn.
    pub(crate) is_transfer: bool,
}

impl Terms {
    #[inline]
    pub(crate) fn within(max_wait: Duration) -> Terms {
        Terms { max_wait: max_wait.into(), most: 0, is_transfer: false }
    }
}

/// How every wait begins: the grants, if they can be had with no place in a queue. Only a full key
/// table is an error.
#[inline(always)]
pub(super) fn pass_at_once<C: Claims>(claims: &C, most: u64) -> Option<Result<C::Grants, Denied>> {
    let grants = match claims.claims() {
        _ if most == 0 => grant_at_once(claims),
        &[Claim { handle, cost: least @ 1.. }] => {
            handle.pass_some(least, most.max(least)).map(|booking| {
                let mut parts = claims.parts();
                Stack::new(claims.claims(), parts.as_mut()).parts[0].booking = booking;
                claims.grants(parts.as_mut())
            })
        }
        _ => None,
    };
    match grants {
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
    let taken = take_turns(&mut stack, NEWCOMER, most);
    taken.map(|taken| taken.then(|| claims.grants(parts.as_mut()))).transpose()
}

/// Whether it got them all. Only a full key table is an error.
fn take_turns(stack: &mut Stack<'_>, ticket: u64, most: u64) -> Result<bool, Denied> {
    let charged = stack.charge(|handle, least| {
        let request = Request { most: most.max(least), ..Request::exactly(least) };
        let taken = handle.locked(Need::RoomFor(least), |cell| cell.take_turn(ticket, request));
        let (booking, _place) = taken.map_err(|missing| missing.room.err())?.ok_or(None)?;
        Ok(booking)
    });
    match charged {
        Err((index, Some(full))) => Err(Denied::at_index(full, index)),
        charged => Ok(charged.is_ok()),
    }
}

/// Makes a [`Watchdog`] for a cell, if this sort of waiter needs one.
pub(super) type NewWatchdog = fn(Handle<'_>) -> Option<Box<dyn Watchdog>>;

pub(super) struct Waiter<'a> {
    stack: Stack<'a>,
    standings: Vec<Standing<'a>>,
    terms: Terms,
    ticket: u64,
    grace: Nanos,
    new_watchdog: NewWatchdog,
    alarm: Option<Alarm>,
}

/// Where a waiter stands with one cell. Times are by that cell's clock.
struct Standing<'a> {
    /// Of the first claim on the cell.
    index: usize,
    handle: Handle<'a>,
    cost: u64,
    deadline: Nanos,
    /// When it last asked, and the wait that it was told.
    asked_at: Nanos,
    wait: Nanos,
    has_place: bool,
    /// Whether it has been let into a leaky bucket's queue.
    has_room: bool,
}

/// Why a waiter cannot go on.
enum Stop {
    TableFull(Denied),
    /// It will not pass in time, or has no room to wait.
    Refused,
}

impl<'a> Waiter<'a> {
    pub(super) fn new(
        claims: &'a [Claim<'a>],
        parts: &'a mut [Part],
        terms: Terms,
        new_watchdog: NewWatchdog,
    ) -> Waiter<'a> {
        let stack = Stack::new(claims, parts);
        let standing = |(index, (claim, part)): (usize, (&Claim<'a>, &Part))| Standing {
            index,
            handle: claim.handle,
            cost: part.total,
            deadline: claim.handle.store.clock().read() + terms.max_wait,
            asked_at: Nanos::ZERO,
            wait: Nanos::ZERO,
            has_place: false,
            has_room: terms.is_transfer,
        };
        let standings = claims
            .iter()
            .zip(&*stack.parts)
            .enumerate()
            .filter(|(_, (_, part))| part.total > 0)
            .map(standing)
            .collect();
        Waiter {
            stack,
            standings,
            terms,
            ticket: next_ticket(),
            grace: FIRST_GRACE,
            new_watchdog,
            alarm: None,
        }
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
        loop {
            match self.advance(waker) {
                Ok(true) => return Poll::Ready(Ok(())),
                Ok(false) if self.alarm.is_some() => return Poll::Pending,
                Ok(false) => {}
                Err(Stop::TableFull(denied)) => return Poll::Ready(Err(denied)),
                Err(Stop::Refused) => {
                    self.leave_all();
                    // If the way has cleared since, there is no refusal to give, and it goes on.
                    self.stack.check()?;
                }
            }
        }
    }

    /// Takes its turns if they have all come, and says so. Otherwise it keeps its places and sets its
    /// alarm, unless something has come between and it must look again.
    fn advance(&mut self, waker: &Waker) -> Result<bool, Stop> {
        self.ask_for_turns()?;
        let longest = self
            .standings
            .iter()
            .filter(|standing| standing.wait > Nanos::ZERO)
            .max_by_key(|standing| standing.wait);
        let Some(&Standing { handle, asked_at, wait, .. }) = longest else {
            let taken = take_turns(&mut self.stack, self.ticket, self.terms.most)
                .map_err(Stop::TableFull)?;
            if taken {
                // Taking a turn gives up its place.
                self.standings.clear();
            }
            return Ok(taken);
        };
        self.keep_places(wait, handle.is_key(), waker)?;
        let has_calendar =
            self.standings.iter().any(|standing| standing.handle.follows_wall_clock());
        let sleep = if has_calendar { wait.min(BETWEEN_LOOKS_AT_CALENDAR) } else { wait };
        self.alarm = handle.store.clock().alarm(asked_at + sleep, waker);
        Ok(false)
    }

    fn ask_for_turns(&mut self) -> Result<(), Stop> {
        let mut lapsed = false;
        for standing in &mut self.standings {
            let (ticket, cost) = (self.ticket, standing.cost);
            let (now, turn, has_place) = standing
                .locked(|cell| (cell.now(), cell.turn(ticket, cost), cell.has_place(ticket)))?;
            lapsed |= std::mem::replace(&mut standing.has_place, has_place) && !has_place;
            (standing.asked_at, standing.wait) = (now, standing.in_time(now, turn)? - now);
        }
        if lapsed {
            self.grace = (self.grace + self.grace).min(MOST_GRACE);
        }
        Ok(())
    }

    /// `wait` is the longest of its waits.
    fn keep_places(&mut self, wait: Nanos, waits_for_key: bool, waker: &Waker) -> Result<(), Stop> {
        for standing in &mut self.standings {
            let (ticket, cost, handle) = (self.ticket, standing.cost, standing.handle);
            let (due, deferred) = (standing.asked_at + wait, standing.wait < wait);
            // A coarse clock's time comes a tick at once.
            let grace = self.grace + handle.store.clock().tick();
            let mut waker = Some(waker.clone());
            // One user over their own limit should not be refused for a queue that others share.
            let needs_room =
                !standing.has_room && standing.wait > Nanos::ZERO && !(deferred && waits_for_key);
            let _old_place = standing.locked(|cell| {
                // Others may have joined since it asked.
                standing.in_time(cell.now(), cell.turn(ticket, cost))?;
                if needs_room && !cell.has_room(cost) {
                    return Err(Stop::Refused);
                }
                let in_lumps = self.terms.is_transfer && cell.rule().kind.frees_in_lumps();
                let (least, cost) = (cost, if in_lumps { self.terms.most } else { cost });
                let place =
                    Place { ticket, least, cost, due, grace, deferred, waker: waker.take() };
                Ok(cell.join(place, || (self.new_watchdog)(handle)))
            })??;
            standing.has_place = true;
            standing.has_room |= needs_room;
        }
        Ok(())
    }

    fn leave_all(&mut self) {
        for standing in &mut self.standings {
            if std::mem::take(&mut standing.has_place) {
                let _place = standing.handle.locked(Need::Nothing, |cell| cell.leave(self.ticket));
            }
        }
    }
}

impl Standing<'_> {
    fn locked<T>(&self, with: impl FnOnce(&mut Locked<'_>) -> T) -> Result<T, Stop> {
        self.handle.locked(Need::RoomFor(self.cost), with).map_err(|missing| match missing.room {
            Ok(()) => Stop::Refused,
            Err(full) => Stop::TableFull(full.at_index(self.index)),
        })
    }

    /// The turn, if it has come or will come by the deadline.
    fn in_time(&self, now: Nanos, turn: Option<Nanos>) -> Result<Nanos, Stop> {
        turn.filter(|&turn| turn <= self.deadline.max(now)).ok_or(Stop::Refused)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.leave_all();
    }
}
