//! Fixed windows on the calendar, checked against jiff.

use std::time::{Duration, SystemTime};

use fastrand::Rng;
use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use ratesluice::{Clock, Limiter, ManualClock, Policy, Rate};

use crate::gate::{Gate, refusal};
use crate::support::{DAY, cases, ns, policy, secs};

/// The first boundary after `at`.
fn next_boundary(policy: Policy, at: Timestamp) -> Timestamp {
    let (offset, period) = (SignedDuration::from_secs(policy.offset()), policy.rate().period());
    let day = (at - offset).to_zoned_datetime(TimeZone::UTC).start_of_day().unwrap();
    let boundary = if policy.is_monthly() {
        (day.first_of_month().unwrap() + 1.month()).timestamp()
    } else if period == DAY * 7 {
        day.nth_weekday(1, Weekday::Monday).unwrap().timestamp()
    } else {
        let first =
            if period.as_nanos().is_multiple_of((DAY * 7).as_nanos()) { DAY * 4 } else { ns(0) };
        let (since, period) =
            ((at - offset - first).as_nanosecond(), period.as_nanos().cast_signed());
        Timestamp::from_nanosecond((since.div_euclid(period) + 1) * period).unwrap() + first
    };
    boundary + offset
}

fn gates(policy: Policy, date: Timestamp) -> ([Gate; 2], ManualClock) {
    let clock = ManualClock::at(SystemTime::UNIX_EPOCH + date.as_duration().unsigned_abs());
    ([Gate::plain(policy, &clock), Gate::keyed(policy, &clock)], clock)
}

#[test]
fn windows_end_where_the_calendar_says() {
    for seed in 0..cases(400) {
        let rng = &mut Rng::with_seed(seed);
        let period = rng
            .choice([secs(7), secs(3_600), DAY, DAY * 7, DAY * 14, DAY * 30, DAY * 366])
            .unwrap();
        let (plain, most) = match rng.bool() {
            true => (Policy::monthly(3), DAY * 28),
            false => (Policy::fixed_window(Rate::new(3, period)), period),
        };
        let most = most.as_secs().cast_signed();
        let policy = plain.with_offset(if rng.bool() { 0 } else { rng.i64(1 - most..most) });
        // Years whose February is special, and any other.
        let years = [1970, 2000, 2028, 2100, 2400, rng.i16(1970..2480)];
        let year = jiff::civil::date(rng.choice(years).unwrap(), 1, 1)
            .to_zoned_datetime(TimeZone::UTC)
            .unwrap();
        let start = year.timestamp() + ns(rng.u64(..(DAY * 70).as_nanos() as u64));
        println!("seed {seed}: {policy} from {start}");

        let (gates, clock) = gates(policy, start);
        for _ in 0..14 {
            let now = start + clock.now();
            let [first, second] = {
                let first = next_boundary(policy, now);
                [first, next_boundary(policy, first)]
                    .map(|end| end.duration_since(now).unsigned_abs())
            };
            for gate in &gates {
                let grant = gate.try_acquire(3).unwrap();
                assert_eq!(
                    (refusal(gate.peek(1)).1, gate.status().reset_after()),
                    (Some(first), first)
                );
                grant.settle(2);
                assert_eq!(gate.available(), 1);
                let next = gate.reserve(3, Duration::MAX).unwrap();
                assert_eq!((next.delay(), refusal(gate.peek(1)).1), (first, Some(second)));
                next.cancel();
            }
            clock.advance(first - ns(1));
            assert!(gates.iter().all(|gate| gate.available() == 0));
            clock.advance(ns(
                1 + rng.u64(..(second - first).as_nanos() as u64) * u64::from(rng.bool())
            ));
        }
    }
}

#[test]
fn a_new_limit_keeps_the_month_and_what_it_has_used() {
    let (gates, clock) =
        gates(policy("10/month offset 14day"), "2028-02-20T00:00Z".parse().unwrap());
    for gate in &gates {
        gate.try_acquire(8).unwrap();
        gate.set_policy(policy("50/month offset 14day")).unwrap();
        assert_eq!((gate.available(), gate.status().reset_after()), (42, DAY * 24));
        for (other, part) in
            [("50/month", "offset"), ("fixed-window 50/30day offset 14day", "period")]
        {
            assert!(gate.set_policy(policy(other)).unwrap_err().to_string().contains(part));
        }
    }
    clock.advance(DAY * 24);
    assert!(gates.iter().all(|gate| gate.available() == 50));
}

#[test]
fn a_clock_with_no_date_counts_from_its_zero_and_months_from_2001() {
    let first_end = |text, days| {
        let clock = ManualClock::new();
        clock.advance(DAY * days);
        let limiter = Limiter::builder(policy(text)).clock(&clock).build().unwrap();
        limiter.try_acquire(1).unwrap();
        clock.now() + limiter.status().reset_after()
    };
    assert_eq!(first_end("fixed-window 1/week", 0), DAY * 7);
    assert_eq!(first_end("fixed-window 1/5day", 6), DAY * 10);
    assert_eq!(first_end("fixed-window 1/day offset 8h", 0), DAY / 3);
    assert_eq!(first_end("1/month", 31), DAY * 59);
}

#[test]
fn the_real_clocks_follow_the_real_calendar() {
    for clock in [Clock::system(), Clock::os(), Clock::coarse(secs(1) / 1_000)] {
        for text in ["fixed-window 1/week", "1/month offset -330min", "fixed-window 1/5day"] {
            let limiter = Limiter::builder(policy(text)).clock(clock.clone()).build().unwrap();
            crate::support::eventually("the window ends with the calendar's", || {
                let _ = limiter.try_acquire(1);
                let (left, now) = (limiter.status().reset_after(), Timestamp::now());
                next_boundary(policy(text), now).duration_since(now + left).abs().as_millis() < 5
            });
        }
    }
}

#[test]
fn months_and_offsets_read_as_they_are_typed() {
    let daily = Policy::fixed_window(Rate::per_day(1_000));
    for (text, expected) in [
        ("100k/month", Policy::monthly(100_000)),
        ("Fixed Window: 100,000 requests per Month", Policy::monthly(100_000)),
        ("5/1mo, offset: +14 days", Policy::monthly(5).with_offset(14 * 86_400)),
        ("fixed-window 1000/day offset 8h", daily.with_offset(8 * 3_600)),
        ("fixed-window 1000/day offset \u{2212}5.5h", daily.with_offset(-19_800)),
        ("fixed-window 1000/day offset 0", daily),
    ] {
        assert_eq!((text.parse(), expected.to_string().parse()), (Ok(expected), Ok(expected)));
    }
    assert_eq!(Policy::monthly(5).rate(), Rate::new(5, DAY * 30));
    for (text, word) in [
        ("sliding-window 5/month", "`fixed-window 5/month`"),
        ("5/2months", "no fixed length"),
        ("5/month burst 3", "no `burst`"),
        ("1000/day offset 8h", "`fixed-window 1000/day offset 8h`"),
        ("weighted-window 1000/day offset 8h", "takes no offset"),
        ("fixed-window 1000/day offset -24h", "shorter than 1day"),
        ("5/month offset 28day", "shorter than 28day"),
        ("fixed-window 5/day offset 1.5s", "whole seconds"),
        ("fixed-window 5/day offset 8", "a unit"),
    ] {
        let error = text.parse::<Policy>().unwrap_err().to_string();
        assert!(error.contains(word), "{text}: {error}");
    }
}
