//! One key's limit, borrowed or owned.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::denied::Denied;
use crate::grant::{Grant, Reservation};
use crate::handle::Handle;
use crate::policy::{Policy, PolicyError};
use crate::stack::Claim;
use crate::status::Status;
use crate::store::{CellStore, Fingerprint};
use crate::verbs::verbs;
use crate::wait::{self, Terms};

#[cfg(doc)]
use crate::{Keyed, Limiter};

/// One key of a [`Keyed`], with all the verbs of a [`Limiter`]. It borrows only the `Keyed`.
///
/// Each key has its own queue of waiters. `peek`, `available` and `status` store nothing for an
/// unknown key. While the table is full, every call that would store a new key fails at once, the
/// waiting ones too; only `pause` and `settle` store it regardless.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub(crate) store: &'a Arc<CellStore>,
    pub(crate) key: Fingerprint,
}

impl<'a> Key<'a> {
    #[inline]
    pub(crate) fn handle(self) -> Handle<'a> {
        Handle::new(self.store, self.key)
    }

    /// A key that keeps its table alive instead of borrowing it.
    pub fn into_owned(self) -> OwnedKey {
        OwnedKey { store: self.store.clone(), key: self.key }
    }

    /// The policy in force for this key: its own, or else the table's.
    pub fn policy(self) -> Policy {
        self.handle().policy()
    }

    /// Gives this key a policy of its own, by the rules of [`Limiter::set_policy`]: what it has used
    /// carries over. The key keeps it, owing or not, until [`clear_policy`](Key::clear_policy).
    ///
    /// ```
    /// let users: ratesluice::Keyed<str> = ratesluice::Keyed::new("30/min".parse()?);
    /// users.key("alice").try_acquire(30)?;
    /// users.key("alice").set_policy("600/min".parse()?)?;
    /// assert_eq!(users.key("alice").available(), 570);
    /// assert_eq!(users.key("bob").available(), 30);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_policy(self, policy: Policy) -> Result<(), PolicyError> {
        self.store.keys().policy().check_change(policy)?;
        self.store.keys().set_own_policy(self.key, Some(policy));
        Ok(())
    }

    /// Puts this key back under the table's policy. What it has used carries over.
    pub fn clear_policy(self) {
        self.store.keys().set_own_policy(self.key, None);
    }

    verbs!(self, 'a);
}

/// A [`Key`] that can be stored or sent to another task. Clones name the same key.
///
/// ```
/// let users: ratesluice::Keyed<str> = ratesluice::Keyed::new("30/min".parse()?);
/// let alice = users.key("alice").into_owned();
/// std::thread::spawn(move || alice.try_acquire(10).map(drop)).join().unwrap()?;
/// assert_eq!(users.key("alice").available(), 20);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct OwnedKey {
    store: Arc<CellStore>,
    key: Fingerprint,
}

impl OwnedKey {
    /// The same key, borrowed.
    #[inline]
    pub fn as_key(&self) -> Key<'_> {
        Key { store: &self.store, key: self.key }
    }

    #[inline]
    pub(crate) fn handle(&self) -> Handle<'_> {
        self.as_key().handle()
    }

    /// See [`Key::policy`].
    pub fn policy(&self) -> Policy {
        self.as_key().policy()
    }

    /// See [`Key::set_policy`].
    pub fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        self.as_key().set_policy(policy)
    }

    /// See [`Key::clear_policy`].
    pub fn clear_policy(&self) {
        self.as_key().clear_policy();
    }

    verbs!(&self, '_);
}

/// Shows no fingerprint: strangers who could read those could search for two keys that collide.
impl fmt::Debug for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").field("policy", &self.policy()).finish_non_exhaustive()
    }
}

impl fmt::Debug for OwnedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_key().fmt(f)
    }
}
