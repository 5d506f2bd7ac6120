//! Futures that are kept, but not polled.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use ratesluice::Clock;
use tokio::time::{Instant, timeout};

use crate::gate::{Gate, on, on_every_policy};
use crate::support::{DAY, ms, ns, policy, secs};
use crate::tasks::Tasks;

#[tokio::test(start_paused = true)]
async fn a_buffered_stream_whose_body_also_acquires_finishes_at_the_rate() {
    for build in [Gate::plain, Gate::keyed] {
        let (gate, start) =
            (build(policy("token-bucket 10/s burst 1"), Clock::tokio()), Instant::now());
        gate.try_acquire(1).unwrap();
        let mut grants = stream::iter(0..20).map(|_| gate.acquire(1)).buffered(3);
        let all = async {
            while let Some(grant) = grants.next().await {
                grant.unwrap();
                gate.acquire(1).await.unwrap();
            }
        };
        timeout(secs(60), all).await.expect("no deadlock");
        // Forty turns, and a grace now and then.
        assert!((secs(4)..ms(4_700)).contains(&start.elapsed()), "{:?}", start.elapsed());
    }
}

#[test]
fn a_future_that_is_polled_once_and_kept_shuts_nothing() {
    on_every_policy(|gate, clock| {
        gate.pause(ms(100));
        let mut kept = Box::pin(gate.acquire_within(10, ms(200)));
        assert!(kept.as_mut().now_or_never().is_none());
        clock.advance(DAY);
        assert_eq!(gate.try_acquire(10).map(|grant| grant.cost()), Ok(10));
        assert!(
            kept.now_or_never().unwrap().is_err(),
            "it must not return the turn that it missed"
        );
    });
}

#[test]
fn a_place_lapses_after_a_grace_that_doubles_up_to_a_second() {
    on("token-bucket 1/10s burst 1", |gate, clock| {
        gate.try_acquire(1).unwrap();
        let mut tasks = Tasks::new(clock);
        let slow = tasks.spawn(gate.acquire(1));
        for grace in [10, 20, 40, 80, 160, 320, 640, 1_000, 1_000].map(ms) {
            tasks.park(slow);
            tasks.jump(secs(10) + grace - ns(1));
            assert_eq!(gate.available(), 0, "{grace:?}");
            tasks.jump(ns(1));
            gate.try_acquire(1).unwrap();
            tasks.resume(slow);
        }
        tasks.jump(secs(10));
        assert!(tasks.granted_at(slow).is_some());
    });
}

#[test]
fn a_waiter_that_lapsed_keeps_its_seniority() {
    on("token-bucket 1/s burst 1", |gate, clock| {
        gate.try_acquire(1).unwrap();
        let mut tasks = Tasks::new(clock);
        let waiters = [(); 3].map(|()| tasks.spawn(gate.acquire(1)));
        tasks.park(waiters[0]);
        tasks.run_until(ms(1_500));
        tasks.resume(waiters[0]);
        tasks.run_until(secs(4));
        assert_eq!(
            waiters.map(|task| tasks.granted_at(task)),
            [2_010, 1_010, 3_010].map(|at| Some(ms(at)))
        );
    });
}

#[test]
fn a_waiter_behind_parked_ones_does_not_sleep_through_their_lapses() {
    for relief in [false, true] {
        on("1/day", |gate, clock| {
            gate.try_acquire(1).unwrap();
            let mut tasks = Tasks::new(clock);
            for _ in 0..5 {
                let parked = tasks.spawn(gate.acquire(1));
                tasks.park(parked);
            }
            let live = tasks.spawn(gate.acquire(1));
            let free_at = if relief { Duration::ZERO } else { DAY };
            if relief {
                gate.reset()
            } else {
                tasks.jump(DAY)
            }
            tasks.run_until(free_at + ms(60));
            assert!((ms(10)..=ms(50)).contains(&(tasks.granted_at(live).unwrap() - free_at)));
        });
    }
}

#[tokio::test(start_paused = true)]
async fn nor_does_it_on_tokios_timer() {
    let (gate, start) = (Gate::plain(policy("1/day"), Clock::tokio()), Instant::now());
    gate.try_acquire(1).unwrap();
    let mut parked = [(); 5].map(|()| Box::pin(gate.acquire(1)));
    assert!(parked.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
    gate.acquire(1).await.unwrap();
    assert!((ms(10)..=ms(50)).contains(&(start.elapsed() - DAY)));
    tokio::task::yield_now().await;
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[test]
fn a_slow_executor_is_not_starved_by_a_flood() {
    on("token-bucket 10/s burst 1", |gate, clock| {
        gate.try_acquire(1).unwrap();
        let mut tasks = Tasks::new(clock);
        let slow = tasks.spawn(gate.acquire(1));
        while tasks.is_waiting(slow) {
            assert!(clock.now() < secs(5), "it is starved");
            tasks.park(slow);
            for _ in 0..450 {
                tasks.jump(ms(1));
                gate.passes(1);
            }
            tasks.resume(slow);
        }
    });
}
