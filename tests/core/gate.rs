//! One face for both stores, so that a test is written once and runs on each.

use std::ops::RangeInclusive;
use std::time::Duration;

use ratesluice::{
    Algorithm, Claim, Clock, Denied, Grant, Keyed, Limiter, ManualClock, Policy, PolicyError, Rate,
    Reason, Reservation, Status,
};

use crate::random::assemble;
use crate::support::policy;

#[derive(Clone, Debug)]
pub enum Gate {
    Plain(Limiter),
    Key(Keyed<str>, &'static str),
}

macro_rules! verbs {
    ($(fn $verb:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        pub fn $verb(&self, $($argument: $type),*) -> $output {
            match self {
                Gate::Plain(limiter) => limiter.$verb($($argument),*),
                Gate::Key(keyed, name) => keyed.key(*name).$verb($($argument),*),
            }
        }
    )*};
}

macro_rules! async_verbs {
    ($(fn $verb:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[cfg(feature = "tokio")]
        pub async fn $verb(&self, $($argument: $type),*) -> Result<Grant<'_>, Denied> {
            match self {
                Gate::Plain(limiter) => limiter.$verb($($argument),*).await,
                Gate::Key(keyed, name) => keyed.key(*name).$verb($($argument),*).await,
            }
        }
    )*};
}

impl Gate {
    pub fn plain(policy: Policy, clock: impl Into<Clock>) -> Gate {
        Gate::Plain(Limiter::builder(policy).clock(clock).build().unwrap())
    }

    pub fn keyed(policy: Policy, clock: impl Into<Clock>) -> Gate {
        Gate::Key(Keyed::builder(policy).clock(clock).build().unwrap(), "alice")
    }

    verbs! {
        fn try_acquire(cost: u64) -> Result<Grant<'_>, Denied>;
        fn try_acquire_some(cost: RangeInclusive<u64>) -> Result<Grant<'_>, Denied>;
        fn reserve(cost: u64, max_wait: Duration) -> Result<Reservation<'_>, Denied>;
        fn peek(cost: u64) -> Result<(), Denied>;
        fn available() -> u64;
        fn status() -> Status;
        fn pause(duration: Duration) -> ();
        fn reset() -> ();
        fn cap_remaining(remaining: u64) -> ();
        fn claim(cost: u64) -> Claim<'_>;
        fn acquire_blocking(cost: u64, max_wait: Duration) -> Result<Grant<'_>, Denied>;
        fn acquire_some_blocking(cost: RangeInclusive<u64>, max_wait: Duration) -> Result<Grant<'_>, Denied>;
    }

    async_verbs! {
        fn acquire(cost: u64);
        fn acquire_within(cost: u64, max_wait: Duration);
        fn acquire_some(cost: RangeInclusive<u64>);
    }

    pub fn policy(&self) -> Policy {
        match self {
            Gate::Plain(limiter) => limiter.policy(),
            Gate::Key(keyed, _) => keyed.policy(),
        }
    }

    /// Changes the whole store's policy.
    pub fn set_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        match self {
            Gate::Plain(limiter) => limiter.set_policy(policy),
            Gate::Key(keyed, _) => keyed.set_policy(policy),
        }
    }

    pub fn check_policy(&self, policy: Policy) -> Result<(), PolicyError> {
        match self {
            Gate::Plain(limiter) => limiter.check_policy(policy),
            Gate::Key(keyed, _) => keyed.check_policy(policy),
        }
    }

    /// How many of `calls` calls of cost 1 pass.
    pub fn passes(&self, calls: usize) -> usize {
        (0..calls).filter(|_| self.try_acquire(1).is_ok()).count()
    }

    /// The wait that a refusal of `cost` advertises.
    #[track_caller]
    pub fn wait_for(&self, cost: u64) -> Duration {
        self.peek(cost).expect_err("a refusal").retry_after().expect("a wait")
    }
}

#[track_caller]
pub fn refusal<T: std::fmt::Debug>(result: Result<T, Denied>) -> (Reason, Option<Duration>) {
    let denied = result.expect_err("a refusal");
    (denied.reason(), denied.retry_after())
}

/// Runs `test` on a new `Limiter`, then on a key of a new `Keyed`.
pub fn on_both_stores(policy: Policy, mut test: impl FnMut(&Gate, &ManualClock)) {
    for (store, build) in
        [("Limiter", Gate::plain as fn(Policy, Clock) -> Gate), ("Keyed", Gate::keyed)]
    {
        // The harness shows this only when the test fails.
        println!("{policy} in a {store}");
        let clock = ManualClock::new();
        test(&build(policy, Clock::from(&clock)), &clock);
    }
}

pub fn on(text: &str, test: impl FnMut(&Gate, &ManualClock)) {
    on_both_stores(policy(text), test);
}

/// `n` a second, all of which may pass at once.
pub fn per_second(algorithm: Algorithm, n: u64) -> Policy {
    assemble(algorithm, Rate::per_second(n), n, 10)
}

/// Runs `test` on every algorithm at ten a second, in both stores.
pub fn on_every_policy(mut test: impl FnMut(&Gate, &ManualClock)) {
    for algorithm in Algorithm::ALL {
        on_both_stores(per_second(algorithm, 10), &mut test);
    }
}

/// As [`on_every_policy`], but for the leaky bucket, which passes one call at a time and refuses
/// waiters when full.
pub fn on_every_policy_but_leaky(mut test: impl FnMut(&Gate, &ManualClock)) {
    for algorithm in
        Algorithm::ALL.into_iter().filter(|algorithm| *algorithm != Algorithm::LeakyBucket)
    {
        on_both_stores(per_second(algorithm, 10), &mut test);
    }
}
