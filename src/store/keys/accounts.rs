//! The store of several cells per key, whose policies come with each call.
//!
//! It is a key table in which every key has a block of [`Rows`]. So a key is hashed and found once for a
//! whole plan, and is admitted, counted and evicted as one. Each row is a cell like any other.
//!
//! A window's row counts the same under any limit, and takes the call's. A bucket's drains at the rate that
//! it is stored under, and moves to a call's once it owes no more than that one's size.

use std::sync::Arc;

use super::budget::Bound;
use super::calls::{Keys, MissingKey, Need};
use super::entry::Entry;
use super::fingerprint::Fingerprint;
use super::row::{Row, Rows};
use super::stored_policy::{StoredPolicies, StoredPolicy};
use super::visit::Visit;
use crate::algorithm::{Cell, Receipt, Request, Retry, Rule, Turn};
use crate::cell::Locked;
use crate::clock::Clock;
use crate::denied::Denied;
use crate::policy::{HORIZON, Plan, Policy, PolicyError, Rate};
use crate::units::Nanos;

/// Less than what makes a refusal marginal.
const LONGEST_ATTEMPT: Nanos = Nanos(1_000);

pub(crate) struct Accounts {
    pub(crate) keys: Keys,
    policies: Arc<StoredPolicies>,
}

/// Why [`Accounts::pass`] did not charge every policy.
#[derive(Clone, Copy)]
pub(crate) enum Stopped {
    /// The key or one of the rows is not stored.
    NoRow,
    Refused(Denied),
    /// It has charged this many. The next has lost a race, or needs the lock or a newer reading.
    After(usize),
}

/// Why a row is held, which decides whether a bucket moves to the call's rate.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// It moves, if it owes no more than the call's size.
    Take,
    /// It answers as if it had.
    Look,
    /// It moves only if it owes nothing, and so is as good as new.
    Charge,
    /// It stays.
    Amend,
}

/// Runs `operation` on a row with no lock, if the row can serve `policy` as it is.
#[inline(always)]
fn attempt_row<'a, T>(
    account: Entry<'a>,
    row: Row<'a>,
    policy: &Policy,
    mut time: impl FnMut() -> Nanos,
    operation: impl Fn(Cell<'a>, Nanos) -> Result<T, Retry>,
) -> Result<T, Retry> {
    let stored = row.policy();
    if !stored.serves(policy) {
        return Err(Retry::NeedsLock);
    }
    account.row(row).attempt(
        stored.rule.kind,
        &stored.calendar,
        |_| Ok(time()),
        #[inline(always)]
        |cell, now| operation(Cell { limit: policy.limit(), ..cell }, now),
    )
}

/// For a booking that turns a ring over, or has lost a race.
#[inline(never)]
fn decide_row(account: Entry<'_>, policy: &Policy, now: Nanos, cost: u64) -> Option<Turn> {
    let row = account.rows()?.find(policy.kind())?;
    attempt_row(account, row, policy, || now, |cell, now| cell.decide(now, Request::exactly(cost)))
        .ok()?
        .ok()
}

impl Accounts {
    pub(crate) fn new(clock: Clock, bound: Bound) -> Result<Accounts, PolicyError> {
        // No cell is under the table's own policy. As a window's, it leaves known keys room to grow.
        let keys = Keys::new(Policy::fixed_window(Rate::per_day(1)), clock, bound, 0)?;
        Ok(Accounts { policies: StoredPolicies::new(keys.all.budget.clone()), keys })
    }

    pub(crate) fn stored_policy(&self, policy: &Policy) -> Arc<StoredPolicy> {
        self.policies.get(policy, self.keys.clock())
    }

