//! What a throttle or a paced client draws on.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use crate::handle::{Handle, OwnedHandle};
use crate::key::{Key, OwnedKey};
use crate::limiter::Limiter;
use crate::policy::Policy;
use crate::stack::Claim;

/// One limit or several, all of which a throttle or a paced client must pass.
///
/// It is made from a [`Limiter`] or a key, or from a tuple, an array or a `Vec` of them, so it seldom
/// needs naming. A limit that is given twice counts once.
///
/// ```
/// use ratesluice::{Keyed, Limiter, ThrottledWriter};
/// use std::io::Write;
///
/// let everyone = Limiter::new("token-bucket 2M/s burst 128k".parse()?);
/// let users: Keyed<str> = Keyed::new("1M/day".parse()?);
///
/// let mut sink = ThrottledWriter::new(Vec::new(), (users.key("alice"), everyone));
/// sink.write_all(&[0; 1_000])?;
/// assert_eq!(users.key("alice").available(), 999_000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Limits(Arc<[OwnedHandle]>);

impl Limits {
    fn of(handle: Handle<'_>) -> Limits {
        Limits([handle.to_owned()].into())
    }

    pub(crate) fn policies(&self) -> impl Iterator<Item = Policy> {
        self.0.iter().map(|limit| limit.borrow().policy())
    }

    pub(crate) fn claims(&self, cost: u64) -> Vec<Claim<'_>> {
        self.0.iter().map(|limit| Claim { handle: limit.borrow(), cost }).collect()
    }
}

impl<T: Into<Limits>> FromIterator<T> for Limits {
    fn from_iter<I: IntoIterator<Item = T>>(limits: I) -> Limits {
        let mut seen = HashSet::new();
        let all = limits.into_iter().flat_map(|limits| limits.into().0.to_vec());
        Limits(all.filter(|limit| seen.insert(limit.borrow().id())).collect())
    }
}

impl From<Limiter> for Limits {
    fn from(limiter: Limiter) -> Limits {
        Limits::of(limiter.handle())
    }
}

impl From<Key<'_>> for Limits {
    fn from(key: Key<'_>) -> Limits {
        Limits::of(key.handle())
    }
}

impl From<OwnedKey> for Limits {
    fn from(key: OwnedKey) -> Limits {
        Limits::of(key.handle())
    }
}

impl<A: Into<Limits>, B: Into<Limits>> From<(A, B)> for Limits {
    fn from((a, b): (A, B)) -> Limits {
        [a.into(), b.into()].into()
    }
}

impl<A: Into<Limits>, B: Into<Limits>, C: Into<Limits>> From<(A, B, C)> for Limits {
    fn from((a, b, c): (A, B, C)) -> Limits {
        [a.into(), b.into(), c.into()].into()
    }
}

impl<T: Into<Limits>, const N: usize> From<[T; N]> for Limits {
    fn from(limits: [T; N]) -> Limits {
        limits.into_iter().collect()
    }
}

impl<T: Into<Limits>> From<Vec<T>> for Limits {
    fn from(limits: Vec<T>) -> Limits {
        limits.into_iter().collect()
    }
}

impl fmt::Debug for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.policies()).finish()
    }
}
