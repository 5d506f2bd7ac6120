//! A policy in the numbers that the script takes.

use crate::policy::gcd;
use crate::{Algorithm, Policy, PolicyError};

/// The largest parameter that the script takes. The sum of two is still exact in a Lua double.
const LARGEST: u128 = 1 << 52;

const DAY_MICROS: i128 = 86_400_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct ScriptPolicy {
    pub leaky: bool,
    /// The number that stands for the algorithm in the stored state.
    pub rule: u8,
    /// The rule's two parameters, then the limit.
    pub numbers: [f64; 3],
}

impl ScriptPolicy {
    pub fn new(policy: Policy) -> Result<ScriptPolicy, PolicyError> {
        policy.validate()?;
        let refuse = |why| Err(PolicyError::new(format!("Redis cannot hold \"{policy}\": {why}")));
        let nanos = policy.rate().period().as_nanos();
        let slots = policy.slots().unwrap_or(0).into();
        let (rule, a, b) = match policy.algorithm() {
            Algorithm::TokenBucket | Algorithm::LeakyBucket => {
                let units = u128::from(policy.rate().count()) * 1000;
                let common = gcd(units, nanos);
                (1, units / common, nanos / common)
            }
            _ if !nanos.is_multiple_of(1000) => {
                return refuse("a window's period must be a whole number of microseconds");
            }
            Algorithm::SlidingLog => (2, nanos / 1000, 0),
            Algorithm::SlidingWindow => (3, nanos / 1000, slots),
            Algorithm::FixedWindow => (4, nanos / 1000, 0),
            Algorithm::WeightedWindow => (5, nanos / 1000, 0),
        };
        if a.max(b) > LARGEST {
            return refuse("as a fraction per microsecond, its rate has a term above 2^52");
        }
        if u128::from(policy.limit()) > LARGEST {
            return refuse("its burst or capacity is above 2^52");
        }
        let is_fixed = policy.algorithm() == Algorithm::FixedWindow;
        let b = if is_fixed { phase(policy) as f64 } else { b as f64 };
        Ok(ScriptPolicy {
            leaky: policy.algorithm() == Algorithm::LeakyBucket,
            rule,
            numbers: [a as f64, b, policy.limit() as f64],
        })
    }

    pub fn limit(&self) -> u64 {
        self.numbers[2] as u64
    }
}

/// Where a fixed window starts, in microseconds, as calendar.lua takes it.
fn phase(policy: Policy) -> i128 {
    let period = policy.rate().period().as_micros().cast_signed();
    let offset = i128::from(policy.offset()) * 1_000_000;
    if policy.is_monthly() {
        return offset - 28 * DAY_MICROS;
    }
    let first_monday = if period % (7 * DAY_MICROS) == 0 { 4 * DAY_MICROS } else { 0 };
    (first_monday + offset).rem_euclid(period)
}
