//! One limit for each key.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::clock::Clock;
use crate::denied::Denied;
use crate::key::Key;
use crate::policy::{Policy, PolicyError, or_panic};
use crate::store::{Bound, CellStore};

/// No key is ever stored, so `K` has no say in `Send` and `Sync`.
type KeyType<K> = PhantomData<fn() -> Box<K>>;

/// One limit for each key, under any [`Policy`]. Clones share the state.
///
/// ```
/// use ratesluice::Keyed;
///
/// let users: Keyed<str> = Keyed::new("2/min".parse()?);
/// assert!(users.key("alice").try_acquire(2).is_ok());
/// assert!(users.key("alice").try_acquire(1).is_err());
/// assert!(users.key("bob").try_acquire(1).is_ok());
/// # Ok::<(), ratesluice::PolicyError>(())
/// ```
///
/// Keys are told apart by their [`Hash`] alone, under a secret, so memory does not depend on their
/// length. A key that [owes](crate#words) is never forgotten. One that owes nothing is the same as a new one, so
/// its room is reused, with no thread and no call from you. When the table is full of keys that
/// owe, a new key gets [`TooManyKeys`](crate::Reason::TooManyKeys), and known keys work on.
///
/// A known key is as lock-free as a [`Limiter`](crate::Limiter), also while the table grows. The
/// first call of a key or of a thread may lock and allocate, and so may one that makes a window book
/// in more slots than it has room for.
pub struct Keyed<K: ?Sized>(Arc<CellStore>, KeyType<K>);

impl<K: Hash + ?Sized> Keyed<K> {
    /// A keyed limiter on the system clock.
    ///
    /// # Panics
    /// If the policy is invalid. [`KeyedBuilder::build`] returns the error instead.
    #[track_caller]
    pub fn new(policy: Policy) -> Keyed<K> {
        or_panic(Keyed::builder(policy).build())
    }

    /// Starts a keyed limiter with another clock or size, or with a policy that may be invalid.
    pub fn builder(policy: Policy) -> KeyedBuilder<K> {
        KeyedBuilder {
            policy,
            clock: None,
            bound: Bound::DEFAULT,
            capacity: 0,
            key_type: PhantomData,
        }
    }

    /// The limit of one key. This only hashes it: nothing is stored until something is charged.
    #[inline]
    pub fn key<Q: Hash + ?Sized>(&self, key: &Q) -> Key<'_>
    where
        K: Borrow<Q>,
    {
        Key { store: &self.0, key: self.0.keys().fingerprint(key) }
    }

    /// Decides each key and cost as [`Key::try_acquire`] would, in order, and calls `answer` after each.
    ///
    /// It is faster than a call for each, above all in a large table: it hashes up to 64 keys ahead, fetches
    /// their state together, and may read the clock once for them. So keep `answer` quick. On known keys it
    /// allocates nothing.
    ///
    /// ```
    /// let sources: ratesluice::Keyed<u32> = ratesluice::Keyed::new("2000/min".parse()?);
    /// let packets = [(7, 1_500), (8, 64), (7, 1_500)];
    ///
    /// let mut passed = Vec::new();
    /// let calls = packets.iter().map(|(source, bytes)| (source, *bytes));
    /// sources.try_acquire_each(calls, |answer| passed.push(answer.is_ok()));
    /// assert_eq!(passed, [true, true, false]);
    /// # Ok::<(), ratesluice::PolicyError>(())
    /// ```
    #[inline]
    pub fn try_acquire_each<'k, Q: Hash + ?Sized + 'k>(
        &self,
        calls: impl IntoIterator<Item = (&'k Q, u64)>,
        answer: impl FnMut(Result<(), Denied>),
    ) where
        K: Borrow<Q>,
    {
        let keys = self.0.keys();
        self.0.decide_each(
            calls.into_iter().map(|(key, cost)| (keys.fingerprint(key), cost)),
            answer,
        );
    }
}

impl<A: Hash, B: Hash> Keyed<(A, B)> {
    /// [`key`](Keyed::key) from borrowed halves, so that no pair has to be built.
    ///
    /// ```
    /// let routes: ratesluice::Keyed<(String, String)> = ratesluice::Keyed::new("1/min".parse()?);
    /// assert!(routes.key_pair("acme", "/search").try_acquire(1).is_ok());
    /// assert!(routes.key(&("acme".into(), "/search".into())).try_acquire(1).is_err());
    /// # Ok::<(), ratesluice::PolicyError>(())
    /// ```
    #[inline]
    pub fn key_pair<P: Hash + ?Sized, Q: Hash + ?Sized>(&self, first: &P, second: &Q) -> Key<'_>
    where
        A: Borrow<P>,
        B: Borrow<Q>,
    {
        Key { store: &self.0, key: self.0.keys().fingerprint(&(first, second)) }
    }
}

impl<K: ?Sized> Keyed<K> {
    /// The policy of every key that has none of its own.
    pub fn policy(&self) -> Policy {
        self.0.keys().policy()
    }

