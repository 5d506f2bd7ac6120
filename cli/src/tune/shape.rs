//! All of a policy but the numbers that `tune` searches for.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, ensure};
use ratesluice::{Policy, PolicyError, Rate};

use crate::calendar;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Family {
    TokenBucket,
    LeakyBucket,
    SlidingWindow,
    SlidingLog,
    WeightedWindow,
    FixedWindow,
}

impl Family {
    fn policy(self, rate: Rate, burst: u64) -> Policy {
        match self {
            Family::TokenBucket => Policy::token_bucket(rate, burst),
            Family::LeakyBucket => Policy::leaky_bucket(rate, burst),
            Family::SlidingWindow => Policy::sliding_window(rate),
            Family::SlidingLog => Policy::sliding_log(rate),
            Family::WeightedWindow => Policy::weighted_window(rate),
            Family::FixedWindow => Policy::fixed_window(rate),
        }
    }

    pub fn is_bucket(self) -> bool {
        matches!(self, Family::TokenBucket | Family::LeakyBucket)
    }

    /// With equal costs these grant as many requests as their bound allows, so more is never worse.
    pub fn is_monotonic_on_equal_costs(self) -> bool {
        matches!(self, Family::TokenBucket | Family::SlidingLog | Family::FixedWindow)
    }
}

/// What follows the slash in a policy's text.
#[derive(Clone, Copy, Debug)]
pub enum Period {
    Plain(Duration),
    /// A month, or a period with an offset: those of this fixed window.
    Calendar(Policy),
}

impl FromStr for Period {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Period, PolicyError> {
        match format!("1/{text}").parse::<Rate>() {
            Ok(rate) => Ok(Period::Plain(rate.period())),
            Err(_) => format!("fixed-window 1/{text}").parse().map(Period::Calendar),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub family: Family,
    period: Period,
}

impl Shape {
    /// With no family it is a token bucket, if one can have the period.
    pub fn new(family: Option<Family>, period: Period) -> Result<Shape> {
        let Period::Calendar(_) = period else {
            return Ok(Shape { family: family.unwrap_or(Family::TokenBucket), period });
        };
        ensure!(
            family.is_none_or(|family| family == Family::FixedWindow),
            "only a fixed-window takes a month or an offset: leave out --algorithm, or change --per"
        );
        Ok(Shape { family: Family::FixedWindow, period })
    }

    pub fn policy(self, count: u64, burst: u64) -> Policy {
        match self.period {
            Period::Plain(period) => self.family.policy(Rate::new(count, period), burst),
            Period::Calendar(window) => calendar::with_count(window, count),
        }
    }
}
