//! The store of one cell.

use crossbeam_utils::CachePadded;

use super::Era;
use super::hold::{HELD, Hold, Locked, Site};
use super::line::Wakes;
use crate::algorithm::{Body, Layout, Miss, Rule, SharedRule, State, Step, Word, family};
use crate::clock::Clock;
use crate::policy::{Policy, PolicyError};
use crate::sync::{AcqRel, Acquire, AtomicU64, Mutex, Release, lock, zeroed};
use crate::units::{Nanos, scatter};

pub(crate) struct Single {
    /// Alone on its line, so that a CAS does not take the rule out of the other cores' caches.
    written: CachePadded<Written>,
    pub(super) family: u8,
    rule: SharedRule,
    /// Changes with the rule, and so makes the word a sequence number for it.
    salt: AtomicU64,
    clock: Clock,
    stamps: [AtomicU64; Layout::MOST_STAMPS],
    records: Box<[AtomicU64]>,
    era: AtomicU64,
}

struct Written {
    word: AtomicU64,
    slow: Mutex<Slow>,
}

struct Slow {
    hold: Option<Box<Hold>>,
    rule: Rule,
    policy: Policy,
}

impl Single {
    pub(crate) fn new(policy: Policy, clock: Clock) -> Result<Single, PolicyError> {
        policy.validate()?;
        let rule = Rule::new(policy);
        let written = Written {
            // Zero is a new cell for every algorithm.
            word: AtomicU64::new(0),
            slow: Mutex::new(Slow { hold: None, rule, policy }),
        };
        Ok(Single {
            written: CachePadded::new(written),
            family: rule.family(),
            rule: SharedRule::new(rule),
            salt: AtomicU64::new(0),
            clock,
            stamps: Default::default(),
            records: zeroed(rule.layout().records),
            era: AtomicU64::new(0),
        })
    }

    #[inline]
    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    pub(crate) fn policy(&self) -> Policy {
        lock(&self.written.slow).policy
    }

    #[inline]
    pub(super) fn era(&self) -> Era {
        // Acquire: keeps the load before the booking that it dates.
        Era(self.era.load(Acquire))
    }

    pub(super) fn next_era(&self) -> Era {
        Era(self.era.fetch_add(1, AcqRel) + 1)
    }

    #[inline(always)]
    fn body(&self) -> Body<'_> {
        Body { stamps: &self.stamps, records: &self.records }
    }

    #[inline(always)]
    pub(super) fn attempt<S: Step>(
        &self,
        step: S,
        time: impl FnOnce(&Clock) -> Nanos,
    ) -> Result<S::Out, Miss> {
        // Acquire: the rule, salt and ring that go with this value are visible after it.
        let seen = self.written.word.load(Acquire);
        if seen == HELD {
            return Err(Miss::NeedsLock);
        }
        let now = time(&self.clock);
        let word = Word::shared(&self.written.word, seen, self.salt.load(Acquire));
        self.rule.run(State { word, body: self.body(), log: None }, now, step)
    }

    #[inline]
    fn site<'a>(&'a self, rule: &'a Rule, reading: Option<Nanos>) -> Site<'a> {
        let (word, salt) = (&self.written.word, self.salt.load(Acquire));
        Site { word, salt, body: self.body(), rule, clock: &self.clock, reading, seed: 0 }
    }

    #[inline]
    pub(super) fn locked<R>(&self, with: impl FnOnce(&mut Locked<'_>) -> R) -> R {
        let mut wakes = Wakes::default();
        // Every call on a log comes here, so the clock is kept out of the time under the lock.
        let reading = (self.family == family::LOG).then(|| self.clock.read());
        let mut slow = lock(&self.written.slow);
        let Slow { hold, rule, .. } = &mut *slow;
        self.site(rule, reading).hold(hold, &mut wakes, with)
    }

    pub(crate) fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        let mut wakes = Wakes::default();
        let mut slow = lock(&self.written.slow);
        slow.policy.check_change(policy)?;
        let (old, new) = (slow.rule, Rule::new(policy));
        if new != old {
            self.site(&old, None).hold(&mut slow.hold, &mut wakes, |cell| {
                cell.hold.change_rule(&old, &new, cell.now(), cell.wakes);
                cell.salt = scatter(self.next_era().0);
                self.salt.store(cell.salt, Release);
                self.rule.store(&new);
            });
        }
        (slow.rule, slow.policy) = (new, policy);
        Ok(())
    }
}
