//! Why a snapshot could not be restored.

use std::{error, fmt, io};

use crate::policy::PolicyError;

/// Why a snapshot could not be restored. Nothing of it was kept.
///
/// ```
/// use ratesluice::{Quotas, RestoreError};
///
/// let mut snapshot = Vec::new();
/// Quotas::new().save(&mut snapshot)?;
/// snapshot.pop();
/// assert!(matches!(Quotas::builder().restore(&snapshot[..]), Err(RestoreError::Damaged(_))));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum RestoreError {
    /// The reader failed.
    Io(io::Error),
    /// It is cut short, has been changed, or is no snapshot. The text says which.
    Damaged(&'static str),
    /// It has this version of the format, from a later release.
    Version(u32),
    /// Its keys do not fit within [`max_keys`](crate::QuotasBuilder::max_keys) or
    /// [`max_bytes`](crate::QuotasBuilder::max_bytes), which is less than it was saved under.
    TooLarge,
    /// The builder's own settings are invalid.
    Settings(PolicyError),
}

impl fmt::Display for RestoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RestoreError::Io(error) => write!(f, "cannot read the snapshot: {error}"),
            RestoreError::Damaged(how) => write!(f, "cannot restore the snapshot: {how}"),
            RestoreError::Version(version) => {
                write!(
                    f,
                    "the snapshot has format version {version}, and this release reads only 1"
                )
            }
            RestoreError::TooLarge => f.write_str(
                "the snapshot holds more than there is room for: raise `max_keys` or `max_bytes`",
            ),
            RestoreError::Settings(error) => error.fmt(f),
        }
    }
}

impl error::Error for RestoreError {}

impl From<io::Error> for RestoreError {
    fn from(error: io::Error) -> RestoreError {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => RestoreError::Damaged("it is cut short"),
            _ => RestoreError::Io(error),
        }
    }
}

impl From<PolicyError> for RestoreError {
    fn from(error: PolicyError) -> RestoreError {
        RestoreError::Settings(error)
    }
}

impl From<RestoreError> for io::Error {
    fn from(error: RestoreError) -> io::Error {
        match error {
            RestoreError::Io(error) => error,
            other => io::Error::new(io::ErrorKind::InvalidData, other),
        }
    }
}
