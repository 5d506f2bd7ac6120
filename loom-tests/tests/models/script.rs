//! The calls that a [`Race`](crate::race::Race) is written in. Times are in milliseconds.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use loom_sync::thread::set_clock_lag;
use ratesluice_loom::{Denied, Keyed, Limiter, ManualClock, OwnedGrant, OwnedReservation};

#[derive(Clone, Copy)]
pub enum Call {
    Take(u64),
    /// As much as fits, from nothing to this.
    TakeUpTo(u64),
    Peek(u64),
    Reserve(u64),
    /// With the longest wait.
    ReserveWithin(u64, u64),
    /// Takes, and keeps the grant for `Settle`.
    Keep(u64),
    Settle(u64),
    /// Reserves, and keeps the reservation for `Cancel`.
    Book(u64),
    Cancel,
    Pause(u64),
    Reset,
    SetPolicy(&'static str),
    SetOwnPolicy(&'static str),
    Advance(u64),
    /// This thread's later calls read the clock so far behind.
    Lag(u64),
    /// This thread's later calls go to this key, and not to key 0.
    Key(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    Granted { cost: u64, delay: Duration },
    WouldPass,
    Refused { reason: String, wait: Option<Duration> },
    Left { remaining: u64, reset_after: Duration },
    OtherKey(Box<Answer>),
}

impl Answer {
    /// What it adds to the total of the limiter, or of key 0.
    pub fn amount(&self) -> u64 {
        match *self {
            Answer::Granted { cost: amount, .. } | Answer::Left { remaining: amount, .. } => amount,
            Answer::WouldPass | Answer::Refused { .. } | Answer::OtherKey(_) => 0,
        }
    }

    pub fn forget_wait(&mut self) {
        match self {
            Answer::Refused { wait, .. } => *wait = None,
            Answer::OtherKey(answer) => answer.forget_wait(),
            _ => {}
        }
    }

    fn of(result: Result<Answer, Denied>) -> Answer {
        result.unwrap_or_else(|denied| Answer::Refused {
            reason: format!("{:?}", denied.reason()),
            wait: denied.retry_after(),
        })
    }

    fn at_once(cost: u64) -> Answer {
        Answer::Granted { cost, delay: Duration::ZERO }
    }
}

#[derive(Clone)]
enum Store {
    Single(Limiter),
    Keyed(Keyed<u64>),
}

/// `Limiter` and `Key` have the same verbs, but no trait in common.
macro_rules! on_cell {
    ($stage:expr, $key:expr, |$cell:ident| $body:expr) => {
        match &$stage.store {
            Store::Single($cell) => $body,
            Store::Keyed(keyed) => {
                let $cell = keyed.key(&$key);
                $body
            }
        }
    };
}

/// What the threads of one run share.
#[derive(Clone)]
pub struct Stage {
    clock: ManualClock,
    store: Store,
    /// std's locks, which order nothing as far as loom can see.
    grant: Arc<Mutex<Option<OwnedGrant>>>,
    reservation: Arc<Mutex<Option<OwnedReservation>>>,
}

impl Stage {
    pub fn new(policy: &str, max_keys: Option<usize>) -> Stage {
        let clock = ManualClock::new();
        let store = match max_keys {
            None => Store::Single(limiter(policy, &clock)),
            Some(max_keys) => Store::Keyed(keyed(policy, max_keys, &clock)),
        };
        Stage { clock, store, grant: Arc::default(), reservation: Arc::default() }
    }

    /// What is left now, and what a greedy caller gets over the next few slots.
    pub fn aftermath(&self) -> Vec<Answer> {
        set_clock_lag(Duration::ZERO);
        let status = on_cell!(self, 0, |cell| cell.status());
        let left =
            Answer::Left { remaining: status.remaining(), reset_after: status.reset_after() };
        let later = [1, 1000, 1000].map(|step| {
            self.clock.advance(ms(step));
            let taken = on_cell!(self, 0, |cell| cell.try_acquire_some(1..=u64::MAX));
            Answer::of(taken.map(|grant| Answer::at_once(grant.cost())))
        });
        [left].into_iter().chain(later).collect()
    }
}

/// One thread's place in its script.
#[derive(Default)]
pub struct Caller {
    key: u64,
    lag: u64,
}

impl Caller {
    pub fn play(&mut self, stage: &Stage, script: &[Call]) -> Vec<Answer> {
        let mut answer = |&call| {
            set_clock_lag(ms(self.lag));
            let answer = Answer::of(self.call(stage, call)?);
            Some(if self.key == 0 { answer } else { Answer::OtherKey(answer.into()) })
        };
        script.iter().filter_map(&mut answer).collect()
    }

    fn call(&mut self, stage: &Stage, call: Call) -> Option<Result<Answer, Denied>> {
        let key = self.key;
        let take = |cost| on_cell!(stage, key, |cell| cell.try_acquire(cost));
        let reserve = |cost, max_wait| on_cell!(stage, key, |cell| cell.reserve(cost, max_wait));
        let reserved = |cost, max_wait| {
            reserve(cost, max_wait).map(|turn| Answer::Granted { cost, delay: turn.delay() })
        };
        match call {
            Call::Take(cost) => return Some(take(cost).map(|_| Answer::at_once(cost))),
            Call::TakeUpTo(most) => {
                let taken = on_cell!(stage, key, |cell| cell.try_acquire_some(0..=most));
                return Some(taken.map(|grant| Answer::at_once(grant.cost())));
            }
            Call::Peek(cost) => {
                return Some(
                    on_cell!(stage, key, |cell| cell.peek(cost)).map(|()| Answer::WouldPass),
                );
            }
            Call::Reserve(cost) => return Some(reserved(cost, Duration::MAX)),
            Call::ReserveWithin(cost, max_wait) => return Some(reserved(cost, ms(max_wait))),
            Call::Keep(cost) => put(&stage.grant, take(cost).unwrap().into_owned()),
            Call::Settle(actual) => kept(&stage.grant).settle(actual),
            Call::Book(cost) => {
                put(&stage.reservation, reserve(cost, Duration::MAX).unwrap().into_owned());
            }
            Call::Cancel => kept(&stage.reservation).cancel(),
            Call::Pause(time) => on_cell!(stage, key, |cell| cell.pause(ms(time))),
            Call::Reset => on_cell!(stage, key, |cell| cell.reset()),
            Call::SetPolicy(policy) => match &stage.store {
                Store::Single(limiter) => limiter.set_policy(policy.parse().unwrap()).unwrap(),
                Store::Keyed(keyed) => keyed.set_policy(policy.parse().unwrap()).unwrap(),
            },
            Call::SetOwnPolicy(policy) => {
                on_cell!(stage, key, |cell| cell.set_policy(policy.parse().unwrap())).unwrap();
            }
            Call::Advance(time) => stage.clock.advance(ms(time)),
            Call::Lag(lag) => self.lag = lag,
            Call::Key(key) => self.key = key,
        }
        None
    }
}

fn put<T>(place: &Mutex<Option<T>>, value: T) {
    *place.lock().unwrap() = Some(value);
}

fn kept<T>(place: &Mutex<Option<T>>) -> T {
    place.lock().unwrap().take().expect("the script has kept one")
}

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn limiter(policy: &str, clock: &ManualClock) -> Limiter {
    Limiter::builder(policy.parse().unwrap()).clock(clock).build().unwrap()
}

pub fn keyed(policy: &str, max_keys: usize, clock: &ManualClock) -> Keyed<u64> {
    Keyed::builder(policy.parse().unwrap()).clock(clock).max_keys(max_keys).build().unwrap()
}
