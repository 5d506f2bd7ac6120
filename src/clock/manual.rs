//! A clock that moves only when told to.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::coarse::StoredTime;
use crate::sync::{Acquire, Mutex, Release, lock};
use crate::units::Nanos;

/// About 292 years, which leaves room to add any wait to any reading.
const END_OF_TIME: Nanos = Nanos(1 << 63);

/// A clock for tests and simulations. It starts at zero, and clones share the time.
///
/// ```
/// use ratesluice::{Limiter, ManualClock};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let limiter = Limiter::builder("1/min".parse()?).clock(&clock).build()?;
/// assert!(limiter.try_acquire(1).is_ok());
/// assert!(limiter.try_acquire(1).is_err());
/// clock.advance(Duration::from_secs(60));
/// assert!(limiter.try_acquire(1).is_ok());
/// # Ok::<(), ratesluice::PolicyError>(())
/// ```
#[derive(Clone, Default)]
pub struct ManualClock {
    pub(super) time: StoredTime,
    pub(super) sleepers: Arc<Sleepers>,
}

impl ManualClock {
    /// A clock at zero.
    pub fn new() -> ManualClock {
        ManualClock::default()
    }

    /// The time since zero.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.time.load(Acquire))
    }

    /// Moves the clock on, and wakes those whose wait is over. It stops at about 292 years.
    pub fn advance(&self, by: Duration) {
        let mut due = Vec::new();
        {
            // The lock also orders this against a sleeper's look at the time, so no wake-up is lost.
            let mut alarms = lock(&self.sleepers.0);
            let now = (Nanos(self.time.load(Acquire)) + by.into()).min(END_OF_TIME);
            self.time.store(now.0, Release);
            while let Some(first) = alarms.wakers.first_entry().filter(|first| first.key().0 <= now)
            {
                due.push(first.remove());
            }
        }
        due.into_iter().for_each(Waker::wake);
    }

    /// Sets any time, an earlier one too, as cores that disagree would.
    #[cfg(test)]
    pub(super) fn set(&self, to: Duration) {
        self.time.store(Nanos::from(to).0, Release);
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&self.now()).finish()
    }
}

/// Those who wait for a manual clock to reach some time.
#[derive(Default)]
pub(super) struct Sleepers(Mutex<Alarms>);

#[derive(Default)]
struct Alarms {
    /// By time, then by number.
    wakers: BTreeMap<(Nanos, u64), Waker>,
    added: u64,
}

impl Sleepers {
    /// `None` if the time has come.
    pub(super) fn add(
        self: &Arc<Self>,
        time: &StoredTime,
        at: Nanos,
        waker: Waker,
    ) -> Option<Sleeper> {
        let mut alarms = lock(&self.0);
        if Nanos(time.load(Acquire)) >= at {
            return None;
        }
        alarms.added += 1;
        let key = (at, alarms.added);
        alarms.wakers.insert(key, waker);
        Some(Sleeper { among: self.clone(), key })
    }
}

/// One alarm on a manual clock. Dropping it takes the alarm off.
pub(crate) struct Sleeper {
    among: Arc<Sleepers>,
    key: (Nanos, u64),
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        // Named, so that it is dropped after the lock is: dropping a waker can run any code.
        let _waker = lock(&self.among.0).wakers.remove(&self.key);
    }
}
