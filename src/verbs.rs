//! The verbs that `Limiter`, `Key` and `OwnedKey` share. Each is one call on the type's handle.

/// Defines the verbs in an `impl` that has a `handle` method. It takes their receiver, and the
/// lifetime of what they return.
macro_rules! verbs {
    (&$this:ident, $life:lifetime) => { verbs!(@ [&] $this, $life); };
    ($this:ident, $life:lifetime) => { verbs!(@ [] $this, $life); };
    (@ [$($by:tt)?] $this:ident, $life:lifetime) => {
        /// Charges `cost` if its [turn](crate#words) is now.
        ///
        /// A leaky bucket has a turn now only when it is empty; to queue, use [`reserve`](Self::reserve)
        /// or a waiting call.
        #[inline]
        pub fn try_acquire($($by)? $this, cost: u64) -> Result<Grant<$life>, Denied> {
            Grant::try_acquire($this.handle(), cost)
        }

        /// Takes as much of the range as fits now, if that is at least `cost.start()`. A refusal gives
        /// the wait for that much; an empty range is [`TooCostly`](crate::Reason::TooCostly).
        ///
        /// ```
        /// let limiter = ratesluice::Limiter::new("100/min".parse()?);
        /// assert_eq!(limiter.try_acquire_some(10..=70)?.cost(), 70);
        /// assert_eq!(limiter.try_acquire_some(10..=70)?.cost(), 30);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        #[inline]
        pub fn try_acquire_some($($by)? $this, cost: RangeInclusive<u64>) -> Result<Grant<$life>, Denied> {
            Grant::try_acquire_some($this.handle(), cost)
        }

        /// Books the earliest [turn](crate#words) that is not before an earlier booking, if it is at most `max_wait`
        /// away. The caller does the waiting.
        #[inline]
        pub fn reserve($($by)? $this, cost: u64, max_wait: Duration) -> Result<Reservation<$life>, Denied> {
            Reservation::reserve($this.handle(), cost, max_wait.into())
        }

        /// What [`try_acquire`](Self::try_acquire) would answer, with no charge.
        #[inline]
        pub fn peek($($by)? $this, cost: u64) -> Result<(), Denied> {
            $this.handle().peek(cost)
        }

        /// The largest cost that [`try_acquire`](Self::try_acquire) would grant.
        #[inline]
        pub fn available($($by)? $this) -> u64 {
            $this.handle().available()
        }

        /// The limit, what remains of it, and when all of it will be back.
        #[inline]
        pub fn status($($by)? $this) -> Status {
            $this.handle().status()
        }

        /// Lets no new turn fall within `duration`, as when an upstream says `Retry-After`. Refill goes
        /// on meanwhile. Nothing but [`reset`](Self::reset) shortens a pause.
        ///
        /// ```
        /// use ratesluice::{Limiter, Reason};
        ///
        /// let limiter = Limiter::new("30/min".parse()?);
        /// limiter.pause(std::time::Duration::from_secs(120));
        /// assert_eq!(limiter.try_acquire(1).unwrap_err().reason(), Reason::Paused);
        /// # Ok::<(), ratesluice::PolicyError>(())
        /// ```
        pub fn pause($($by)? $this, duration: Duration) {
            $this.handle().pause(duration.into());
        }

        /// Charges what it takes to leave at most `remaining` of the limit unused, as when an upstream
        /// says how much is left. That is `limit - used - remaining` of the [`Status`], in one step,
        /// whether or not it is paused or has waiters. It never gives anything back.
        ///
        /// ```
        /// let tokens = ratesluice::Limiter::new("10k/min".parse()?);
        /// tokens.try_acquire(1_000)?;
        /// tokens.cap_remaining(6_500);
        /// assert_eq!(tokens.status().used(), 3_500);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        pub fn cap_remaining($($by)? $this, remaining: u64) {
            $this.handle().cap_remaining(remaining);
        }

        /// Makes it as new: nothing used, and no pause. Those who wait keep their places. A bucket still
        /// takes a credit for a grant from before; a window does not.
        pub fn reset($($by)? $this) {
            $this.handle().reset();
        }

        /// `cost` on this limiter, as one part of a stack. See [`try_acquire_all`](crate::try_acquire_all).
        #[inline]
        pub fn claim($($by)? $this, cost: u64) -> Claim<$life> {
            Claim { handle: $this.handle(), cost }
        }

        /// Blocks the thread until `cost` passes, for at most `max_wait`. It needs no runtime.
        ///
        /// Threads and tasks share one [queue](crate#words), and have their turns in the order they came. A later call
        /// passes only if there is enough for the waiters and for it. A call fails at once if its cost
        /// can never pass, if the leaky bucket is full (waiters count), or if its turn behind the
        /// waiters is more than `max_wait` away; and otherwise by the deadline.
        ///
        /// Timers fire late, so after one has, the waiting calls that follow may take turns up to 2 ms
        /// in the past. Calls then return in clumps of one timer tick, within
        /// `burst + rate × (T + 2 ms)` in any time `T`. A longer stall is not made up.
        ///
        /// ```
        /// let pace = ratesluice::Limiter::new("token-bucket 200/s burst 1".parse()?);
        /// for _ in 0..3 {
        ///     pace.acquire_blocking(1, std::time::Duration::MAX)?;
        /// }
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        #[inline]
        pub fn acquire_blocking($($by)? $this, cost: u64, max_wait: Duration) -> Result<Grant<$life>, Denied> {
            wait::block([$this.claim(cost)], Terms::within(max_wait)).map(|[grant]| grant)
        }

        /// Blocks until at least `cost.start()` is available, then takes as much of the range as fits.
        #[inline]
        pub fn acquire_some_blocking(
            $($by)? $this,
            cost: RangeInclusive<u64>,
            max_wait: Duration,
        ) -> Result<Grant<$life>, Denied> {
            wait::block_for_some($this.handle(), cost, Terms::within(max_wait))
        }

        /// Waits until `cost` passes, in the same queue and by the same rules as
        /// [`acquire_blocking`](Self::acquire_blocking).
        ///
        /// # Cancelling
        /// Dropping the future leaves the queue. It has cost nothing, and delays no one. A future that is
        /// kept but not polled holds others back for 10 ms after it was due. It keeps its seniority,
        /// and tries again when it is next polled.
        ///
        /// # Panics
        /// If it has to sleep outside a tokio runtime with time enabled.
        ///
        /// ```
        /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
        /// let pace = ratesluice::Limiter::new("token-bucket 200/s burst 1".parse()?);
        /// for _ in 0..3 {
        ///     pace.acquire(1).await?;
        /// }
        /// # Ok(()) }
        /// ```
        #[cfg(feature = "tokio")]
        #[inline]
        pub fn acquire($($by)? $this, cost: u64) -> impl Future<Output = Result<Grant<$life>, Denied>> {
            wait::sleep(move || ([$this.claim(cost)], Terms::within(Duration::MAX)), |[grant]| grant)
        }

        /// [`acquire`](Self::acquire) with a deadline. It fails at once if its turn behind the waiters
        /// is more than `max_wait` away, and otherwise by the deadline.
        ///
        /// # Cancelling
        /// Dropping the future leaves the queue, at no cost.
        #[cfg(feature = "tokio")]
        #[inline]
        pub fn acquire_within(
            $($by)? $this,
            cost: u64,
            max_wait: Duration,
        ) -> impl Future<Output = Result<Grant<$life>, Denied>> {
            wait::sleep(move || ([$this.claim(cost)], Terms::within(max_wait)), |[grant]| grant)
        }

        /// Waits until at least `cost.start()` is available, then takes as much of the range as fits.
        ///
        /// # Cancelling
        /// Dropping the future leaves the queue, at no cost.
        #[cfg(feature = "tokio")]
        pub async fn acquire_some($($by)? $this, cost: RangeInclusive<u64>) -> Result<Grant<$life>, Denied> {
            wait::sleep_for_some($this.handle(), cost, Terms::within(Duration::MAX)).await
        }
    };
}
pub(crate) use verbs;
