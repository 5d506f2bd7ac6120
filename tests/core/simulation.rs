//! Waits, drops, parked futures, stacks and pauses at random: the queues always drain.

use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use ratesluice::{Algorithm, Denied, Grant, ManualClock, Rate, acquire_all_within};

use crate::bound::{self, Turn};
use crate::gate::Gate;
use crate::random::assemble;
use crate::support::{cases, ms, secs};
use crate::tasks::Tasks;

const LIMIT: u64 = 20;

/// Some limits of about 200 a second, and what each has granted.
struct World {
    clock: ManualClock,
    limits: Vec<(Gate, Mutex<Vec<Turn>>)>,
}

impl World {
    fn new(rng: &mut Rng) -> World {
        let clock = ManualClock::new();
        let limit = |_| {
            let policy =
                assemble(rng.choice(Algorithm::ALL).unwrap(), Rate::new(LIMIT, ms(100)), LIMIT, 5);
            let build = if rng.bool() { Gate::plain } else { Gate::keyed };
            (build(policy, &clock), Mutex::default())
        };
        World { limits: (0..3).map(limit).collect(), clock }
    }

    fn record(&self, limit: usize, grant: &Grant<'_>, lateness: Duration) {
        let now = self.clock.now();
        let turn = Turn { earliest: now.saturating_sub(lateness), latest: now, cost: grant.cost() };
        self.limits[limit].1.lock().unwrap().push(turn);
    }

    async fn wait(&self, claims: Vec<(usize, u64)>, max_wait: Duration) -> Result<(), Denied> {
        let stack =
            Vec::from_iter(claims.iter().map(|&(limit, cost)| self.limits[limit].0.claim(cost)));
        let grants = acquire_all_within(stack, max_wait).await?;
        claims
            .iter()
            .zip(&grants)
            .for_each(|(&(limit, _), grant)| self.record(limit, grant, ms(2)));
        Ok(())
    }

    fn try_some(&self, limit: usize, most: u64) -> bool {
        let grant = self.limits[limit].0.try_acquire_some(1..=most);
        grant.map(|grant| self.record(limit, &grant, Duration::ZERO)).is_ok()
    }
}

fn random_claims(rng: &mut Rng) -> Vec<(usize, u64)> {
    let first = rng.usize(..3);
    (first..first + rng.usize(1..=3)).map(|limit| (limit % 3, rng.u64(1..=LIMIT / 2))).collect()
}

#[test]
fn the_queues_drain_once_demand_is_below_the_limit() {
    for seed in 0..cases(60) {
        let mut rng = Rng::with_seed(seed);
        let world = World::new(&mut rng);
        let (mut tasks, mut live, mut parked) = (Tasks::new(&world.clock), Vec::new(), Vec::new());
        for _ in 0..200 {
            let (limit, some_task) = (rng.usize(..3), rng.usize(..live.len().max(1)));
            match rng.u8(..12) {
                0..=4 => {
                    let max_wait = if rng.bool() { Duration::MAX } else { ms(rng.u64(..500)) };
                    live.push(tasks.spawn(world.wait(random_claims(&mut rng), max_wait)));
                }
                5 if !live.is_empty() => tasks.abort(live.swap_remove(some_task)),
                6 | 7 if !live.is_empty() => {
                    tasks.park(live[some_task]);
                    parked.push(live.swap_remove(some_task));
                }
                8 => live.extend(parked.pop().inspect(|&task| tasks.resume(task))),
                9 => world.limits[limit].0.pause(ms(rng.u64(..300))),
                _ => _ = world.try_some(limit, LIMIT),
            }
            tasks.run_until(world.clock.now() + ms(rng.u64(..8)));
        }

        // A quarter of the rate goes on coming, and the parked futures stay parked.
        let give_up_at = world.clock.now() + secs(20);
        while live.iter().any(|&task| tasks.is_waiting(task)) {
            assert!(world.clock.now() < give_up_at, "seed {seed}: a waiter is stuck");
            (0..3).for_each(|limit| _ = world.try_some(limit, 1));
            tasks.run_until(world.clock.now() + ms(20));
        }
        tasks.run_until(world.clock.now() + secs(20));
        for (gate, turns) in &world.limits {
            assert_eq!(gate.available(), LIMIT, "seed {seed}: {} is held back", gate.policy());
            bound::check(gate.policy(), &turns.lock().unwrap(), &[]).unwrap();
        }
    }
}

#[test]
fn no_later_call_puts_off_the_oldest_waiter() {
    for seed in 0..cases(300) {
        let granted_at = [false, true].map(|with_later_calls| {
            let mut rng = Rng::with_seed(seed);
            let world = World::new(&mut rng);
            for limit in 0..3 {
                world.try_some(limit, rng.u64(1..=LIMIT));
                world.limits[limit].0.pause(ms(rng.u64(..3) * rng.u64(..200)));
                world.clock.advance(ms(rng.u64(..30)));
            }
            let mut tasks = Tasks::new(&world.clock);
            let oldest = tasks.spawn(world.wait(random_claims(&mut rng), Duration::MAX));
            while tasks.is_waiting(oldest) {
                if with_later_calls && rng.u8(..8) == 0 {
                    tasks.spawn(world.wait(random_claims(&mut rng), Duration::MAX));
                } else if with_later_calls {
                    world.try_some(rng.usize(..3), rng.u64(1..=LIMIT));
                }
                tasks.jump(ms(1));
            }
            tasks.granted_at(oldest)
        });
        assert_eq!(granted_at[0], granted_at[1], "seed {seed}");
    }
}
