//! A timer's lateness is made up to waiting calls, and to no one else.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fastrand::Rng;
use ratesluice::{Algorithm, Clock, ManualClock, Rate};
use tokio::time::Instant;

use crate::bound::{self, Turn};
use crate::gate::{Gate, on, on_both_stores};
use crate::random::assemble;
use crate::support::{cases, ms, ns, policy, secs};
use crate::tasks::Tasks;

/// Counts the grants of `callers` tasks that each call `acquire(1)` in a loop, while the clock
/// makes these jumps.
fn paced(gate: &Gate, clock: &ManualClock, callers: usize, jumps: &[Duration]) -> u64 {
    let (granted, mut tasks) = (AtomicU64::new(0), Tasks::new(clock));
    for _ in 0..callers {
        tasks.spawn::<()>(async {
            loop {
                gate.acquire(1).await?;
                granted.fetch_add(1, Ordering::SeqCst);
            }
        });
    }
    jumps.iter().for_each(|jump| tasks.jump(*jump));
    granted.load(Ordering::SeqCst)
}

#[test]
fn a_timer_that_ticks_each_millisecond_paces_a_hundred_thousand_a_second() {
    for policy in ["token-bucket 100k/s burst 1", "leaky-bucket 100k/s capacity 100"] {
        for callers in [1, 50] {
            on(policy, |gate, clock| assert_eq!(paced(gate, clock, callers, &[ms(1); 50]), 5_001));
        }
    }
}

#[test]
fn a_stall_is_made_up_by_two_milliseconds_at_most() {
    on("token-bucket 100k/s burst 1", |gate, clock| {
        let granted = paced(gate, clock, 1, &[secs(1)]);
        assert!((2..=202).contains(&granted), "{granted}");
    });
}

#[test]
fn lateness_is_made_up_only_to_waiting_calls_and_only_after_a_wait() {
    on("token-bucket 100k/s burst 1", |gate, clock| {
        clock.advance(secs(1));
        assert_eq!(paced(gate, clock, 1, &[]), 1);

        let mut tasks = Tasks::new(clock);
        tasks.spawn(gate.acquire(1));
        tasks.jump(ms(1));
        assert!(gate.passes(100) <= 1);

        tasks.spawn(gate.acquire(1));
        tasks.jump(ms(1));
        tasks.jump(secs(1));
        assert_eq!(paced(gate, clock, 1, &[]), 1, "a second after the late wake-up");
    });
}

#[test]
fn making_up_lateness_does_not_reach_back_into_a_pause() {
    on("token-bucket 100k/s burst 1", |gate, clock| {
        gate.pause(ms(10));
        assert_eq!(paced(gate, clock, 1, &[ms(10) + ns(50_000)]), 6);
    });
}

#[tokio::test(start_paused = true)]
async fn tokios_timer_paces_above_a_thousand_a_second() {
    let (gate, start) =
        (Gate::plain(policy("token-bucket 100k/s burst 1"), Clock::tokio()), Instant::now());
    for _ in 0..=20_000 {
        gate.acquire(1).await.unwrap();
    }
    assert_eq!(start.elapsed(), ms(200));
}

#[test]
fn making_up_lateness_does_not_undo_a_reset_or_a_slower_policy() {
    for change in ["reset", "policy"] {
        on("token-bucket 100k/s burst 1", |gate, clock| {
            gate.try_acquire(1).unwrap();
            let mut tasks = Tasks::new(clock);
            tasks.spawn(gate.acquire(1));
            tasks.jump(ms(1));
            match change {
                "reset" => gate.reset(),
                _ => gate.set_policy(policy("token-bucket 10k/s burst 1")).unwrap(),
            }
            assert!(paced(gate, clock, 1, &[]) <= 1, "{change}");
        });
    }
}

#[test]
fn making_up_lateness_keeps_each_policys_bound() {
    for (seed, algorithm) in
        (0..cases(10)).flat_map(|seed| Algorithm::ALL.map(|algorithm| (seed, algorithm)))
    {
        on_both_stores(assemble(algorithm, Rate::new(6, ms(1)), 6, 4), |gate, clock| {
            let (mut rng, turns) = (Rng::with_seed(seed), Mutex::new(Vec::new()));
            let record = |made_up, cost| {
                let now = clock.now();
                turns.lock().unwrap().push(Turn {
                    earliest: now.saturating_sub(made_up),
                    latest: now,
                    cost,
                });
            };
            let (record, mut tasks) = (&record, Tasks::new(clock));
            for _ in 0..100 {
                let (cost, calls) = (rng.u64(1..=3), rng.u8(..6));
                tasks.spawn(async move {
                    for _ in 0..calls {
                        gate.acquire(cost).await?;
                        record(ms(2), cost);
                    }
                    Ok(())
                });
                tasks.jump(ns(rng.u64(..3_000_000)));
                if let Ok(grant) = gate.try_acquire_some(1..=6) {
                    record(Duration::ZERO, grant.cost());
                }
            }
            bound::check(gate.policy(), &turns.lock().unwrap(), &[]).unwrap();
        });
    }
}
