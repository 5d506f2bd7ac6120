//! Where a trace's fixed windows lie: on the calendar if it has a date, or else from its zero.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use jiff::Timestamp;
use ratesluice::{Algorithm, Limiter, ManualClock, Plan, Policy, Rate};

use crate::input::unit::nanos_in;

/// What a trace's zero is on the calendar.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// The first request, at these nanoseconds since 1970.
    Dated(i64),
    /// The first request of a file whose times have no date.
    Undated,
    /// The start of made-up traffic.
    MadeUp,
}

impl Start {
    /// A clock at zero. Only fixed windows see its date, and [`Start::check`] keeps them from one
    /// that the clock cannot have.
    pub fn clock(self) -> ManualClock {
        match self {
            Start::Dated(since_1970 @ 0..) => ManualClock::at(
                SystemTime::UNIX_EPOCH + Duration::from_nanos(since_1970.cast_unsigned()),
            ),
            _ => ManualClock::new(),
        }
    }

    /// Fails if the plans have a fixed window that cannot be put on the calendar.
    pub fn check(self, plans: &[Plan]) -> Result<()> {
        match self {
            Start::Dated(date @ ..0) if fixed_windows(plans).next().is_some() => bail!(
                "the trace starts at {}, and the calendar of fixed windows starts in 1970",
                timestamp(date)
            ),
            _ => Ok(()),
        }
    }

    /// Whether the plan's fixed windows follow the calendar, if it has any.
    pub fn is_on_calendar(self, plan: &Plan) -> Option<bool> {
        plan.policies().iter().any(is_fixed_window).then_some(matches!(self, Start::Dated(_)))
    }

    /// A sentence that says where the plans' fixed windows lie, if they have any.
    pub fn note(self, plans: &[Plan]) -> Option<String> {
        fixed_windows(plans).next()?;
        let has_months = fixed_windows(plans).any(Policy::is_monthly);
        let months = if has_months { ", taken as 1 January" } else { "" };
        Some(match self {
            Start::Dated(date) => {
                let date = timestamp(date).strftime("%F %T");
                format!("Fixed windows follow the calendar, in UTC. The trace starts at {date}.")
            }
            Start::Undated => format!(
                "The times have no date, so fixed windows count from the first request{months}."
            ),
            Start::MadeUp => format!("Fixed windows count from time 0{months}."),
        })
    }

    /// The times at which a fixed window's periods end. A limiter is asked, so that they are the
    /// library's own. It gives out after 292 years.
    pub fn window_ends(self, window: Policy) -> impl Iterator<Item = u64> {
        let clock = self.clock();
        let limiter = Limiter::builder(with_count(window, 1)).clock(&clock).build();
        let limiter = limiter.expect("a count of 1 is valid in any valid window");
        std::iter::from_fn(move || {
            limiter.try_acquire(1).ok()?;
            clock.advance(limiter.status().reset_after());
            Some(nanos_in(clock.now()))
        })
    }
}

/// The fixed window with the same periods, and another count.
pub fn with_count(window: Policy, count: u64) -> Policy {
    let resized = match window.is_monthly() {
        true => Policy::monthly(count),
        false => Policy::fixed_window(Rate::new(count, window.rate().period())),
    };
    resized.with_offset(window.offset())
}

pub fn is_fixed_window(policy: &Policy) -> bool {
    policy.algorithm() == Algorithm::FixedWindow
}

fn fixed_windows(plans: &[Plan]) -> impl Iterator<Item = &Policy> {
    plans.iter().flat_map(Plan::policies).filter(|policy| is_fixed_window(policy))
}

fn timestamp(since_1970: i64) -> Timestamp {
    Timestamp::from_nanosecond(since_1970.into()).expect("any i64 is within jiff's range")
}
