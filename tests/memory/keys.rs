//! What keys take, and when they give it back.

use super::*;

#[test]
fn a_keyed_table_starts_small_reports_its_size_and_shrinks_after_a_flood() {
    for policy in policies(10) {
        let held = meter();
        let (_, keyed, clock) = stores(policy);
        assert!(held() < 128 << 10, "{policy}: {} bytes when empty", held());

        assert!((0..100_000).all(|key| keyed.key(&key).try_acquire(1).is_ok()));
        let (peak, reported) = (held(), keyed.memory_bytes());
        assert!(
            reported.abs_diff(peak) < peak / 4,
            "{policy}: holds {peak} bytes, reports {reported}"
        );

        // Ordinary traffic follows: a hundred callers at a time, a few of them new.
        for call in 0..200_000 {
            clock.advance(SECOND / 100);
            let _ = keyed.key(&(1_000_000 + call / 20 + call % 100)).try_acquire(1);
        }
        assert!(held() < peak / 8, "{policy}: {} bytes, from a peak of {peak}", held());
    }
}

#[test]
fn a_table_of_few_but_large_keys_shrinks_too() {
    let rate = Rate::per_second(1_000);
    let shapes =
        [(Policy::sliding_window_with_slots(rate, 3_600), 500), (Policy::sliding_log(rate), 500)];
    for (policy, grants) in shapes {
        let (held, clock) = (meter(), ManualClock::new());
        let keyed: Keyed<u64> = Keyed::builder(policy).clock(&clock).max_keys(300).build().unwrap();
        for _ in 0..grants {
            clock.advance(SECOND / 1_000);
            assert!((0..300).all(|key| keyed.key(&key).try_acquire(1).is_ok()));
        }
        let peak = held();
        // A few callers stay, and change slowly: only a key's first call may build a smaller table.
        for call in 0..1_000 {
            clock.advance(SECOND / 10);
            keyed.key(&(call / 200 + call % 3)).try_acquire(1).unwrap();
        }
        assert!(held() < peak / 8, "{policy}: {} bytes, from a peak of {peak}", held());
    }
}

#[test]
fn refusals_do_not_each_search_a_table_that_pauses_have_overfilled() {
    let clock = ManualClock::new();
    let keyed: Keyed<u64> =
        Keyed::builder(policies(1)[0]).clock(&clock).max_keys(10).build().unwrap();
    (0..2_000).for_each(|key| keyed.key(&key).pause(SECOND));
    // A search allocates, which lets the test count them instead of timing them.
    let searches: usize = (2_000..3_000)
        .map(|key| {
            keyed.key(&key).pause(SECOND);
            allocations(|| assert!(keyed.key(&!key).try_acquire(1).is_err()))
        })
        .sum();
    assert!(searches < 100, "{searches} searches in 1,000 refusals");
}

#[test]
fn a_buckets_key_takes_forty_bytes_or_less_whatever_its_length() {
    const KEYS: usize = 1_000_000;
    let (mut key, held) = ("k".repeat(32), meter());
    let keyed: Keyed<(String, usize)> = Keyed::new(Policy::token_bucket(Rate::per_day(1), 1));
    for number in 0..KEYS {
        key.truncate(32);
        key.extend((number % 1_000 == 0).then(|| "k".repeat(10_000)));
        keyed.key_pair(key.as_str(), &number).try_acquire(1).unwrap();
    }
    assert!(held() <= 40 * KEYS, "{} bytes a key", held() / KEYS);
}

#[test]
fn a_windows_key_takes_what_its_slots_need() {
    const KEYS: u64 = 20_000;
    let rate = Rate::per_day(1_000);
    let sliding =
        [60, 3_600].map(|slots| (Policy::sliding_window_with_slots(rate, slots), 18, DAY / 60, 0));
    let others = [
        (Policy::fixed_window(rate), 1, DAY, 0),
        (Policy::weighted_window(rate), 2, DAY, 0),
        (Policy::sliding_log(rate), 18, DAY / 60, 16),
    ];
    for (policy, slots, step, more) in sliding.into_iter().chain(others) {
        let held = meter();
        let (_, keyed, clock) = stores(policy);
        for slot in 1..=slots {
            clock.advance(step);
            assert!((0..KEYS).all(|key| keyed.key(&key).try_acquire(1).is_ok()));
            let (each, most) =
                (held() / KEYS as usize, if slot == 1 { 48 } else { 64 + 16 * slot + more });
            assert!(each <= most, "{policy}: {each} bytes in {slot} slots");
        }
    }
}

