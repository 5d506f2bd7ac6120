//! When a call has its turn, behind a pause and a queue.
//!
//! The queue holds back only what its waiters need. A call has its turn once the allowance covers
//! the older waiters and itself, so all whose turns have come may go at once, in any order.

use super::pause::Pause;
use super::queue::{Place, Queue, Summary};
use super::wakes::{Wakes, Watchdog};
use crate::algorithm::Ledger;
use crate::units::{Nanos, saturate};

/// How far in the past a waiting call may take its turn. A tokio timer fires up to 2 ms late.
const CATCH_UP: Nanos = Nanos(2_000_000);

/// The ticket of a call that has no place: it is behind everyone.
pub(crate) const NEWCOMER: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct Schedule {
    /// The latest reading of the clock, so that time under the lock never runs back.
    pub(super) now: Nanos,
    pub(super) pause: Pause,
    pub(super) queue: Queue,
    /// Whether allowance has come back, or a waiter has stopped holding any, since the queue was tended.
    pub(super) has_eased: bool,
    /// Whether a waiter has taken its turn since then, which makes another the next.
    has_served: bool,
    catch_up: TimerCatchUp,
    pub(super) watchdog: Option<Box<dyn Watchdog>>,
    /// When the watchdog fires.
    watch_at: Nanos,
}

/// Time that a waiter overslept, which the waiting calls that follow may still use.
#[derive(Clone, Copy, Default)]
struct TimerCatchUp {
    /// When the queue's first turn comes, or came.
    from: Nanos,
    /// For how long that counts once the queue is empty.
    until: Nanos,
}

