//! A refusal: why, and for how long.

use std::fmt;
use std::time::Duration;

use crate::units::{Flow, Nanos, Tokens, mul_wide};

/// Why a call was refused. Where several apply, it is the first of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The cost is above the burst, capacity or count, so it can never pass.
    TooCostly,
    /// The key is new, and the table is full of keys that owe.
    TooManyKeys,
    /// The leaky bucket has no room for this cost.
    QueueFull,
    /// The limiter is paused.
    Paused,
    /// The allowance is used up for now, or others wait for it.
    RateExceeded,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::TooCostly => "the cost is more than the limit ever allows",
            Reason::TooManyKeys => "too many keys are in use",
            Reason::QueueFull => "the queue is full",
            Reason::Paused => "the limiter is paused",
            Reason::RateExceeded => "rate limit exceeded",
        })
    }
}

/// A refusal. Nothing was charged.
///
/// ```
/// use ratesluice::{Limiter, ManualClock, Reason};
/// use std::time::Duration;
///
/// let policy = "token-bucket 4/s burst 2".parse()?;
/// let limiter = Limiter::builder(policy).clock(&ManualClock::new()).build()?;
/// limiter.try_acquire(2)?;
///
/// let denied = limiter.try_acquire(1).unwrap_err();
/// assert_eq!(denied.reason(), Reason::RateExceeded);
/// assert_eq!(denied.retry_after(), Some(Duration::from_millis(250)));
/// assert_eq!(limiter.try_acquire(3).unwrap_err().retry_after(), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Denied(Wait);

/// Most refusals are never asked for their wait, so the hot ones keep the terms of the division
/// instead of its result. The variants are flat so that all fit in four words.
#[derive(Clone, Copy)]
enum Wait {
    Known { reason: Reason, index: usize, wait: Option<Duration> },
    Refill { reason: Reason, whole: u8, fraction: u64, target: Tokens, now: Nanos },
    Share { parts: u64, of: u32, period: Nanos, elapsed: u64 },
}

impl Denied {
    #[inline]
    pub(crate) fn new(reason: Reason, wait: Option<Duration>) -> Denied {
        Denied(Wait::Known { reason, index: 0, wait })
    }

    #[inline]
    pub(crate) fn too_costly() -> Denied {
        Denied::new(Reason::TooCostly, None)
    }

    pub(crate) fn for_another(wait: Nanos) -> Denied {
        Denied::new(Reason::RateExceeded, Some(wait.into()))
    }

    /// Refused until `flow` has delivered `target`.
    #[inline]
    pub(crate) fn until_refill(reason: Reason, flow: Flow, target: Tokens, now: Nanos) -> Denied {
        let Flow { whole, fraction } = flow;
        Denied(Wait::Refill { reason, whole, fraction, target, now })
    }

    /// Refused until `parts / of` periods after `start`.
    #[inline]
    pub(crate) fn until_share(
        parts: u64,
        of: u32,
        period: Nanos,
        start: Nanos,
        now: Nanos,
    ) -> Denied {
        // Wrapping, since `start` may lie on either side of `now`.
        Denied(Wait::Share { parts, of, period, elapsed: now.0.wrapping_sub(start.0) })
    }

    /// The same refusal, as that of a stack's claim number `index`.
    pub(crate) fn at_index(self, index: usize) -> Denied {
        Denied(Wait::Known { reason: self.reason(), index, wait: self.retry_after() })
    }

    /// The shortest time after which `try_acquire` of this cost passes, if nothing else happens.
    /// While others wait, it is a lower bound.
    ///
    /// It is `None` if the call never can pass: the cost is above the limit, or a zero rate is spent.
    pub fn retry_after(&self) -> Option<Duration> {
        match self.0 {
            Wait::Known { wait, .. } => wait,
            _ => self.wait().map(Duration::from),
        }
    }

    pub(crate) fn wait(&self) -> Option<Nanos> {
        match self.0 {
            Wait::Known { wait, .. } => wait.map(Nanos::from),
            Wait::Refill { whole, fraction, target, now, .. } => {
                Some(Flow { whole, fraction }.time_for(target)? - now)
            }
            Wait::Share { parts, of, period, elapsed } => {
                let share = mul_wide(parts, period.0).div_ceil(of.into());
                Some(Nanos((share as u64).wrapping_sub(elapsed)))
            }
        }
    }

    /// Why the call was refused.
    #[inline]
    pub fn reason(&self) -> Reason {
        match self.0 {
            Wait::Known { reason, .. } | Wait::Refill { reason, .. } => reason,
            Wait::Share { .. } => Reason::RateExceeded,
        }
    }

    /// In a stack, the position of the first claim with the longest wait. Otherwise 0.
    pub fn index(&self) -> usize {
        match self.0 {
            Wait::Known { index, .. } => index,
            _ => 0,
        }
    }
}

impl PartialEq for Denied {
    fn eq(&self, other: &Denied) -> bool {
        let answers = |denied: &Denied| (denied.reason(), denied.retry_after(), denied.index());
        answers(self) == answers(other)
    }
}

impl Eq for Denied {}

impl fmt::Debug for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Denied")
            .field("reason", &self.reason())
            .field("retry_after", &self.retry_after())
            .field("index", &self.index())
            .finish()
    }
}

impl fmt::Display for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.retry_after() {
            Some(wait) => write!(f, "{}; retry after {wait:?}", self.reason()),
            None => write!(f, "{}", self.reason()),
        }
    }
}

impl std::error::Error for Denied {}
