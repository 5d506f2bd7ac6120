//! Five million keys that each call once, and what is left of them afterwards.

use std::hint::black_box;
use std::time::{Duration, Instant};

use governor::clock::FakeRelativeClock;
use governor::{Quota, RateLimiter};
use ratesluice::{Algorithm, Keyed, ManualClock};

use crate::harness::{Report, heap, verdict};
use crate::policies::{self, HOUR};

const KEYS: u64 = 5_000_000;
const REGULARS: u64 = 1_000;
const CALLS_AFTERWARDS: u64 = 1_000_000;
const STALL: Duration = Duration::from_millis(1);
const MIB: f64 = 1024.0 * 1024.0;

pub fn flood(report: &mut Report) {
    report.table(
        "Flood",
        "5 million new u64 keys, a million to each second of a manual clock. Then two hours pass, \
         and 1,000 regular keys make a million calls. Every call is timed. The control only spins, \
         so its stalls are the machine's own. The target is no call over 1 ms.",
        &[
            "limiter",
            "ns per new key",
            "three worst calls, ms",
            "over 1 ms",
            "MiB at the peak",
            "MiB afterwards",
            "met",
        ],
    );
    let brief = Duration::from_millis(60);
    let rows: [(&str, bool, &dyn Fn() -> Outcome); 6] = [
        ("token bucket, keys owe for an hour", true, &|| ours(Algorithm::TokenBucket, HOUR)),
        ("token bucket, keys owe for 60 ms", true, &|| ours(Algorithm::TokenBucket, brief)),
        ("sliding window, keys owe for an hour", true, &|| ours(Algorithm::SlidingWindow, HOUR)),
        ("sliding window, keys owe for 60 ms", true, &|| ours(Algorithm::SlidingWindow, brief)),
        ("governor, cleaned up by hand afterwards", false, &governor),
        ("control", false, &control),
    ];
    for (name, has_target, run) in rows {
        if report.wants(name) {
            let outcome = run();
            let worst = outcome.worst.map(|call| format!("{:.2}", call.as_secs_f64() * 1e3));
            let cells = [
                format!("{:.0}", outcome.flood_time.as_nanos() as f64 / KEYS as f64),
                worst.join(", "),
                outcome.stalls.to_string(),
                format!("{:.1}", outcome.peak_bytes / MIB),
                format!("{:.1}", outcome.final_bytes / MIB),
                verdict(has_target.then_some(outcome.stalls == 0)),
            ];
            report.row(name, &cells);
        }
    }
}

fn ours(algorithm: Algorithm, owed_for: Duration) -> Outcome {
    let clock = ManualClock::new();
    let builder = Keyed::<u64>::builder(policies::per(algorithm, 1, owed_for)).clock(&clock);
    let meter = heap::Meter::start();
    let table = builder.build().expect("a valid policy");
    let call = |key| table.key(&key).try_acquire(1).is_ok();
    play(&meter, call, |by| clock.advance(by), || ())
}

fn governor() -> Outcome {
    let clock = FakeRelativeClock::default();
    let quota = Quota::with_period(HOUR).expect("a period above zero");
    let meter = heap::Meter::start();
    let table = RateLimiter::dashmap_with_clock(quota, clock.clone());
    let call = |key| table.check_key(&key).is_ok();
    let clean_up = || {
        table.retain_recent();
        table.shrink_to_fit();
    };
    play(&meter, call, |by| clock.advance(by), clean_up)
}

/// Spins for about as long as a call takes, so that it is as exposed to the machine as one.
fn control() -> Outcome {
    let call = |_| {
        let start = Instant::now();
        while start.elapsed() < Duration::from_nanos(50) {}
        true
    };
    play(&heap::Meter::start(), call, |_| (), || ())
}

#[derive(Default)]
struct Outcome {
    flood_time: Duration,
    worst: [Duration; 3],
    stalls: usize,
    peak_bytes: f64,
    final_bytes: f64,
}

impl Outcome {
    fn record(&mut self, call: Duration) {
        self.stalls += usize::from(call > STALL);
        if call > self.worst[2] {
            self.worst[2] = call;
            self.worst.sort_by(|a, b| b.cmp(a));
        }
    }
}

/// `clean_up` is the user's chore, so it is not timed as a call.
fn play(
    meter: &heap::Meter,
    call: impl Fn(u64) -> bool,
    advance: impl Fn(Duration),
    clean_up: impl Fn(),
) -> Outcome {
    let mut outcome = Outcome::default();
    let mut phase = |calls: u64, call: &dyn Fn(u64)| {
        let start = Instant::now();
        let mut previous = start;
        for number in 0..calls {
            if number % 1000 == 0 {
                advance(Duration::from_millis(1));
            }
            call(number);
            let now = Instant::now();
            outcome.record(now - previous);
            outcome.peak_bytes = outcome.peak_bytes.max(meter.bytes());
            previous = now;
        }
        previous - start
    };
    let flood_time = phase(KEYS, &|key| assert!(call(key), "new key {key} was denied"));
    advance(2 * HOUR);
    clean_up();
    phase(CALLS_AFTERWARDS, &|number| {
        black_box(call(KEYS + number % REGULARS));
    });
    Outcome { flood_time, final_bytes: meter.bytes(), ..outcome }
}
