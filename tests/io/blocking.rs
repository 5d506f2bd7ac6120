//! `std::io`. On the real clock only lower bounds of time are checked, which load cannot break.

use std::io::{self, Cursor, Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use ratesluice::io::{ThrottledReader, ThrottledWriter};
use ratesluice::{Clock, ManualClock};

use crate::support::*;

#[test]
fn threads_share_a_limiter_of_any_policy_with_buffers_above_its_limit() {
    let data = noise(6_000);
    for policy in every_policy(1_000, "10ms") {
        let limiter = limiter(&policy, Clock::system());
        let start = Instant::now();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let mut writer = ThrottledWriter::new(Vec::new(), limiter.clone());
                    writer.write_all(&data).unwrap();
                    assert_eq!(writer.into_inner(), data);
                });
                scope.spawn(|| {
                    let mut copy = vec![0; data.len()];
                    ThrottledReader::new(&data[..], limiter.clone()).read_exact(&mut copy).unwrap();
                    assert_eq!(copy, data);
                });
            }
        });
        // 36 limits' worth, of which two can pass at once across a window's boundary.
        assert!(start.elapsed() >= Duration::from_millis(335), "{policy}: {:?}", start.elapsed());
    }
}

#[test]
fn short_and_failed_transfers_are_charged_what_they_moved() {
    let data = noise(20_000);
    for policy in every_policy(100_000, "s").iter().filter(|policy| !policy.starts_with("leaky")) {
        let limiter = limiter(policy, ManualClock::new());
        let mut writer = ThrottledWriter::new(Flaky::new(Vec::new(), 1), limiter.clone());
        let mut written = 0;
        while written < data.len() {
            written += writer.write(&data[written..]).unwrap_or(0);
            assert_eq!(limiter.available(), 100_000 - written as u64, "{policy}");
        }
        assert_eq!(writer.get_ref().inner, data);

        let mut reader = ThrottledReader::new(Flaky::new(&data[..], 2), limiter.clone());
        let mut copy = Vec::new();
        while reader.read_to_end(&mut copy).is_err() {
            assert_eq!(limiter.available(), 80_000 - copy.len() as u64, "{policy}");
        }
        assert_eq!((copy, limiter.available()), (data.clone(), 60_000), "{policy}");
    }
}

#[test]
fn a_spent_quota_is_an_error_that_loses_no_bytes() {
    let data = noise(2_500);
    let quota = limiter("token-bucket 0/s burst 1000", ManualClock::new());
    quota.try_acquire(990).unwrap();
    let mut reader = ThrottledReader::new(&data[..], quota.clone());
    let mut copy = Vec::new();
    assert_quota_exceeded(reader.read_to_end(&mut copy).unwrap_err());
    assert_eq!(copy.len(), 10);

    quota.reset();
    assert_quota_exceeded(reader.read_to_end(&mut copy).unwrap_err());
    assert_eq!(copy.len(), 1_010);
    let (unread, held) = reader.into_parts();
    assert_eq!([&copy, &held, unread].concat(), data);

    quota.reset();
    let mut writer = ThrottledWriter::new(Vec::new(), quota);
    assert_quota_exceeded(writer.write_all(&data).unwrap_err());
    assert_eq!(writer.into_inner(), data[..1_000]);
}

#[test]
fn empty_transfers_and_the_end_need_no_allowance() {
    let shut = limiter("0/s", ManualClock::new());
    assert_eq!(ThrottledReader::new(io::empty(), shut.clone()).read(&mut [0; 8]).unwrap(), 0);
    assert_eq!(ThrottledWriter::new(io::sink(), shut.clone()).write(&[]).unwrap(), 0);
    let mut reader = ThrottledReader::new(io::repeat(1), shut);
    assert_eq!(reader.read(&mut []).unwrap(), 0);
    assert_quota_exceeded(reader.read(&mut [0; 8]).unwrap_err());
}

#[test]
fn nested_throttles_limit_each_direction_apart() {
    let [down, up] = [(); 2].map(|()| limiter("100/s", ManualClock::new()));
    let link = ThrottledWriter::new(Cursor::new(vec![0; 50]), up.clone());
    let mut link = ThrottledReader::new(link, down.clone());
    link.read_exact(&mut [0; 7]).unwrap();
    link.write_all(&[1; 20]).unwrap();
    link.flush().unwrap();
    assert_eq!((down.available(), up.available()), (93, 80));
}
