//! A cell under its lock.
//!
//! To *hold* a cell is to swap its word for [`HELD`] and keep the real one aside. Every lock-free
//! attempt in flight then fails its CAS, and every later one comes to the lock. The word goes back
//! as soon as it can express the whole state again.

use super::pause::Pause;
use super::schedule::{NEWCOMER, Schedule};
use super::wakes::Wakes;
use crate::algorithm::{
    Adjustment, Body, Booking, Cell, Ledger, Owed, Request, Retry, Rule, Turn, Word,
};
use crate::clock::Calendar;
use crate::denied::{Denied, Reason};
use crate::status::Status;
use crate::sync::{AcqRel, AtomicU64, Relaxed, Release};
use crate::units::Nanos;

/// Stands in for a word that is held.
pub(crate) const HELD: u64 = u64::MAX;

/// Holds a cell, and returns what its word was.
pub(crate) fn hold(word: &AtomicU64) -> u64 {
    // AcqRel: sees all that lock-free callers wrote, and comes before any new rule.
    word.swap(HELD, AcqRel)
}

/// Puts a held cell's word back.
pub(crate) fn release(word: &AtomicU64, bits: u64) {
    // Release: publishes what was written to the ring and the rule.
    word.store(bits, Release);
}

/// A held cell's body, and where it can get another.
pub(crate) trait Home {
    fn body(&self) -> Body<'_>;

    fn calendar(&self) -> &Calendar;

    /// False for a row of an account, where each call brings its own.
    fn has_one_rule(&self) -> bool {
        true
    }

    /// A zeroed body, which is the cell's from now on; or none, if memory has run out.
    fn resize(&self, records: usize) -> Option<Body<'_>>;
}

/// What a cell keeps while it is held.
#[derive(Default)]
pub(crate) struct SlowState {
    /// Read and written only under the lock, so `Relaxed` will do.
    word: AtomicU64,
    schedule: Schedule,
}

impl SlowState {
    #[inline]
    pub(crate) fn new(word: u64) -> SlowState {
        SlowState { word: AtomicU64::new(word), schedule: Schedule::default() }
    }

    #[inline]
    pub(crate) fn word(&self) -> u64 {
        self.word.load(Relaxed)
    }

    pub(crate) fn set_word(&mut self, word: u64) {
        self.word.store(word, Relaxed);
    }

    /// Whether the word is all of it, so that the cell may be released.
    #[inline]
    pub(crate) fn is_quiet(&self) -> bool {
        self.schedule.is_quiet()
    }

    /// The word and the time, if the algorithm alone decides every call by then.
    #[inline]
    pub(crate) fn if_quiet(&mut self, reading: Nanos) -> Option<(Word<'_>, Nanos)> {
        self.schedule.now = self.schedule.now.max(reading);
        self.is_quiet().then(|| (Word::locked(&self.word), self.schedule.now))
    }

    /// Runs `with` on the cell at `now`. The queue is tended before and after, whatever `with` does,
    /// so no change can lose a wake-up.
    #[inline]
    pub(crate) fn enter<T>(
        &mut self,
        rule: &Rule,
        (home, body): (&dyn Home, Body<'_>),
        now: Nanos,
        wakes: &mut Wakes,
        with: impl FnOnce(&mut Locked<'_>) -> T,
    ) -> T {
        let SlowState { word, schedule } = self;
        schedule.now = schedule.now.max(now);
        let had_waiters = !schedule.queue.is_empty();
        if had_waiters {
            schedule.lapse(wakes);
        }
        let mut cell =
            Locked { word, schedule, wakes, rule, calendar: home.calendar(), body, home };
        let answer = with(&mut cell);
        if had_waiters || !cell.schedule.queue.is_empty() {
            cell.tend_queue();
        }
        answer
    }

    /// Makes the word mean under `new` what it has meant under `old`.
    pub(crate) fn carry(&mut self, old: &Rule, new: &Rule, body: Body<'_>, now: Nanos) {
        let carried = old.carry(self.word(), body, new, now.max(self.schedule.pause.gap.end));
        self.set_word(carried.word);
        self.schedule.pause.gap = carried.gap.unwrap_or(self.schedule.pause.gap.clone());
    }

    /// The same, for a new policy that is the waiters' too.
    pub(crate) fn change_rule(
        &mut self,
        old: &Rule,
        new: &Rule,
        home: &dyn Home,
        now: Nanos,
        wakes: &mut Wakes,
    ) {
        self.carry(old, new, home.body(), now);
        self.enter(new, (home, home.body()), now, wakes, |cell| {
            cell.schedule.forget_lateness();
            // Any of them may now be too costly, or too late, and must fail at once.
            cell.schedule.wake_before(Nanos::MAX, cell.wakes);
        });
    }
}

/// A held cell, at one instant.
pub(crate) struct Locked<'a> {
    word: &'a AtomicU64,
    pub(super) schedule: &'a mut Schedule,
    wakes: &'a mut Wakes,
    rule: &'a Rule,
    calendar: &'a Calendar,
    body: Body<'a>,
    home: &'a dyn Home,
}

impl Locked<'_> {
    pub(crate) fn now(&self) -> Nanos {
        self.schedule.now
    }

