//! Taking what accounts owe out of their store, and putting it into a new one.

use std::sync::Arc;

use super::accounts::{Accounts, pause_rows};
use super::budget::Bound;
use super::calls::Need;
use super::fingerprint::Fingerprint;
use super::hold::Origin;
use super::row::Rows;
use super::stored_policy::StoredPolicy;
use crate::algorithm::{Body, Owed};
use crate::policy::PolicyKind;
use crate::units::Nanos;

/// A key's entry, with its share of the empty ones.
const ENTRY_BYTES: usize = 32;

/// All that one key owes. Its room is used again for the next key.
#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) paused_until: Nanos,
    /// Each with how many of `owed` are its own.
    pub(crate) policies: Vec<(Arc<StoredPolicy>, usize)>,
    pub(crate) owed: Vec<Owed>,
}

impl Usage {
    pub(crate) fn clear(&mut self) {
        self.paused_until = Nanos::ZERO;
        self.policies.clear();
        self.owed.clear();
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = (&Arc<StoredPolicy>, &[Owed])> {
        self.policies
            .iter()
            .scan(&self.owed[..], |rest, (policy, count)| Some((policy, rest.split_off(..*count)?)))
    }
}

/// Why a key could not be put back.
pub(crate) enum Unfit {
    Repeated,
    NoRoom,
}

/// A new store that is being filled.
pub(crate) struct Import<'a> {
    pub(crate) accounts: &'a Accounts,
    /// The instant as of which all is put in.
    now: Nanos,
    /// What that is by the clock of the usage.
    then: Nanos,
    /// Whether the usage was held under a bound no larger than this store's. Then none is refused: tables
    /// grow by chance, and a pause or a new plan may have taken that store past its bound.
    is_known_to_fit: bool,
    /// About how many keys are still to come.
    expected: usize,
    /// How many have come, and how many of those still owed or were paused.
    seen: usize,
    keys: usize,
    rows: usize,
    kinds: Vec<PolicyKind>,
}

impl Accounts {
    /// Gives `each` the usage of every key that has any, with no lock held. No lock is held for more than
    /// one key, so calls go on meanwhile.
    pub(crate) fn export<E>(
        &self,
        mut each: impl FnMut(Fingerprint, &Usage) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut usage, mut keys, mut next) = (Usage::default(), Vec::new(), Fingerprint::NONE);
        loop {
            next = self.keys.visit(next, |visit| {
                keys.extend(visit.keys_from(0).map(|(_, key, _)| key));
                visit.shard.span.end()
            });
            for key in keys.drain(..) {
                usage.clear();
                self.read_usage(key, &mut usage);
                if usage.paused_until > Nanos::ZERO || !usage.policies.is_empty() {
                    each(key, &usage)?;
                }
            }
            if next == Fingerprint::NONE {
                return Ok(());
            }
        }
    }

    fn read_usage(&self, key: Fingerprint, usage: &mut Usage) {
        self.keys.visit(key, |visit| {
            let Some((entry, rows)) =
                visit.find(key).ok().and_then(|entry| Some((entry, entry.rows()?)))
            else {
                return;
            };
            if rows.paused_until() > visit.shard.now {
                usage.paused_until = rows.paused_until();
            }
            for row in rows.iter().filter(|&row| !entry.row(row).is_evicted()) {
                let before = usage.owed.len();
                visit.hold(key, entry.row(row), &mut |cell| cell.list_owed(&mut usage.owed));
                if usage.owed.len() > before {
                    usage.policies.push((row.shared_policy(), usage.owed.len() - before));
                }
            }
        });
    }

    pub(crate) fn bound(&self) -> Bound {
        self.keys.all.budget.bound
    }

    pub(crate) fn import(
        &self,
        now: Nanos,
        then: Nanos,
        expected: usize,
        saved_under: Bound,
    ) -> Import<'_> {
        Import {
            accounts: self,
            now,
            then,
            is_known_to_fit: self.bound().covers(saved_under),
            expected,
            seen: 0,
            keys: 0,
            rows: 0,
            kinds: Vec::new(),
        }
    }
}

impl Import<'_> {
    /// Whether the store could take this much more.
    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        let (budget, evictor) = (&self.accounts.keys.all.budget, &self.accounts.keys.evictor);
        if !budget.affords(bytes) {
            evictor.collect(budget);
        }
        self.is_known_to_fit || (budget.affords(bytes) && self.keys <= budget.most_stored)
    }

    pub(crate) fn add(&mut self, key: Fingerprint, usage: &Usage) -> Result<(), Unfit> {
        let (keys, now, then) = (&self.accounts.keys, self.now, self.then);
        self.kinds.clear();
        self.kinds.extend(usage.policies.iter().map(|(policy, _)| policy.kind()));
        self.kinds.sort_unstable();
        if self.kinds.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(Unfit::Repeated);
        }
        let (mut policies, mut cells) = (Vec::new(), Vec::new());
        for (policy, owed) in usage.rows() {
            if let Some(cell) = policy.rule.replay(&policy.calendar, owed, then, now) {
                policies.push(policy.clone());
                cells.push(cell);
            }
        }
        (self.seen, self.expected) = (self.seen + 1, self.expected.saturating_sub(1));
        let pause = usage.paused_until - then;
        if policies.is_empty() && pause == Nanos::ZERO {
            return Ok(());
        }
        (self.keys, self.rows) = (self.keys + 1, self.rows + policies.len());

        // A cell is made coarse rather than take the room of the keys to come.
        let each = ENTRY_BYTES + Rows::bytes_for(self.rows.div_ceil(self.keys));
        let owing = self.expected.saturating_mul(self.keys) / (self.seen + 16);
        let reserved = owing.saturating_mul(each).saturating_add(keys.all.budget.margin());
        let (mut is_repeated, mut cells) = (false, cells.into_iter());
        let _ = keys.reach(key, Need::Cell, |visit, origin, destination| {
            if let Origin::Stored(_) = origin {
                return is_repeated = true;
            }
            visit.advance_to(now);
            visit.reopen(key, destination.entry, std::mem::take(&mut policies), |visit, row| {
                let (word, body) = cells.next().expect("there is one for each policy");
                visit.put_new(row, word, Body::of(&body), reserved);
            });
            if pause > Nanos::ZERO {
                pause_rows(visit, key, destination.entry, now + pause);
            }
        });
        match (is_repeated, self.has_room(0)) {
            (true, _) => Err(Unfit::Repeated),
            (false, true) => Ok(()),
            (false, false) => Err(Unfit::NoRoom),
        }
    }
}
