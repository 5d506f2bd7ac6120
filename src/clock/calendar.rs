//! Which fixed window an instant of a monotonic clock falls in.
//!
//! Windows begin where the wall clock says, but their numbers never go back. When the wall clock is
//! stepped back into an earlier window, that one takes over the current number. So what was used in it
//! counts until the calendar's next boundary, which is one period away at most.
//!
//! A clock that is only a little fast may cross a boundary and be stepped back over it. The window that it
//! had entered would then be granted twice, so that one is held to have begun early instead.

use super::months;
use super::wall::Wall;
use crate::policy::Policy;
use crate::sync::Versioned;
use crate::units::{Nanos, Reciprocal, mul_wide, saturate};

const SECOND: u64 = 1_000_000_000;
const DAY: u64 = 86_400 * SECOND;
/// The first Monday of 1970.
const FIRST_WEEK: u64 = 4 * DAY;
/// Monday 1 January 2001, where a clock with no date has its zero when it needs one.
const STAND_IN_DATE: u64 = 11_323 * DAY;

/// Where a clock gets its date.
#[derive(Clone, Copy, Default)]
pub(super) enum Date {
    /// With the way to read the monotonic time.
    Wall(&'static Wall, fn() -> Nanos),
    /// The nanoseconds since 1970 at its zero.
    Fixed(u64),
    #[default]
    None,
}

impl Date {
    /// What to add to the clock's time for the nanoseconds since 1970. The sum wraps.
    pub(super) fn at_zero(self) -> u64 {
        match self {
            Date::Wall(wall, _) => wall.date_at_zero(),
            Date::Fixed(date) => date,
            Date::None => STAND_IN_DATE,
        }
    }
}

#[derive(Clone, Copy)]
enum Period {
    Even(Nanos, Reciprocal),
    Month,
}

/// The windows of one policy, as they lie at present.
#[derive(Clone, Copy)]
pub(crate) struct Windows<'a> {
    calendar: &'a Calendar,
    /// Added to an instant, the time since some boundary. It wraps.
    origin: u64,
    /// Added to the calendar's own number for a window. It wraps.
    renumbering: u64,
    /// A window that has begun, whatever the date.
    begun: u64,
}

impl Windows<'_> {
    #[inline(always)]
    pub(crate) fn number_at(&self, time: Nanos) -> u64 {
        let since = time.0.wrapping_add(self.origin);
        let own = match self.calendar.period {
            Period::Even(_, reciprocal) => reciprocal.times(since).0,
            Period::Month => months::of_day(since / DAY),
        };
        own.wrapping_add(self.renumbering).max(self.begun)
    }

    /// The first instant of a window, or the clock's zero if that is later.
    #[inline]
    pub(crate) fn start(&self, number: u64) -> Nanos {
        if number <= self.begun {
            return Nanos::ZERO;
        }
        let own = number.wrapping_sub(self.renumbering).cast_signed().max(0).cast_unsigned();
        let since = match self.calendar.period {
            Period::Even(period, _) => mul_wide(own, period.0),
            Period::Month => mul_wide(months::first_day(own), DAY),
        };
        let origin = self.calendar.unwrapped(self.origin);
        Nanos(saturate((since.cast_signed() - origin).max(0).cast_unsigned()))
    }

    /// Whether this is the next window, and less than a 16th of the period away.
    fn is_near(&self, number: u64, now: Nanos) -> bool {
        number == self.number_at(now).wrapping_add(1)
            && (self.start(number) - now).0 <= self.calendar.length.0 / 16
    }
}

/// How a clock relates to the one that has its date.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Shift {
    pub(super) ahead: i64,
    /// An instant of this clock, and a later one whose date an earlier process had reached by then.
    pub(super) reached: Option<(Nanos, Nanos)>,
}

/// Keeps one store's [`Windows`] in step with the wall clock.
pub(crate) struct Calendar {
    period: Period,
    date: Date,
    /// From the date at the clock's zero to the origin.
    shift: u64,
    /// How far the clock is ahead of the one that has the date.
    ahead: i64,
    length: Nanos,
    /// The fields of the [`Windows`].
    current: Versioned<3>,
}

