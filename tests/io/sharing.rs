//! Many throttles on one limiter, under paused time.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::future::join_all;
use ratesluice::io::{ThrottledReader, ThrottledWriter};
use ratesluice::{Algorithm, Clock, Policy};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex, repeat, sink};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

/// Checks every interval of `transfers` against the policy's promise, at 1,000 a second.
fn assert_within(policy: Policy, transfers: &[(Instant, usize)]) {
    for (first, &(start, _)) in transfers.iter().enumerate() {
        let mut total = 0;
        for &(at, bytes) in &transfers[first..] {
            total += bytes;
            // A timer's lateness of up to 2 ms is made up.
            let millis = (at - start).as_millis() as usize + 2;
            let bound = match policy.algorithm() {
                Algorithm::TokenBucket => 1_000 + millis,
                Algorithm::LeakyBucket => bytes + millis,
                Algorithm::SlidingWindow | Algorithm::SlidingLog => 1_000 * (1 + millis / 1_000),
                _ => 1_000 * (2 + millis / 1_000),
            };
            assert!(total <= bound, "{policy}: {total} bytes in {millis} ms");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn readers_and_writers_take_turns_within_the_bound() {
    for policy in every_policy(1_000, "s") {
        let limiter = limiter(&policy, Clock::tokio());
        let transfers = RefCell::new(Vec::new());
        let end = Instant::now() + 100 * SECOND;
        let shares = join_all((0..10).map(async |number| {
            let mut reader = ThrottledReader::new(repeat(0), limiter.clone());
            let mut writer = ThrottledWriter::new(sink(), limiter.clone());
            let (mut buffer, mut share) = ([0; 4_096], 0);
            while Instant::now() < end {
                let moved = if number % 2 == 0 {
                    reader.read(&mut buffer).await
                } else {
                    writer.write(&buffer).await
                };
                let moved = moved.unwrap();
                transfers.borrow_mut().push((Instant::now(), moved));
                share += moved;
            }
            share
        }))
        .await;
        assert_within(limiter.policy(), &transfers.borrow());
        assert!(
            shares.iter().all(|share| (9_000..=12_000).contains(share)),
            "{policy}: {shares:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn idle_readers_neither_hold_allowance_nor_multiply_it() {
    for policy in every_policy(1_000, "s") {
        let limiter = limiter(&policy, Clock::tokio());
        let transfers = RefCell::new(Vec::new());
        let (nears, fars): (Vec<_>, Vec<_>) = (0..20).map(|_| duplex(1_000)).unzip();
        let readers = join_all(nears.into_iter().map(async |near| {
            let mut reader = ThrottledReader::new(near, limiter.clone());
            while let count @ 1.. = reader.read(&mut [0; 1_000]).await.unwrap() {
                transfers.borrow_mut().push((Instant::now(), count));
            }
        }));
        let senders = async {
            for _ in 0..30 {
                sleep(SECOND / 3).await;
                assert_eq!(limiter.available(), 1_000, "{policy}");
            }
            for mut far in fars {
                far.write_all(&[0; 1_000]).await.unwrap();
            }
        };
        tokio::join!(readers, senders);
        assert_eq!(transfers.borrow().iter().map(|&(_, bytes)| bytes).sum::<usize>(), 20_000);
        assert_within(limiter.policy(), &transfers.borrow());
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_transfer_does_not_block_the_line() {
    let limiter = limiter("token-bucket 1000/s burst 1000", Clock::tokio());
    limiter.try_acquire(1_000).unwrap();
    let start = Instant::now();
    let mut reader = ThrottledReader::new(&b"these bytes have to wait"[..], limiter.clone());
    let mut writer = ThrottledWriter::new(sink(), limiter.clone());
    let instant = Duration::from_millis(1);
    timeout(instant, reader.read(&mut [0; 500])).await.unwrap_err();
    timeout(instant, writer.write(&[0; 500])).await.unwrap_err();

    timeout(10 * SECOND, limiter.acquire(1_000)).await.expect("the line moves").unwrap();
    assert_eq!(start.elapsed(), SECOND, "the abandoned waits cost nothing");

    let mut text = String::new();
    reader.read_to_string(&mut text).await.unwrap();
    assert_eq!(text, "these bytes have to wait");
    writer.write_all(&[0; 500]).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_dropped_throttle_leaves_the_line_at_once() {
    let limiter = limiter("token-bucket 1000/s burst 1000", Clock::tokio());
    limiter.try_acquire(1_000).unwrap();
    let mut writer = ThrottledWriter::new(sink(), limiter.clone());
    timeout(SECOND / 10, writer.write(&[0; 500])).await.unwrap_err();
    assert_eq!(limiter.available(), 0);
    drop(writer);
    assert_eq!(limiter.available(), 100);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_that_cancel_and_a_thread_all_finish_on_the_real_clock() {
    let limiter = limiter("token-bucket 1000000/s burst 2000", Clock::system());
    let start = Instant::now();
    let mut transfers = JoinSet::new();
    for seed in 0..8 {
        let limiter = limiter.clone();
        transfers.spawn(async move {
            let (data, mut copy) = (noise(30_000), Vec::new());
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut reader = ThrottledReader::new(&data[..], limiter);
            let mut millis = |most| Duration::from_millis(rng.u64(..most));
            while timeout(millis(20), reader.read_to_end(&mut copy)).await.is_err() {
                sleep(millis(30)).await;
            }
            copy
        });
    }
    transfers.spawn_blocking(move || {
        let mut writer = ThrottledWriter::new(Vec::new(), limiter);
        std::io::Write::write_all(&mut writer, &noise(30_000)).unwrap();
        writer.into_inner()
    });
    let copies = timeout(120 * SECOND, transfers.join_all()).await.expect("no wake-up is lost");
    assert!(copies.iter().all(|copy| *copy == noise(30_000)));
    assert!(start.elapsed() >= Duration::from_millis(265));
}
