//! The months of the Gregorian calendar, numbered from March of the year 0.
//!
//! A year that starts in March has its leap day last, and its months repeat 153 days in every five.

/// From 1 March of the year 0 to 1 December 1969, the day that is numbered 0 here.
const DAYS_BEFORE: u64 = 719_437;
const DAYS_IN_400_YEARS: u64 = 146_097;
const DAYS_IN_4_YEARS: u64 = 1_461;

/// The month that has this day.
#[inline]
pub(super) fn of_day(day: u64) -> u64 {
    // In quarters of a day, so that centuries and years each have one length.
    let quarters = 4 * (day as u32 + DAYS_BEFORE as u32) + 3;
    let (century, in_century) =
        (quarters / DAYS_IN_400_YEARS as u32, quarters % DAYS_IN_400_YEARS as u32);
    let quarters = in_century | 3;
    let (year, in_year) =
        (quarters / DAYS_IN_4_YEARS as u32, quarters % DAYS_IN_4_YEARS as u32 / 4);
    (12 * (100 * century + year) + (5 * in_year + 2) / 153).into()
}

pub(super) fn first_day(month: u64) -> u64 {
    let (year, month) = (month / 12, month % 12);
    let days = year
        .saturating_mul(365)
        .saturating_add(year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5);
    days.saturating_sub(DAYS_BEFORE)
}
