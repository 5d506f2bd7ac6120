//! A cell under its lock.
//!
//! To *hold* a cell is to swap its word for [`HELD`] and keep the real one aside. Every lock-free
//! attempt in flight then fails its CAS, and every later one comes to the lock. The word goes back
//! as soon as it can express the whole state again.

use super::pause::Pause;
use super::queue::Wakes;
use super::schedule::Schedule;
use crate::algorithm::{
    Adjustment, Body, Booking, Cell, Ledger, Log, Request, Retry, Rule, Turn, Word,
};
use crate::denied::{Denied, Reason};
use crate::status::Status;
use crate::sync::{AcqRel, AtomicU64, Relaxed, Release};
use crate::units::Nanos;

/// Stands in for a word that is held.
pub(crate) const HELD: u64 = u64::MAX;

/// What a cell keeps while it is held.
#[derive(Default)]
pub(crate) struct SlowState {
    /// Read and written only under the lock, so `Relaxed` will do.
    word: AtomicU64,
    log: Log,
    pub(super) schedule: Schedule,
}

impl SlowState {
    /// Holds a cell. `decode` gives the value of its word's bits, and `seed` starts its log.
    pub(crate) fn hold(word: &AtomicU64, decode: impl FnOnce(u64) -> u64, seed: u64) -> SlowState {
        // AcqRel: sees all that lock-free callers wrote, and comes before any new rule.
        let word = AtomicU64::new(decode(word.swap(HELD, AcqRel)));
        SlowState { word, log: Log::new(seed), ..SlowState::default() }
    }

    /// Puts the word back, unless the cell must stay held. Says whether it did.
    #[inline]
    pub(crate) fn release(
        &self,
        rule: &Rule,
        word: &AtomicU64,
        encode: impl FnOnce(u64) -> u64,
    ) -> bool {
        let releases = !rule.kind.always_locks() && self.schedule.is_quiet();
        if releases {
            // Release: publishes what was written to the ring and the rule.
            word.store(encode(self.word.load(Relaxed)), Release);
        }
        releases
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of::<SlowState>() + self.log.heap_bytes()
    }

    pub(crate) fn change_rule(&mut self, old: &Rule, new: &Rule, now: Nanos, wakes: &mut Wakes) {
        let at = || now.max(self.schedule.pause.gap_until);
        self.word.store(old.carry(self.word.load(Relaxed), new, at), Relaxed);
        self.schedule.catch_up = None;
        // Not only the first: any of them may now be too costly, and must fail at once.
        self.schedule.queue.wake_all(wakes);
    }
}

/// A held cell, at one instant.
pub(crate) struct Locked<'a> {
    word: &'a AtomicU64,
    log: &'a mut Log,
    pub(super) schedule: &'a mut Schedule,
    pub(super) wakes: &'a mut Wakes,
    rule: &'a Rule,
    body: Body<'a>,
}

