//! Time, fixed-point tokens, and the map from one to the other.

use std::ops::{Add, Sub};
use std::time::Duration;

/// Defines a `u64` quantity whose sums and differences saturate, so that no argument wraps.
macro_rules! quantity {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $name(pub(crate) u64);

        impl $name {
            pub(crate) const ZERO: Self = Self(0);
            pub(crate) const MAX: Self = Self(u64::MAX);
        }

        impl Add for $name {
            type Output = Self;
            #[inline]
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl Sub for $name {
            type Output = Self;
            #[inline]
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }
    };
}

quantity! {
    /// A length of time, or an instant counted from a clock's zero.
    Nanos
}

quantity! {
    /// An amount of tokens in fixed point. Each bucket chooses where the point is.
    Tokens
}

impl Nanos {
    pub(crate) fn times(self, count: u64) -> Nanos {
        Nanos(self.0.saturating_mul(count))
    }
}

impl From<Duration> for Nanos {
    #[inline]
    fn from(duration: Duration) -> Nanos {
        Nanos(saturate(duration.as_nanos()))
    }
}

impl From<Nanos> for Duration {
    #[inline]
    fn from(nanos: Nanos) -> Duration {
        Duration::from_nanos(nanos.0)
    }
}

/// [`Tokens`] per nanosecond, with 64 bits of fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flow {
    pub(crate) whole: u32,
    pub(crate) fraction: u64,
}

impl Flow {
    pub(crate) const NONE: Flow = Flow { whole: 0, fraction: 0 };

    /// `tokens` in each `period`. Rounding up makes a whole period yield all of its tokens.
    pub(crate) const fn new(tokens: u128, period: Nanos) -> Flow {
        let period = period.0 as u128;
        Flow {
            whole: (tokens / period) as u32,
            fraction: ((tokens % period) << 64).div_ceil(period) as u64,
        }
    }

    /// What has flowed by `time`, rounded down. The caller keeps it within 64 bits.
    #[inline]
    pub(crate) const fn by(self, time: Nanos) -> Tokens {
        let whole = time.0.wrapping_mul(self.whole as u64);
        Tokens(whole.wrapping_add(mul_high(time.0, self.fraction)))
    }

    /// The exact inverse of [`Flow::by`]: the first instant by which `tokens` have flowed.
    #[inline]
    pub(crate) const fn time_for(self, tokens: Tokens) -> Option<Nanos> {
        let flow = (self.whole as u128) << 64 | self.fraction as u128;
        if flow == 0 {
            None
        } else {
            Some(Nanos(saturate(((tokens.0 as u128) << 64).div_ceil(flow))))
        }
    }
}

/// A ratio below 1, with 128 bits of fraction and rounded up, which divides any 64-bit time exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reciprocal {
    high: u64,
    low: u64,
}

impl Reciprocal {
    pub(crate) const ZERO: Reciprocal = Reciprocal { high: 0, low: 0 };

    pub(crate) fn new(count: u32, period: Nanos) -> Reciprocal {
        let (scaled, period) = (u128::from(count) << 64, u128::from(period.0));
        Reciprocal {
            high: (scaled / period) as u64,
            low: ((scaled % period) << 64).div_ceil(period) as u64,
        }
    }

    /// The whole part of the product, and 64 bits of its fraction.
    #[inline]
    pub(crate) fn times(self, time: u64) -> (u64, u64) {
        let product = mul_wide(time, self.high) + u128::from(mul_high(time, self.low));
        ((product >> 64) as u64, product as u64)
    }
}

#[inline]
pub(crate) const fn mul_wide(a: u64, b: u64) -> u128 {
    a as u128 * b as u128
}

/// `a × b / 2^64`.
#[inline]
pub(crate) const fn mul_high(a: u64, b: u64) -> u64 {
    (mul_wide(a, b) >> 64) as u64
}

#[inline]
pub(crate) const fn saturate(wide: u128) -> u64 {
    if wide > u64::MAX as u128 { u64::MAX } else { wide as u64 }
}

/// Spreads consecutive numbers over all of `u64`, never mapping two to one.
pub(crate) fn scatter(number: u64) -> u64 {
    number.wrapping_mul(0x9E37_79B9_7F4A_7C15)
}
