//! The names of the algorithms.

use std::fmt;

#[cfg(doc)]
use crate::Policy;

/// The rule by which a [`Policy`] decides. It displays and parses as in a policy's text.
///
/// ```
/// use ratesluice::Algorithm;
///
/// assert_eq!("Token Bucket".parse(), Ok(Algorithm::TokenBucket));
/// assert_eq!(Algorithm::ALL[0].to_string(), "token-bucket");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    /// See [`Policy::token_bucket`].
    TokenBucket,
    /// See [`Policy::leaky_bucket`].
    LeakyBucket,
    /// See [`Policy::sliding_window`].
    SlidingWindow,
    /// See [`Policy::sliding_log`].
    SlidingLog,
    /// See [`Policy::weighted_window`].
    WeightedWindow,
    /// See [`Policy::fixed_window`].
    FixedWindow,
}

impl Algorithm {
    /// Every algorithm, in the order above.
    pub const ALL: [Algorithm; 6] = [
        Algorithm::TokenBucket,
        Algorithm::LeakyBucket,
        Algorithm::SlidingWindow,
        Algorithm::SlidingLog,
        Algorithm::WeightedWindow,
        Algorithm::FixedWindow,
    ];

    #[inline]
    pub(crate) const fn is_bucket(self) -> bool {
        matches!(self, Algorithm::TokenBucket | Algorithm::LeakyBucket)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Algorithm::TokenBucket => "token-bucket",
            Algorithm::LeakyBucket => "leaky-bucket",
            Algorithm::SlidingWindow => "sliding-window",
            Algorithm::SlidingLog => "sliding-log",
            Algorithm::WeightedWindow => "weighted-window",
            Algorithm::FixedWindow => "fixed-window",
        }
    }

    /// The word for what the algorithm takes besides its rate.
    pub(super) fn parameter(self) -> Option<&'static str> {
        match self {
            Algorithm::TokenBucket => Some("burst"),
            Algorithm::LeakyBucket => Some("capacity"),
            Algorithm::SlidingWindow => Some("slots"),
            Algorithm::SlidingLog | Algorithm::WeightedWindow | Algorithm::FixedWindow => None,
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
