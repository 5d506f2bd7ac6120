//! A wall clock that is stepped under running limiters.

use std::time::Duration;

use crate::clock::calendar::Date;
use crate::clock::wall::Wall;
use crate::units::Nanos;
use crate::{Keyed, Limiter, ManualClock};

const HOUR: Duration = Duration::from_secs(3_600);
/// Saturday 2 January 2027, at 06:00.
const START: Duration = Duration::from_secs(1_798_869_600);

thread_local! {
    static MONOTONIC: ManualClock = ManualClock::new();
}

struct SteppedMachine {
    clock: ManualClock,
    wall: &'static Wall,
    date: Duration,
    limiter: Limiter,
    keyed: Keyed<u8>,
}

impl SteppedMachine {
    fn new(policy: &str, date: Duration) -> SteppedMachine {
        let (wall, policy) = (&*Box::leak(Box::new(Wall::new())), policy.parse().unwrap());
        let read = || MONOTONIC.with(ManualClock::now).into();
        let clock = ManualClock { date: Date::Wall(wall, read), ..MONOTONIC.with(Clone::clone) };
        clock.advance(HOUR * 1_000);
        wall.watch(read(), || (date.into(), read()));
        let limiter = Limiter::builder(policy).clock(&clock).build().unwrap();
        let keyed = Keyed::builder(policy).clock(&clock).build().unwrap();
        SteppedMachine { clock, wall, date, limiter, keyed }
    }

    fn pass(&mut self, time: Duration) {
        self.clock.advance(time);
        self.date += time;
        let now = Nanos::from(self.clock.now());
        self.wall.watch(now, || (self.date.into(), now));
    }

    /// A second later, the wall clock says `date`.
    fn step_to(&mut self, date: Duration) {
        self.date = date - HOUR / 3_600;
        self.pass(HOUR / 3_600);
    }

    /// Takes all that there is, and says how much that was, and in how many hours there is more.
    fn drain(&self) -> (u64, f64) {
        let [ours, keys] =
            [self.limiter.claim(1).handle, self.keyed.key(&0).handle()].map(|handle| {
                let taken = crate::Grant::try_acquire_some(handle, 0..=100).unwrap().cost();
                (taken, handle.peek(1).unwrap_err().retry_after().unwrap().div_duration_f64(HOUR))
            });
        assert_eq!(ours, keys);
        ours
    }
}

#[test]
fn a_step_forward_or_a_suspend_moves_a_fixed_window_on() {
    let mut machine = SteppedMachine::new("fixed-window 5/day", START);
    assert_eq!(machine.drain(), (5, 18.0));
    machine.step_to(START + HOUR * 10);
    assert_eq!(machine.drain(), (0, 8.0));
    machine.step_to(START + HOUR * 20);
    assert_eq!(machine.drain(), (5, 22.0));
}

#[test]
fn a_step_back_within_the_window_lengthens_it() {
    let mut machine = SteppedMachine::new("fixed-window 5/day", START);
    machine.drain();
    machine.step_to(START - HOUR * 5);
    assert_eq!(machine.drain(), (0, 23.0));
}

#[test]
fn after_a_long_step_back_the_window_lasts_until_the_next_boundary() {
    // To 22 January 2026 at 10:00, and to the first hours of 1970.
    for (date, day, month) in [(START - HOUR * 8_276, 14.0, 230.0), (HOUR * 2, 22.0, 742.0)] {
        for (policy, left, next) in [("fixed-window 5/day", day, 24.0), ("5/month", month, 672.0)] {
            let mut machine = SteppedMachine::new(policy, START);
            machine.drain();
            machine.step_to(date);
            assert_eq!(machine.drain(), (0, left));
            machine.pass(HOUR.mul_f64(left));
            assert_eq!(machine.drain(), (5, next));
        }
    }
}

#[test]
fn a_step_back_that_no_call_sees_for_a_while_crosses_no_boundary() {
    let mut machine = SteppedMachine::new("fixed-window 5/day", START);
    machine.drain();
    machine.date -= HOUR * 5;
    machine.pass(HOUR * 20);
    assert_eq!(machine.drain(), (0, 3.0));

    machine.date -= HOUR * 2_400;
    machine.pass(HOUR * 48);
    assert_eq!(machine.drain(), (5, 3.0));
}

#[test]
fn a_short_step_back_over_a_boundary_does_not_grant_the_new_window_twice() {
    let mut machine = SteppedMachine::new("fixed-window 5/day", START + HOUR * 19);
    machine.drain();
    machine.step_to(START + HOUR * 17);
    assert_eq!(machine.drain(), (0, 25.0));
    machine.pass(HOUR * 2);
    assert_eq!(machine.drain(), (0, 23.0));
}

#[test]
fn a_machine_that_starts_in_1970_catches_up() {
    let mut machine = SteppedMachine::new("fixed-window 5/week offset -1day", HOUR);
    assert_eq!(machine.drain(), (5, 71.0));
    machine.step_to(START);
    assert_eq!(machine.drain(), (5, 18.0));
}

#[test]
fn the_other_algorithms_ignore_the_wall_clock() {
    for policy in
        ["5/day", "sliding-log 5/day", "weighted-window 5/day", "token-bucket 5/day burst 5"]
    {
        let mut machine = SteppedMachine::new(policy, START);
        let (_, wait) = machine.drain();
        machine.step_to(START + HOUR * 100);
        let (taken, later) = machine.drain();
        assert!(taken == 0 && (wait - later - 1.0 / 3_600.0).abs() < 1e-9, "{policy}");
    }
}
