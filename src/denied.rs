//! A refusal: why, and for how long.

use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use crate::units::{Flow, Nanos, Tokens, mul_wide};

/// Why a call was refused. Where several apply, it is the first of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The cost is above the burst, capacity or count, so it can never pass.
    TooCostly,
    /// The key is new, and the table is full of keys that [owe](crate#words).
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
pub struct Denied {
    // Most refusals are never asked for their wait, so the hot ones keep the terms of the division
    // instead of its result. It is four plain words, not an enum, so that it stays in registers.
    /// From the low end: the form, the reason and the marginal flag, a byte each; then a 32-bit term.
    head: NonZeroU64,
    terms: [u64; 3],
}

// The forms, which say what the terms mean. See the constructors.
const NEVER: u8 = 1;
const KNOWN: u8 = 2;
const REFILL: u8 = 3;
const SHARE: u8 = 4;

const MARGINAL: u64 = 1 << 16;

/// In the order of their declaration, so that a reason's number finds it again.
const REASONS: [Reason; 5] = [
    Reason::TooCostly,
    Reason::TooManyKeys,
    Reason::QueueFull,
    Reason::Paused,
    Reason::RateExceeded,
];

impl Denied {
    #[inline]
    pub(crate) fn new(reason: Reason, wait: Option<Duration>) -> Denied {
        Denied::known(reason, wait.map(Nanos::from), 0)
    }

    #[inline]
    fn pack(form: u8, reason: Reason, small_term: u32, terms: [u64; 3]) -> Denied {
        let head = u64::from(form) | (reason as u64) << 8 | u64::from(small_term) << 32;
        Denied { head: NonZeroU64::new(head).expect("no form is zero"), terms }
    }

    #[inline]
    fn form(&self) -> u8 {
        self.head.get() as u8
    }

    #[inline]
    fn known(reason: Reason, wait: Option<Nanos>, index: usize) -> Denied {
        let form = if wait.is_some() { KNOWN } else { NEVER };
        Denied::pack(form, reason, 0, [wait.unwrap_or_default().0, index as u64, 0])
    }

    /// Marks a refusal that may be due only to a clock reading a moment older than the state.
    #[inline]
    pub(crate) fn marginal_if(self, marginal: bool) -> Denied {
        if marginal { Denied { head: self.head | MARGINAL, ..self } } else { self }
    }

    #[inline]
    pub(crate) fn is_marginal(&self) -> bool {
        self.head.get() & MARGINAL != 0
    }

    #[inline]
    pub(crate) fn too_costly() -> Denied {
        Denied::known(Reason::TooCostly, None, 0)
    }

    #[inline]
    pub(crate) fn for_another(wait: Nanos) -> Denied {
        Denied::known(Reason::RateExceeded, Some(wait), 0)
    }

    /// Refused until `flow` has delivered `target`.
    #[inline]
    pub(crate) fn until_refill(reason: Reason, flow: Flow, target: Tokens, now: Nanos) -> Denied {
        Denied::pack(REFILL, reason, flow.whole, [flow.fraction, target.0, now.0])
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
        let terms = [parts, period.0, now.0.wrapping_sub(start.0)];
        Denied::pack(SHARE, Reason::RateExceeded, of, terms)
    }

    /// The same refusal, as that of a stack's claim number `index`.
    #[inline]
    pub(crate) fn at_index(self, index: usize) -> Denied {
        Denied::known(self.reason(), self.wait(), index)
    }

    /// Of two refusals in a stack, the one with the longer wait, or else the earlier.
    #[inline]
    pub(crate) fn unless_outlasted(self, earlier: Option<Denied>) -> Denied {
        let wait = |denied: &Denied| denied.wait().unwrap_or(Nanos::MAX);
        earlier.filter(|earlier| wait(earlier) >= wait(&self)).unwrap_or(self)
    }

    /// The shortest time after which `try_acquire` of this cost passes, if nothing else happens.
    /// It counts those who wait: exactly for a bucket that no stack waits for, and otherwise as a lower
    /// bound. For a full table of many keys it is an estimate.
    ///
    /// It is `None` if the call never can pass: the cost is above the limit, or a zero rate is spent.
    #[inline]
    pub fn retry_after(&self) -> Option<Duration> {
        self.wait().map(Duration::from)
    }

    #[inline]
    pub(crate) fn wait(&self) -> Option<Nanos> {
        match (self.form(), (self.head.get() >> 32) as u32, self.terms) {
            (KNOWN, _, [wait, ..]) => Some(Nanos(wait)),
            (REFILL, whole, [fraction, target, now]) => {
                Some(Flow { whole, fraction }.time_for(Tokens(target))? - Nanos(now))
            }
            (SHARE, of, [parts, period, elapsed]) => {
                let share = mul_wide(parts, period).div_ceil(of.into());
                Some(Nanos((share as u64).wrapping_sub(elapsed)))
            }
            _ => None,
        }
    }

    /// Why the call was refused.
    #[inline]
    pub fn reason(&self) -> Reason {
        REASONS[usize::from((self.head.get() >> 8) as u8)]
    }

    /// In a stack, the position of the first claim with the longest wait. Otherwise 0.
    pub fn index(&self) -> usize {
        match (self.form(), self.terms) {
            (NEVER | KNOWN, [_, index, _]) => index as usize,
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