#[test]
fn no_policy_outgrows_its_bound() {
    const BOUND: usize = 4 << 20;
    for text in [
        "1000/day",
        "sliding-log 1000/day",
        "weighted-window 1000/day",
        "leaky-bucket 1/day capacity 9",
    ] {
        let (held, clock) = (meter(), ManualClock::new());
        let keyed: Keyed<u64> =
            Keyed::builder(text.parse().unwrap()).clock(&clock).max_bytes(BOUND).build().unwrap();
        let (promised, mut peak) = (keyed.max_keys() as u64, 0);
        for round in 0..5 {
            for key in 0..promised * if round == 0 { 2 } else { 1 } {
                let passed = keyed.key(&key).reserve(1, Duration::MAX).is_ok();
                assert!(passed || key >= promised, "{text}: key {key} in round {round}");
                peak = held().max(peak);
            }
            clock.advance(DAY / 3);
        }
        assert!(keyed.turned_away() > promised / 2, "{text}");
        assert!((BOUND * 3 / 4..=BOUND).contains(&peak), "{text}: {peak} bytes");
    }
}

#[test]
fn keys_that_are_reset_leave_nothing_behind() {
    let (held, clock) = (meter(), ManualClock::new());
    let policy = Policy::token_bucket(Rate::per_day(1), 1);
    let keyed: Keyed<u64> = Keyed::builder(policy).clock(&clock).max_keys(1_000).build().unwrap();
    for key in (0..100_000).map(|key| keyed.key(&key)) {
        key.try_acquire(1).unwrap();
        key.reserve(1, Duration::MAX).unwrap().into_grant();
        key.reset();
    }
    assert!(held() < 512 << 10, "{} bytes", held());
}

#[test]
fn a_population_within_the_capacity_stays_stored_and_never_allocates() {
    for keys in [1, 1_000, 3_277, 100_000] {
        let clock = ManualClock::new();
        let builder = Keyed::<usize>::builder(policies(10)[0]).clock(&clock);
        let keyed = builder.capacity(keys).build().unwrap();
        let visit_all = |_| {
            for key in 0..keys {
                clock.advance(SECOND / 10);
                keyed.key(&key).try_acquire(1).unwrap();
            }
        };
        assert_eq!((allocations(|| (0..3).for_each(visit_all)), keyed.len()), (0, keys));
    }
}

#[test]
fn known_keys_alone_give_a_floods_memory_back_without_allocating() {
    let (held, clock) = (meter(), ManualClock::new());
    let keyed: Keyed<u64> = Keyed::builder(policies(1_000)[2]).clock(&clock).build().unwrap();
    for _ in 0..3 {
        clock.advance(SECOND / 10);
        assert!((0..50_000).all(|key| keyed.key(&key).try_acquire(1).is_ok()));
    }
    let peak = held();
    let call = |_| {
        clock.advance(SECOND / 2);
        keyed.key(&0).try_acquire(1).unwrap();
    };
    // Its own window still grows at first.
    (0..2).for_each(call);
    assert_eq!(allocations(|| (0..1_000).for_each(call)), 0);
    assert!(held() < peak / 16, "{} bytes, from a peak of {peak}", held());
}

#[test]
fn pauses_waits_and_own_policies_leave_nothing_behind() {
    for policy in policies(10) {
        let (_, keyed, clock) = stores(policy);
        let held = meter();
        for key in (0..30_000).map(|key| keyed.key(&key)) {
            key.pause(SECOND);
            key.acquire_blocking(1, SECOND / 2).unwrap_err();
            key.set_policy(policy).unwrap();
            key.clear_policy();
            clock.advance(SECOND / 10);
        }
        assert!(held() < 512 << 10, "{policy}: {} bytes", held());
    }
}

