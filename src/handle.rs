//! A handle names one cell of some store, and runs the three operations on it until they answer.
//!
//! Each operation makes one attempt on the algorithm alone. If that has no answer, a cold function tries
//! again, and at last holds the cell.

use std::ptr::NonNull;
use std::sync::Arc;

use crate::algorithm::{Adjustment, Booking, Cell, Ledger, Receipt, Request, Turn};
use crate::cell::Locked;
use crate::clock::Clock;
use crate::denied::{Denied, Reason};
use crate::policy::Policy;
use crate::status::Status;
use crate::store::{CellId, CellStore, Cells, Fingerprint, Generation, MissingKey, Need, Variant};
use crate::units::{Nanos, scatter};

/// A store, and which of its cells.
#[derive(Clone, Copy)]
pub(crate) struct Handle<'a> {
    pub(crate) store: &'a Arc<CellStore>,
    pub(crate) cell: CellId<'a>,
}

/// A [`Handle`] that keeps its store alive.
#[derive(Clone)]
pub(crate) struct OwnedHandle {
    store: Arc<CellStore>,
    key: Fingerprint,
    policy: Option<Arc<Policy>>,
}

impl OwnedHandle {
    #[inline]
    pub(crate) fn borrow(&self) -> Handle<'_> {
        Handle {
            store: &self.store,
            cell: CellId { key: self.key, policy: self.policy.as_deref() },
        }
    }
}

