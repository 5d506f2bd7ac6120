//! A cell under its lock.
//!
//! Taking hold of a cell swaps its word for [`HELD`] and keeps the real one aside. Every lock-free
//! attempt in flight then fails its CAS, and every later one comes to the lock. The word goes back
//! as soon as nothing is left that the word alone cannot express.

use super::gate::{Gated, Pause};
use super::line::{Line, Wakes};
use super::turns::MakeUp;
use crate::algorithm::step::{Adjust, Available, ClearAt};
use crate::algorithm::{Body, Log, Rule, State, Step, Word};
use crate::clock::Clock;
use crate::policy::HORIZON;
use crate::sync::{AcqRel, AtomicU64, Relaxed, Release};
use crate::units::Nanos;

/// Stands in for a word that is held. Should a salted word happen to equal it, callers take the
/// lock, find no hold, and take the value for what it is.
pub(super) const HELD: u64 = u64::MAX;

/// What a cell keeps while it is held.
pub(super) struct Hold {
    /// Read and written only under the lock, so `Relaxed` will do.
    word: AtomicU64,
    log: Log,
    /// The latest reading of the clock under this hold, so that time under the lock never runs back.
    now: Nanos,
    pub(super) pause: Pause,
    pub(super) line: Line,
    pub(super) make_up: Option<MakeUp>,
}

impl Hold {
    #[inline]
    fn is_quiet(&self, now: Nanos) -> bool {
        self.line.is_empty()
            && self.pause.until <= now
            && self.make_up.is_none_or(|make_up| make_up.until <= now)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Hold>() + self.log.heap_bytes()
    }

    pub(super) fn change_rule(&mut self, old: &Rule, new: &Rule, now: Nanos, wakes: &mut Wakes) {
        let at = || now.max(self.pause.gap_until);
        self.word.store(old.carry(self.word.load(Relaxed), new, at), Relaxed);
        self.make_up = None;
        // Not only the first: any of them may now be too costly, and must fail at once.
        self.line.wake_all(wakes);
    }
}

/// Where a cell is stored, and by what it is read. Its store's lock is held.
pub(super) struct Site<'a> {
    pub(super) word: &'a AtomicU64,
    pub(super) salt: u64,
    pub(super) body: Body<'a>,
    pub(super) rule: &'a Rule,
    pub(super) clock: &'a Clock,
    /// A reading that the caller has taken already. No hold's time is earlier.
    pub(super) reading: Option<Nanos>,
    /// For the log, if this is the cell's first use.
    pub(super) seed: u64,
}

impl<'a> Site<'a> {
    /// Runs `with` on the held cell. A hold that outlasts the call lives in `kept`.
    #[inline]
    pub(super) fn hold<R>(
        self,
        kept: &mut Option<Box<Hold>>,
        wakes: &mut Wakes,
        with: impl FnOnce(&mut Locked<'_>) -> R,
    ) -> R {
        let mut passing = None;
        let hold = match kept {
            Some(hold) => {
                hold.now = hold.now.max(self.reading.unwrap_or_else(|| self.clock.read()));
                hold
            }
            // AcqRel: sees all that lock-free callers wrote, and comes before any new rule.
            None => passing.insert(Hold {
                word: AtomicU64::new(self.word.swap(HELD, AcqRel) ^ self.salt),
                log: Log::new(self.seed),
                now: self.clock.read_in_order().max(self.reading.unwrap_or_default()),
                pause: Pause::default(),
                line: Line::default(),
                make_up: None,
            }),
        };
        let (now, salt) = (hold.now, self.salt);
        let mut cell = Locked {
            hold,
            wakes,
            rule: self.rule,
            body: self.body,
            now,
            salt,
            keep: self.rule.always_locks(),
        };
        let out = with(&mut cell);
        if !cell.keep && cell.hold.is_quiet(now) {
            // Release: publishes what was written to the ring and the rule.
            self.word.store(cell.hold.word.load(Relaxed) ^ cell.salt, Release);
            *kept = None;
        } else if let Some(hold) = passing {
            *kept = Some(Box::new(hold));
        }
        out
    }
}

/// A held cell, at one instant.
pub(crate) struct Locked<'a> {
    pub(super) hold: &'a mut Hold,
    pub(super) wakes: &'a mut Wakes,
    rule: &'a Rule,
    body: Body<'a>,
    now: Nanos,
    /// What the word goes back with.
    pub(super) salt: u64,
    /// Whether the cell stays held, even if the word alone could take over.
    pub(super) keep: bool,
}

impl Locked<'_> {
    pub(super) fn now(&self) -> Nanos {
        self.now
    }

    pub(super) fn rule(&self) -> &Rule {
        self.rule
    }

    /// Runs a step on the algorithm alone, at any time.
    #[inline]
    pub(super) fn run_bare<S: Step>(&mut self, at: Nanos, step: S) -> S::Out {
        run_held(self.rule, &self.hold.word, self.body, &mut self.hold.log, at, step)
    }

    /// Runs a step as a caller that does not wait: now, and behind any pause and waiters.
    #[inline]
    pub(super) fn run<S: Step>(&mut self, step: S) -> S::Out {
        if self.hold.line.is_empty() && self.hold.pause.until <= self.now {
            self.run_bare(self.now, step)
        } else {
            self.run_gated(step)
        }
    }

    #[inline(never)]
    fn run_gated<S: Step>(&mut self, step: S) -> S::Out {
        let Hold { word, log, pause, line, .. } = &mut *self.hold;
        let out;
        (out, *pause) = run_held(
            self.rule,
            word,
            self.body,
            log,
            self.now,
            Gated { step, pause: *pause, line },
        );
        if S::MOVES_TURNS {
            line.wake_first(self.wakes);
        }
        out
    }

    pub(super) fn pause(&mut self, duration: Nanos) {
        self.hold.pause.until = self.hold.pause.until.max(self.now + duration.min(HORIZON.into()));
        self.hold.line.wake_first(self.wakes);
    }

    pub(super) fn reset(&mut self) {
        self.hold.pause = Pause::default();
        self.hold.make_up = None;
        self.run(Adjust::Reset);
    }

    /// If a bucket may have turns still to come, an instant after the last of them.
    pub(super) fn turns_until(&mut self) -> Option<Nanos> {
        (self.rule.is_bucket() && self.run(Available) == 0).then(|| self.run(ClearAt))
    }

    /// When the cell may be forgotten, as far as can be told now.
    pub(super) fn idle_at(&mut self) -> Nanos {
        let busy_until =
            if self.hold.is_quiet(self.now) { Nanos::ZERO } else { self.now + Nanos(1) };
        self.run(ClearAt).max(busy_until)
    }
}

#[inline]
fn run_held<S: Step>(
    rule: &Rule,
    word: &AtomicU64,
    body: Body<'_>,
    log: &mut Log,
    at: Nanos,
    step: S,
) -> S::Out {
    // A step is repeated only after it has finished a turnover that another thread began.
    loop {
        if let Ok(out) =
            rule.run(State { word: Word::locked(word), body, log: Some(log) }, at, step)
        {
            return out;
        }
    }
}
