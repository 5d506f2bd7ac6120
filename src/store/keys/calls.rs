//! The store as a whole: the two ways to a key's cell, and the calls that concern every key.

use std::hash::Hash;
use std::sync::Arc;

use super::admission::Admission;
use super::budget::{Bound, Budget};
use super::directory::Directory;
use super::entry::Entry;
use super::eviction::Evictor;
use super::fingerprint::{Fingerprint, Secret};
use super::hold::{Destination, Origin};
use super::policies::Policies;
use super::sizes::Sizes;
use super::visit::{Shards, Visit};
use crate::algorithm::{Body, Cell, Kind, Packed, Request, Retry, Rule, Turn, Word};
use crate::cell::Locked;
use crate::clock::Clock;
use crate::denied::Denied;
use crate::policy::{Policy, PolicyError};
use crate::status::Status;
use crate::store::generation::Generation;
use crate::sync::{AtomicU64, Relaxed, prefetch};
use crate::units::Nanos;

pub(crate) struct Keys {
    secret: Secret,
    pub(super) all: Shards,
    pub(super) evictor: Evictor,
    /// What no decision reads is boxed, here and below, since every `Limiter` is as large as this.
    admission: Box<Admission>,
}

/// What a caller needs of a key that is not stored yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// It leaves a new key as it is.
    Nothing,
    /// The same, but it must know whether there is room.
    ToLook,
    /// A cell, if there is room and this cost can ever pass.
    RoomFor(u64),
    /// A cell, room or not: the caller cannot refuse.
    Cell,
    /// The same, if its limit is above this.
    CellAbove(u64),
}

impl Need {
    pub(crate) fn of(request: Request) -> Need {
        if request.most == 0 { Need::ToLook } else { Need::RoomFor(request.least) }
    }
}

/// A key that is not stored, and was not given a cell.
pub(crate) struct MissingKey {
    pub(super) limit: u64,
    pub(crate) room: Result<(), Denied>,
}

impl MissingKey {
    /// What a request gets for want of a cell.
    pub(crate) fn answer(self, request: Request) -> Result<Turn, Denied> {
        match request.least {
            0 => Ok(Turn::default()),
            cost if cost > self.limit => Err(Denied::too_costly()),
            _ => self.room.map(|()| Turn::default()),
        }
    }

    pub(crate) fn status(self) -> Status {
        match self.room {
            Ok(()) => Status::at(Nanos::ZERO, self.limit, 0, self.limit, Some(Nanos::ZERO)),
            Err(full) => Status::at(Nanos::ZERO, self.limit, 0, 0, full.wait()),
        }
    }
}

/// Why a visit did not reach a key's cell.
enum Unreached {
    /// The table was rebuilt, and the key may be another shard's now.
    Rebuilt,
    NotNeeded {
        limit: u64,
    },
    Full {
        limit: u64,
    },
}

impl Keys {
    pub(crate) fn new(
        policy: Policy,
        clock: Clock,
        bound: Bound,
        capacity: usize,
    ) -> Result<Keys, PolicyError> {
        policy.validate()?;
        let budget = Budget::new(Rule::new(policy).kind, bound)?;
        if capacity > budget.max_keys {
            let most = budget.max_keys;
            return Err(PolicyError::new(format!(
                "capacity is {capacity}, but max_keys is only {most}"
            )));
        }
        let (sizes, policies) = (Sizes { capacity }, Box::new(Policies::new(policy)));
        let all = Shards {
            directory: Directory::new(),
            calendar: clock.calendar(policy)?,
            clock,
            sizes,
            budget: Arc::new(budget),
            policies,
        };
        let keys =
            Keys { secret: Secret::new(), all, evictor: Evictor::new(), admission: Box::default() };
        if capacity > 0 {
            keys.visit(Fingerprint::NONE, |root| root.rebuild(sizes.first_split_bits(), |_| 0));
        }
        Ok(keys)
    }