    /// The first attempt at a whole plan: with no lock, one search and one reading of the clock. As in any
    /// stack, all are checked before one is charged.
    #[inline]
    pub(crate) fn pass(
        &self,
        key: Fingerprint,
        policies: &[Policy],
        cost: u64,
        receipts: &mut [Receipt],
    ) -> Result<(), Stopped> {
        let all = &self.keys.all;
        let attempt = all.directory.readers().try_pinned(|pin| {
            let entry = all.directory.table(key, pin).and_then(|table| table.find(key, pin));
            let (entry, rows) = entry
                .inspect(|entry| entry.prefetch())
                .and_then(|entry| Some((entry, entry.rows()?)))
                .ok_or(Stopped::NoRow)?;
            let now = all.clock.read();
            if self.keys.evictor.is_due(now) {
                return Err(Stopped::After(0));
            }
            let (mut commits, mut refusal) = ([None; Plan::MOST_POLICIES], None);
            for (index, (policy, commit)) in policies.iter().zip(&mut commits).enumerate() {
                let row = rows.find(policy.kind()).ok_or(Stopped::NoRow)?;
                let draft = attempt_row(
                    entry,
                    row,
                    policy,
                    || now,
                    #[inline(always)]
                    |cell, now| cell.draft(now, cost),
                );
                match draft {
                    Ok(Ok(Some(draft))) => (receipts[index], *commit) = (draft.0, Some(draft.1)),
                    Ok(Ok(None)) => {}
                    Ok(Err(denied)) if !denied.is_marginal() => {
                        refusal = Some(denied.at_index(index).unless_outlasted(refusal))
                    }
                    _ => return Err(Stopped::After(0)),
                }
            }
            if let Some(denied) = refusal {
                // After a stall, the rows may be so much newer than the reading that they seem to owe more.
                let is_fresh = all.clock.read() - now < LONGEST_ATTEMPT;
                return Err(if is_fresh { Stopped::Refused(denied) } else { Stopped::After(0) });
            }
            for (charged, (policy, commit)) in policies.iter().zip(&commits).enumerate() {
                if commit.is_none_or(|commit| commit.make().is_err()) {
                    let turn =
                        decide_row(entry, policy, now, cost).ok_or(Stopped::After(charged))?;
                    receipts[charged] = turn.booking.receipt;
                }
            }
            Ok(())
        });
        attempt.unwrap_or(Err(Stopped::NoRow))
    }

    /// Runs `operation` once on the row for `policy`, with no lock.
    #[inline]
    pub(crate) fn attempt<T>(
        &self,
        key: Fingerprint,
        policy: &Policy,
        mut time: impl FnMut(&Clock) -> Nanos,
        operation: impl Fn(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        let mut now = Nanos::ZERO;
        let answer = self.keys.all.with_entry(key, |entry| {
            let row = entry.rows().and_then(|rows| rows.find(policy.kind()));
            let row = row.filter(|&row| !entry.row(row).has_moved()).ok_or(Retry::NeedsLock)?;
            let time = || {
                now = time(self.keys.clock());
                now
            };
            attempt_row(entry, row, policy, time, operation)
        });
        self.keys.evict_idle(now, true);
        answer
    }

    /// The first attempt at one policy, as part of some other stack.
    #[inline(never)]
    pub(crate) fn pass_one(
        &self,
        key: Fingerprint,
        policy: &Policy,
        request: Request,
        now: Nanos,
    ) -> Result<Receipt, Retry> {
        let pass = |cell: Cell<'_>, now| match cell.decide(now, request)? {
            Ok(turn) => Ok(turn.booking.receipt),
            Err(_) => Err(Retry::RecheckClock),
        };
        self.attempt(key, policy, |_| now, pass)
    }

    /// Stores the key, if there is room, with a row for each policy.
    pub(crate) fn open(&self, key: Fingerprint, policies: &[Policy]) -> Result<(), Denied> {
        let reached = self.keys.reach(key, Need::RoomFor(1), |visit, _, destination| {
            let entry = destination.entry;
            let missing = policies.iter().filter(|policy| live_row(entry, policy).is_none());
            let wanted = Vec::from_iter(missing.map(|policy| self.stored_policy(policy)));
            if !wanted.is_empty() {
                self.add_rows(visit, key, entry, wanted, policies);
            }
        });
        reached.or_else(|missing| missing.room)
    }

