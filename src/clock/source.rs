//! The choice among the sources of time.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::calendar::{Calendar, Date, Shift};
use super::coarse::{StoredTime, Ticker};
use super::cpu;
use super::manual::{END_OF_TIME, ManualClock, Sleeper, Sleepers};
use super::system;
use crate::policy::{Policy, PolicyError};
use crate::sync::Acquire;
use crate::units::Nanos;

/// Where a limiter gets the time. Slots and weighted windows count from the clock's zero, and fixed
/// windows follow its calendar.
///
/// ```
/// use ratesluice::{Clock, Limiter};
/// use std::time::Duration;
///
/// let clock = Clock::coarse(Duration::from_millis(1));
/// let limiter = Limiter::builder("1000/s".parse()?).clock(clock).build()?;
/// limiter.try_acquire(1)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Clock(Source);

// A plain tag is quicker to test than a niche.
#[derive(Clone)]
#[repr(u8)]
enum Source {
    Counter,
    Stored(StoredTime, Keeper),
    Os,
    #[cfg(feature = "tokio")]
    Tokio(tokio::time::Instant),
    Shifted(Arc<(Clock, Shift)>),
}

/// Who moves a stored time.
#[derive(Clone)]
enum Keeper {
    Ticker(Arc<Ticker>),
    Hand(Arc<Sleepers>, Date),
}

/// How a waiter gets woken at an instant of its clock.
pub(crate) enum Alarm {
    /// The waiter must sleep this long.
    After(Duration),
    /// The clock will wake it, unless this is dropped first.
    Set(#[expect(dead_code, reason = "held for its drop")] Sleeper),
}

impl Clock {
    /// The default: the operating system's monotonic clock, with the CPU's counter filling in between
    /// its readings. It stays within a millisecond of it, whatever the counter does, and needs no thread.
    ///
    /// Its zero is the UTC midnight before its first use in the process. Only fixed windows look at the
    /// wall clock after that. The first use measures the counter, which takes about a millisecond, and
    /// at worst 200.
    pub fn system() -> Clock {
        Clock(if system::start_counter() { Source::Counter } else { Source::Os })
    }

    /// The [system clock](Clock::system), asking the operating system every time. It never reads the
    /// CPU's counter, and a decision takes about twice as long.
    ///
    /// ```
    /// let limiter = ratesluice::Limiter::builder("10/s".parse()?).clock(ratesluice::Clock::os()).build()?;
    /// limiter.try_acquire(1)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn os() -> Clock {
        Clock(Source::Os)
    }

    /// The system clock, read by a background thread once per `tick`, so that a decision reads only
    /// memory. Each policy's bound loosens by how stale the reading is: a tick, or more on a
    /// machine too busy to run the thread. Waiting calls make up at most 2 ms of each tick, so to
    /// pace with a small burst, keep the tick shorter than that.
    ///
    /// The thread runs until the last clone of this clock, and the last limiter on it, is dropped.
    /// It does not survive `fork`: in the child this clock stands still, so make a new one there.
    /// With a zero `tick`, or if no thread can be started, this is [`Clock::system`].
    pub fn coarse(tick: Duration) -> Clock {
        let (exact, tick) = (Clock::system(), if system::EXISTS { tick } else { Duration::ZERO });
        let source = exact.clone();
        match Ticker::start(move || source.read(), tick) {
            Some((time, ticker)) => Clock(Source::Stored(time, Keeper::Ticker(Arc::new(ticker)))),
            None => exact,
        }
    }

    /// tokio's clock, which tests can pause. Its zero is the moment of this call.
    #[cfg(feature = "tokio")]
    pub fn tokio() -> Clock {
        Clock(Source::Tokio(tokio::time::Instant::now()))
    }

    /// The time since this clock's zero.
    #[inline]
    pub fn now(&self) -> Duration {
        self.read().into()
    }

    #[inline(always)]
    pub(crate) fn read(&self) -> Nanos {
        let quick = match &self.0 {
            Source::Counter => system::read_counter(),
            // Acquire: what was done before a manual clock moved is seen with the new time.
            Source::Stored(time, _) => Some(Nanos(time.load(Acquire))),
            _ => None,
        };
        quick.unwrap_or_else(|| self.read_slowly())
    }

    /// A reading that is no older than anything this thread has loaded. A plain one may be, by a
    /// cache miss or so: the CPU runs ahead.
    pub(crate) fn read_in_order(&self) -> Nanos {
        if let Source::Counter | Source::Shifted(..) = self.0 {
            cpu::finish_loads();
        }
        self.read()
    }

    #[cold]
    fn read_slowly(&self) -> Nanos {
        match &self.0 {
            Source::Counter => system::read_past_counter(),
            Source::Os => system::read_os(),
            #[cfg(feature = "tokio")]
            Source::Tokio(zero) => zero.elapsed().into(),
            Source::Stored(..) => self.read(),
            Source::Shifted(shifted) => {
                Nanos(shifted.0.read().0.saturating_add_signed(shifted.1.ahead)).min(END_OF_TIME)
            }
        }
    }

