//! The accounts of all customers, and how to build, save and restore them.

use std::fmt;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use super::account::Account;
use super::error::RestoreError;
use super::file::replace_file;
use super::grant::PlanHandle;
use super::key_hash::KeyHash;
use super::snapshot;
use crate::clock::Clock;
use crate::policy::{Plan, PolicyError, or_panic};
use crate::stable_key::StableKey;
use crate::store::{Bound, CellStore};

/// Several limits for each customer, by a [`Plan`] that comes with each call. Clones share the state.
///
/// ```
/// use ratesluice::{Plan, Quotas};
///
/// let free: Plan = "token-bucket 10/s burst 20 and 10/month".parse()?;
/// let pro: Plan = "token-bucket 100/s burst 200 and 50/month".parse()?;
/// let quotas = Quotas::new();
///
/// quotas.key("acme", &free).try_acquire(10)?;
/// assert!(quotas.key("acme", &free).try_acquire(1).is_err());
/// assert_eq!(quotas.key("acme", &pro).available(), 40);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Usage belongs to the key and the *kind* of policy: its algorithm, period, slots and offset. So a key
/// that changes its plan keeps what it has used, and nothing is cut to a lower limit. A bucket goes on
/// refilling at its old rate until a call finds that it [owes](crate#words) no more than the new burst.
///
/// Keys are stored, bounded and forgotten as those of a [`Keyed`](crate::Keyed) are. One that owes under
/// any kind is never refused for room. A known key on an unchanged plan is as lock-free as one of a
/// `Keyed`, but any call may allocate.
#[derive(Clone)]
pub struct Quotas {
    store: Arc<CellStore>,
    hash: Arc<KeyHash>,
}

impl Quotas {
    /// Quotas on the system clock, of which nothing is used.
    ///
    /// # Panics
    /// On a platform with no system clock. [`QuotasBuilder::build`] returns the error instead.
    #[track_caller]
    pub fn new() -> Quotas {
        or_panic(Quotas::builder().build())
    }

    /// Starts quotas with another clock or size, or from a snapshot.
    pub fn builder() -> QuotasBuilder {
        QuotasBuilder { clock: None, bound: Bound::DEFAULT }
    }

    /// One key under one plan. This only hashes the key: nothing is stored until something is charged.
    #[inline]
    pub fn key<'a>(&'a self, key: &(impl StableKey + ?Sized), plan: &'a Plan) -> Account<'a> {
        Account(PlanHandle { store: &self.store, key: self.hash.of(&key.identity()), plan })
    }

    /// Writes a snapshot of all that keys [owe](crate#words), and of their pauses. Calls may go on meanwhile: it then holds
    /// at least all that was granted before this began.
    ///
    /// It holds no key, but it lets its reader test whether a key is in it. Keep it private.
    ///
    /// ```
    /// use ratesluice::Quotas;
    ///
    /// let (quotas, plan) = (Quotas::new(), "1000/day".parse()?);
    /// quotas.key("acme", &plan).try_acquire(400)?;
    /// let mut snapshot = Vec::new();
    /// quotas.save(&mut snapshot)?;
    ///
    /// let restarted = Quotas::builder().restore(&snapshot[..])?;
    /// assert_eq!(restarted.key("acme", &plan).available(), 600);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn save(&self, to: impl Write) -> io::Result<()> {
        snapshot::save(self.store.accounts(), &self.hash, to)
    }

    /// [Saves](Quotas::save) to a file, so that a crash in the middle leaves the last good one. On Unix only
    /// its owner may read it. This blocks until the disk has it.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("quotas.snapshot");
    /// ratesluice::Quotas::new().save_to(&path)?;
    /// let restarted = ratesluice::Quotas::builder().restore(std::fs::File::open(&path)?)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn save_to(&self, path: impl AsRef<Path>) -> io::Result<()> {
        replace_file(path.as_ref(), |file| self.save(file))
    }

    /// How many keys are stored: all that [owe](crate#words), and some that no longer do.
    pub fn len(&self) -> usize {
        self.store.accounts().keys.len()
    }

    /// Whether no key is stored.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how much memory the stored keys take.
    pub fn memory_bytes(&self) -> usize {
        self.store.accounts().keys.memory_bytes()
    }

    /// How many calls have been refused with [`TooManyKeys`](crate::Reason::TooManyKeys).
    pub fn turned_away(&self) -> u64 {
        self.store.accounts().keys.turned_away()
    }

    /// Whether no key owes or is paused.
    #[cfg(feature = "tower")]
    pub(crate) fn is_idle(&self) -> bool {
        self.store.accounts().export(|_, _| Err(())).is_ok()
    }
}

impl Default for Quotas {
    #[track_caller]
    fn default() -> Quotas {
        Quotas::new()
    }
}

impl fmt::Debug for Quotas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Quotas").field("clock", self.store.clock()).finish_non_exhaustive()
    }
}

/// Builds a [`Quotas`], new or from a snapshot.
#[derive(Clone, Debug)]
#[must_use]
pub struct QuotasBuilder {
    clock: Option<Clock>,
    bound: Bound,
}

impl QuotasBuilder {
    /// Sets the clock. The default is [`Clock::system`].
    pub fn clock(self, clock: impl Into<Clock>) -> QuotasBuilder {
        QuotasBuilder { clock: Some(clock.into()), ..self }
    }

    /// Sets how many keys that owe there is always room for, whatever their plans. See
    /// [`KeyedBuilder::max_keys`](crate::KeyedBuilder::max_keys).
    pub fn max_keys(self, max_keys: usize) -> QuotasBuilder {
        QuotasBuilder { bound: Bound::Keys(max_keys), ..self }
    }

    /// Bounds the heap that the keys and their kinds of policy take. The default is 256 MiB. See
    /// [`KeyedBuilder::max_bytes`](crate::KeyedBuilder::max_bytes).
    pub fn max_bytes(self, max_bytes: usize) -> QuotasBuilder {
        QuotasBuilder { bound: Bound::Bytes(max_bytes), ..self }
    }

    /// Quotas of which nothing is used, or what is wrong with their size.
    pub fn build(self) -> Result<Quotas, PolicyError> {
        let store = CellStore::of_accounts(self.clock.unwrap_or_default(), self.bound)?;
        Ok(Quotas { store, hash: Arc::new(KeyHash::new(None)) })
    }

    /// Quotas that owe what a [snapshot](Quotas::save) says, which must be all that `from` has.
    ///
    /// The time since it was taken, by the wall clock, counts as time that has passed; none, if it is
    /// from the future. It is restored whole or not at all. It always fits the bound that it was saved
    /// under, and is an error if it does not fit a smaller one.
    pub fn restore(self, from: impl Read) -> Result<Quotas, RestoreError> {
        let (store, hash) = snapshot::restore(from, self.clock.unwrap_or_default(), self.bound)?;
        Ok(Quotas { store, hash: Arc::new(hash) })
    }
}