    /// The idle rows are dropped meanwhile, but for those of `in_use`.
    fn add_rows<'e>(
        &self,
        visit: &mut Visit<'_>,
        key: Fingerprint,
        entry: Entry<'e>,
        wanted: Vec<Arc<StoredPolicy>>,
        in_use: &[Policy],
    ) -> Rows<'e> {
        let now = visit.now();
        for row in entry.live_rows() {
            if !in_use
                .iter()
                .any(|policy| Some(policy.kind()) == row.policy.map(StoredPolicy::kind))
            {
                let _ = visit.evict(key, row, now);
            }
        }
        let paused_until = entry.rows().map_or(Nanos::ZERO, Rows::paused_until);
        visit.reopen(key, entry, wanted, |visit, row| visit.start_row(key, row, paused_until))
    }

    /// Holds the row for `policy`. A key that is stored is never refused one.
    pub(crate) fn hold(
        &self,
        key: Fingerprint,
        policy: &Policy,
        need: Need,
        with: &mut dyn FnMut(&mut Locked<'_>),
    ) -> Result<(), MissingKey> {
        let limit = policy.limit();
        let (purpose, need) = match need {
            Need::RoomFor(cost) if cost.max(1) > limit => (Purpose::Look, Need::Nothing),
            Need::RoomFor(_) => (Purpose::Take, Need::RoomFor(1)),
            Need::ToLook => (Purpose::Look, need),
            Need::CellAbove(_) | Need::Cell => (Purpose::Charge, Need::Cell),
            Need::Nothing => (Purpose::Amend, need),
        };
        let mut has_row = false;
        let reached = self.keys.reach(key, need, |visit, _, destination| {
            has_row = self.hold_row(visit, key, destination.entry, policy, purpose, with);
        });
        if purpose != Purpose::Look {
            self.keys.note_churn();
        }
        let room = reached.or_else(|missing| missing.room);
        if has_row { Ok(()) } else { Err(MissingKey { limit, room }) }
    }

    /// Says whether there is a row, or was reason to add one.
    fn hold_row(
        &self,
        visit: &mut Visit<'_>,
        key: Fingerprint,
        account: Entry<'_>,
        policy: &Policy,
        purpose: Purpose,
        with: &mut dyn FnMut(&mut Locked<'_>),
    ) -> bool {
        let own_row = |visit: &mut Visit<'_>| {
            self.add_rows(visit, key, account, vec![self.stored_policy(policy)], &[*policy]);
            live_row(account, policy).expect("it has just been added")
        };
        let is_paused = account.rows().is_some_and(|rows| rows.paused_until() > visit.now());
        let row = match live_row(account, policy) {
            Some(row) => row,
            None if is_paused || matches!(purpose, Purpose::Take | Purpose::Charge) => {
                own_row(visit)
            }
            None => return false,
        };
        // What a bucket of another rate or size owes.
        let mut owed = None;
        if row.policy.is_some_and(|stored| !stored.serves(policy)) {
            visit.hold(key, row, &mut |cell| owed = Some(cell.status().used()));
        }
        match (owed, purpose) {
            (Some(_), Purpose::Amend) | (Some(1..), Purpose::Charge) => visit.hold(key, row, with),
            (Some(owed), Purpose::Look) if owed <= policy.limit() => {
                visit.hold(key, row, &mut |cell| cell.look_under(&Rule::new(*policy), with));
            }
            (Some(owed), _) if owed <= policy.limit() => {
                // A booking from before can no longer be undone by its receipt.
                visit.all.policies.void(key, visit.shard.now, None);
                let row = own_row(visit);
                visit.hold(key, row, with);
            }
            _ => visit.hold(key, row.under(&row.rule.with_limit(policy.limit())), with),
        }
        true
    }

    /// A call that is refused gives a bucket its rate too, or its wait would not hold.
    pub(crate) fn note_refusal(&self, key: Fingerprint, policy: &Policy) {
        let is_foreign = |entry: Entry<'_>| {
            Ok(live_row(entry, policy)
                .and_then(|row| row.policy)
                .is_some_and(|stored| !stored.serves(policy)))
        };
        if policy.algorithm().is_bucket() && self.keys.all.with_entry(key, is_foreign) == Ok(true) {
            let _ = self.hold(key, policy, Need::RoomFor(1), &mut |_| ());
        }
    }

    pub(crate) fn pause(&self, key: Fingerprint, duration: Nanos) {
        let _ = self.keys.reach(key, Need::Cell, |visit, _, destination| {
            let entry = destination.entry;
            let rows =
                entry.rows().unwrap_or_else(|| visit.reopen(key, entry, Vec::new(), |_, _| ()));
            let until = rows.paused_until().max(visit.now() + duration.min(HORIZON.into()));
            pause_rows(visit, key, entry, until);
        });
    }

    pub(crate) fn reset(&self, key: Fingerprint) {
        let _ = self.keys.reach(key, Need::Nothing, |visit, _, destination| {
            visit.all.policies.void(key, visit.shard.now, None);
            pause_rows(visit, key, destination.entry, Nanos::ZERO);
            destination
                .entry
                .live_rows()
                .for_each(|row| visit.hold(key, row, &mut |cell| cell.reset()));
        });
        self.keys.note_churn();
    }
}

fn live_row<'a>(account: Entry<'a>, policy: &Policy) -> Option<Entry<'a>> {
    Some(account.row(account.rows()?.find(policy.kind())?)).filter(|row| !row.is_evicted())
}

pub(super) fn pause_rows(
    visit: &mut Visit<'_>,
    key: Fingerprint,
    account: Entry<'_>,
    until: Nanos,
) {
    account.rows().inspect(|rows| rows.set_paused_until(until));
    if until > visit.shard.now {
        account
            .live_rows()
            .for_each(|row| visit.hold(key, row, &mut |cell| cell.pause_until(until)));
    }
}
