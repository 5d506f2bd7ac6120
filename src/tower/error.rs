//! What is wrong with a set of rules.

use std::{error, fmt};

use crate::PolicyError;

/// Rules that cannot be used, or a snapshot of their usage that cannot be read. The message names
/// the rule and the word at fault.
///
/// ```
/// use ratesluice::tower::{RuleConfig, RuleEntry, RuleSet};
///
/// let mut config = RuleConfig::default();
/// config.rules.push(RuleEntry::new("login", "5/m"));
/// assert_eq!(
///     RuleSet::new(config).unwrap_err().to_string(),
///     "rule `login`: limit: the unit `m` is ambiguous: write `min` or `ms`",
/// );
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleError(pub(super) String);

impl fmt::Display for RuleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl error::Error for RuleError {}

impl From<PolicyError> for RuleError {
    fn from(error: PolicyError) -> RuleError {
        RuleError(error.to_string())
    }
}

/// Runs `check`, and puts the place that it checks before its error.
pub(super) fn within<T>(
    place: impl fmt::Display,
    check: impl FnOnce() -> Result<T, RuleError>,
) -> Result<T, RuleError> {
    check().map_err(|error| RuleError(format!("{place}: {error}")))
}

/// Returns a [`RuleError`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => {
        return Err($crate::tower::error::RuleError(format!($($message)+)))
    };
}
pub(super) use invalid;
