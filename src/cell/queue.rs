//! Those who wait for one cell, in the order of their tickets.
//!
//! A waiter must know how much is ahead of it, though any of those may leave at any time. So the
//! queue is a balanced tree (a treap) in which each node sums up the waiters below it, and every
//! operation takes O(log n).

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::task::Waker;

use crate::units::{Nanos, scatter};

/// One waiter's place. It is not a charge, so leaving costs nothing and gives nothing back.
pub(crate) struct Place {
    /// A waiter has the same ticket in every queue that it joins. The lowest is the oldest.
    pub(crate) ticket: u64,
    /// Its turn comes when this much fits.
    pub(crate) least: u64,
    /// What it holds back from later calls.
    pub(crate) cost: u64,
    /// When its own timer fires, or when it was woken if that came first.
    pub(crate) due: Nanos,
    /// How long after that it lapses, unless it is polled.
    pub(crate) grace: Nanos,
    /// Whether it is a stack that waits longer for another limit. It then holds nothing back here,
    /// so long as its cost will fit when it is due.
    pub(crate) deferred: bool,
    /// `None` once it has been woken.
    pub(crate) waker: Option<Waker>,
}

/// What some places add up to.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    /// Of those that are not deferred.
    pub(super) cost: u64,
    /// Of those that are not deferred, and have not been woken.
    pub(super) last_due: Nanos,
    /// Of those that have not been woken.
    pub(super) first_due: Nanos,
    pub(super) first_lapse: Nanos,
}

impl Summary {
    const NONE: Summary =
        Summary { cost: 0, last_due: Nanos::ZERO, first_due: Nanos::MAX, first_lapse: Nanos::MAX };

    fn of(place: &Place) -> Summary {
        let asleep = place.waker.is_some();
        Summary {
            cost: if place.deferred { 0 } else { place.cost },
            last_due: if asleep && !place.deferred { place.due } else { Nanos::ZERO },
            first_due: if asleep { place.due } else { Nanos::MAX },
            first_lapse: place.due + place.grace,
        }
    }

    fn and(self, other: Summary) -> Summary {
        Summary {
            cost: self.cost.saturating_add(other.cost),
            last_due: self.last_due.max(other.last_due),
            first_due: self.first_due.min(other.first_due),
            first_lapse: self.first_lapse.min(other.first_lapse),
        }
    }
}

#[derive(Default)]
pub(super) struct Queue {
    places: Tree,
    /// The costs of the deferred places, by when they are due and then by ticket.
    deferred: BTreeMap<(Nanos, u64), u64>,
    deferred_cost: u128,
}

impl Queue {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.places.0.is_none()
    }

    pub(super) fn summary(&self) -> Summary {
        self.places.summary()
    }

    /// Each deferred place's time, ticket and cost, the soonest first.
    pub(super) fn deferred(&self) -> impl Iterator<Item = (Nanos, u64, u64)> {
        self.deferred.iter().map(|(&(due, ticket), &cost)| (due, ticket, cost))
    }

    pub(super) fn deferred_cost(&self) -> u128 {
        self.deferred_cost
    }

    /// What the older places hold back from `ticket`, and whether it has a place itself.
    pub(super) fn ahead_of(&self, ticket: u64) -> (u64, bool) {
        let (mut tree, mut ahead) = (&self.places, Summary::NONE);
        while let Some(branch) = &tree.0 {
            match ticket.cmp(&branch.place.ticket) {
                Ordering::Less => tree = &branch.older,
                Ordering::Equal => return (ahead.and(branch.older.summary()).cost, true),
                Ordering::Greater => {
                    ahead = ahead.and(branch.older.summary()).and(Summary::of(&branch.place));
                    tree = &branch.newer;
                }
            }
        }
        (ahead.cost, false)
    }

    /// The oldest place that passes `test`, which a summary must pass if any of its places does.
    pub(super) fn oldest(&self, test: impl Fn(Summary) -> bool) -> Option<&Place> {
        let mut tree = &self.places;
        loop {
            let branch = tree.0.as_ref().filter(|branch| test(branch.summary))?;
            if test(branch.older.summary()) {
                tree = &branch.older;
            } else if test(Summary::of(&branch.place)) {
                return Some(&branch.place);
            } else {
                tree = &branch.newer;
            }
        }
    }

    /// Its ticket must have no place yet.
    pub(super) fn insert(&mut self, place: Place) {
        if place.deferred {
            self.deferred.insert((place.due, place.ticket), place.cost);
            self.deferred_cost += u128::from(place.cost);
        }
        let (older, newer) = std::mem::take(&mut self.places).split(place.ticket);
        let summary = Summary::of(&place);
        let branch = Branch { place, summary, older: Tree(None), newer: Tree(None) };
        self.places = older.join(Tree(Some(Box::new(branch)))).join(newer);
    }

    pub(super) fn remove(&mut self, ticket: u64) -> Option<Place> {
        let place = self.places.remove(ticket)?;
        if place.deferred {
            self.deferred.remove(&(place.due, ticket));
            self.deferred_cost -= u128::from(place.cost);
        }
        Some(place)
    }
}

#[derive(Default)]
struct Tree(Option<Box<Branch>>);

struct Branch {
    place: Place,
    /// Of this place and all below it.
    summary: Summary,
    older: Tree,
    newer: Tree,
}

impl Branch {
    /// A branch is above those of lower rank. Ranks that look random keep the tree shallow.
    fn rank(&self) -> u64 {
        scatter(scatter(self.place.ticket).swap_bytes())
    }

    fn summed(mut self: Box<Branch>) -> Tree {
        self.summary = self.older.summary().and(Summary::of(&self.place)).and(self.newer.summary());
        Tree(Some(self))
    }
}

impl Tree {
    fn summary(&self) -> Summary {
        self.0.as_ref().map_or(Summary::NONE, |branch| branch.summary)
    }

    /// Those older than `ticket`, and the rest.
    fn split(self, ticket: u64) -> (Tree, Tree) {
        let Some(mut top) = self.0 else { return Default::default() };
        let rest;
        if top.place.ticket < ticket {
            (top.newer, rest) = top.newer.split(ticket);
            (top.summed(), rest)
        } else {
            (rest, top.older) = top.older.split(ticket);
            (rest, top.summed())
        }
    }

    /// All of `newer` must be newer than all of this.
    fn join(self, newer: Tree) -> Tree {
        match (self.0, newer.0) {
            (None, only) | (only, None) => Tree(only),
            (Some(mut older), Some(newer)) if older.rank() > newer.rank() => {
                older.newer = older.newer.join(Tree(Some(newer)));
                older.summed()
            }
            (older, Some(mut newer)) => {
                newer.older = Tree(older).join(newer.older);
                newer.summed()
            }
        }
    }

    fn remove(&mut self, ticket: u64) -> Option<Place> {
        let mut top = self.0.take()?;
        let place = match ticket.cmp(&top.place.ticket) {
            Ordering::Less => top.older.remove(ticket),
            Ordering::Greater => top.newer.remove(ticket),
            Ordering::Equal => {
                *self = top.older.join(top.newer);
                return Some(top.place);
            }
        };
        *self = top.summed();
        place
    }
}
