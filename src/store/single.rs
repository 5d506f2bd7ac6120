//! The store of one cell.
//!
//! Its rule is replaced in place, while other threads read it. That makes a seqlock, whose sequence
//! number is the cell's word: an attempt reads the word first and checks it last. A new rule could
//! leave the word's value as it was, so it also brings a new *salt*, which is XORed into the stored
//! bits. An attempt that stalled under the old rule then cannot find the bits that it expects.

use crossbeam_utils::CachePadded;

use super::generation::Generations;
use super::variant::Variant;
use crate::algorithm::{Body, Bucket, Cell, Kind, Layout, Retry, Rule, Word};
use crate::cell::{HELD, Locked, SlowState, Wakes};
use crate::clock::Clock;
use crate::policy::{Policy, PolicyError};
use crate::sync::{Acquire, AtomicU64, Mutex, Release, lock, zeroed};
use crate::units::{Flow, Nanos};

pub(crate) struct Single {
    /// Alone on its line, so that a CAS does not take the rule out of the other cores' caches.
    written: CachePadded<Written>,
    kind: Kind,
    rule: SharedRule,
    pub(crate) clock: Clock,
    stamps: [AtomicU64; Layout::MOST_STAMPS],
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
    policy: Policy,
}

/// The parts of a [`Rule`] that a new policy may change, and the salt. Stored with `Release` and
/// loaded with `Acquire`, so that whoever sees a new part also sees that the word has changed.
#[derive(Default)]
struct SharedRule([AtomicU64; 6]);

impl SharedRule {
    fn store(&self, Rule { limit, bucket, .. }: &Rule, salt: u64) {
        let Bucket { flow, point, end, .. } = *bucket;
        let parts = [salt, *limit, flow.whole.into(), flow.fraction, point.into(), end.0];
        self.0.iter().zip(parts).for_each(|(shared, part)| shared.store(part, Release));
    }

    #[inline]
    fn salt(&self) -> u64 {
        self.0[0].load(Acquire)
    }

    #[inline]
    fn limit(&self) -> u64 {
        self.0[1].load(Acquire)
    }

    #[inline]
    fn bucket(&self, size: u64) -> Bucket {
        let part = |index: usize| self.0[index].load(Acquire);
        let flow = Flow { whole: part(2) as u32, fraction: part(3) };
        Bucket { flow, point: part(4) as u32, size, end: Nanos(part(5)) }
    }
}

impl Single {
    pub(crate) fn new(policy: Policy, clock: Clock) -> Result<Single, PolicyError> {
        policy.validate()?;
        let (rule, shared) = (Rule::new(policy), SharedRule::default());
        shared.store(&rule, 0);
        let guarded = Mutex::new(Guarded { slow: None, rule, policy });
        Ok(Single {
            // Zero is a new cell for every algorithm.
            written: CachePadded::new(Written {
                word: AtomicU64::new(0),
                reserved: AtomicU64::new(0),
                guarded,
            }),
            kind: rule.kind,
            rule: shared,
            clock,
            stamps: Default::default(),
            records: zeroed(rule.kind.layout().records),
            generations: Generations::default(),
        })
    }

    pub(crate) fn policy(&self) -> Policy {
        lock(&self.written.guarded).policy
    }

    #[inline]
    fn body(&self) -> Body<'_> {
        Body { reserved: &self.written.reserved, stamps: &self.stamps, records: &self.records }
    }

    /// `time` is called after the word is read, so that the state is never much newer than the time.
    #[inline(always)]
    pub(crate) fn attempt<T>(
        &self,
        variant: Variant,
        time: impl FnOnce(&Clock) -> Nanos,
        operation: impl FnOnce(Cell<'_>, Nanos) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        // Acquire: the rule, salt and ring that go with this value are visible after it.
        let seen = self.written.word.load(Acquire);
        if seen == HELD {
            return Err(Retry::NeedsLock);
        }
        let now = time(&self.clock);
        let word = Word::shared(&self.written.word, seen, seen ^ self.rule.salt());
        let limit = self.rule.limit();
        let bucket = if variant.is_bucket() { self.rule.bucket(limit) } else { Bucket::EMPTY };
        variant.assert_kind(&self.kind);
        operation(Cell { kind: &self.kind, limit, bucket, word, body: self.body(), log: None }, now)
    }

    #[inline]
    pub(crate) fn locked<T>(&self, with: impl FnOnce(&mut Locked<'_>) -> T) -> T {
        let mut wakes = Wakes::default();
        // Every call on a log comes here, so its clock is read outside the lock.
        let early = self.kind.always_locks().then(|| self.clock.read());
        let Guarded { slow, rule, .. } = &mut *lock(&self.written.guarded);
        self.hold(slow, rule, early, |state, now| {
            state.enter(rule, self.body(), now, &mut wakes, with)
        })
    }

    pub(crate) fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        let mut wakes = Wakes::default();
        let mut guarded = lock(&self.written.guarded);
        guarded.policy.check_change(policy)?;
        let (old, new) = (guarded.rule, Rule::new(policy));
        if new != old {
            self.hold(&mut guarded.slow, &new, None, |state, now| {
                state.change_rule(&old, &new, self.body(), now, &mut wakes);
                self.rule.store(&new, self.generations.advance().scattered());
            });
        }
        (guarded.rule, guarded.policy) = (new, policy);
        Ok(())
    }

    /// Holds the cell for the length of `with`, and for longer in `kept` if it must be.
    #[inline]
    fn hold<T>(
        &self,
        kept: &mut Option<Box<SlowState>>,
        rule: &Rule,
        reading: Option<Nanos>,
        with: impl FnOnce(&mut SlowState, Nanos) -> T,
    ) -> T {
        let (word, salted) = (&self.written.word, |bits| bits ^ self.rule.salt());
        let mut passing = None;
        let (state, now) = match kept {
            Some(state) => (&mut **state, reading.unwrap_or_else(|| self.clock.read())),
            None => (passing.insert(SlowState::hold(word, salted, 0)), self.clock.read_in_order()),
        };
        let answer = with(state, now);
        if state.release(rule, word, salted) {
            *kept = None;
        } else if let Some(state) = passing {
            *kept = Some(Box::new(state));
        }
        answer
    }
}