    /// Changes the policy of every key that has none of its own, by the rules of
    /// [`Limiter::set_policy`](crate::Limiter::set_policy). It takes time in proportion to the
    /// stored keys, while decisions go on.
    pub fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        self.0.set_policy(policy)
    }

    /// What [`set_policy`](Keyed::set_policy) and [`Key::set_policy`] would answer.
    pub fn check_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        self.policy().check_change(policy)
    }

    /// How many keys are stored: all that [owe](crate#words), and some that no longer do.
    pub fn len(&self) -> usize {
        self.0.keys().len()
    }

    /// Whether no key is stored.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many keys that [owe](crate#words) there is always room for. Under a bound on memory, that is
    /// keys of a bucket, or with one slot or one entry booked.
    pub fn max_keys(&self) -> usize {
        self.0.keys().max_keys()
    }

    /// About how much memory the stored keys take.
    pub fn memory_bytes(&self) -> usize {
        self.0.keys().memory_bytes()
    }

    /// How many calls have been refused with [`TooManyKeys`](crate::Reason::TooManyKeys).
    pub fn turned_away(&self) -> u64 {
        self.0.keys().turned_away()
    }

    /// The same table, for keys of another type.
    #[cfg(feature = "tower")]
    pub(crate) fn cast<Q: ?Sized>(self) -> Keyed<Q> {
        Keyed(self.0, PhantomData)
    }
}

impl<K: ?Sized> Clone for Keyed<K> {
    fn clone(&self) -> Keyed<K> {
        Keyed(self.0.clone(), PhantomData)
    }
}

impl<K: ?Sized> fmt::Debug for Keyed<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyed")
            .field("policy", &self.policy())
            .field("clock", self.0.clock())
            .field("max_keys", &self.max_keys())
            .finish()
    }
}

/// Builds a [`Keyed`].
#[must_use]
pub struct KeyedBuilder<K: ?Sized> {
    policy: Policy,
    clock: Option<Clock>,
    bound: Bound,
    capacity: usize,
    key_type: KeyType<K>,
}

impl<K: ?Sized> KeyedBuilder<K> {
    /// Sets the clock. The default is [`Clock::system`].
    pub fn clock(self, clock: impl Into<Clock>) -> KeyedBuilder<K> {
        KeyedBuilder { clock: Some(clock.into()), ..self }
    }

    /// Sets how many keys that [owe](crate#words) there is always room for. The table starts small, and holds at
    /// most one and a half times this; only `pause` and `settle`, which cannot refuse, go past that.
    ///
    /// This takes the place of the bound on memory, [`max_bytes`](KeyedBuilder::max_bytes).
    pub fn max_keys(self, max_keys: usize) -> KeyedBuilder<K> {
        KeyedBuilder { bound: Bound::Keys(max_keys), ..self }
    }

    /// Bounds the heap that the keys take, whatever the policy. The default is 256 MiB, and the least 4.
    ///
    /// New keys are turned away a little before it. At the bound itself, a known key that would have to
    /// grow counts its bookings more coarsely instead, which errs towards refusing.
    pub fn max_bytes(self, max_bytes: usize) -> KeyedBuilder<K> {
        KeyedBuilder { bound: Bound::Bytes(max_bytes), ..self }
    }

    /// Makes room for this many keys when it is built, and keeps it. Up to this many, the idle keys
    /// stay stored too. So a steady population of bucket keys neither locks nor allocates.
    ///
    /// ```
    /// let policy = "token-bucket 10/s burst 20".parse()?;
    /// let addresses = ratesluice::Keyed::<u32>::builder(policy).capacity(100_000).build()?;
    /// let before = addresses.memory_bytes();
    /// assert!((0..100_000).all(|address| addresses.key(&address).try_acquire(1).is_ok()));
    /// assert_eq!(addresses.memory_bytes(), before);
    /// # Ok::<(), ratesluice::PolicyError>(())
    /// ```
    ///
    /// It may not be more than [`max_keys`](Keyed::max_keys).
    pub fn capacity(self, keys: usize) -> KeyedBuilder<K> {
        KeyedBuilder { capacity: keys, ..self }
    }

    /// The keyed limiter, or what is wrong with its policy or size.
    pub fn build(self) -> Result<Keyed<K>, PolicyError> {
        let store = CellStore::keyed(
            self.policy,
            self.clock.unwrap_or_default(),
            self.bound,
            self.capacity,
        )?;
        Ok(Keyed(store, PhantomData))
    }
}

impl<K: ?Sized> Clone for KeyedBuilder<K> {
    fn clone(&self) -> KeyedBuilder<K> {
        KeyedBuilder { clock: self.clock.clone(), ..*self }
    }
}

impl<K: ?Sized> fmt::Debug for KeyedBuilder<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedBuilder")
            .field("policy", &self.policy)
            .field("clock", &self.clock)
            .field("bound", &self.bound)
            .field("capacity", &self.capacity)
            .finish()
    }
}