#[test]
fn own_policies_count_in_the_size_that_is_reported() {
    let (_, keyed, _) = stores(policies(10)[0]);
    let (held, empty) = (meter(), keyed.memory_bytes());
    (0..20_000).for_each(|key| keyed.key(&key).set_policy(policies(20)[0]).unwrap());
    let reported = keyed.memory_bytes() - empty;
    assert!((held() * 3 / 4..held() * 2).contains(&reported), "{reported} of {}", held());
    (0..20_000).for_each(|key| keyed.key(&key).clear_policy());
    assert_eq!(keyed.memory_bytes(), empty);
}

#[test]
fn a_window_that_grows_just_as_it_empties_leaves_nothing_behind() {
    let fill_and_empty = |slots| {
        for policy in &policies(1_000)[2..] {
            let (_, keyed, clock) = stores(*policy);
            for after in std::iter::repeat_n(SECOND / 50, slots).chain([SECOND * 3]) {
                clock.advance(after);
                keyed.key(&1).try_acquire(1).unwrap();
            }
        }
    };
    fill_and_empty(1);
    let held = meter();
    (0..400).map(|round| round % 40).for_each(fill_and_empty);
    assert!(held() < 1_024, "{} bytes", held());
}

#[test]
fn keys_that_slow_down_give_back_what_they_no_longer_need() {
    let rate = Rate::per_second(1_000);
    for policy in [Policy::sliding_window_with_slots(rate, 1_000), Policy::sliding_log(rate)] {
        let held = meter();
        let (_, keyed, clock) = stores(policy);
        let call_all = |after| {
            clock.advance(after);
            assert!((0..200).all(|key| keyed.key(&key).try_acquire(1).is_ok()));
        };
        (0..500).for_each(|_| call_all(SECOND / 1_000));
        let peak = held();
        for newcomer in 1_000..1_020 {
            // Only a key's first call may build smaller blocks.
            clock.advance(SECOND / 3);
            keyed.key(&newcomer).try_acquire(1).unwrap();
            call_all(Duration::ZERO);
        }
        assert!(held() < peak / 8, "{policy}: {} bytes, from a peak of {peak}", held());
    }
}

#[test]
fn no_call_evicts_more_than_a_shards_worth_of_a_flood() {
    for (slots, most) in [(1, 6_000), (2, 2_000)] {
        let (_, keyed, clock) = stores(policies(1_000)[2]);
        for _ in 0..slots {
            clock.advance(SECOND / 10);
            assert!((0..90_000).all(|key| keyed.key(&key).try_acquire(1).is_ok()));
        }
        clock.advance(SECOND * 2);
        for newcomer in 100_000..100_500 {
            let before = keyed.len();
            keyed.key(&newcomer).try_acquire(1).unwrap();
            assert!(before <= keyed.len() + most, "from {before} keys to {}", keyed.len());
        }
        assert!(keyed.len() < 5_000, "{} keys are left", keyed.len());
    }
}

#[test]
fn a_table_shrinks_around_the_keys_that_still_owe() {
    let held = meter();
    let (_, keyed, clock) = stores(policies(10)[0]);
    (0..1_000).for_each(|key| keyed.key(&key).try_acquire(1).unwrap().settle(1_000_000));
    assert!((1_000..100_000).all(|key| keyed.key(&key).try_acquire(1).is_ok()));
    let peak = held();
    for newcomer in 100_000..100_500 {
        clock.advance(SECOND);
        keyed.key(&newcomer).try_acquire(1).unwrap();
    }
    assert!(held() < peak / 8, "{} bytes, from a peak of {peak}", held());
    assert!((0..1_000).all(|key| keyed.key(&key).available() == 0));
}

#[test]
fn a_key_goes_back_into_its_entry_once_a_pause_is_over() {
    const KEYS: u64 = 2_000;
    for policy in policies(10) {
        let held = meter();
        let (_, keyed, clock) = stores(policy);
        assert!((0..KEYS).all(|key| keyed.key(&key).try_acquire(10).is_ok()));
        let before = held();
        (0..KEYS).for_each(|key| keyed.key(&key).pause(SECOND / 100));
        clock.advance(SECOND / 50);
        assert!((0..KEYS).all(|key| keyed.key(&key).status().used() == 10));
        // This frees what was retired.
        keyed.set_policy(policy).unwrap();
        assert!(held() < before + (48 << 10), "{policy}: {} bytes, from {before}", held());
    }
}
