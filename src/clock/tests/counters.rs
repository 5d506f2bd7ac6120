//! The counter's clock, on counters that are wrong in every known way.

use std::cell::Cell;
use std::time::Duration;

use crate::clock::counter::{CounterClock, Hardware};
use crate::{Limiter, ManualClock};

const MS: u64 = 1_000_000;
const SECOND: u64 = 1_000 * MS;
/// When the counter goes wrong.
const TROUBLE: u64 = 3 * SECOND + 4 * MS;

/// A counter, as a function of the true time and of the number of the call.
type Counter = fn(u64, u64) -> u64;

struct Simulated {
    nanos: Cell<u64>,
    call: Cell<u64>,
    counts: Counter,
}

impl Hardware for Simulated {
    fn count(&self) -> u64 {
        (self.counts)(self.nanos.get(), self.call.get())
    }

    fn nanos(&self) -> u64 {
        self.nanos.set(self.nanos.get() + 25);
        self.nanos.get()
    }
}

/// What six seconds of calls saw.
#[derive(Debug, Default)]
struct Run {
    /// The largest error in the last two seconds, and at any time.
    error: u64,
    worst_error: u64,
    steps_back: u64,
    /// Of the calls in the last two seconds, how many in a thousand asked the OS.
    asked_os: u64,
}

/// `hertz` is what the counter was calibrated at. A greedy caller must get what the true time allows.
fn run(hertz: u64, counts: Counter) -> Run {
    const CALLS: u64 = 60_000;
    let machine = Simulated { nanos: Cell::new(0), call: Cell::new(0), counts };
    let (clock, manual) = (CounterClock::default(), ManualClock::new());
    clock.start(&machine, (SECOND << 32) / hertz);
    let policy = "token-bucket 1000/s burst 20".parse().unwrap();
    let limiter = Limiter::builder(policy).clock(&manual).build().unwrap();
    let (mut run, mut last, mut granted) = (Run::default(), 0, 0);
    for call in 1..=CALLS {
        machine.nanos.set(call * MS / 10);
        machine.call.set(call);
        let quick = clock.at(machine.count());
        let reading = quick.unwrap_or_else(|| clock.ask_os(&machine));
        let error = reading.abs_diff(machine.nanos.get());
        run.worst_error = run.worst_error.max(error);
        run.steps_back += u64::from(reading < std::mem::replace(&mut last, reading));
        if call > CALLS / 3 * 2 {
            run.error = run.error.max(error);
            run.asked_os += u64::from(quick.is_none());
        }
        manual.set(Duration::from_nanos(reading));
        granted += limiter.try_acquire_some(0..=20).unwrap().cost();
        assert!(granted <= 20 + machine.nanos.get() / MS + 10, "{granted} at call {call}");
    }
    assert!(granted >= CALLS / 10, "only {granted}");
    Run { asked_os: run.asked_os * 1_000 / (CALLS / 3), ..run }
}

#[track_caller]
fn assert_recovers(run: Run) {
    assert!(run.error < MS / 100 && run.worst_error <= 10 * MS && run.asked_os <= 20, "{run:?}");
}

#[test]
fn a_counter_that_is_a_little_off_never_strays_or_steps_back() {
    let counters: [(u64, Counter); 5] = [
        (3 * SECOND, |nanos, _| 3 * nanos),
        (3_003_873_000, |nanos, _| 3 * nanos),
        (2_996_127_000, |nanos, _| 3 * nanos),
        (24_000_000, |nanos, _| nanos * 24 / 1_000),
        // NTP slews the OS's clock as hard as it can, so the counter seems fast.
        (3 * SECOND, |nanos, _| 3 * nanos + nanos.saturating_sub(TROUBLE) / 4),
    ];
    for (hertz, counts) in counters {
        let run = run(hertz, counts);
        assert!(run.worst_error < MS && run.steps_back == 0, "{run:?}");
        assert_recovers(run);
    }
}

#[test]
fn a_calibration_that_is_far_off_is_put_right() {
    for hertz in [SECOND, 6 * SECOND] {
        assert_recovers(run(hertz, |nanos, _| 3 * nanos));
    }
}

#[test]
fn a_counter_that_resets_or_jumps_is_followed_again() {
    fn after_trouble(nanos: u64, by: i64) -> u64 {
        (3 * (nanos + 9_000 * SECOND)).wrapping_add_signed(if nanos > TROUBLE { 3 * by } else { 0 })
    }
    assert_recovers(run(3 * SECOND, |nanos, _| after_trouble(nanos, -9_003_004_000_000)));
    assert_recovers(run(3 * SECOND, |nanos, _| after_trouble(nanos, 7_200_000_000_000)));
    assert_recovers(run(3 * SECOND, |nanos, _| after_trouble(nanos, 5_000_000)));
    assert_recovers(run(3 * SECOND, |nanos, _| after_trouble(nanos, -2_000_000)));
}

#[test]
fn cores_that_disagree_add_no_more_than_a_moment() {
    let counters: [Counter; 3] = [
        |nanos, call| 3 * (nanos + call % 2 * 1_600 * MS),
        |nanos, call| 3 * (nanos + call / 7 % 3 * 2 * MS),
        |nanos, call| 3 * (nanos + call / 1_000 % 2 * 3_600 * SECOND),
    ];
    for counts in counters {
        let run = run(3 * SECOND, counts);
        assert!(run.worst_error <= 10 * MS, "{run:?}");
    }
}