    pub(crate) fn rule(&self) -> &Rule {
        self.rule
    }

    /// Runs an operation on the algorithm alone.
    #[inline]
    fn run<T>(&mut self, operation: impl Fn(Cell<'_>) -> Result<T, Retry>) -> T {
        loop {
            match operation(Cell::new(self.rule, self.calendar, Word::locked(self.word), self.body))
            {
                Ok(answer) => return answer,
                Err(Retry::Resize) => self.resize(),
                // It has finished a ring's turnover that another thread began.
                Err(_) => {}
            }
        }
    }

    #[cold]
    fn resize(&mut self) {
        let (rule, word, old) = (self.rule, self.word.load(Relaxed), self.body);
        let word = match self.home.resize(rule.records_to_grow(word, old)) {
            Some(new) => {
                self.body = new;
                rule.copy(word, old, new)
            }
            None => rule.coarsen(word, old),
        };
        self.word.store(word, Relaxed);
    }

    /// Not generic, so that the choice among the algorithms is compiled once for all that reads here.
    fn with_ledger(&mut self, with: &mut dyn FnMut(&dyn Ledger, &mut Schedule, &mut Wakes)) {
        let cell = Cell::new(self.rule, self.calendar, Word::locked(self.word), self.body);
        let _ = cell.inspect(|ledger| with(ledger, self.schedule, self.wakes));
    }

    /// What `read` finds in the algorithm's ledger and in the schedule.
    pub(super) fn inspect<T>(&mut self, read: impl Fn(&dyn Ledger, &Schedule) -> T) -> T {
        let mut found = None;
        self.with_ledger(&mut |ledger, schedule, _| found = Some(read(ledger, schedule)));
        found.expect("no race can spoil a reading under the lock")
    }

    fn tend_queue(&mut self) {
        if self.schedule.queue.is_empty() {
            return self.schedule.stop_watching();
        }
        let has_one_rule = self.home.has_one_rule();
        self.with_ledger(&mut |ledger, schedule, wakes| {
            schedule.wake_early(ledger, has_one_rule, wakes)
        });
        self.schedule.watch(self.wakes);
    }

    /// Answers a call that does not wait: now, and behind any pause and waiters.
    #[inline]
    pub(crate) fn decide(&mut self, request: Request) -> Result<Turn, Denied> {
        let now = self.now();
        if self.schedule.is_open() {
            self.run(|cell| cell.decide(now, request))
        } else {
            self.decide_behind_others(request)
        }
    }

    fn decide_behind_others(&mut self, request: Request) -> Result<Turn, Denied> {
        if request.least > self.rule.limit {
            return Err(Denied::too_costly());
        }
        let (now, from) = (self.now(), self.schedule.earliest());
        let (cost, delay, clear_at) = self.inspect(|ledger, schedule| {
            let least = request.least;
            let turn =
                if least == 0 { Some(now) } else { schedule.turn(ledger, from, NEWCOMER, least) };
            if turn == Some(now) {
                return Ok((request.cost(|| schedule.spare(ledger, NEWCOMER)), Nanos::ZERO, None));
            }
            let reason = match schedule.has_room(ledger, least) {
                false => Reason::QueueFull,
                true if from > now => Reason::Paused,
                true => Reason::RateExceeded,
            };
            let denied = Denied::new(reason, turn.map(|turn| (turn - now).into()));
            // A booking counts at once, so one behind a waiter would put that waiter off.
            let is_clear = || {
                schedule.queue.summary().cost == 0
                    && schedule.stack_in_the_way(ledger, from, NEWCOMER, least).is_none()
            };
            let delay = request.waits_out(denied).filter(|_| is_clear()).ok_or(denied)?;
            Ok((least, delay, ledger.clear_at()))
        })?;
        if let Some(clear_at) = clear_at.filter(|_| from > now) {
            self.schedule.pause.delay_turn(now, clear_at);
        }
        let booking =
            if cost == 0 { Booking::default() } else { self.book(from, now + delay, cost) };
        Ok(Turn { booking, at: now + delay, delay })
    }

    /// Books `cost` for `turn`, which is its first from `from` on.
    pub(super) fn book(&mut self, from: Nanos, turn: Nanos, cost: u64) -> Booking {
        let booking = Adjustment::Book { cost, wait: turn - from };
        Booking { cost, receipt: self.run(|cell| cell.adjust(from, booking)) }
    }

    pub(crate) fn status(&mut self) -> Status {
        self.inspect(|ledger, schedule| {
            let (now, pause) = (schedule.now, &schedule.pause);
            let remaining = if schedule.is_open() {
                ledger.available(now)
            } else {
                schedule.spare(ledger, NEWCOMER)
            };
            let clear_at = ledger.clear_at().map(|at| at.max(pause.until));
            Status::at(now, ledger.limit(), ledger.used(pause.skip_gap(now)), remaining, clear_at)
        })
    }

    pub(crate) fn adjust(&mut self, adjustment: Adjustment) {
        let adjustment = match adjustment {
            // The algorithm alone would take a pause's gap for something used.
            Adjustment::Cap(remaining) => match self.status().excess_over(remaining) {
                0 => return,
                excess => Adjustment::Charge(excess),
            },
            other => other,
        };
        self.schedule.has_eased |= !matches!(adjustment, Adjustment::Charge(_));
        let now = self.now();
        self.run(|cell| cell.adjust(now, adjustment));
    }

    /// Lets `look` see a bucket as it would be under `rule`. What that does to the word is lost.
    pub(crate) fn look_under(&mut self, rule: &Rule, look: &mut dyn FnMut(&mut Locked<'_>)) {
        let carried =
            self.rule.with_limit(0).carry(self.word.load(Relaxed), self.body, rule, self.now());
        let word = AtomicU64::new(carried.word);
        look(&mut Locked {
            word: &word,
            rule,
            schedule: self.schedule,
            wakes: self.wakes,
            ..*self
        });
    }

    pub(crate) fn list_owed(&mut self, list: &mut Vec<Owed>) {
        self.with_ledger(&mut |ledger, schedule, _| ledger.list_owed(schedule.now, list));
    }

    pub(crate) fn pause_until(&mut self, until: Nanos) {
        if until > self.now() {
            self.pause(until - self.now());
        }
    }

    pub(crate) fn pause(&mut self, duration: Nanos) {
        self.schedule.pause.extend(self.schedule.now, duration);
        // These may now miss their deadlines, and a stack must tell its other limits.
        self.schedule.wake_before(self.schedule.pause.until, self.wakes);
    }

    pub(crate) fn reset(&mut self) {
        self.schedule.pause = Pause::default();
        self.schedule.forget_lateness();
        self.adjust(Adjustment::Reset);
    }

    /// If a bucket may have turns still to come, an instant that none of them is after.
    pub(crate) fn turns_until(&self) -> Option<Nanos> {
        let Pause { until, gap } = &self.schedule.pause;
        let last = Nanos(self.body.reserved.load(Relaxed)).max(gap.end).max(*until);
        (self.rule.kind.is_bucket() && last > self.now()).then_some(last)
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
