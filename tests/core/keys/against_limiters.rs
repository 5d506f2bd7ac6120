//! Each key answers as a `Limiter` of its own does, while it grows, shrinks, moves and is evicted.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use ratesluice::{Algorithm, Grant, Key, Keyed, Limiter, ManualClock, Policy, Rate, Reservation};

use crate::random;
use crate::support::{cases, ms, secs};

const KEYS: u64 = 6;

/// A key, its twin, and what both have been granted.
struct Twins<'a> {
    key: Key<'a>,
    limiter: &'a Limiter,
    has_own_policy: bool,
    grants: Vec<[Grant<'a>; 2]>,
    reservations: Vec<[Reservation<'a>; 2]>,
}

fn policy(rng: &mut Rng, algorithm: Algorithm, period: Duration, slots: u32) -> Policy {
    // The larger counts do not fit beside a packed window's time.
    let most = rng.choice([20, 20, 1_000, 1 << 23]).unwrap();
    let count = rng.u64(1..=most);
    random::assemble(
        algorithm,
        Rate::new(count, period),
        rng.u64(1..=most.min(count * 1_000)),
        slots,
    )
}

impl Twins<'_> {
    fn step(&mut self, rng: &mut Rng, new_policy: Policy, common: Policy) {
        let (key, limiter, period) = (self.key, self.limiter, common.rate().period());
        let cost = if rng.bool() { 1 } else { random::up_to(rng, limiter.policy().limit()) };
        match rng.u8(..40) {
            0 => (key.reset(), limiter.reset()).0,
            1 => (key.pause(period / 3), limiter.pause(period / 3)).0,
            2 | 3 => {
                self.has_own_policy = rng.bool();
                limiter.set_policy(if self.has_own_policy { new_policy } else { common }).unwrap();
                if self.has_own_policy {
                    key.set_policy(new_policy).unwrap()
                } else {
                    key.clear_policy()
                }
            }
            4..8 if !self.grants.is_empty() => {
                let grants = self.grants.swap_remove(rng.usize(..self.grants.len()));
                let actual = rng.u64(..=2 * grants[0].cost());
                grants.into_iter().for_each(|grant| grant.settle(actual));
            }
            8 | 9 => self.reservations.pop().into_iter().flatten().for_each(Reservation::cancel),
            10..13 => match (key.reserve(cost, period), limiter.reserve(cost, period)) {
                (Ok(ours), Ok(twin)) => {
                    assert_eq!(ours.delay(), twin.delay());
                    self.reservations.push([ours, twin]);
                }
                (ours, twin) => assert_eq!(ours.err(), twin.err()),
            },
            _ => match (key.try_acquire(cost), limiter.try_acquire(cost)) {
                (Ok(ours), Ok(twin)) => self.grants.push([ours, twin]),
                (ours, twin) => assert_eq!(ours.err(), twin.err()),
            },
        }
        assert_eq!((key.status(), key.peek(cost)), (limiter.status(), limiter.peek(cost)));
    }
}

#[test]
fn each_key_answers_as_its_own_limiter_does() {
    for algorithm in Algorithm::ALL {
        for seed in 0..cases(12) {
            let rng = &mut Rng::with_seed(seed);
            let period = rng.choice([ms(1), secs(1), secs(60), secs(86_400)]).unwrap();
            let slots = rng.choice([1, 7, 60, 3_600]).unwrap();
            let mut common = policy(rng, algorithm, period, slots);
            println!("seed {seed}: {common}");
            let clock = ManualClock::new();
            // In the later years, the shortest windows no longer pack.
            clock.advance(secs(rng.choice([0, 1_800_000_000]).unwrap()));
            let keyed: Keyed<u64> = Keyed::builder(common).clock(&clock).build().unwrap();
            let limiters = [(); KEYS as usize]
                .map(|()| Limiter::builder(common).clock(&clock).build().unwrap());
            let mut twins = Vec::from_iter((0..).zip(&limiters).map(|(key, limiter)| Twins {
                key: keyed.key(&key),
                limiter,
                has_own_policy: false,
                grants: Vec::new(),
                reservations: Vec::new(),
            }));
            // Once the root has split, bucket keys share the note of their reservations.
            let strangers = if random::is_bucket(algorithm) { 2 } else { 8 };
            for step in 0..1_000 {
                let new_policy = policy(rng, algorithm, period, slots);
                match rng.u8(..100) {
                    0 => clock.advance(period * 2),
                    1 => {
                        common = new_policy;
                        keyed.set_policy(common).unwrap();
                        let followers = twins.iter().filter(|twins| !twins.has_own_policy);
                        followers.for_each(|twins| twins.limiter.set_policy(common).unwrap());
                    }
                    2..30 => clock.advance(random::duration(rng, period / 8)),
                    _ => twins[rng.usize(..KEYS as usize)].step(rng, new_policy, common),
                }
                for stranger in 0..strangers {
                    keyed.key(&(KEYS + step * strangers + stranger)).try_acquire(1).unwrap();
                }
            }
        }
    }
}

/// Keys grow, are packed again and move between tables, all while they are called.
#[test]
fn racing_calls_are_each_counted_once() {
    const ROUNDS: u64 = 40;
    for text in
        ["1M/min", "sliding-log 1M/min", "weighted-window 1M/day", "token-bucket 0/s burst 1M"]
    {
        let clock = ManualClock::new();
        let policy = crate::support::policy(text);
        let keyed: Keyed<u64> = Keyed::builder(policy).clock(&clock).build().unwrap();
        let is_over = AtomicBool::new(false);
        let call_until_over = || {
            let rounds = (0..).take_while(|_| !is_over.load(Relaxed));
            let call = |key| keyed.key(&key).try_acquire(2).map(|grant| grant.settle(1)).is_ok();
            rounds.map(|round: u64| u64::from(call(round % KEYS))).sum::<u64>()
        };
        let granted = thread::scope(|scope| {
            let callers = [(); 3].map(|()| scope.spawn(call_until_over));
            for round in 0..ROUNDS {
                clock.advance(secs(1));
                (0..200).for_each(|key| _ = keyed.key(&(KEYS + round * 200 + key)).try_acquire(1));
                keyed.key(&(round % KEYS)).set_policy(policy).unwrap();
                keyed.key(&((round + 3) % KEYS)).clear_policy();
            }
            is_over.store(true, Relaxed);
            callers.map(|caller| caller.join().unwrap()).iter().sum::<u64>()
        });
        let used: u64 = (0..KEYS).map(|key| keyed.key(&key).status().used()).sum();
        assert_eq!(used, granted, "{text}");
    }
}
