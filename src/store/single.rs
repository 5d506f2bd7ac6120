//! The store of one cell.
//!
//! Its rule is replaced in place, while other threads read it. That makes a seqlock, whose sequence
//! number is the cell's word: an attempt reads the word first and checks it last. A new rule could
//! leave the word's value as it was, so it also brings a new *salt*, which is XORed into the stored
//! bits. An attempt that stalled under the old rule then cannot find the bits that it expects.

use std::cell::OnceCell;

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use super::generation::Generations;
use crate::algorithm::{Body, Cell, Grid, Kind, Retry, Rule, Word};
use crate::cell::{self, HELD, Home, Locked, SlowState, Wakes};
use crate::clock::{Calendar, Clock};
use crate::policy::{Policy, PolicyError};
use crate::sync::{Acquire, AtomicU64, Mutex, Release, lock, zeroed};
use crate::units::Nanos;

pub(crate) struct Single {
    /// Alone on its line, so that a CAS does not take the rule out of the other cores' caches.
    written: CachePadded<Written>,
    kind: Kind,
    grid: Grid,
    calendar: Calendar,
    rule: SharedRule,
    /// Written under the lock.
    policy: AtomicCell<Policy>,
    pub(crate) clock: Clock,
    stamps: [AtomicU64; Body::STAMPS],
    records: Box<[AtomicU64]>,
    pub(crate) generations: Generations,
}

struct Written {
    /// A salted word that happens to equal [`HELD`] does no harm: callers come to the lock, find no
    /// slow state, and take the word for what it is.
    word: AtomicU64,
    reserved: AtomicU64,
    guarded: Mutex<Guarded>,
}

struct Guarded {
    slow: Option<Box<SlowState>>,
    rule: Rule,
    /// A log's records, which are replaced as it grows and shrinks.
    log: Box<[AtomicU64]>,
}

/// The cell's body while it is held.
struct Held<'a> {
    body: Body<'a>,
    calendar: &'a Calendar,
    resized: OnceCell<Box<[AtomicU64]>>,
}

impl Home for Held<'_> {
    #[inline]
    fn body(&self) -> Body<'_> {
        self.body
    }

    #[inline]
    fn calendar(&self) -> &Calendar {
        self.calendar
    }

    fn resize(&self, records: usize) -> Option<Body<'_>> {
        Some(Body { records: self.resized.get_or_init(|| zeroed(records)), ..self.body })
    }
}

/// The parts of a [`Rule`] that a new policy may change, and the salt. Stored with `Release` and
/// loaded with `Acquire`, so that whoever sees a new part also sees that the word has changed.
#[derive(Default)]
struct SharedRule {
    salt: AtomicU64,
    words: [AtomicU64; Rule::WORDS],
}

impl SharedRule {
    fn store(&self, rule: &Rule, salt: u64) {
        self.salt.store(salt, Release);
        self.words.iter().zip(rule.to_words()).for_each(|(to, word)| to.store(word, Release));
    }

    #[inline]
    fn salt(&self) -> u64 {
        self.salt.load(Acquire)
    }
}

impl Single {
    pub(crate) fn new(policy: Policy, clock: Clock) -> Result<Single, PolicyError> {
        policy.validate()?;
        let (rule, shared) = (Rule::new(policy), SharedRule::default());
        shared.store(&rule, 0);
        let guarded = Mutex::new(Guarded { slow: None, rule, log: Box::default() });
        Ok(Single {
            // Zero is a new cell for every algorithm.
            written: CachePadded::new(Written {
                word: AtomicU64::new(0),
                reserved: AtomicU64::new(0),
                guarded,
            }),
            kind: rule.kind,
            grid: rule.grid,
            calendar: clock.calendar(policy)?,
            rule: shared,
            policy: AtomicCell::new(policy),
            clock,
            stamps: Default::default(),
            records: zeroed(rule.most_records()),
            generations: Generations::default(),
        })
    }

    pub(crate) fn policy(&self) -> Policy {
        self.policy.load()
    }

    #[inline]
    fn body(&self) -> Body<'_> {
        Body { reserved: &self.written.reserved, stamps: &self.stamps, records: &self.records }
    }

    /// `time` is called after the word is read, so that the state is never much newer than the time.
    #[inline(always)]
    pub(crate) fn attempt<T>(
        &self,
        kind: Kind,
        mut time: impl FnMut(&Clock) -> Nanos,
        operation: impl Fn(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        if kind.always_locks() {
            let reading = time(&self.clock);
            let Guarded { slow, rule, log } = &mut *lock(&self.written.guarded);
            let (word, now) =
                slow.as_mut().and_then(|state| state.if_quiet(reading)).ok_or(Retry::NeedsLock)?;
            let body = Body { records: log, ..self.body() };
            return operation(Cell { kind, ..Cell::new(rule, &self.calendar, word, body) }, now);
        }
        // Acquire: the rule, salt and ring that go with this value are visible after it.
        let seen = self.written.word.load(Acquire);
        if seen == HELD {
            return Err(Retry::NeedsLock);
        }
        let now = time(&self.clock);
        let word = Word::shared(&self.written.word, seen).meaning(seen ^ self.rule.salt());
        let part = |index: usize| self.rule.words[index].load(Acquire);
        let (limit, bucket) = Rule::from_words(kind, part);
        operation(
            Cell {
                kind,
                grid: &self.grid,
                calendar: &self.calendar,
                limit,
                bucket,
                word,
                body: self.body(),
            },
            now,
        )
    }

    #[inline]
    pub(crate) fn locked<T>(&self, with: impl FnOnce(&mut Locked<'_>) -> T) -> T {
        let mut wakes = Wakes::default();
        self.hold(&mut lock(&self.written.guarded), |state, rule, home, body, now| {
            state.enter(rule, (home, body), now, &mut wakes, with)
        })
    }

    pub(crate) fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        let mut wakes = Wakes::default();
        let mut guarded = lock(&self.written.guarded);
        self.policy().check_change(policy)?;
        let new = Rule::new(policy);
        if new != guarded.rule {
            self.hold(&mut guarded, |state, old, home, _, now| {
                state.change_rule(old, &new, home, now, &mut wakes);
                self.rule.store(&new, self.generations.advance().scattered());
            });
        }
        guarded.rule = new;
        self.policy.store(policy);
        Ok(())
    }

    /// Holds the cell for the length of `with`, and for longer if it must be.
    #[inline]
    fn hold<T>(
        &self,
        Guarded { slow, rule, log, .. }: &mut Guarded,
        with: impl FnOnce(&mut SlowState, &Rule, &dyn Home, Body<'_>, Nanos) -> T,
    ) -> T {
        let (word, is_log) = (&self.written.word, self.kind.always_locks());
        let mut passing = None;
        let (state, now) = match slow {
            Some(state) => (&mut **state, self.clock.read()),
            None => {
                let state = SlowState::new(cell::hold(word) ^ self.rule.salt());
                (passing.insert(state), self.clock.read_in_order())
            }
        };
        let body = if is_log { Body { records: log, ..self.body() } } else { self.body() };
        let home = Held { body, calendar: &self.calendar, resized: OnceCell::new() };
        let answer = with(state, rule, &home, body, now);
        if let Some(resized) = home.resized.into_inner() {
            *log = resized;
        }
        if !is_log && state.is_quiet() {
            cell::release(word, state.word() ^ self.rule.salt());
            *slow = None;
        } else if let Some(state) = passing {
            *slow = Some(Box::new(state));
        }
        answer
    }
}
