//! One tokio reader or writer, under paused time.

use std::time::Duration;

use ratesluice::io::{ThrottledReader, ThrottledWriter};
use ratesluice::{Clock, ManualClock};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn every_policy_delivers_its_rate_and_does_not_dribble() {
    let data = noise(2_000_000);
    for policy in every_policy(10_000, "s") {
        for reading in [true, false] {
            let limiter = limiter(&policy, Clock::tokio());
            let mut reader = ThrottledReader::new(&data[..], limiter.clone());
            let mut writer = ThrottledWriter::new(tokio::io::sink(), limiter);
            let mut buffer = vec![0; 16_384];
            let (start, mut moved, mut calls) = (Instant::now(), 0, 0);
            while moved < data.len() {
                moved += if reading {
                    reader.read(&mut buffer).await
                } else {
                    writer.write(&buffer).await
                }
                .unwrap();
                calls += 1;
            }
            // A sliding window keeps each cost for up to a slot, 1/60 of its period, longer.
            let slack = if policy.starts_with("sliding-window") { 3.4 } else { 2.0 };
            let seconds = start.elapsed().as_secs_f64();
            assert!((199.0..200.0 + slack).contains(&seconds), "{policy}: {seconds} s");
            assert!(moved / calls >= 64, "{policy}: {calls} calls");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn limits_of_a_few_bytes_still_make_progress() {
    let data = noise(40);
    for policy in (1..=3).flat_map(|n| every_policy(n, "s")) {
        let mut writer = ThrottledWriter::new(Vec::new(), limiter(&policy, Clock::tokio()));
        writer.write_all(&data).await.unwrap();
        assert_eq!(writer.into_inner(), data, "{policy}");
    }
}

#[tokio::test(start_paused = true)]
async fn cancellations_errors_and_short_transfers_lose_no_bytes() {
    let data = noise(30_000);
    let mut rng = fastrand::Rng::with_seed(7);
    for policy in every_policy(1_000, "s") {
        let limiter = || limiter(&policy, Clock::tokio());
        let mut reader = ThrottledReader::new(Flaky::new(&data[..], rng.u64(..)), limiter());
        let mut writer = ThrottledWriter::new(Flaky::new(Vec::new(), rng.u64(..)), limiter());
        let (mut copy, mut written, mut cancelled) = (Vec::<u8>::new(), 0, 0);
        while copy.len() < data.len() || written < data.len() {
            let patience = Duration::from_millis(rng.u64(..150));
            let mut buffer = vec![0; rng.usize(1..3_000)];
            match timeout(patience, reader.read(&mut buffer)).await {
                Ok(count) => copy.extend(&buffer[..count.unwrap_or(0)]),
                Err(_) => cancelled += 1,
            }
            let end = data.len().min(written + rng.usize(1..3_000));
            match timeout(patience, writer.write(&data[written..end])).await {
                Ok(count) => written += count.unwrap_or(0),
                Err(_) => cancelled += 1,
            }
        }
        assert!(cancelled > 10, "{policy}");
        assert!(copy == data && writer.into_inner().inner == data, "{policy}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_is_not_ready_is_charged_only_what_it_took() {
    let limiter = limiter("1000/s", ManualClock::new());
    let (near, mut far) = tokio::io::duplex(100);
    let mut writer = ThrottledWriter::new(near, limiter.clone());
    timeout(Duration::from_secs(1), writer.write_all(&[1; 500])).await.unwrap_err();
    assert_eq!(limiter.available(), 900);

    writer.shutdown().await.unwrap();
    assert_eq!(far.read_to_end(&mut Vec::new()).await.unwrap(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_wait_begun_for_a_large_buffer_charges_only_the_small_one_that_follows() {
    let limiter = limiter("fixed-window 1000/s", Clock::tokio());
    limiter.try_acquire(1_000).unwrap();
    let mut reader = ThrottledReader::new(tokio::io::repeat(1), limiter.clone());
    timeout(Duration::from_millis(100), reader.read(&mut [0; 900])).await.unwrap_err();
    assert_eq!(reader.read(&mut [0; 5]).await.unwrap(), 5);
    assert_eq!(limiter.available(), 995);
}

#[tokio::test(start_paused = true)]
async fn a_smaller_policy_reaches_a_transfer_that_waits() {
    let limiter = limiter("token-bucket 100/s burst 1000", Clock::tokio());
    let mut writer = ThrottledWriter::new(tokio::io::sink(), limiter.clone());
    let change = async {
        sleep(Duration::from_millis(10)).await;
        limiter.set_policy("token-bucket 1000/s burst 10".parse().unwrap()).unwrap();
    };
    let start = Instant::now();
    tokio::join!(writer.write_all(&[0; 2_000]), change).0.unwrap();
    assert!((1_000..1_020).contains(&start.elapsed().as_millis()), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_shut_limiter_is_an_error_and_the_bytes_come_once_it_opens() {
    let limiter = limiter("0/s", Clock::tokio());
    let mut reader = ThrottledReader::new(&b"kept"[..], limiter.clone());
    assert_quota_exceeded(reader.read_u8().await.unwrap_err());
    assert_quota_exceeded(
        ThrottledWriter::new(Vec::new(), limiter.clone()).write_u8(1).await.unwrap_err(),
    );

    limiter.set_policy("9/s".parse().unwrap()).unwrap();
    let mut text = String::new();
    reader.read_to_string(&mut text).await.unwrap();
    assert_eq!(text, "kept");
}

#[tokio::test(start_paused = true)]
async fn nested_throttles_limit_each_direction_apart() {
    let [down, up] = [(); 2].map(|()| limiter("100/s", Clock::tokio()));
    let (near, mut far) = tokio::io::duplex(100);
    let mut link = ThrottledReader::new(ThrottledWriter::new(near, up.clone()), down.clone());
    far.write_u32(7).await.unwrap();
    link.write_u64(9).await.unwrap();
    assert_eq!((link.read_u32().await.unwrap(), far.read_u64().await.unwrap()), (7, 9));
    assert_eq!((down.available(), up.available()), (96, 92));
}