    #[inline]
    pub(crate) fn fingerprint<Q: Hash + ?Sized>(&self, key: &Q) -> Fingerprint {
        self.secret.fingerprint(key)
    }

    #[inline]
    pub(crate) fn clock(&self) -> &Clock {
        &self.all.clock
    }

    #[inline]
    pub(crate) fn generation(&self) -> Generation {
        self.all.policies.generations.current()
    }

    #[inline(always)]
    pub(crate) fn attempt<T>(
        &self,
        kind: Kind,
        key: Fingerprint,
        mut time: impl FnMut(&Clock) -> Nanos,
        operation: impl Fn(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        let attempt = self.all.directory.readers().try_pinned(
            #[inline(always)]
            |pin| {
                let table = self.all.directory.table(key, pin).ok_or(Retry::NeedsLock)?;
                let entry = table.find(key, pin).ok_or(Retry::NeedsLock)?;
                let mut time = |_| {
                    Some(time(&self.all.clock))
                        .filter(|&now| !self.evictor.is_due(now))
                        .ok_or(Retry::RecheckClock)
                };
                if kind.always_locks() {
                    return self.all.attempt_on_log(key, entry, pin, time(0)?, operation);
                }
                entry.attempt(kind, &self.all.calendar, time, operation)
            },
        );
        attempt.unwrap_or(Err(Retry::Raced))
    }

    /// Asks for the memory that calls on these keys will read.
    pub(crate) fn prefetch(&self, calls: &[(Fingerprint, u64)]) {
        let directory = &self.all.directory;
        directory.readers().try_pinned(|pin| {
            // One table is in the cache already.
            if directory.has_split(pin) {
                let tables =
                    calls.iter().filter_map(|&(key, _)| Some((key, directory.table(key, pin)?)));
                // To find a table is to ask for the key's group, which leaves the table's own fields.
                tables.clone().for_each(|(_, table)| prefetch(std::ptr::from_ref(table).addr()));
                if tables.clone().next().is_some_and(|(_, table)| !table.rule.kind.is_bucket()) {
                    tables
                        .filter_map(|(key, table)| table.find(key, pin))
                        .for_each(Entry::prefetch);
                }
            }
        });
    }

    /// An attempt that follows another, and takes its turn at evicting first.
    pub(crate) fn attempt_again<T>(
        &self,
        key: Fingerprint,
        operation: impl Fn(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        self.evict_idle(self.all.clock.read(), false);
        self.all.attempt(key, operation)
    }

    #[inline]
    pub(super) fn evict_idle(&self, now: Nanos, may_allocate: bool) {
        if self.evictor.is_due(now) {
            self.evictor.step(&self.all, now, may_allocate);
        }
    }

    #[inline]
    pub(super) fn visit<T>(&self, key: Fingerprint, with: impl FnOnce(&mut Visit<'_>) -> T) -> T {
        self.evictor.visit(&self.all, key, with)
    }

    /// Visits every shard, one at a time.
    fn visit_all(&self, mut with: impl FnMut(&mut Visit<'_>)) {
        let mut next = Some(Fingerprint::NONE);
        while let Some(first) = next {
            next = self.visit(first, |visit| {
                with(visit);
                Some(visit.shard.span.end()).filter(|&end| end != Fingerprint::NONE)
            });
        }
    }

    pub(crate) fn hold(
        &self,
        key: Fingerprint,
        need: Need,
        with: &mut dyn FnMut(&mut Locked<'_>),
    ) -> Result<(), MissingKey> {
        self.reach(key, need, |visit, origin, destination| {
            visit.hold_between(key, origin, destination, &mut *with)
        })?;
        if need != Need::ToLook {
            self.admission.note_churn();
        }
        Ok(())
    }

    pub(crate) fn decide_locked(&self, key: Fingerprint, request: Request) -> Result<Turn, Denied> {
        // Written in place: to hand it up through each caller would take as long as the decision.
        let mut answer = Ok(Turn::default());
        let reached = self.reach(key, Need::of(request), |visit, origin, destination| {
            let is_plain = matches!((origin, destination.own), (Origin::New, Some(None)));
            match is_plain.then(|| decide_first(visit, destination.entry, request)).flatten() {
                Some(first) => answer = first,
                None => visit.hold_between(key, origin, destination, &mut |cell| {
                    answer = cell.decide(request)
                }),
            }
        });
        reached.map_or_else(|missing| missing.answer(request), |()| answer)
    }

    /// Runs `with` under the lock of the key's shard, after giving the key an entry if it needs one.
    #[inline]
    pub(super) fn reach(
        &self,
        key: Fingerprint,
        need: Need,
        mut with: impl for<'a> FnMut(&mut Visit<'a>, Origin<'a>, Destination<'_>),
    ) -> Result<(), MissingKey> {
        let (mut allowed, mut now) = (None, Nanos::ZERO);
        loop {
            let reached = self.visit(key, |visit| {
                let own;
                let (origin, destination) = match visit.find(key) {
                    Ok(entry) => (Origin::Stored(entry), Destination { entry, own: None }),
                    Err(evicted) => {
                        own = self.all.policies.own_rule(key);
                        let entry = admit(visit, key, evicted, own.as_deref(), need, allowed)?;
                        (Origin::New, Destination { entry, own: Some(own.as_deref()) })
                    }
                };
                with(visit, origin, destination);
                now = visit.shard.now;
                Ok(())
            });
            match reached {
                Ok(()) => break,
                Err(Unreached::Rebuilt) => {}
                Err(Unreached::NotNeeded { limit }) => {
                    return Err(MissingKey { limit, room: Ok(()) });
                }
                Err(Unreached::Full { limit }) => {
                    match self.admission.make_room(&self.all, &self.evictor) {
                        Ok(most) => allowed = Some(most),
                        // Another call has taken the last of the room, for this very key.
                        Err(_) if self.all.is_stored(key) => {}
                        Err(full) => {
                            if need != Need::ToLook {
                                self.note_turned_away();
                            }
                            return Err(MissingKey { limit, room: Err(full) });
                        }
                    }
                }
            }
        }
        // A search for room was work enough for one call.
        if allowed.is_none() {
            self.evict_idle(now, true);
        }
        Ok(())
    }

    /// A credit or the like can make a key idle sooner than a full store expects.
    pub(crate) fn note_churn(&self) {
        self.admission.note_churn();
    }

    pub(crate) fn note_turned_away(&self) {
        self.admission.turned_away.fetch_add(1, Relaxed);
    }

    pub(crate) fn turned_away(&self) -> u64 {
        self.admission.turned_away.load(Relaxed)
    }

    pub(crate) fn max_keys(&self) -> usize {
        self.all.budget.max_keys
    }

    pub(crate) fn len(&self) -> usize {
        let mut len = 0;
        self.visit_all(|visit| len += visit.shard.keys);
        len
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        size_of::<Keys>() + self.all.budget.bytes()
    }

    pub(crate) fn policy(&self) -> Policy {
        self.all.policies.policy()
    }

    #[cfg(feature = "tower")]
    pub(crate) fn is_stored(&self, key: Fingerprint) -> bool {
        self.all.is_stored(key)
    }

    #[cfg(feature = "tower")]
    pub(crate) fn has_own_policy(&self, key: Fingerprint) -> bool {
        self.all.policies.own_policy(key).is_some()
    }

    pub(crate) fn policy_of(&self, key: Fingerprint) -> Policy {
        self.all.policies.own_policy(key).unwrap_or_else(|| self.policy())
    }

    pub(crate) fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        self.policy().check_change(policy)?;
        self.all.policies.set_policy(policy);
        self.visit_all(|visit| visit.apply_policy());
        self.admission.forget();
        self.evictor.collect(&self.all.budget);
        Ok(())
    }

    /// Gives a key its own policy, or with `None` the store's again. The policy has been checked.
    pub(crate) fn set_own_policy(&self, key: Fingerprint, policy: Option<Policy>) {
        let Shards { budget, policies, .. } = &self.all;
        let rule = policy.map(Rule::new);
        self.visit(key, |visit| {
            let old = policies.set_own_policy(key, policy);
            budget.add_bytes(usize::from(policy.is_some()) * Policies::OWN_POLICY_BYTES);
            budget.free_bytes(usize::from(old.is_some()) * Policies::OWN_POLICY_BYTES);
            if let Some(entry) = visit.find(key).ok().filter(|_| old.map(Rule::new) != rule) {
                let destination = Destination { entry, own: Some(rule.as_ref()) };
                visit.hold_between(key, Origin::Stored(entry), destination, &mut |cell| {
                    self.void(key, cell)
                });
            }
        });
        self.admission.note_churn();
        self.evictor.collect(budget);
    }

    /// Makes void the reservations that a held key has, before a reset or after a new policy.
    pub(crate) fn void(&self, key: Fingerprint, cell: &Locked<'_>) {
        self.all.policies.void(key, cell.now(), cell.turns_until());
    }

    pub(crate) fn voided_since(
        &self,
        key: Fingerprint,
        generation: Generation,
        is_grant: bool,
    ) -> bool {
        self.all.policies.voided_since(key, generation, is_grant)
    }
}

/// Gives a key that is not stored a held entry, if it needs one and there is room. After
/// [`Admission::make_room`], `allowed` keys may be stored.
#[inline(always)]
fn admit<'a>(
    visit: &mut Visit<'a>,
    key: Fingerprint,
    evicted: Option<Entry<'a>>,
    own: Option<&Rule>,
    need: Need,
    allowed: Option<usize>,
) -> Result<Entry<'a>, Unreached> {
    let Shards { budget, policies, .. } = visit.all;
    let rule = own.or(visit.table.map(|table| &table.rule));
    let limit = rule.map_or_else(|| policies.policy().limit(), |rule| rule.limit);
    let most = allowed.or_else(|| (!budget.is_short_of_bytes()).then_some(budget.most_stored));
    let has_room = || most.is_some_and(|most| visit.shard.vacancies > 0 || budget.stored() < most);
    match need {
        Need::RoomFor(cost) if cost.max(1) > limit => return Err(Unreached::NotNeeded { limit }),
        Need::ToLook | Need::RoomFor(_) if !has_room() => return Err(Unreached::Full { limit }),
        Need::Nothing | Need::ToLook => return Err(Unreached::NotNeeded { limit }),
        Need::CellAbove(remaining) if remaining >= limit => {
            return Err(Unreached::NotNeeded { limit });
        }
        Need::RoomFor(_) | Need::Cell | Need::CellAbove(_) => {}
    }
    let (false, Some(table)) = (visit.make_space(evicted.is_none()), visit.table) else {
        return Err(Unreached::Rebuilt);
    };
    if !budget.take_vacancy(&mut visit.shard, most.unwrap_or(0)) {
        match need {
            Need::RoomFor(_) => return Err(Unreached::Full { limit }),
            _ => budget.add_key(),
        }
    }
    visit.shard.keys += 1;
    visit.shard.filled += usize::from(evicted.is_none());
    Ok(evicted.map_or_else(|| table.insert(key, visit.pin), Entry::revive))
}

/// A new key has no waiters and no pause, so its first decision rarely has to unpack it.
#[inline]
fn decide_first(
    visit: &mut Visit<'_>,
    entry: Entry<'_>,
    request: Request,
) -> Option<Result<Turn, Denied>> {
    let (now, seed) = (visit.now(), visit.all.policies.generations.current().seed());
    let calendar = &visit.all.calendar;
    let word = AtomicU64::new(entry.rule.start_packed(calendar, now, seed)?);
    let cell = Cell::new(
        entry.rule,
        calendar,
        Word::locked(&word).below(Packed::END),
        Body::packed(entry.side),
    );
    let answer = cell.decide(now, request).ok()?;
    visit.retire(entry.set_packed(word.load(Relaxed)));
    Some(answer)
}
