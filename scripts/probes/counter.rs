//! Checks that the system clock reads the CPU's counter, and keeps to the operating system's time.

use std::time::{Duration, Instant};

use ratesluice::Clock;

fn main() {
    let (system, os) = (Clock::system(), Clock::os());
    assert_eq!(format!("{system:?}"), "Clock::system (counter)");

    // Long enough for hundreds of anchors. The two clocks have the same zero.
    let (start, mut readings, mut worst) = (Instant::now(), 0_u64, Duration::ZERO);
    while start.elapsed() < Duration::from_secs(2) {
        let (before, now, after) = (os.now(), system.now(), os.now());
        worst = worst.max(before.saturating_sub(now)).max(now.saturating_sub(after));
        readings += 1;
    }
    println!("{system:?} was at most {worst:?} from the OS's clock, in {readings} readings");
    assert!(worst < Duration::from_millis(1));
}