impl<'a> Handle<'a> {
    /// For a store that has its own policy.
    #[inline]
    pub(crate) fn new(store: &'a Arc<CellStore>, key: Fingerprint) -> Handle<'a> {
        Handle { store, cell: CellId { key, policy: None } }
    }

    pub(crate) fn to_owned(self) -> OwnedHandle {
        let CellId { key, policy } = self.cell;
        OwnedHandle { store: self.store.clone(), key, policy: policy.copied().map(Arc::new) }
    }

    /// Equal for two handles if they name the same cell. A stack has each account under one plan.
    #[inline]
    pub(crate) fn id(self) -> (*const CellStore, Fingerprint, Option<NonNull<Policy>>) {
        (Arc::as_ptr(self.store), self.cell.key, self.cell.policy.map(NonNull::from))
    }

    /// A hash of its [`id`](Handle::id), with room to count up from.
    #[inline]
    pub(crate) fn hash(self) -> usize {
        (scatter(Arc::as_ptr(self.store).addr() as u64 ^ self.cell.key.0) >> 33) as usize
    }

    /// Calls `verb` as [`Variant::call`] does. Only two words fit in registers, so the handle goes in parts.
    #[inline(always)]
    fn call<A, T>(self, argument: A, verb: impl FnOnce(Variant, Handle<'a>, A) -> T) -> T {
        let CellId { key, policy } = self.cell;
        self.store.variant.call(
            (self.store, key),
            argument,
            #[inline(always)]
            move |variant, (store, key), argument| {
                let policy = policy.filter(|_| variant.has_accounts());
                verb(variant, Handle { store, cell: CellId { key, policy } }, argument)
            },
        )
    }

    pub(crate) fn follows_wall_clock(self) -> bool {
        self.store.follows_wall_clock(self.cell)
    }

    #[inline]
    pub(crate) fn is_key(self) -> bool {
        self.cell.key != Fingerprint::NONE
    }

    #[inline]
    pub(crate) fn locked<T>(
        self,
        need: Need,
        with: impl FnOnce(&mut Locked<'_>) -> T,
    ) -> Result<T, MissingKey> {
        self.store.locked(self.cell, need, with)
    }

    /// Answers the request that is made of `argument`, and lets `finish` make the verb's own type of
    /// its turn. So each verb has its request as constants, and writes its result once.
    #[inline(always)]
    pub(crate) fn decide<A: Copy, T>(
        self,
        argument: A,
        request: impl Fn(A) -> Request,
        finish: impl FnOnce(Handle<'a>, Turn) -> T,
    ) -> Result<T, Denied> {
        self.call(
            argument,
            #[inline(always)]
            move |variant, handle: Handle<'a>, argument| {
                let Handle { store, cell } = handle;
                match store.decide(variant, cell, request(argument), None) {
                    Ok(answer) => Ok(finish(handle, answer?)),
                    // Made again, or the hot path would have to keep the request in memory for this call.
                    Err(retry) => {
                        Ok(finish(handle, store.decide_again(cell, request(argument), retry)?))
                    }
                }
            },
        )
    }

    /// Passes the request that is made of `cost`, by a clock reading that the caller has taken. It
    /// gives up if that is refused or needs the lock.
    #[inline(always)]
    pub(crate) fn pass_at(
        self,
        now: Nanos,
        cost: u64,
        request: impl FnOnce(u64) -> Request,
    ) -> Option<Receipt> {
        self.call(
            (now, cost),
            #[inline(always)]
            move |variant, Handle { store, cell }, (now, cost)| {
                if variant.has_accounts() {
                    return store
                        .accounts()
                        .pass_one(cell.key, cell.row(), request(cost), now)
                        .ok();
                }
                let turn = store.decide(variant, cell, request(cost), Some(now)).ok()?.ok()?;
                Some(turn.booking.receipt)
            },
        )
    }

    /// Passes a request for a range, unless that is refused or needs the lock.
    #[inline]
    pub(crate) fn pass_some(self, least: u64, most: u64) -> Option<Booking> {
        self.call(
            (least, most),
            #[inline(always)]
            |variant, Handle { store, cell }, (least, most)| {
                let request = Request { most, ..Request::exactly(least) };
                Some(store.decide(variant, cell, request, None).ok()?.ok()?.booking)
            },
        )
    }

    #[inline]
    pub(crate) fn peek(self, cost: u64) -> Result<(), Denied> {
        self.decide(cost, Request::peek, |_, _| ())
    }

    #[inline]
    pub(crate) fn available(self) -> u64 {
        self.inspect(|_, _, available| available, |status| status.remaining())
    }

    #[inline]
    pub(crate) fn status(self) -> Status {
        self.inspect(
            |ledger, now, available| {
                Status::at(now, ledger.limit(), ledger.used(now), available, ledger.clear_at())
            },
            |status| status,
        )
    }

    /// What `read` makes of the ledger, the time and what is available; or else `pick`, of the status.
    #[inline(always)]
    fn inspect<T>(
        self,
        read: impl Fn(&dyn Ledger, Nanos, u64) -> T,
        pick: impl FnOnce(Status) -> T,
    ) -> T {
        self.call(
            (),
            #[inline(always)]
            move |variant, handle: Handle<'a>, ()| {
                let attempt = handle.store.attempt(
                    variant,
                    handle.cell,
                    Clock::read,
                    #[inline(always)]
                    |cell, now| {
                        cell.inspect(
                            #[inline(always)]
                            |ledger| {
                                let available = ledger.available(now);
                                let marginal = || {
                                    ledger.check(now, 1).is_err_and(|denied| denied.is_marginal())
                                };
                                (available > 0 || !marginal()).then(|| read(ledger, now, available))
                            },
                        )
                    },
                );
                attempt.ok().flatten().unwrap_or_else(|| pick(handle.inspect_again()))
            },
        )
    }

    #[cold]
    fn inspect_again(self) -> Status {
        let read = |cell: Cell<'_>, now| {
            cell.inspect(|ledger| {
                Status::at(
                    now,
                    ledger.limit(),
                    ledger.used(now),
                    ledger.available(now),
                    ledger.clear_at(),
                )
            })
        };
        self.store.retry(self.cell, &read).unwrap_or_else(|| {
            self.locked(Need::ToLook, |cell| cell.status()).unwrap_or_else(MissingKey::status)
        })
    }

    fn adjust(self, adjustment: Adjustment, need: Need) {
        let adjust = |cell: Cell<'_>, now| cell.adjust(now, adjustment);
        let attempt = self.store.attempt(self.store.variant, self.cell, Clock::read, adjust);
        if attempt.is_err_and(|retry| {
            retry.needs_lock() || self.store.retry(self.cell, &adjust).is_none()
        }) {
            let _ = self.locked(need, |cell| cell.adjust(adjustment));
        }
    }

    pub(crate) fn cap_remaining(self, remaining: u64) {
        // A new key that has no more than that left need not be stored.
        self.adjust(Adjustment::Cap(remaining), Need::CellAbove(remaining));
    }

    pub(crate) fn settle(self, booking: Booking, actual: u64) {
        if actual > booking.cost {
            self.adjust(Adjustment::Charge(actual - booking.cost), Need::Cell);
        } else if actual < booking.cost {
            self.adjust(Adjustment::Credit(booking.receipt, booking.cost - actual), Need::Nothing);
            self.store.table().inspect(|keys| keys.note_churn());
        }
    }

    /// Cancels a booking that was made in `generation`, if its turn is after `now`.
    pub(crate) fn cancel(self, booking: Booking, turn: Nanos, generation: Generation) {
        let _ = self.locked(Need::Nothing, |cell| {
            let voided = || match self.store.table() {
                Some(keys) => keys.voided_since(self.cell.key, generation, turn == Nanos::MAX),
                None => self.store.generation() != generation,
            };
            // A window's receipt names a slot, and knows for itself whether that is gone.
            if cell.now() < turn && !(cell.rule().kind.is_bucket() && voided()) {
                let is_undo = turn == Nanos::MAX && cell.turns_until().is_none();
                cell.adjust(if is_undo {
                    Adjustment::Undo(booking)
                } else {
                    Adjustment::Cancel(booking)
                });
            }
        });
    }

    /// The policy in force for this cell.
    pub(crate) fn policy(self) -> Policy {
        match &self.store.cells {
            Cells::Single(single) => single.policy(),
            Cells::Keys(keys) => keys.policy_of(self.cell.key),
            Cells::Accounts(_) => *self.cell.row(),
        }
    }

    /// Takes back a grant that was made in `generation`, and never handed out.
    #[cold]
    pub(crate) fn undo(self, booking: Booking, generation: Generation) {
        if booking.cost > 0 {
            self.cancel(booking, Nanos::MAX, generation);
        }
    }

    pub(crate) fn pause(self, duration: Nanos) {
        if duration > Nanos::ZERO {
            let _ = self.locked(Need::Cell, |cell| cell.pause(duration));
        }
    }

    pub(crate) fn reset(self) {
        let _ = self.locked(Need::Nothing, |cell| {
            match &self.store.cells {
                Cells::Single(single) => drop(single.generations.advance()),
                _ => self.store.keys().void(self.cell.key, cell),
            }
            cell.reset();
        });
    }

    /// Tells the cell of a refusal that was found by looking, and never got as far as asking for it.
    pub(crate) fn note_refusal(self, reason: Reason, is_its_own: bool) {
        match (&self.store.cells, self.store.table(), reason) {
            (_, Some(keys), Reason::TooManyKeys) if is_its_own => keys.note_turned_away(),
            (_, _, Reason::TooCostly) => {}
            (Cells::Accounts(accounts), ..) => {
                accounts.note_refusal(self.cell.key, self.cell.row())
            }
            _ => {}
        }
    }
}
