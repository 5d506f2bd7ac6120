//! Running a step on a cell until it has an answer: the one retry loop.
//!
//! It is shaped for speed. A bucket's first attempt is inlined into the caller. Each family of
//! windows gets a small function of its own, where it has the registers to itself. And a result is
//! put in its final form on the path that found it: merging first and converting after writes it to
//! memory in pieces and reads it back whole, which stalls for longer than the decision takes.

use std::sync::Arc;

use super::{Fingerprint, Keys, Single, Target};
use crate::algorithm::step::Hasty;
use crate::algorithm::{Miss, Need, Step, family};
use crate::clock::Clock;
use crate::units::Nanos;

/// A first attempt that missed, and the time that it went by. One that lost a race has always read
/// the clock.
#[derive(Clone, Copy)]
pub(crate) struct Missed {
    pub(crate) miss: Miss,
    read_at: Nanos,
}

/// What to make of a first attempt. Unlike a closure, it is sure to be inlined.
pub(crate) trait Then<'a, S: Step> {
    type Out;

    fn done(self, target: Target<'a>, out: S::Out) -> Self::Out;

    /// By default, tries until there is an answer.
    #[inline(always)]
    fn missed(self, cell: impl Stored<'a>, step: S, missed: Missed) -> Self::Out
    where
        Self: Sized,
    {
        retry(cell, step, missed, self)
    }
}

/// Leaves the answer as it is.
pub(crate) struct AsIs;

impl<'a, S: Step> Then<'a, S> for AsIs {
    type Out = S::Out;

    #[inline(always)]
    fn done(self, _: Target<'a>, out: S::Out) -> S::Out {
        out
    }
}

impl<'a> Target<'a> {
    /// Runs a step to its answer.
    #[inline]
    pub(crate) fn run<S: Step>(self, step: S) -> S::Out {
        self.run_then(step, Clock::read, AsIs)
    }

    /// Makes one lock-free attempt at the given `time`, and leaves the rest to `then`.
    #[inline(always)]
    pub(crate) fn run_then<S: Step, T: Then<'a, S>>(
        self,
        step: S,
        time: impl FnOnce(&Clock) -> Nanos,
        then: T,
    ) -> T::Out {
        match self {
            Target::Single(single) => dispatch(single, step, time, then),
            Target::Key(keys, key) => dispatch((keys, key), step, time, then),
        }
    }
}

#[inline(always)]
fn dispatch<'a, S: Step, T: Then<'a, S>>(
    cell: impl Stored<'a>,
    step: S,
    time: impl FnOnce(&Clock) -> Nanos,
    then: T,
) -> T::Out {
    match cell.family() {
        family::BUCKET => first::<{ family::BUCKET }, _, _>(cell, step, time, then),
        family::WINDOW => first_out_of_line::<{ family::WINDOW }, _, _>(cell, step, time, then),
        family::WEIGHTED => first_out_of_line::<{ family::WEIGHTED }, _, _>(cell, step, time, then),
        _ => then.missed(cell, step, Missed { miss: Miss::NeedsLock, read_at: Nanos::ZERO }),
    }
}

#[inline(always)]
fn first<'a, const FAMILY: u8, S: Step, T: Then<'a, S>>(
    cell: impl Stored<'a>,
    step: S,
    time: impl FnOnce(&Clock) -> Nanos,
    then: T,
) -> T::Out {
    let mut now = Nanos::ZERO;
    let attempt = cell.attempt(
        Hasty::<S, FAMILY> { step, stale: false },
        #[inline(always)]
        |clock| {
            now = time(clock);
            now
        },
    );
    match attempt {
        Ok(out) => then.done(cell.target(), out),
        Err(miss) => then.missed(cell, step, Missed { miss, read_at: now }),
    }
}

#[inline(never)]
fn first_out_of_line<'a, const FAMILY: u8, S: Step, T: Then<'a, S>>(
    cell: impl Stored<'a>,
    step: S,
    time: impl FnOnce(&Clock) -> Nanos,
    then: T,
) -> T::Out {
    first::<FAMILY, _, _>(cell, step, time, then)
}

#[cold]
#[inline(never)]
pub(crate) fn retry<'a, S: Step, T: Then<'a, S>>(
    cell: impl Stored<'a>,
    step: S,
    missed: Missed,
    then: T,
) -> T::Out {
    // A lost CAS leaves the word in this core's cache, so a booking tries again at once, by the old
    // reading. That passes no more than a new one would; only a refusal needs the clock again.
    let stale = matches!(step.needs(), Need::RoomFor(_));
    let time = |clock: &Clock| if stale { missed.read_at } else { clock.read() };
    let mut miss = missed.miss;
    while miss == Miss::Raced {
        match cell.attempt(Hasty::<S> { step, stale }, time) {
            Ok(out) => return then.done(cell.target(), out),
            Err(again) => miss = again,
        }
    }
    if miss != Miss::NeedsLock
        && let Some(out) = retry_in_order(cell, step, miss)
    {
        return then.done(cell.target(), out);
    }
    cell.run_locked(step, then)
}

/// Tries with readings that are beyond doubt, until there is an answer or the lock is needed.
#[inline(never)]
fn retry_in_order<'a, S: Step>(cell: impl Stored<'a>, step: S, mut miss: Miss) -> Option<S::Out> {
    loop {
        let attempt = match (miss, cell.target()) {
            (Miss::Moving, Target::Key(keys, key)) => keys.follow(key, step),
            _ => cell.attempt(step, Clock::read_in_order),
        };
        match attempt {
            Ok(out) => return Some(out),
            // The time was right, so `Behind` means that the state is truly ahead.
            Err(Miss::NeedsLock | Miss::Behind) => return None,
            Err(again) => miss = again,
        }
    }
}

/// A [`Target`] whose store is known, so that it fits in registers and needs no code for the other.
pub(crate) trait Stored<'a>: Copy {
    fn target(self) -> Target<'a>;

    fn family(self) -> u8;

    /// `time` is called after the word is read, so that the state is never much newer than the time.
    fn attempt<S: Step>(self, step: S, time: impl FnOnce(&Clock) -> Nanos) -> Result<S::Out, Miss>;

    fn run_locked<S: Step, T: Then<'a, S>>(self, step: S, then: T) -> T::Out;
}

impl<'a> Stored<'a> for &'a Arc<Single> {
    #[inline(always)]
    fn target(self) -> Target<'a> {
        Target::Single(self)
    }

    #[inline(always)]
    fn family(self) -> u8 {
        self.family
    }

    #[inline(always)]
    fn attempt<S: Step>(self, step: S, time: impl FnOnce(&Clock) -> Nanos) -> Result<S::Out, Miss> {
        Single::attempt(self, step, time)
    }

    #[inline(never)]
    fn run_locked<S: Step, T: Then<'a, S>>(self, step: S, then: T) -> T::Out {
        self.locked(|cell| then.done(self.target(), cell.run(step)))
    }
}

impl<'a> Stored<'a> for (&'a Arc<Keys>, Fingerprint) {
    #[inline(always)]
    fn target(self) -> Target<'a> {
        Target::Key(self.0, self.1)
    }

    #[inline(always)]
    fn family(self) -> u8 {
        self.0.family
    }

    #[inline(always)]
    fn attempt<S: Step>(self, step: S, time: impl FnOnce(&Clock) -> Nanos) -> Result<S::Out, Miss> {
        self.0.attempt(self.1, step, time)
    }

    #[inline(never)]
    fn run_locked<S: Step, T: Then<'a, S>>(self, step: S, then: T) -> T::Out {
        then.done(self.target(), self.0.run_locked(self.1, step))
    }
}
