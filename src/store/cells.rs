//! A store of any sort, and the loops that repeat an operation until it has an answer.

use std::sync::Arc;

use super::generation::Generation;
use super::keys::{Accounts, Bound, Fingerprint, Keys, MissingKey, Need};
use super::single::Single;
use super::variant::Variant;
use crate::algorithm::{Cell, Kind, Request, Retry, Rule, Turn};
use crate::cell::Locked;
use crate::clock::Clock;
use crate::denied::Denied;
use crate::policy::{Algorithm, Policy, PolicyError};
use crate::units::Nanos;

pub(crate) struct CellStore {
    pub(crate) variant: Variant,
    pub(crate) cells: Cells,
}

#[allow(clippy::large_enum_variant, reason = "a box would put a load on the hot path")]
pub(crate) enum Cells {
    Single(Single),
    Keys(Keys),
    Accounts(Accounts),
}

/// Which of a store's cells. A store of one cell ignores it.
#[derive(Clone, Copy)]
pub(crate) struct CellId<'a> {
    pub(crate) key: Fingerprint,
    /// The call's, which picks a row of an account.
    pub(crate) policy: Option<&'a Policy>,
}

impl<'a> CellId<'a> {
    #[inline]
    pub(crate) fn row(self) -> &'a Policy {
        self.policy.expect("every call on an account brings a policy")
    }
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

    pub(crate) fn of_accounts(clock: Clock, bound: Bound) -> Result<Arc<CellStore>, PolicyError> {
        let cells = Cells::Accounts(Accounts::new(clock, bound)?);
        Ok(Arc::new(CellStore { variant: Variant::ACCOUNTS, cells }))
    }

    #[inline]
    pub(crate) fn clock(&self) -> &Clock {
        match &self.cells {
            Cells::Single(single) => &single.clock,
            Cells::Keys(keys) | Cells::Accounts(Accounts { keys, .. }) => keys.clock(),
        }
    }

    /// Whether a turn can come early or late, by a step of the wall clock.
    pub(crate) fn follows_wall_clock(&self, id: CellId<'_>) -> bool {
        let is_fixed = match id.policy {
            Some(policy) => policy.algorithm() == Algorithm::FixedWindow,
            None => self.variant.kind() == Kind::FixedWindow,
        };
        is_fixed && self.clock().follows_wall_clock()
    }

    /// To be read before a booking that may have to be undone.
    #[inline]
    pub(crate) fn generation(&self) -> Generation {
        match &self.cells {
            Cells::Single(single) => single.generations.current(),
            Cells::Keys(keys) | Cells::Accounts(Accounts { keys, .. }) => keys.generation(),
        }
    }

    pub(crate) fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        match &self.cells {
            Cells::Single(single) => single.set_policy(policy),
            _ => self.keys().set_policy(policy),
        }
    }

    /// For callers that made it one of keys.
    #[inline]
    pub(crate) fn keys(&self) -> &Keys {
        match &self.cells {
            Cells::Keys(keys) => keys,
            _ => unreachable!("only a keyed store hands out keys"),
        }
    }

    /// For callers that made it one of accounts.
    #[inline]
    pub(crate) fn accounts(&self) -> &Accounts {
        match &self.cells {
            Cells::Accounts(accounts) => accounts,
            _ => unreachable!("only a store of accounts hands them out"),
        }
    }

    /// The table of a store that has one.
    pub(crate) fn table(&self) -> Option<&Keys> {
        match &self.cells {
            Cells::Single(_) => None,
            Cells::Keys(keys) | Cells::Accounts(Accounts { keys, .. }) => Some(keys),
        }
    }

    /// Runs `operation` once, if the algorithm alone can answer. That takes no lock, except for a log.
    /// `time` is called after the word is read, so that the state is never much newer than the time.
    #[inline(always)]
    pub(crate) fn attempt<T>(
        &self,
        variant: Variant,
        id: CellId<'_>,
        time: impl FnMut(&Clock) -> Nanos,
        operation: impl Fn(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        match &self.cells {
            Cells::Single(single) if !variant.is_keyed() => {
                single.attempt(variant.kind(), time, operation)
            }
            Cells::Keys(keys) if variant.is_keyed() && !variant.has_accounts() => {
                keys.attempt(variant.kind(), id.key, time, operation)
            }
            Cells::Accounts(accounts) if variant.has_accounts() => {
                accounts.attempt(id.key, id.row(), time, operation)
            }
            _ => unreachable!("the variant is this store's"),
        }
    }

    /// Attempts `operation` until it answers or needs the lock, by clock readings that are beyond doubt.
    pub(crate) fn retry<T>(
        &self,
        id: CellId<'_>,
        operation: &dyn Fn(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Option<T> {
        loop {
            let attempt = match &self.cells {
                Cells::Single(single) => {
                    single.attempt(self.variant.kind(), Clock::read_in_order, operation)
                }
                Cells::Keys(keys) => keys.attempt_again(id.key, operation),
                Cells::Accounts(accounts) => {
                    accounts.attempt(id.key, id.row(), Clock::read_in_order, operation)
                }
            };
            if !matches!(attempt, Err(Retry::Raced)) {
                return attempt.ok();
            }
        }
    }

    #[inline]
    pub(crate) fn locked<T>(
        &self,
        id: CellId<'_>,
        need: Need,
        with: impl FnOnce(&mut Locked<'_>) -> T,
    ) -> Result<T, MissingKey> {
        match &self.cells {
            Cells::Single(single) => Ok(single.locked(with)),
            _ => {
                let (mut with, mut answer) = (Some(with), None);
                self.hold_key(id, need, &mut |cell| answer = with.take().map(|with| with(cell)))?;
                Ok(answer.expect("it has run"))
            }
        }
    }

    fn hold_key(
        &self,
        id: CellId<'_>,
        need: Need,
        with: &mut dyn FnMut(&mut Locked<'_>),
    ) -> Result<(), MissingKey> {
        match &self.cells {
            Cells::Accounts(accounts) => accounts.hold(id.key, id.row(), need, with),
            _ => self.keys().hold(id.key, need, with),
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
        id: CellId<'_>,
        request: Request,
        mut reading: Option<Nanos>,
    ) -> Result<Result<Turn, Denied>, Retry> {
        // To compile all of an account's algorithms into each verb would gain little.
        if variant.has_accounts() {
            return Err(Retry::RecheckClock);
        }
        loop {
            let fresh = reading.is_none();
            let attempt = self.attempt(
                variant,
                id,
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
        id: CellId<'_>,
        request: Request,
        retry: Retry,
    ) -> Result<Turn, Denied> {
        if !retry.needs_lock()
            && let Some(answer) = self.retry(id, &|cell, now| cell.decide(now, request))
        {
            return answer;
        }
        match &self.cells {
            Cells::Single(single) => single.locked(|cell| cell.decide(request)),
            Cells::Keys(keys) => keys.decide_locked(id.key, request),
            Cells::Accounts(_) => self
                .locked(id, Need::of(request), |cell| cell.decide(request))
                .unwrap_or_else(|missing| missing.answer(request)),
        }
    }
}