impl Calendar {
    pub(super) fn new(policy: Policy, date: Date, Shift { ahead, reached }: Shift) -> Calendar {
        let length = Nanos::from(policy.rate().period()).max(Nanos(2));
        let has_weeks = length.0.is_multiple_of(7 * DAY) && !matches!(date, Date::None);
        // The count begins a little before 1970, so that no offset puts a date before it.
        let (period, lead) = match policy.is_monthly() {
            true => (Period::Month, 31 * DAY),
            false => {
                let lead = length.times(2).0 - if has_weeks { FIRST_WEEK } else { 0 };
                (Period::Even(length, Reciprocal::new(1, length)), lead)
            }
        };
        let shift = lead
            .wrapping_add_signed(policy.offset() * -SECOND.cast_signed())
            .wrapping_sub(ahead.cast_unsigned());
        let origin = shift.wrapping_add(match date {
            Date::None if !policy.is_monthly() => 0,
            _ => date.at_zero(),
        });
        let calendar =
            Calendar { period, date, shift, ahead, length, current: Versioned::zeroed() };
        // Small numbers leave a packed key more bits for its count. They do not depend on when it is made,
        // so a receipt from an earlier calendar of the same store cannot name a later window.
        let first =
            Nanos(saturate((-calendar.unwrapped(origin)).max(ahead.max(0).into()).cast_unsigned()));
        let renumbering = 2_u64.wrapping_sub(calendar.with([origin, 0, 0]).number_at(first));
        let windows = calendar.with([origin, renumbering, 0]);
        let reached = reached.map(|(now, later)| (now, windows.number_at(later)));
        let begun = reached
            .filter(|&(now, number)| windows.is_near(number, now))
            .map_or(0, |(_, number)| number);
        calendar.current.try_update(|_| [origin, renumbering, begun]);
        calendar
    }

    #[inline]
    fn unwrapped(&self, origin: u64) -> i128 {
        let own = origin.wrapping_add_signed(self.ahead);
        // A wall clock that is set to 1970 may be behind the monotonic one.
        let own =
            if let Date::Wall(..) = self.date { own.cast_signed().into() } else { i128::from(own) };
        own - i128::from(self.ahead)
    }

    #[inline]
    fn with(&self, [origin, renumbering, begun]: [u64; 3]) -> Windows<'_> {
        Windows { calendar: self, origin, renumbering, begun }
    }

    /// To be called after the clock is read, since that is what notices a step.
    #[inline(always)]
    pub(crate) fn windows(&self) -> Windows<'_> {
        let is_current = |&[origin, ..]: &[u64; 3]| match self.date {
            Date::Wall(wall, _) => origin == wall.date_at_zero().wrapping_add(self.shift),
            _ => true,
        };
        self.with(self.current.try_read().filter(is_current).unwrap_or_else(|| self.follow_step()))
    }

    #[cold]
    fn follow_step(&self) -> [u64; 3] {
        if let Date::Wall(wall, read) = self.date {
            self.current.try_update(|old @ [_, renumbering, _]| {
                let own = |time: Nanos| Nanos(time.0.saturating_add_signed(self.ahead));
                let (now, origin) = (own(read()), wall.date_at_zero().wrapping_add(self.shift));
                // Any boundary that the old date has crossed since the step was never there.
                let stepped = own(wall.stepped_by()).min(now);
                let (reached, new) =
                    (self.with(old).number_at(stepped), self.with([origin, renumbering, 0]));
                if new.is_near(reached, now) {
                    return [origin, renumbering, reached];
                }
                // A number from before the clock's zero has wrapped, and is negative.
                let back = reached.wrapping_sub(new.number_at(now)).cast_signed().max(0);
                let is_over = back > 0 && now - stepped >= self.length;
                [origin, renumbering.wrapping_add_signed(back + i64::from(is_over)), 0]
            });
        }
        self.current.read()
    }

    pub(crate) fn has_months(&self) -> bool {
        matches!(self.period, Period::Month)
    }
}
