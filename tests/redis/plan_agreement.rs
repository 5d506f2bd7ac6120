//! `RedisQuotas` and the in-process `Quotas` give the same answers to the same random calls, with
//! changes of plan.

use std::time::{Duration, SystemTime};

use fastrand::Rng;
use ratesluice::{Denied, ManualClock, Quotas};
use redis::Commands;

use crate::agreement::{MICROSECOND, expire, one_of_the_last, seeds};
use crate::quotas::plan;
use crate::rig::{Rig, ZERO, answer, ms};
use crate::server::connect;

/// Each change of a bucket's rate rounds its level up, to the nanosecond or to the microsecond.
fn is_same_wait(here: Duration, there: Duration) -> bool {
    here.abs_diff(there) <= 3 * MICROSECOND
}

fn is_same(here: Result<u64, Denied>, there: Result<u64, Denied>) -> bool {
    let (Err(here), Err(there)) = (here, there) else { return here == there };
    let wait = |denied: Denied| denied.retry_after().unwrap_or(Duration::MAX);
    (here.reason(), here.index()) == (there.reason(), there.index())
        && is_same_wait(wait(here), wait(there))
}

/// `span` is about the longest that one step of time takes.
async fn agree(plans: &[&str], span: Duration) {
    let (rig, plans) = (Rig::live(), Vec::from_iter(plans.iter().map(|text| plan(text))));
    let mut server = connect(rig.server.port).unwrap();
    for seed in 0..2 * seeds() {
        let (rng, clock) =
            (&mut Rng::with_seed(seed), ManualClock::at(SystemTime::UNIX_EPOCH + ZERO));
        let in_process = Quotas::builder().clock(&clock).build().unwrap();
        let in_redis = rig.store.quotas("api").build().unwrap();
        let (mut plan, mut grants, mut quoted) = (&plans[0], Vec::new(), Duration::ZERO);
        let mut story = format!("seed {seed}");
        rig.server.run("FLUSHALL");
        rig.at(Duration::ZERO);

        for _ in 0..300 {
            if rng.u8(..8) == 0 {
                plan = rng.choice(&plans).unwrap();
            }
            let (here, there) = (in_process.key("acme", plan), in_redis.key("acme", plan));
            let (verb, cost) = (rng.u8(..100), [1, rng.u64(..4), rng.u64(..14)][rng.usize(..3)]);
            let time = ms(span.mul_f64(rng.f64().powi(4)).as_millis() as u64);
            story += &format!("\nat {:?}, {plan}: verb {verb}, cost {cost}, {time:?}", clock.now());
            match verb {
                0..55 => {
                    let (here, there) = match verb {
                        0..45 => (here.try_acquire(cost), there.try_acquire(cost).await),
                        _ => (
                            here.try_acquire_some(cost..=9),
                            there.try_acquire_some(cost..=9).await,
                        ),
                    };
                    let (here, there) = (here.map(|grant| grant.into_owned()), answer(there));
                    let a = here.as_ref().map(|it| it.cost()).map_err(|&it| it);
                    let b = there.as_ref().map(|it| it.cost()).map_err(|&it| it);
                    assert!(is_same(a, b), "{story}\n{a:?}\n{b:?}");
                    quoted = b.err().and_then(|it| it.retry_after()).unwrap_or(quoted);
                    grants.extend(here.ok().zip(there.ok()).map(|both| (both, plan)));
                }
                55..60 => {
                    let [a, b] = [here.peek(cost), answer(there.peek(cost).await)];
                    assert!(is_same(a.map(|()| 0), b.map(|()| 0)), "{story}\n{a:?}\n{b:?}");
                }
                60..70 => {
                    if let Some(((here, there), plan)) = one_of_the_last(&mut grants, rng) {
                        story += &format!(": settles {} of {plan} to {cost}", here.cost());
                        here.settle(cost);
                        there.settle(cost).await.unwrap();
                    }
                }
                70..72 => {
                    here.pause(time);
                    there.pause(time).await.unwrap();
                }
                72..74 => {
                    here.reset();
                    there.reset().await.unwrap();
                }
                74..80 => clock.advance(ms(quoted.as_millis() as u64 + 1)),
                80..83 => clock.advance(ms(quoted.as_millis() as u64).saturating_sub(ms(1))),
                _ => clock.advance(time),
            }
            rig.at(clock.now());
            let keys: Vec<String> = server.keys("*").unwrap();
            expire(&mut server, &keys, ZERO + clock.now());

            let plan = rng.choice(&plans).unwrap();
            let here = in_process.key("acme", plan).statuses();
            let there = in_redis.key("acme", plan).statuses().await.unwrap();
            let agrees = here.iter().zip(&there).all(|(a, b)| {
                (a.limit(), a.used(), a.remaining()) == (b.limit(), b.used(), b.remaining())
                    && is_same_wait(a.reset_after(), b.reset_after())
            });
            assert!(agrees, "{story}\nunder {plan}\n{here:?}\n{there:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn buckets_that_change_their_rate_agree() {
    let plans = [
        "token-bucket 2/s burst 5 and 30/min",
        "60/min and token-bucket 10/s burst 12",
        "token-bucket 4/s burst 8 and leaky-bucket 300/min capacity 9",
        "leaky-bucket 120/min capacity 12",
    ];
    agree(&plans, ms(20_000)).await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn windows_that_change_their_count_agree() {
    let plans = [
        "sliding-log 8/s and weighted-window 20/10s and fixed-window 30/min",
        "fixed-window 50/min and sliding-log 12/s and sliding-window 15/5s slots 4",
        "weighted-window 11/10s",
    ];
    agree(&plans, ms(30_000)).await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn plans_on_the_calendar_agree() {
    let plans = [
        "fixed-window 10/day offset 8h and 40/month",
        "90/month and fixed-window 25/week and token-bucket 12/day burst 12",
        "30/month offset 14day and fixed-window 15/week",
    ];
    agree(&plans, ms(20 * 86_400_000)).await;
}
