//! Single calls from a thread that has just slept, and so finds the caches cold.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use governor::RateLimiter;
use ratesluice::{Algorithm, Keyed, Limiter};

use crate::harness::{Path, Report, grouped, quantile};
use crate::{peers, policies};

const ROUNDS: usize = 5;
/// How many calls a side makes before the next has its turn. The clock asks the OS for the time every
/// 10 ms, and with one call each that cost would always fall on the same side.
const CALLS: usize = 11;

pub fn far_apart(report: &mut Report) {
    let policy = policies::owing(Algorithm::TokenBucket);
    let (limiter, keyed) = (Limiter::new(policy), Keyed::<u64>::new(policy));
    let quota = peers::quota(Path::Admit);
    let (direct, by_key) = (RateLimiter::direct(quota), RateLimiter::keyed(quota));
    let sides: [(&str, &dyn Fn() -> bool); 5] = [
        ("`Limiter`", &|| limiter.try_acquire(1).is_ok()),
        ("governor", &|| direct.check().is_ok()),
        ("a key", &|| keyed.key(&7).try_acquire(1).is_ok()),
        ("governor's key", &|| by_key.check_key(&7_u64).is_ok()),
        ("no call", &|| true),
    ];
    report.table(
        "Calls far apart",
        "The median nanoseconds of one admitted call after a sleep, with the stopwatch's own.",
        &[&["sleep"][..], &sides.map(|(name, _)| name)].concat(),
    );
    for (name, sleep) in [("1 ms", 1), ("20 ms", 20)] {
        if !report.wants(name) {
            continue;
        }
        let time = |(_, call): (_, &dyn Fn() -> bool)| {
            thread::sleep(Duration::from_millis(sleep));
            let start = Instant::now();
            assert!(black_box(call)(), "a call was refused");
            start.elapsed().as_nanos() as f64
        };
        let rounds = [(); ROUNDS].map(|()| sides.map(|side| [side; CALLS].map(time)));
        let median =
            |side: usize| quantile(rounds.map(|round| round[side]).as_flattened_mut(), 0.5);
        report.row(name, &[0, 1, 2, 3, 4].map(|side| grouped(median(side) as usize)));
    }
}
