//! One waiting call, on one cell or several.
//!
//! Every line is ordered by the same arrival ticket. So the oldest waiter is first in each line that
//! it joins, which rules out deadlock, and each waiter in time becomes the oldest, which rules out
//! starvation. A stack keeps its places until all of its turns have come. The one exception is a
//! shared cell's line, which it stays out of while it waits for a key.

use std::task::{Poll, Waker};
use std::time::Duration;

use super::Terms;
use crate::algorithm::step::TakeSome;
use crate::clock::{Alarm, Clock};
use crate::denied::Denied;
use crate::stack::Stack;
use crate::store::{Join, Request, Standing};
use crate::sync::next_ticket;
use crate::units::Nanos;

pub(super) struct Waiter<'a> {
    stack: Stack<'a>,
    terms: Terms,
    ticket: u64,
    /// The turn that it is sleeping until.
    turn: Option<Turn<'a>>,
    alarm: Option<Alarm>,
}

#[derive(Clone, Copy)]
struct Turn<'a> {
    clock: &'a Clock,
    at: Nanos,
}

impl Turn<'_> {
    fn wait(self) -> Nanos {
        self.at - self.clock.read()
    }
}

/// Where a waiter stands on all of its cells together.
enum Outlook<'a> {
    Ready,
    /// With the furthest of the turns that it is first for.
    Blocked(Option<Turn<'a>>),
    Refused,
}

impl<'a> Waiter<'a> {
    pub(super) fn new(stack: Stack<'a>, terms: Terms) -> Waiter<'a> {
        let max_wait = Nanos::from(terms.max_wait);
        for (claim, part) in stack.claims.iter().zip(&mut *stack.parts) {
            part.deadline = if max_wait == Nanos::MAX {
                max_wait
            } else {
                claim.target.clock().read() + max_wait
            };
        }
        Waiter { stack, terms, ticket: next_ticket(), turn: None, alarm: None }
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

    fn deadline(&self) -> Option<Turn<'a>> {
        let index =
            self.stack.parts.iter().position(|part| part.in_line && part.deadline < Nanos::MAX)?;
        Some(Turn {
            clock: self.stack.claims[index].target.clock(),
            at: self.stack.parts[index].deadline,
        })
    }

    fn survey(&mut self, waker: &Waker, late: Nanos) -> Result<Outlook<'a>, Denied> {
        if self.stack.parts.iter().any(|part| part.in_line) {
            return self.stand(Join::Always, waker, late);
        }
        match self.stand(Join::IfBlocked, waker, late)? {
            // It has joined only the lines that block it.
            Outlook::Blocked(_) if self.stack.claims.len() > 1 => {
                self.stand(Join::Always, waker, Nanos::ZERO)
            }
            outlook => Ok(outlook),
        }
    }

    fn stand(&mut self, join: Join, waker: &Waker, late: Nanos) -> Result<Outlook<'a>, Denied> {
        let (mut blocked, mut blocked_by_key, mut furthest) = (false, false, None::<Turn<'a>>);
        for index in self.stack.keys_first() {
            let (target, part) = (self.stack.claims[index].target, &mut self.stack.parts[index]);
            if part.total == 0 {
                continue;
            }
            let join = if blocked_by_key && !target.is_key() { Join::No } else { join };
            if join == Join::No && std::mem::take(&mut part.in_line) {
                target.leave(self.ticket);
            }
            let (ticket, cost, deadline, bounded) =
                (self.ticket, part.total, part.deadline, self.terms.bounded);
            let (standing, joined) = target
                .stand(&Request { ticket, cost, deadline, bounded, join, waker, late })
                .map_err(|full| full.at_index(index))?;
            part.in_line |= joined;
            match standing {
                Standing::Refused => return Ok(Outlook::Refused),
                Standing::Ready => continue,
                Standing::Until(at) if joined => {
                    let turn = Turn { clock: target.clock(), at };
                    furthest = furthest.filter(|other| other.wait() > turn.wait()).or(Some(turn));
                }
                Standing::Until(_) | Standing::Behind => {}
            }
            blocked = true;
            blocked_by_key |= target.is_key();
        }
        Ok(if blocked { Outlook::Blocked(furthest) } else { Outlook::Ready })
    }

    /// Whether it got them all. A table that has room for each new key, but not for all, is an error.
    fn take_turns(&mut self) -> Result<bool, Denied> {
        let (ticket, most) = (self.ticket, self.terms.most);
        match self.stack.charge(|target, least| target.take_turn(ticket, TakeSome { least, most }))
        {
            Err((index, Some(full))) => Err(full.at_index(index)),
            charged => Ok(charged.is_ok()),
        }
    }

    fn leave_all(&mut self) {
        for (claim, part) in self.stack.claims.iter().zip(&mut *self.stack.parts) {
            if std::mem::take(&mut part.in_line) {
                claim.target.leave(self.ticket);
            }
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.leave_all();
    }
}
