//! Those who wait for one cell, in the order of their tickets.
//!
//! A waiter holds a place, not a reservation, so leaving costs nothing and gives nothing back. Only
//! the first one tries for a turn.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::task::Waker;

use crate::units::saturate;

/// Wakers to call once the lock is released: waking, or dropping a waker, can run any code.
#[derive(Default)]
pub(crate) struct Wakes(Vec<Waker>);

impl Drop for Wakes {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            self.0.drain(..).for_each(Waker::wake);
        }
    }
}

struct Place {
    cost: u64,
    waker: Waker,
}

#[derive(Default)]
pub(super) struct Queue {
    places: BTreeMap<u64, Place>,
    cost: u128,
}

impl Queue {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub(super) fn holds(&self, ticket: u64) -> bool {
        self.places.contains_key(&ticket)
    }

    /// Whether no one is ahead of `ticket`, be it in the queue or not.
    pub(super) fn is_first(&self, ticket: u64) -> bool {
        self.places.first_key_value().is_none_or(|(&first, _)| ticket <= first)
    }

    pub(super) fn first_cost(&self) -> Option<u64> {
        self.places.first_key_value().map(|(_, first)| first.cost)
    }

    pub(super) fn total_cost(&self) -> u64 {
        saturate(self.cost)
    }

    /// Takes a place, or keeps it with a new waker.
    pub(super) fn join(&mut self, ticket: u64, cost: u64, waker: &Waker, wakes: &mut Wakes) {
        match self.places.entry(ticket) {
            Entry::Vacant(vacant) => {
                vacant.insert(Place { cost, waker: waker.clone() });
                self.cost += u128::from(cost);
            }
            Entry::Occupied(place) if place.get().waker.will_wake(waker) => {}
            Entry::Occupied(place) => {
                wakes.0.push(std::mem::replace(&mut place.into_mut().waker, waker.clone()))
            }
        }
    }

    /// Gives up a place, and hands the front of the queue on if that was it. The caller drops the
    /// waker after the lock.
    pub(super) fn leave(&mut self, ticket: u64, wakes: &mut Wakes) -> Option<Waker> {
        let place = self.places.remove(&ticket)?;
        self.cost -= u128::from(place.cost);
        if self.is_first(ticket) {
            self.wake_first(wakes);
        }
        Some(place.waker)
    }

    pub(super) fn wake_first(&self, wakes: &mut Wakes) {
        wakes.0.extend(self.places.first_key_value().map(|(_, first)| first.waker.clone()));
    }

    pub(super) fn wake_all(&self, wakes: &mut Wakes) {
        wakes.0.extend(self.places.values().map(|place| place.waker.clone()));
    }
}
