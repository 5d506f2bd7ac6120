use std::{error, fmt};

/// A policy that cannot be read, is out of range, or cannot replace the one in force.
///
/// Its message names the word or the limit at fault.
///
/// ```
/// use ratesluice::Policy;
///
/// let error = "5/m".parse::<Policy>().unwrap_err();
/// assert_eq!(error.to_string(), "the unit `m` is ambiguous: write `min` or `ms`");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyError {
    message: String,
}

impl PolicyError {
    pub(crate) fn new(message: impl Into<String>) -> PolicyError {
        PolicyError { message: message.into() }
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl error::Error for PolicyError {}

/// For the constructors that panic where their builders fail. Unlike `unwrap`, it shows the message alone.
#[track_caller]
pub(crate) fn or_panic<T>(built: Result<T, PolicyError>) -> T {
    match built {
        Ok(built) => built,
        Err(error) => panic!("{error}"),
    }
}

/// Returns a [`PolicyError`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::policy::PolicyError::new(format!($($message)+)))
    };
}
pub(super) use refuse;
