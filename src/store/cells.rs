//! A store of either sort, and the loops that repeat an operation until it has an answer.

use std::sync::Arc;

use super::generation::Generation;
use super::keys::{Bound, Fingerprint, Keys, MissingKey, Need};
use super::single::Single;
use super::variant::Variant;
use crate::algorithm::{Cell, Kind, Request, Retry, Rule, Turn};
use crate::cell::Locked;
use crate::clock::Clock;
use crate::denied::Denied;
use crate::policy::{Policy, PolicyError};
use crate::units::Nanos;

pub(crate) struct CellStore {
    pub(crate) variant: Variant,
    pub(crate) cells: Cells,
}

#[expect(clippy::large_enum_variant, reason = "a box would put a load on the hot path")]
pub(crate) enum Cells {
    Single(Single),
    Keys(Keys),
}

impl CellStore {
    pub(crate) fn single(policy: Policy, clock: Clock) -> Result<Arc<CellStore>, PolicyError> {
        let cells = Cells::Single(Single::new(policy, clock)?);
        Ok(Arc::new(CellStore { variant: Variant::new(false, Rule::new(policy).kind), cells }))
    }

    pub(crate) fn keyed(
        policy: Policy,
        clock: Clock,
        bound: Bound,
        capacity: usize,
    ) -> Result<Arc<CellStore>, PolicyError> {
        let cells = Cells::Keys(Keys::new(policy, clock, bound, capacity)?);
        Ok(Arc::new(CellStore { variant: Variant::new(true, Rule::new(policy).kind), cells }))
    }

    #[inline]
    pub(crate) fn clock(&self) -> &Clock {
        match &self.cells {
            Cells::Single(single) => &single.clock,
            Cells::Keys(keys) => keys.clock(),
        }
    }

    /// Whether a turn can come early or late, by a step of the wall clock.
    pub(crate) fn follows_wall_clock(&self) -> bool {
        let calendar = match &self.cells {
            Cells::Single(single) => &single.calendar,
            Cells::Keys(keys) => keys.calendar(),
        };
        self.variant.kind() == Kind::FixedWindow && calendar.follows_wall_clock()
    }

    /// To be read before a booking that may have to be undone.
    #[inline]
    pub(crate) fn generation(&self) -> Generation {
        match &self.cells {
            Cells::Single(single) => single.generations.current(),
            Cells::Keys(keys) => keys.generation(),
        }
    }

    pub(crate) fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        match &self.cells {
            Cells::Single(single) => single.set_policy(policy),
            Cells::Keys(keys) => keys.set_policy(policy),
        }
    }

    /// For callers that made it one of keys.
    #[inline]
    pub(crate) fn keys(&self) -> &Keys {
        match &self.cells {
            Cells::Keys(keys) => keys,
            Cells::Single(_) => unreachable!("only a keyed store hands out keys"),
        }
    }

    /// Runs `operation` once, with no lock. `time` is called after the word is read, so that the
    /// state is never much newer than the time.
    #[inline(always)]
    pub(crate) fn attempt<T>(
        &self,
        variant: Variant,
        key: Fingerprint,
        time: impl FnMut(&Clock) -> Nanos,
        operation: impl Fn(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        if variant.kind().always_locks() {
            return Err(Retry::NeedsLock);
        }
        match &self.cells {
            Cells::Single(single) if !variant.is_keyed() => {
                single.attempt(variant.kind(), time, operation)
            }
            Cells::Keys(keys) if variant.is_keyed() => {
                keys.attempt(variant.kind(), key, time, operation)
            }
            _ => unreachable!("the variant is this store's"),
        }
    }

    /// Attempts `operation` until it answers or needs the lock, by clock readings that are beyond doubt.
    pub(crate) fn retry<T>(
        &self,
        key: Fingerprint,
        operation: &dyn Fn(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Option<T> {
        loop {
            let attempt = match &self.cells {
                _ if self.variant.kind().always_locks() => return None,
                Cells::Single(single) => {
                    single.attempt(self.variant.kind(), Clock::read_in_order, operation)
                }
                Cells::Keys(keys) => keys.attempt_again(key, operation),
            };
            if !matches!(attempt, Err(Retry::Raced)) {
                return attempt.ok();
            }
        }
    }

    #[inline]
    pub(crate) fn locked<T>(
        &self,
        key: Fingerprint,
        need: Need,
        with: impl FnOnce(&mut Locked<'_>) -> T,
    ) -> Result<T, MissingKey> {
        match &self.cells {
            Cells::Single(single) => Ok(single.locked(with)),
            Cells::Keys(keys) => keys.locked(key, need, with),
        }
    }

    /// Attempts a request until it loses no race, all by one clock reading: the given one, or else its
    /// own. A lost CAS leaves the word in this core's cache, so it pays to try again at once.
    ///
    /// An old reading passes no more than a new one would, but it may refuse more. So a refusal is an
    /// answer only if its reading is fresh and it is not marginal.
    #[inline(always)]
    pub(crate) fn decide(
        &self,
        variant: Variant,
        key: Fingerprint,
        request: Request,
        mut reading: Option<Nanos>,
    ) -> Result<Result<Turn, Denied>, Retry> {
        loop {
            let fresh = reading.is_none();
            let attempt = self.attempt(
                variant,
                key,
                #[inline(always)]
                |clock| *reading.get_or_insert_with(|| clock.read()),
                #[inline(always)]
                |cell, now| cell.decide(now, request),
            );
            return match attempt {
                Ok(Ok(turn)) if request.is_met_by(turn) => Ok(Ok(turn)),
                Ok(Err(denied)) if fresh && !denied.is_marginal() => Ok(Err(denied)),
                Ok(_) => Err(Retry::RecheckClock),
                Err(Retry::Raced) if !variant.is_keyed() => continue,
                Err(retry) => Err(retry),
            };
        }
    }

    /// Goes on from where [`decide`](CellStore::decide) had no answer.
    #[inline(never)]
    #[cold]
    pub(crate) fn decide_again(
        &self,
        key: Fingerprint,
        request: Request,
        retry: Retry,
    ) -> Result<Turn, Denied> {
        if retry != Retry::NeedsLock
            && let Some(answer) = self.retry(key, &|cell, now| cell.decide(now, request))
        {
            return answer;
        }
        match &self.cells {
            Cells::Single(single) => single.locked(|cell| cell.decide(request)),
            Cells::Keys(keys) => keys.decide_locked(key, request),
        }
    }
}