    /// The fixed windows of a store with this clock and policy. Every store asks for them first, so this is
    /// also where one learns that there is no clock.
    pub(crate) fn calendar(&self, policy: Policy) -> Result<Calendar, PolicyError> {
        let (date, shift) = self.date()?;
        Ok(Calendar::new(policy, date, shift))
    }

    fn date(&self) -> Result<(Date, Shift), PolicyError> {
        let date = match &self.0 {
            Source::Stored(_, Keeper::Hand(_, date)) => *date,
            Source::Shifted(shifted) => return Ok((shifted.0.date()?.0, shifted.1)),
            _ if !system::EXISTS => {
                let fix = "build it with a `ManualClock`, and advance that from the host's time";
                return Err(PolicyError::new(format!("this platform has no system clock: {fix}")));
            }
            #[cfg(feature = "tokio")]
            Source::Tokio(_) => Date::None,
            _ => {
                // That is what looks at the wall clock.
                self.read();
                Date::Wall(&system::WALL, system::read_os)
            }
        };
        Ok((date, Shift::default()))
    }

    pub(crate) fn follows_wall_clock(&self) -> bool {
        matches!(self.date(), Ok((Date::Wall(..), _)))
    }

    /// The time, and how long after 1970 began that is.
    pub(crate) fn read_with_date(&self) -> Result<(Nanos, Nanos), PolicyError> {
        let ((date, Shift { ahead, .. }), now) = (self.date()?, self.read());
        Ok((now, Nanos(now.0.wrapping_add_signed(-ahead).wrapping_add(date.at_zero()))))
    }

    /// A clock with the same dates, which says `time` where this one has said `reading`; and that time,
    /// unless it is past the end. The date has been `early` further on before.
    pub(crate) fn shifted(self, reading: Nanos, time: Nanos, early: Nanos) -> (Clock, Nanos) {
        let [reading, time] = [reading, time].map(|time| time.min(END_OF_TIME - Nanos(1)));
        let ahead = time.0.cast_signed() - reading.0.cast_signed();
        let reached = (early > Nanos::ZERO).then(|| (time, time + early));
        match (Shift { ahead, reached }) {
            shift if shift == Shift::default() => (self, time),
            shift => (Clock(Source::Shifted(Arc::new((self, shift)))), time),
        }
    }

    /// Whether one reading is known to serve for both clocks.
    #[inline]
    pub(crate) fn agrees_with(&self, other: &Clock) -> bool {
        match (&self.0, &other.0) {
            (Source::Counter, Source::Counter) => true,
            _ => self.agrees_slowly(other),
        }
    }

    #[inline(never)]
    fn agrees_slowly(&self, other: &Clock) -> bool {
        match (&self.0, &other.0) {
            (Source::Os, Source::Os) => true,
            #[cfg(feature = "tokio")]
            (Source::Tokio(ours), Source::Tokio(theirs)) => ours == theirs,
            (Source::Stored(ours, _), Source::Stored(theirs, _)) => Arc::ptr_eq(ours, theirs),
            (Source::Shifted(ours), Source::Shifted(theirs)) => {
                ours.1.ahead == theirs.1.ahead && ours.0.agrees_with(&theirs.0)
            }
            _ => false,
        }
    }

    /// `None` if a manual clock has reached `at` already.
    pub(crate) fn alarm(&self, at: Nanos, waker: &Waker) -> Option<Alarm> {
        match &self.0 {
            Source::Stored(time, Keeper::Hand(sleepers, _)) => {
                sleepers.add(time, at, waker.clone()).map(Alarm::Set)
            }
            Source::Shifted(shifted) => {
                shifted.0.alarm(Nanos(at.0.saturating_add_signed(-shifted.1.ahead)), waker)
            }
            // On a coarse clock, a shorter sleep would only find the same reading again.
            _ => Some(Alarm::After((at - self.read()).max(Nanos(self.tick().0 / 2)).into())),
        }
    }

    /// By how much a coarse clock moves at once. Zero for the others.
    pub(crate) fn tick(&self) -> Nanos {
        match &self.0 {
            Source::Stored(_, Keeper::Ticker(ticker)) => ticker.tick().into(),
            Source::Shifted(shifted) => shifted.0.tick(),
            _ => Nanos::ZERO,
        }
    }
}

impl From<&ManualClock> for Clock {
    fn from(clock: &ManualClock) -> Clock {
        clock.clone().into()
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Clock {
        Clock(Source::Stored(clock.time, Keeper::Hand(clock.sleepers, clock.date)))
    }
}

impl Default for Clock {
    fn default() -> Clock {
        Clock::system()
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match &self.0 {
            Source::Counter if cfg!(target_arch = "x86_64") => "Clock::system (TSC)",
            Source::Counter => "Clock::system (counter)",
            Source::Os => "Clock::system (OS)",
            Source::Shifted(shifted) => return shifted.0.fmt(f),
            Source::Stored(_, Keeper::Ticker(_)) => "Clock::coarse",
            Source::Stored(_, Keeper::Hand(..)) => "ManualClock",
            #[cfg(feature = "tokio")]
            Source::Tokio(_) => "Clock::tokio",
        })
    }
}
