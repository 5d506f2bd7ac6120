//! One question and one answer for every kind of store, in process or remote.

use std::error::Error;
use std::fmt;
use std::hash::Hash;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::RequestKey;
use super::local::Local;
use crate::algorithm::step::Take;
use crate::{Denied, Grant, Keyed, Limiter, Policy, Status};

/// Where a layer keeps its state: a [`Limiter`], a [`Keyed`], or one of the Redis limiters.
///
/// Each of them converts into it, so it need not be named.
#[derive(Clone, Debug)]
pub struct Store(Place);

#[derive(Clone, Debug)]
enum Place {
    Local(Local),
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    Remote(Arc<dyn Remote>),
}

/// A store that may have to ask another machine, and may fail.
pub(crate) trait Remote: fmt::Debug + Send + Sync + 'static {
    fn policy(&self) -> Policy;

    /// Grants or refuses with no wait, if that can be done in process.
    fn try_at_once(&self, key: &RequestKey<'_>, cost: u64) -> Tried;

    /// A store without keys ignores `ask.key`.
    fn decide(&self, ask: Ask<'_>) -> Answer;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ask<'a> {
    pub key: &'a RequestKey<'a>,
    pub cost: u64,
    pub max_wait: Duration,
    /// Book a turn within `max_wait`, but do not wait for it.
    pub dry_run: bool,
    pub wants_status: bool,
    pub wants_settle: bool,
}

/// An [`Ask`] that owns its key, to be moved into a future.
pub(crate) struct DetachedAsk {
    key: RequestKey<'static>,
    terms: Ask<'static>,
}

/// The answer of a shortcut, or `None` if it does not apply. Building a verdict and a ruling costs
/// twice as much as the decision, so the common admissions go without.
pub(crate) type Tried = Option<Result<(), Denied>>;

pub(crate) enum Answer {
    Now(Verdict),
    /// Dropped if the client leaves, which should cost it nothing.
    Later(PendingVerdict),
}

pub(crate) type PendingVerdict = Pin<Box<dyn Future<Output = Verdict> + Send>>;

/// Replaces a charge by the actual cost. It is called from synchronous code.
pub(crate) type Settle = Box<dyn FnOnce(u64) + Send>;

pub(crate) struct Verdict {
    pub result: Result<(), Refusal>,
    /// Set whenever the store failed, whatever its outage rule made of that.
    pub failure: Option<Arc<dyn Error + Send + Sync>>,
    /// The state after the decision, if it was wanted and is known.
    pub status: Option<(Policy, Status)>,
    /// Set if it was wanted and the request was charged.
    pub settle: Option<Settle>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    Denied(Denied),
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    StoreFailed,
}

impl Store {
    #[cfg(feature = "redis")]
    pub(crate) fn remote(store: impl Remote) -> Store {
        Store(Place::Remote(Arc::new(store)))
    }

    #[inline]
    pub(super) fn as_local(&self) -> Option<&Local> {
        match &self.0 {
            Place::Local(local) => Some(local),
            Place::Remote(_) => None,
        }
    }

    pub(super) fn policy(&self) -> Policy {
        match &self.0 {
            Place::Local(local) => local.policy(),
            Place::Remote(remote) => remote.policy(),
        }
    }

    #[inline(always)]
    pub(super) fn try_at_once(&self, key: &RequestKey<'_>, cost: u64) -> Tried {
        match &self.0 {
            Place::Local(local) => Some(Grant::take(local.cell(key), Take(cost)).map(drop)),
            Place::Remote(remote) => remote.try_at_once(key, cost),
        }
    }

    /// Goes on from a shortcut's refusal.
    pub(super) fn decide_after(&self, denied: Denied, ask: Ask<'_>) -> Answer {
        match &self.0 {
            Place::Local(local) => local.decide_after(denied, ask),
            Place::Remote(_) if ask.max_wait.is_zero() => Answer::Now(Err(denied).into()),
            Place::Remote(remote) => remote.decide(ask),
        }
    }

    #[inline]
    pub(super) fn decide(&self, ask: Ask<'_>) -> Answer {
        match &self.0 {
            Place::Local(local) => local.decide(ask),
            Place::Remote(remote) => remote.decide(ask),
        }
    }
}

impl From<Limiter> for Store {
    fn from(limiter: Limiter) -> Store {
        Store(Place::Local(Local::Single(limiter)))
    }
}

impl<K: Hash + ?Sized> From<Keyed<K>> for Store {
    fn from(keyed: Keyed<K>) -> Store {
        Store(Place::Local(Local::Keyed(keyed.cast())))
    }
}

impl Ask<'_> {
    pub(crate) fn detach(self) -> DetachedAsk {
        let Ask { key, cost, max_wait, dry_run, wants_status, wants_settle } = self;
        DetachedAsk {
            key: key.clone().into_owned(),
            terms: Ask {
                key: &RequestKey::Unknown,
                cost,
                max_wait,
                dry_run,
                wants_status,
                wants_settle,
            },
        }
    }
}

impl DetachedAsk {
    pub(crate) fn get(&self) -> Ask<'_> {
        Ask { key: &self.key, ..self.terms }
    }
}

impl Answer {
    pub(super) async fn verdict(self) -> Verdict {
        match self {
            Answer::Now(verdict) => verdict,
            Answer::Later(pending) => pending.await,
        }
    }
}

impl From<Result<(), Denied>> for Verdict {
    #[inline]
    fn from(result: Result<(), Denied>) -> Verdict {
        Verdict {
            result: result.map_err(Refusal::Denied),
            failure: None,
            status: None,
            settle: None,
        }
    }
}
