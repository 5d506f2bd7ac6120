//! A table at its bound on memory.

use std::time::Duration;

use fastrand::Rng;
use ratesluice::{Keyed, ManualClock, Policy};

use crate::support::{DAY, policy};

const LEAST_BYTES: usize = 4 << 20;

/// A table that pauses have forced past its bound. Before that, key 0 made a call at each of `turns`.
fn overfull(policy: Policy, turns: &[Duration]) -> (Keyed<u64>, ManualClock) {
    let clock = ManualClock::new();
    let keyed = Keyed::builder(policy).clock(&clock).max_bytes(LEAST_BYTES).build().unwrap();
    for &turn in turns {
        clock.advance_to(turn);
        keyed.key(&0).try_acquire(1).unwrap();
    }
    let pause = |key| keyed.key(&key).pause(DAY * 1_000);
    (10..).take_while(|_| keyed.memory_bytes() < LEAST_BYTES * 9 / 8).for_each(pause);
    (keyed, clock)
}

#[test]
fn a_key_that_cannot_grow_counts_each_booking_for_one_to_two_periods() {
    let texts = [
        "50/day",
        "sliding-log 50/day",
        "sliding-window 50/day slots 3600",
        "weighted-window 50/day",
    ];
    // After one call a key is in its entry, and after several in a block.
    let in_entry = texts.map(|text| (text, 1));
    for (text, calls) in in_entry.into_iter().chain([(texts[0], 4), (texts[1], 4)]) {
        let mut turns = Vec::from_iter((0..calls).map(|call| DAY / 10 * call));
        let (keyed, clock) = overfull(policy(text), &turns);
        let (rng, before) = (&mut Rng::with_seed(1), keyed.memory_bytes());
        let mut was_coarse = false;
        for _ in 0..600 {
            clock.advance(DAY / 4_000 * rng.u32(..200));
            let within =
                |span| turns.iter().filter(|&&turn| turn + span > clock.now()).count() as u64;
            let (least, most) = (within(DAY), within(DAY * 2));
            let used = keyed.key(&0).status().used();
            assert!(
                used <= most && (used >= least || text.starts_with("weighted")),
                "{text}: {used}"
            );
            was_coarse |= used > within(DAY + DAY / 60);
            assert_eq!(keyed.key(&0).try_acquire(1).is_ok(), used < 50, "{text}");
            turns.extend((used < 50).then(|| clock.now()));
        }
        assert!(was_coarse && keyed.memory_bytes() <= before, "{text}");
    }
}

#[test]
fn large_counts_are_rounded_up_and_never_down() {
    let (keyed, clock) = overfull(policy("4G/day"), &[DAY * 7 / 10]);
    let mut total = 1;
    // The last three are in the next period.
    for cost in [1_234_567, 1, 987_654_321, 3, 1_999_999_999, 5] {
        clock.advance(DAY / 10);
        keyed.key(&0).try_acquire(cost).unwrap();
        total += cost;
        assert!((total..total + total / 1_000).contains(&keyed.key(&0).status().used()));
    }
}

#[test]
fn sizes_that_cannot_work_are_errors() {
    let builder = Keyed::<u64>::builder(policy("1/s"));
    let error = |builder: ratesluice::KeyedBuilder<u64>| builder.build().unwrap_err().to_string();
    assert_eq!(
        error(builder.clone().max_bytes(256)),
        "max_bytes is 256, and must be at least 4 MiB"
    );
    assert_eq!(error(builder.max_keys(5).capacity(6)), "capacity is 6, but max_keys is only 5");
}

#[test]
fn the_default_bound_has_room_for_millions() {
    let max_keys = |text| Keyed::<u64>::new(policy(text)).max_keys();
    assert!(max_keys("token-bucket 1/s burst 1") > 8_000_000);
    assert!(max_keys("sliding-window 1/day slots 3600") > 7_000_000);
    assert!(max_keys("sliding-log 1000/day") > 4_000_000);
}

/// A population turns over twice, which leaves idle keys and slack in the tables, and then grows.
#[test]
fn there_is_room_for_max_keys_after_keys_have_come_and_gone() {
    for percent in [60, 90, 100] {
        let (clock, bucket) = (ManualClock::new(), policy("token-bucket 1/100s burst 1"));
        let keyed: Keyed<usize> =
            Keyed::builder(bucket).clock(&clock).max_bytes(LEAST_BYTES).build().unwrap();
        let (mut keys, hundredth) = (0.., keyed.max_keys() / 100);
        let mut add =
            |count| keys.by_ref().take(count).all(|key| keyed.key(&key).try_acquire(1).is_ok());
        for second in 0..200 {
            clock.advance(Duration::from_secs(1));
            assert!(add(hundredth * percent / 100), "{percent}% of max_keys, after {second} s");
        }
        assert!(add(hundredth * (100 - percent)), "from {percent}% of max_keys to all");
        assert!(keyed.memory_bytes() <= LEAST_BYTES);
    }
}
