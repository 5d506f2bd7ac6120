//! A sliding window with leases.

use super::leases::{Leases, leased_verbs};
use crate::clock::Clock;
use crate::denied::Denied;
use crate::policy::{Policy, PolicyError, Rate, or_panic};

/// A sliding window for millions of calls a second on many cores. Clones share the state.
///
/// It never grants more than `n` in any period, and at least 31/32 of `n` is within reach. Its threads
/// take [leases](crate#words) as those of a [`ShardedBucket`](crate::ShardedBucket) do, so most calls read no clock.
/// Below an `n` of 1,024 it is an exact sliding window, at that speed.
///
/// ```
/// use ratesluice::{Rate, ShardedWindow};
///
/// let orders = ShardedWindow::new(Rate::per_minute(6_400));
/// let granted = (0..10_000).filter(|_| orders.try_acquire(1).is_ok()).count();
/// assert!((6_200..=6_400).contains(&granted));
/// ```
#[derive(Clone, Debug)]
pub struct ShardedWindow(Leases);

impl ShardedWindow {
    /// A window on the system clock.
    ///
    /// # Panics
    /// If no sliding window can have this rate. [`ShardedWindowBuilder::build`] returns the error instead.
    #[track_caller]
    pub fn new(rate: Rate) -> ShardedWindow {
        or_panic(ShardedWindow::builder(rate).build())
    }

    /// Starts a window with another clock, or with a rate that may be invalid.
    pub fn builder(rate: Rate) -> ShardedWindowBuilder {
        ShardedWindowBuilder { rate, clock: None }
    }

    leased_verbs!();

    /// Changes `n` while it runs. The period must stay. What has been used stays used, and the leases
    /// that are out can still be spent.
    ///
    /// ```
    /// use ratesluice::{Rate, ShardedWindow};
    ///
    /// let orders = ShardedWindow::new(Rate::per_minute(900));
    /// orders.try_acquire(400)?;
    /// orders.set_rate(Rate::per_minute(500))?;
    /// assert_eq!(orders.available(), 100);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_rate(&self, rate: Rate) -> Result<(), PolicyError> {
        self.0.set_policy(Policy::sliding_window(rate))
    }
}

/// Builds a [`ShardedWindow`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ShardedWindowBuilder {
    rate: Rate,
    clock: Option<Clock>,
}

impl ShardedWindowBuilder {
    /// Sets the clock. The default is [`Clock::system`].
    pub fn clock(self, clock: impl Into<Clock>) -> ShardedWindowBuilder {
        ShardedWindowBuilder { clock: Some(clock.into()), ..self }
    }

    /// The window, or what is wrong with its rate.
    pub fn build(self) -> Result<ShardedWindow, PolicyError> {
        Leases::new(Policy::sliding_window(self.rate), self.clock).map(ShardedWindow)
    }
}