impl Schedule {
    /// Whether the algorithm alone decides a call that does not wait.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.queue.is_empty() && self.pause.is_over(self.now)
    }

    /// Whether the algorithm alone decides every call.
    #[inline]
    pub(super) fn is_quiet(&self) -> bool {
        self.is_open() && self.catch_up.until <= self.now
    }

    /// The earliest turn of a call that does not wait.
    pub(super) fn earliest(&self) -> Nanos {
        self.now.max(self.pause.until)
    }

    /// The earliest turn of a waiting call, which may be in the past.
    pub(super) fn earliest_for_waiter(&self) -> Nanos {
        let catches_up = !self.queue.is_empty() || self.now < self.catch_up.until;
        let from = if catches_up { self.catch_up.from } else { self.now };
        from.clamp(self.now - CATCH_UP, self.now).max(self.pause.until)
    }

    /// When `cost` has its turn, from `from` on, behind those older than `ticket`. `None` is never.
    ///
    /// A turn that is still to come may prove later than this, but not earlier unless someone leaves
    /// or gives allowance back.
    pub(super) fn turn(
        &self,
        ledger: &dyn Ledger,
        from: Nanos,
        ticket: u64,
        cost: u64,
    ) -> Option<Nanos> {
        if cost > ledger.limit() {
            return None;
        }
        let (ahead, _) = self.queue.ahead_of(ticket);
        let turn = ledger.turn_after(from, ahead, cost)?;
        if turn > self.now {
            // That took the costs ahead for divisible, which the first of them is not.
            let first = self.queue.oldest(|places| places.cost > 0).filter(|_| ahead > 0);
            let first =
                first.and_then(|first| ledger.turn_after(from, 0, first.least.min(ledger.limit())));
            return first.max(Some(turn));
        }
        match self.stack_in_the_way(ledger, from, ticket, ahead.saturating_add(cost)) {
            Some((due, through)) => {
                let behind = ledger.turn_after(from, ahead.saturating_add(through), cost)?;
                Some(behind.max(due).max(self.now + Nanos(1)))
            }
            None => Some(turn),
        }
    }

    /// The first deferred stack, of those older than `ticket`, that would miss its turn if `taken`
    /// were booked first: when it is due, and the deferred cost up to and including its own.
    pub(super) fn stack_in_the_way(
        &self,
        ledger: &dyn Ledger,
        from: Nanos,
        ticket: u64,
        taken: u64,
    ) -> Option<(Nanos, u64)> {
        let turn = |ahead, cost| {
            ledger.turn_after(from, taken.saturating_add(ahead), cost).unwrap_or(Nanos::MAX)
        };
        // Usually there are none, or there is enough for all of them at once.
        let all_but_one = saturate(self.queue.deferred_cost().checked_sub(1)?);
        if turn(all_but_one, 1) <= self.now {
            return None;
        }
        // Once the whole limit is back, what was taken before makes no difference.
        let (mut through, mut whole_again) = (0, turn(0, ledger.limit()));
        for (due, its_ticket, cost) in self.queue.deferred() {
            if whole_again <= due {
                break;
            } else if its_ticket < ticket {
                let fits = turn(through, cost.min(ledger.limit())) <= due.max(self.now);
                through = through.saturating_add(cost);
                if !fits {
                    return Some((due, through));
                }
                whole_again = turn(through, ledger.limit());
            }
        }
        None
    }

    /// The largest cost that fits now and leaves the waiters older than `ticket` what they need.
    pub(super) fn spare(&self, ledger: &dyn Ledger, ticket: u64) -> u64 {
        if self.pause.until > self.now {
            return 0;
        }
        let passes =
            |cost| self.turn(ledger, self.now, ticket, cost).is_some_and(|turn| turn <= self.now);
        let (mut low, mut high) =
            (0, ledger.available(self.now).saturating_sub(self.queue.ahead_of(ticket).0));
        // Less than that passes only for a leaky bucket, or because of a deferred stack.
        if high == 0 || passes(high) {
            return high;
        }
        while low + 1 < high {
            let middle = low.midpoint(high);
            if passes(middle) { low = middle } else { high = middle }
        }
        low
    }

    /// Whether a leaky bucket has room for `cost` as well as for those who wait.
    pub(super) fn has_room(&self, ledger: &dyn Ledger, cost: u64) -> bool {
        let queued = self.queue.summary().cost;
        ledger.has_room(self.pause.skip_gap(self.now), cost.saturating_add(queued))
    }

    pub(super) fn join(&mut self, place: Place) {
        if self.queue.is_empty() {
            self.forget_lateness();
        }
        self.queue.insert(place);
    }

    /// Notes that a waiter has left with a turn from `from` on.
    pub(super) fn served(&mut self, from: Nanos) {
        self.has_served = true;
        if from < self.now {
            self.catch_up.until = self.now + CATCH_UP;
        }
    }

    pub(super) fn forget_lateness(&mut self) {
        self.catch_up = TimerCatchUp { from: self.now, until: Nanos::ZERO };
    }

    /// Takes out the waiters that were not polled in time.
    pub(super) fn lapse(&mut self, wakes: &mut Wakes) {
        while let Some(ticket) = self.oldest(|places| places.first_lapse <= self.now) {
            wakes.add(self.queue.remove(ticket).and_then(|place| place.waker));
            self.has_eased = true;
            self.forget_lateness();
        }
    }

    /// Wakes every waiter that is due before `time`.
    pub(super) fn wake_before(&mut self, time: Nanos, wakes: &mut Wakes) {
        while let Some(ticket) = self.oldest(|places| places.first_due < time) {
            self.wake(ticket, wakes);
        }
    }

    /// Wakes the waiters whose turns have come before their timers, and the next if its turn has
    /// moved up. Each of the rest is woken so when it is next, which keeps a change to O(log n).
    ///
    /// Where waiters bring their own rules, this ledger may not be theirs. Then only a real change wakes
    /// anyone, or two of them would wake each other for ever; and an easing always wakes the next.
    pub(super) fn wake_early(
        &mut self,
        ledger: &dyn Ledger,
        has_one_rule: bool,
        wakes: &mut Wakes,
    ) {
        let [has_eased, has_served] =
            [&mut self.has_eased, &mut self.has_served].map(std::mem::take);
        let may_wake = has_eased || has_served || has_one_rule;
        if has_eased && !has_one_rule {
            self.oldest(|places| places.last_due > self.now)
                .inspect(|&next| self.wake(next, wakes));
        }
        let (now, from) = (self.now, self.earliest_for_waiter());
        let turn_of = |schedule: &Schedule, place: &Place| {
            schedule.turn(ledger, from, place.ticket, place.least)
        };
        while let Some(next) = self.queue.oldest(|places| may_wake && places.last_due > now) {
            let (ticket, (ahead, _)) = (next.ticket, self.queue.ahead_of(next.ticket));
            let is_next = ahead == 0
                || ledger.limit() == 0
                || ledger.turn_after(from, ahead - 1, 1).is_some_and(|turn| turn <= now);
            if !is_next || turn_of(self, next).is_some_and(|turn| turn >= next.due) {
                break;
            }
            self.wake(ticket, wakes);
        }
        let first =
            self.queue.oldest(|places| places.cost > 0).and_then(|first| turn_of(self, first));
        let first_deferred = self.queue.deferred().next().map(|(due, ..)| due);
        self.catch_up.from = first.into_iter().chain(first_deferred).min().unwrap_or(now);
    }

    /// Sets the watchdog, if someone would sleep through the next lapse.
    pub(super) fn watch(&mut self, wakes: &mut Wakes) {
        let Summary { first_lapse, last_due, .. } = self.queue.summary();
        let is_set = self.now < self.watch_at && self.watch_at <= first_lapse;
        if let Some(watchdog) = self.watchdog.as_mut().filter(|_| last_due > first_lapse && !is_set)
        {
            self.watch_at = first_lapse;
            wakes.add(watchdog.set(first_lapse));
        }
    }

    pub(super) fn stop_watching(&mut self) {
        (self.watchdog, self.watch_at) = (None, Nanos::ZERO);
    }

    /// Notes that the watchdog has fired, which a real timer may do before this clock gets there.
    #[cfg(feature = "tokio")]
    pub(super) fn watchdog_fired(&mut self) {
        self.watch_at = Nanos::ZERO;
    }

    fn oldest(&self, test: impl Fn(Summary) -> bool) -> Option<u64> {
        self.queue.oldest(test).map(|place| place.ticket)
    }

    fn wake(&mut self, ticket: u64, wakes: &mut Wakes) {
        if let Some(mut place) = self.queue.remove(ticket) {
            wakes.add(place.waker.take());
            self.queue.insert(Place { due: place.due.min(self.now), ..place });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};
    use std::task::Waker;

    use super::*;

    impl Watchdog for Sender<Nanos> {
        fn set(&mut self, at: Nanos) -> Option<Waker> {
            self.send(at).unwrap();
            None
        }
    }

    fn place(ticket: u64, due: u64, deferred: bool) -> Place {
        let (due, waker) = (Nanos(due), Some(Waker::noop().clone()));
        Place { ticket, least: 3, cost: 3, due, grace: Nanos(10), deferred, waker }
    }

    #[test]
    fn the_watchdog_is_set_only_when_someone_would_sleep_through_a_lapse() {
        let (watchdog, times) = channel();
        let mut schedule = Schedule { watchdog: Some(Box::new(watchdog)), ..Schedule::default() };
        let set_for = |schedule: &mut Schedule| {
            schedule.watch(&mut Wakes::default());
            times.try_recv().ok().map(|at| at.0)
        };
        let joins = [(100, None), (110, None), (111, Some(110)), (500, None), (50, Some(60))];
        for (ticket, (due, expected)) in (0..).zip(joins) {
            schedule.join(place(ticket, due, false));
            assert_eq!(set_for(&mut schedule), expected, "due at {due}");
        }
        #[cfg(feature = "tokio")]
        {
            schedule.watchdog_fired();
            assert_eq!(set_for(&mut schedule), Some(60), "it fired before its time");
        }
    }

    #[test]
    fn a_deferred_place_takes_its_cost_with_it() {
        let mut queue = Queue::default();
        (0..3).for_each(|ticket| queue.insert(place(ticket, 100, ticket > 0)));
        queue.remove(1);
        assert_eq!((queue.deferred_cost(), queue.summary().cost), (3, 3));
    }
}
