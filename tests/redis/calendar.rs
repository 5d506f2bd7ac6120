//! Fixed windows on the calendar, checked against jiff.

use std::time::Duration;

use fastrand::Rng;
use jiff::civil::{Weekday, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use ratesluice::{Policy, Rate};

use crate::agreement::MICROSECOND;
use crate::rig::{Rig, denial, passes, secs};
use crate::stored::doubles;

const DAY: Duration = Duration::from_secs(86_400);

fn set_date(rig: &Rig, date: Timestamp) {
    rig.proxy.controls().time = Some(date.as_duration().unsigned_abs());
}

/// The end of the month, week or day that holds `at`.
fn window_end(policy: Policy, at: Timestamp) -> Timestamp {
    let offset = SignedDuration::from_secs(policy.offset());
    let day = (at - offset).to_zoned_datetime(TimeZone::UTC).start_of_day().unwrap();
    let end = match policy.rate().period() {
        _ if policy.is_monthly() => day.first_of_month().unwrap() + 1.month(),
        DAY => day.tomorrow().unwrap(),
        _ => day.nth_weekday(1, Weekday::Monday).unwrap(),
    };
    end.timestamp() + offset
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn windows_end_where_the_calendar_says() {
    let rig = Rig::live();
    let fixed = |period| (Policy::fixed_window(Rate::new(3, period)), period);
    let monthly = (Policy::monthly(3), DAY * 28);
    for seed in 0..48 {
        let rng = &mut Rng::with_seed(seed);
        let (plain, most) = [monthly, monthly, fixed(DAY * 7), fixed(DAY)][seed as usize % 4];
        let most = most.as_secs().cast_signed();
        let policy = plain.with_offset(if rng.bool() { 0 } else { rng.i64(1 - most..most) });
        // Centuries without a leap day, a leap year, and any other. All outlast the test.
        let year = [2100, 2200, 2104, rng.i16(2100..2250)][seed as usize / 4 % 4];
        let new_year = date(year, 1, 1).to_zoned_datetime(TimeZone::UTC).unwrap().timestamp();
        let mut now = new_year + secs(rng.u64(..20 * 86_400));
        let limiter = rig.store.limiter(seed.to_string(), policy).build().unwrap();

        for _ in 0..13 {
            let story = format!("{policy} at {now}");
            let end = window_end(policy, now);
            let [first, second] =
                [end, window_end(policy, end)].map(|end| end.duration_since(now).unsigned_abs());
            set_date(&rig, now);
            let grant = limiter.try_acquire(3).await.unwrap();
            assert_eq!(denial(limiter.peek(1).await).retry_after(), Some(first), "{story}");
            grant.settle(2).await.unwrap();
            let status = limiter.status().await.unwrap();
            assert_eq!((status.remaining(), status.reset_after()), (1, first), "{story}");

            let next = limiter.reserve(3, Duration::MAX).await.unwrap();
            assert_eq!(next.delay(), first, "{story}");
            assert_eq!(denial(limiter.peek(1).await).retry_after(), Some(second), "{story}");
            next.cancel().await.unwrap();

            set_date(&rig, end - MICROSECOND);
            assert_eq!(denial(limiter.peek(2).await).retry_after(), Some(MICROSECOND), "{story}");
            now = end + secs(rng.u64(..(second - first).as_secs()) * u64::from(rng.bool()));
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_new_policy_keeps_what_the_month_has_used() {
    let rig = Rig::live();
    set_date(&rig, "2104-02-20T00:00Z".parse().unwrap());
    rig.limiter("api", "10/month offset 14day").try_acquire(8).await.unwrap();
    for (policy, remaining, days) in [
        ("50/month offset 14day", 41, 24),
        ("50/month", 40, 10),
        ("fixed-window 50/day offset 12h", 39, 0),
        ("50/month offset -1day", 38, 9),
    ] {
        let limiter = rig.limiter("api", policy);
        limiter.try_acquire(1).await.unwrap();
        let status = limiter.status().await.unwrap();
        let whole_days = status.reset_after().as_secs() / DAY.as_secs();
        assert_eq!((status.remaining(), whole_days), (remaining, days), "{policy}");
    }
}

/// The first release wrote a phase of zero for every fixed window, so its weeks began on Thursday.
#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_week_that_began_on_thursday_still_counts() {
    let rig = Rig::live();
    let tuesday: Timestamp = "2100-01-05T00:00Z".parse().unwrap();
    set_date(&rig, tuesday);
    let [now, thursday] = [tuesday, tuesday + DAY * 2].map(|date| date.as_microsecond() as f64);
    let users = rig.builder("api", "fixed-window 5/week").build_keyed().unwrap();

    // A spent week ends when it was due to. Any other moves to Monday with its next grant.
    for (used, left, wait) in [(5, 0, DAY * 2), (3, 2, DAY * 6)] {
        let (header, count) = ([604_800e6, 0.0, now, now, 0.0, 0.0, 0.0, 0.0], f64::from(used));
        let state = [vec![1, 4], doubles(&header), doubles(&[count, 0.0, thursday, count])];
        rig.server.run(("SET", format!("ratesluice:{{api:{used}}}"), &state.concat()[..]));
        let user = users.key(&used.to_string());
        assert_eq!(passes(&user, 6).await, left);
        assert_eq!(denial(user.try_acquire(1).await).retry_after(), Some(wait));
    }
}
