//! The lock, and the cell that is read without one.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{LockResult, TryLockError, TryLockResult};

use crate::AtomicU64;
use crate::fault::strikes;

/// Stands in for [`std::sync::Mutex`].
#[derive(Debug)]
pub struct Mutex<T> {
    lock: Option<loom::sync::Mutex<()>>,
    value: std::sync::Mutex<T>,
}

/// Stands in for [`std::sync::MutexGuard`].
#[derive(Debug)]
pub struct MutexGuard<'a, T> {
    value: std::sync::MutexGuard<'a, T>,
    _lock: Option<loom::sync::MutexGuard<'a, ()>>,
}

#[expect(missing_docs, reason = "as in std")]
impl<T> Mutex<T> {
    #[track_caller]
    pub fn new(value: T) -> Mutex<T> {
        let lock = if strikes!(NoLock) { None } else { Some(loom::sync::Mutex::new(())) };
        Mutex { lock, value: value.into() }
    }

    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        Ok(self.guard(self.lock.as_ref().map(|lock| lock.lock().unwrap())))
    }

    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let lock = self.lock.as_ref().map(loom::sync::Mutex::try_lock).transpose();
        lock.map(|lock| self.guard(lock)).map_err(|_| TryLockError::WouldBlock)
    }

    fn guard<'a>(&'a self, lock: Option<loom::sync::MutexGuard<'a, ()>>) -> MutexGuard<'a, T> {
        let value = self.value.try_lock().expect("two threads are in one critical section");
        MutexGuard { value, _lock: lock }
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Mutex<T> {
        Mutex::new(T::default())
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// Stands in for [`std::sync::OnceLock`]. As there, `get` may miss a value that has just been set.
#[derive(Debug, Default)]
pub struct OnceLock<T> {
    is_set: AtomicU64,
    setter: Mutex<()>,
    value: std::sync::OnceLock<T>,
}

#[expect(missing_docs, reason = "as in std")]
impl<T> OnceLock<T> {
    pub fn new() -> OnceLock<T> {
        OnceLock { is_set: AtomicU64::new(0), setter: Mutex::new(()), value: Default::default() }
    }

    #[track_caller]
    pub fn get(&self) -> Option<&T> {
        if self.is_set.load(Acquire) == 1 { self.value.get() } else { None }
    }

    #[track_caller]
    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> &T {
        let _setter = self.setter.lock();
        let is_new = self.value.get().is_none();
        let value = self.value.get_or_init(init);
        if is_new {
            self.is_set.store(1, Release);
        }
        value
    }
}
