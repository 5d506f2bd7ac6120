//! The clocks.

use std::time::{Duration, Instant, SystemTime};

use ratesluice::{Clock, Limiter, ManualClock};

use crate::support::{DAY, eventually, ms, policy, secs};

#[test]
fn a_manual_clock_starts_at_zero_and_its_clones_move_together() {
    let manual = ManualClock::new();
    let clock = Clock::from(&manual);
    assert_eq!(clock.now(), Duration::ZERO);
    manual.clone().advance(ms(5));
    assert_eq!((manual.now(), clock.now()), (ms(5), ms(5)));
}

#[test]
fn a_manual_clock_never_wraps() {
    let clock = ManualClock::new();
    clock.advance(Duration::MAX);
    let end = clock.now();
    clock.advance(Duration::MAX);
    assert!(end > DAY * 36_600 && clock.now() >= end);
}

#[test]
fn the_system_clock_keeps_pace_with_the_operating_systems() {
    let clock = Clock::system();
    let (outer_start, start, inner_start) = (Instant::now(), clock.now(), Instant::now());
    std::thread::sleep(ms(100));
    let (inner, measured, outer) =
        (inner_start.elapsed(), clock.now() - start, outer_start.elapsed());
    assert!(
        (inner.mul_f64(0.99)..=outer.mul_f64(1.01)).contains(&measured),
        "{inner:?} {measured:?} {outer:?}"
    );
}

#[test]
fn the_system_clock_counts_from_a_utc_midnight() {
    eventually("the calendar and the clock are read close together", || {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap();
        let zero = (since_1970 - Clock::system().now() + secs(1)).as_secs();
        zero % DAY.as_secs() < 2
    });
}

#[test]
fn a_coarse_clock_shares_the_system_clocks_zero_and_is_never_ahead() {
    let before = Clock::system().now();
    let coarse = Clock::coarse(ms(1)).now();
    assert!(before <= coarse + secs(1) && coarse <= Clock::system().now() + ms(1));
}

#[test]
fn a_coarse_clock_runs_for_as_long_as_a_limiter_uses_it() {
    for tick in [Duration::ZERO, ms(1)] {
        let (clock, bystander) = (Clock::coarse(tick), Clock::coarse(tick));
        let limiter =
            Limiter::builder(policy("token-bucket 200/s burst 1")).clock(clock).build().unwrap();
        drop(bystander);
        for _ in 0..5 {
            eventually("the bucket refills", || limiter.try_acquire(1).is_ok());
        }
    }
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn tokios_clock_follows_paused_time_from_zero() {
    tokio::time::advance(secs(7)).await;
    let clock = Clock::tokio();
    tokio::time::advance(DAY).await;
    assert_eq!(clock.now(), DAY);
}
