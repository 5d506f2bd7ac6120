//! A store's failure, kept apart from a policy's refusal.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use redis::{ErrorKind, RedisError};
use tokio::task::JoinError;

use crate::Denied;

/// Redis gave no usable answer. The call may have been carried out all the same.
///
/// Its [`source`](Error::source) is the client's [`RedisError`], or `None` for a timeout.
#[derive(Clone, Debug)]
pub struct StoreError(pub(super) Cause);

#[derive(Clone, Debug)]
pub(super) enum Cause {
    Timeout(Duration),
    Redis(RedisError),
}

impl StoreError {
    /// Whether the store's [timeout](super::RedisStore::timeout) ran out.
    pub fn is_timeout(&self) -> bool {
        matches!(self.0, Cause::Timeout(_))
    }

    pub(super) fn redis(error: RedisError) -> StoreError {
        // A server quotes the arguments of a command that it does not know, and `HELLO`'s hold the password.
        let unknown = error.detail().and_then(|detail| detail.split_once(", with args beginning"));
        let unquoted = unknown.map(|(detail, _)| {
            RedisError::from((error.kind(), "the server lacks a command", detail.to_owned()))
        });
        StoreError(Cause::Redis(unquoted.unwrap_or(error)))
    }

    pub(super) fn config(fault: impl Into<String>) -> StoreError {
        let error = (ErrorKind::InvalidClientConfig, "wrong settings", fault.into());
        StoreError::redis(error.into())
    }

    /// For a task that panicked, or whose runtime stopped.
    pub(super) fn stopped(task: JoinError) -> StoreError {
        StoreError::redis(std::io::Error::other(task).into())
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Timeout(timeout) => write!(f, "Redis did not answer within {timeout:?}"),
            Cause::Redis(error) => write!(f, "cannot use Redis: {error}"),
        }
    }
}

impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.0 {
            Cause::Timeout(_) => None,
            Cause::Redis(error) => Some(error),
        }
    }
}

/// Why a [`RedisLimiter`](super::RedisLimiter) granted nothing.
///
/// It has the message and the [`source`](Error::source) of the error that it holds.
#[derive(Clone, Debug)]
pub enum AcquireError {
    /// The policy refused.
    Denied(Denied),
    /// The store failed, and the outage rule is [`Outage::Refuse`](super::Outage::Refuse).
    Store(StoreError),
}

impl fmt::Display for AcquireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            AcquireError::Denied(denied) => denied.fmt(f),
            AcquireError::Store(failure) => failure.fmt(f),
        }
    }
}

impl Error for AcquireError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            AcquireError::Denied(denied) => denied.source(),
            AcquireError::Store(failure) => failure.source(),
        }
    }
}

impl From<Denied> for AcquireError {
    #[inline]
    fn from(denied: Denied) -> AcquireError {
        AcquireError::Denied(denied)
    }
}

impl From<StoreError> for AcquireError {
    fn from(failure: StoreError) -> AcquireError {
        AcquireError::Store(failure)
    }
}
