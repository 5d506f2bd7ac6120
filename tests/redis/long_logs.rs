//! One run of the script does a bounded amount of work, however long a sliding log is.

use std::time::Duration;

use ratesluice::redis::RedisLimiter;

use crate::rig::{Rig, ZERO, denial, ms, secs};
use crate::stored::doubles;

const ENTRIES: u64 = 40_000;
const HOUR: Duration = Duration::from_secs(3_600);

/// A full log, with a booking of `cost` in each millisecond from zero, and one more at 1,000 s.
fn full_log(rig: &Rig, cost: u64) -> RedisLimiter {
    let leaves = |booked: Duration| (ZERO + booked + HOUR).as_micros() as f64;
    let mut add = redis::cmd("ZADD");
    add.arg("ratesluice:{api}:log");
    for leave in (0..ENTRIES).map(|entry| leaves(ms(entry))) {
        add.arg(leave).arg(doubles(&[leave, cost as f64]));
    }
    add.exec(&mut crate::server::connect(rig.server.port).unwrap()).unwrap();

    let (born, total) = (ZERO.as_micros() as f64, (ENTRIES + 1) * cost);
    let header = [3_600e6, 0.0, born, born + 1_000e6, 0.0, 0.0, 0.0, 0.0];
    let ledger = [total as f64, leaves(ms(0)), leaves(secs(1_000)), cost as f64];
    let state = [vec![1, 2], doubles(&header), doubles(&ledger)].concat();
    rig.server.run(("SET", "ratesluice:{api}", &state[..]));
    rig.at(secs(1_000));
    rig.limiter("api", &format!("sliding-log {total}/h"))
}

/// Pages double, so a walk over the whole log would read 15.
fn pages_read(rig: &Rig) -> u32 {
    let info: redis::InfoDict = rig.server.query(("INFO", "commandstats"));
    rig.server.run(("CONFIG", "RESETSTAT"));
    let stats: String = info.get("cmdstat_zrange").unwrap();
    stats.split(['=', ',']).nth(1).unwrap().parse().unwrap()
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_costly_refusal_reads_little_and_names_a_wait_that_is_enough() {
    for (each, entries, waits_for) in [(1, 30_000, 30_000), (2, 4_000, 4_000), (2, 10_000, 15_906)]
    {
        let rig = Rig::live();
        let limiter = full_log(&rig, each);
        let wait = denial(limiter.try_acquire(each * entries).await).retry_after().unwrap();
        assert_eq!(wait, HOUR + ms(waits_for - 1) - secs(1_000));
        assert!(pages_read(&rig) <= 12);

        rig.at(secs(1_000) + wait);
        limiter.try_acquire(each * entries).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn entries_that_left_together_are_trimmed_over_several_calls_and_count_in_none() {
    let rig = Rig::live();
    let limiter = full_log(&rig, 1);
    rig.at(HOUR + ms(35_000 - 1));
    let entries = || rig.server.query::<u64>(("ZCARD", "ratesluice:{api}:log"));
    assert_eq!(limiter.status().await.unwrap().remaining(), 35_000);
    assert_eq!(entries(), ENTRIES - 4_094);

    assert_eq!(denial(limiter.try_acquire(35_001).await).retry_after(), Some(ms(1)));
    limiter.try_acquire(35_000).await.unwrap();
    for _ in 0..6 {
        assert_eq!(denial(limiter.try_acquire(1).await).retry_after(), Some(ms(1)));
    }
    assert_eq!(entries(), ENTRIES - 35_000 + 1);
}
