//! A percentage on the command line.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

/// From 0% up to, but not including, 100%. It is a decimal, so that 29% of 100 is exactly 29.
#[derive(Clone, Copy, Debug)]
pub struct Share(Decimal);

impl Share {
    pub fn percent(percent: u8) -> Share {
        Share(percent.into())
    }

    /// This share of a count, rounded down.
    pub fn of(self, count: usize) -> usize {
        let part = self.0 * Decimal::from(count) / Decimal::ONE_HUNDRED;
        part.floor().to_usize().expect("a part is less than the whole")
    }

    /// What is left of an amount without this share.
    pub fn taken_from(self, amount: f64) -> f64 {
        amount * (Decimal::ONE_HUNDRED - self.0).as_f64() / 100.0
    }
}

impl FromStr for Share {
    type Err = Error;

    fn from_str(text: &str) -> Result<Share> {
        let number = text.trim().trim_end_matches('%').trim_end();
        let percent =
            number.parse::<Decimal>().ok().context("expected a percentage, such as 5%")?;
        ensure!(
            (Decimal::ZERO..Decimal::ONE_HUNDRED).contains(&percent),
            "it must be at least 0% and below 100%"
        );
        ensure!(
            text.contains('%') || percent.is_zero() || percent >= Decimal::ONE,
            "write {percent}% or {}%",
            (percent * Decimal::ONE_HUNDRED).normalize()
        );
        Ok(Share(percent))
    }
}

impl fmt::Display for Share {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}%", self.0.normalize())
    }
}
