//! What a waiting call does at one held cell: ask for its turn, take it, or keep a place.

use super::locked::Locked;
use super::queue::Place;
use super::schedule::NEWCOMER;
use super::wakes::Watchdog;
use crate::algorithm::{Booking, Request};
use crate::units::Nanos;

impl Locked<'_> {
    /// When `cost` has its turn behind the waiters older than `ticket`. `None` is never.
    pub(crate) fn turn(&mut self, ticket: u64, cost: u64) -> Option<Nanos> {
        self.inspect(|ledger, schedule| {
            schedule.turn(ledger, schedule.earliest_for_waiter(), ticket, cost)
        })
    }

    pub(crate) fn has_place(&self, ticket: u64) -> bool {
        self.schedule.queue.ahead_of(ticket).1
    }

    pub(crate) fn has_room(&mut self, cost: u64) -> bool {
        self.inspect(|ledger, schedule| schedule.has_room(ledger, cost))
    }

    /// Books for a waiter whose turn has come, at the earliest instant that it could have had.
    ///
    /// This, `join` and `leave` hand back the waiter's old place, to be dropped after the lock.
    pub(crate) fn take_turn(
        &mut self,
        ticket: u64,
        request: Request,
    ) -> Option<(Booking, Option<Place>)> {
        let (now, from) = (self.now(), self.schedule.earliest_for_waiter());
        self.turn(ticket, request.least).filter(|&turn| turn <= now)?;
        let place = self.schedule.queue.remove(ticket);
        if place.is_some() {
            self.schedule.served(from);
        }
        let (cost, turn) = self.inspect(|ledger, schedule| {
            // It may take what its place held back for it, and whatever no one else waits for.
            let held =
                || schedule.spare(ledger, ticket).min(place.as_ref().map_or(0, |place| place.cost));
            let cost = request.cost(|| schedule.spare(ledger, NEWCOMER).max(held()));
            (cost, ledger.turn_after(from, 0, cost).unwrap_or(now))
        });
        Some((self.book(from, turn, cost), place))
    }

    /// Takes a place, or renews one. `watchdog` is asked for one if the queue has none.
    pub(crate) fn join(
        &mut self,
        place: Place,
        watchdog: impl FnOnce() -> Option<Box<dyn Watchdog>>,
    ) -> Option<Place> {
        if self.schedule.watchdog.is_none() {
            self.schedule.watchdog = watchdog();
        }
        let old = self.schedule.queue.remove(place.ticket);
        self.schedule.has_eased |= place.deferred && old.as_ref().is_some_and(|old| !old.deferred);
        self.schedule.join(place);
        old
    }

    pub(crate) fn leave(&mut self, ticket: u64) -> Option<Place> {
        self.schedule.queue.remove(ticket).inspect(|_| self.schedule.has_eased = true)
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn watchdog_fired(&mut self) {
        self.schedule.watchdog_fired();
    }
}
