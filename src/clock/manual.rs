//! A clock that moves only when told to.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, SystemTime};

use super::calendar::Date;
use super::coarse::StoredTime;
use crate::sync::{AcqRel, Acquire, AtomicU64, Mutex, Relaxed, lock};
use crate::units::Nanos;

/// About 292 years, which leaves room to add any wait to any reading.
pub(super) const END_OF_TIME: Nanos = Nanos(1 << 63);
/// The nanoseconds since 1970 of a day in 2517, which leaves the same room.
const LAST_DATE: Nanos = Nanos(15 << 60);

/// A clock for tests and simulations. It starts at zero, and clones share the time.
///
/// ```
/// use ratesluice::{Limiter, ManualClock};
/// use std::time::{Duration, SystemTime};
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
    pub(super) date: Date,
}

impl ManualClock {
    /// A clock at zero. Fixed windows count from there, and months from Monday 1 January 2001.
    pub fn new() -> ManualClock {
        ManualClock::default()
    }

    /// A clock at zero, which for fixed windows is this date.
    ///
    /// ```
    /// use ratesluice::{Limiter, ManualClock};
    /// use std::time::{Duration, SystemTime};
    ///
    /// let noon_on_31_january = SystemTime::UNIX_EPOCH + Duration::from_secs(1_801_396_800);
    /// let clock = ManualClock::at(noon_on_31_january);
    /// let quota = Limiter::builder("100/month".parse()?).clock(&clock).build()?;
    /// quota.try_acquire(100)?;
    /// assert_eq!(quota.status().reset_after(), Duration::from_secs(12 * 3600));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Panics
    /// If the date is before 1970, or after 2517.
    #[track_caller]
    pub fn at(date: SystemTime) -> ManualClock {
        let since_1970 = date.duration_since(SystemTime::UNIX_EPOCH).map(Nanos::from);
        let Some(Nanos(date)) = since_1970.ok().filter(|&date| date <= LAST_DATE) else {
            panic!("a ManualClock's date is from 1970 to 2517, not {date:?}");
        };
        ManualClock { date: Date::Fixed(date), ..ManualClock::new() }
    }

    /// The time since zero.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.time.load(Acquire))
    }

    /// Moves the clock on, and wakes those whose wait is over. It stops at about 292 years.
    pub fn advance(&self, by: Duration) {
        let mut old = self.time.load(Acquire);
        loop {
            let new = (Nanos(old) + by.into()).min(self.end());
            match self.time.compare_exchange(old, new.0, AcqRel, Acquire) {
                Ok(_) => return self.sleepers.wake_by(new),
                Err(newer) => old = newer,
            }
        }
    }

    /// Moves the clock on to `time` since its zero, unless it is past that already. This takes no lock
    /// while no one's wait is over, so it suits time that comes with the work, such as a packet's.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let clock = ratesluice::ManualClock::new();
    /// clock.advance_to(Duration::from_secs(5));
    /// clock.advance_to(Duration::from_secs(3));
    /// assert_eq!(clock.now(), Duration::from_secs(5));
    /// ```
    #[inline]
    pub fn advance_to(&self, time: Duration) {
        let time = Nanos::from(time).min(self.end());
        if Nanos(self.time.load(Acquire)) < time {
            self.time.fetch_max(time.0, AcqRel);
            self.sleepers.wake_by(time);
        }
    }

    #[inline]
    fn end(&self) -> Nanos {
        match self.date {
            Date::Fixed(date) => END_OF_TIME.min(LAST_DATE - Nanos(date)),
            _ => END_OF_TIME,
        }
    }

    /// Sets any time, an earlier one too, as cores that disagree would.
    #[cfg(test)]
    pub(super) fn set(&self, to: Duration) {
        self.time.store(Nanos::from(to).0, Relaxed);
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&self.now()).finish()
    }
}

/// Those who wait for a manual clock to reach some time.
#[derive(Default)]
pub(super) struct Sleepers {
    alarms: Mutex<Alarms>,
    /// The complement of a time that no alarm is before, so that zero means none.
    first: AtomicU64,
}

#[derive(Default)]
struct Alarms {
    /// By time, then by number.
    wakers: BTreeMap<(Nanos, u64), Waker>,
    added: u64,
}

impl Sleepers {
    #[inline]
    fn wake_by(&self, now: Nanos) {
        if !self.first.load(Relaxed) <= now.0 {
            self.take_due(now).into_iter().for_each(Waker::wake);
        }
    }

    #[cold]
    fn take_due(&self, now: Nanos) -> Vec<Waker> {
        let (wakers, mut due) = (&mut lock(&self.alarms).wakers, Vec::new());
        while let Some(first) = wakers.first_entry().filter(|first| first.key().0 <= now) {
            due.push(first.remove());
        }
        self.first.store(wakers.keys().next().map_or(0, |&(at, _)| !at.0), Relaxed);
        due
    }

    /// `None` if the time has come.
    pub(super) fn add(
        self: &Arc<Self>,
        time: &StoredTime,
        at: Nanos,
        waker: Waker,
    ) -> Option<Sleeper> {
        let mut alarms = lock(&self.alarms);
        self.first.fetch_max(!at.0, Relaxed);
        // A write, so that it is in one order with the clock's moves: a later one sees the alarm.
        if Nanos(time.fetch_add(0, AcqRel)) >= at {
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
        let _waker = lock(&self.among.alarms).wakers.remove(&self.key);
    }
}