impl<'a> Locked<'a> {
    #[inline]
    pub(crate) fn new(
        state: &'a mut SlowState,
        rule: &'a Rule,
        body: Body<'a>,
        now: Nanos,
        wakes: &'a mut Wakes,
    ) -> Locked<'a> {
        let SlowState { word, log, schedule } = state;
        schedule.now = schedule.now.max(now);
        Locked { word, log, schedule, wakes, rule, body }
    }

    pub(crate) fn now(&self) -> Nanos {
        self.schedule.now
    }

    pub(crate) fn rule(&self) -> &Rule {
        self.rule
    }

    /// Runs an operation on the algorithm alone.
    #[inline]
    fn run<T>(&mut self, operation: impl Fn(Cell<'_>, &Schedule) -> Result<T, Retry>) -> T {
        // It is repeated only after it has finished a ring's turnover that another thread began.
        loop {
            let cell = Cell {
                log: Some(self.log),
                ..Cell::new(self.rule, Word::locked(self.word), self.body)
            };
            if let Ok(answer) = operation(cell, self.schedule) {
                return answer;
            }
        }
    }

    /// What `read` finds in the algorithm's ledger, and in the schedule.
    pub(super) fn inspect<T>(&mut self, read: impl Fn(&dyn Ledger, &Schedule) -> T) -> T {
        self.run(|cell, schedule| cell.inspect(|ledger| read(ledger, schedule)))
    }

    /// Answers a call that does not wait: now, and behind any pause and waiters.
    #[inline]
    pub(crate) fn decide(&mut self, request: Request) -> Result<Turn, Denied> {
        let now = self.now();
        if self.schedule.is_open() {
            self.run(|cell, _| cell.decide(now, request))
        } else {
            self.decide_while_shut(request)
        }
    }

    fn decide_while_shut(&mut self, request: Request) -> Result<Turn, Denied> {
        let (now, cost) = (self.now(), request.least);
        if cost == 0 {
            return Ok(Turn { at: now, ..Turn::default() });
        } else if cost > self.rule.limit {
            return Err(Denied::too_costly());
        }
        let from = now.max(self.schedule.pause.until);
        let (denied, clear_at) = self.inspect(|ledger, schedule| {
            let turn_of = |cost| ledger.turn_from(from, cost);
            let first_waiter = schedule.queue.first_cost().and_then(turn_of).unwrap_or(now);
            let wait = turn_of(cost).map(|turn| (turn.max(first_waiter) - now).max(Nanos(1)));
            let reason = match schedule.has_room(ledger, cost) {
                false => Reason::QueueFull,
                true if from > now => Reason::Paused,
                true => Reason::RateExceeded,
            };
            (Denied::new(reason, wait.map(Into::into)), ledger.clear_at())
        });
        let delay = request.waits_out(denied).filter(|_| self.schedule.queue.is_empty());
        let delay = delay.ok_or(denied)?;
        self.schedule.pause.delay_turn(now, clear_at.unwrap_or(Nanos::MAX));
        Ok(Turn { booking: self.book(from, now + delay, cost), at: now + delay, delay })
    }

    /// Books `cost` for `turn`, which is its first from `from` on.
    pub(super) fn book(&mut self, from: Nanos, turn: Nanos, cost: u64) -> Booking {
        let booking = Adjustment::Book { cost, wait: turn - from };
        Booking { cost, receipt: self.run(|cell, _| cell.adjust(from, booking)) }
    }

    pub(crate) fn status(&mut self) -> Status {
        self.inspect(|ledger, schedule| {
            let remaining = if schedule.is_open() { ledger.available(schedule.now) } else { 0 };
            let clear_at = ledger.clear_at().map(|at| at.max(schedule.pause.until));
            Status::at(schedule.now, ledger.limit(), remaining, clear_at)
        })
    }

    pub(crate) fn adjust(&mut self, adjustment: Adjustment) {
        let now = self.now();
        self.run(|cell, _| cell.adjust(now, adjustment));
        self.schedule.queue.wake_first(self.wakes);
    }

    pub(crate) fn pause(&mut self, duration: Nanos) {
        self.schedule.pause.extend(self.schedule.now, duration);
        // The first waiter may now miss its deadline, or have to let go of a shared limit.
        self.schedule.queue.wake_first(self.wakes);
    }

    pub(crate) fn reset(&mut self) {
        (self.schedule.pause, self.schedule.catch_up) = (Pause::default(), None);
        self.adjust(Adjustment::Reset);
    }

    /// If a bucket may have turns still to come, an instant after the last of them.
    pub(crate) fn turns_until(&mut self) -> Option<Nanos> {
        (self.rule.kind.is_bucket() && self.status().remaining() == 0).then(|| self.idle_at())
    }

    /// When the cell may be evicted, as far as can be told now.
    pub(crate) fn idle_at(&mut self) -> Nanos {
        self.inspect(|ledger, schedule| {
            let busy_until =
                if schedule.is_quiet() { Nanos::ZERO } else { schedule.now + Nanos(1) };
            ledger.clear_at().unwrap_or(Nanos::MAX).max(schedule.pause.until).max(busy_until)
        })
    }
}
