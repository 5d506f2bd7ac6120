//! What is particular to `Keyed`.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use ratesluice::{Keyed, ManualClock, Policy, Reason, try_acquire_all};

use crate::gate::{per_second, refusal};
use crate::support::{ALGORITHMS, ms, policy, secs};

fn table(policy: Policy, max_keys: usize) -> (Keyed<u64>, ManualClock) {
    println!("{policy}, max_keys {max_keys}");
    let clock = ManualClock::new();
    (Keyed::builder(policy).clock(&clock).max_keys(max_keys).build().unwrap(), clock)
}

/// Takes the whole limit of each key, and counts those that got it.
fn spend(keyed: &Keyed<u64>, keys: impl Iterator<Item = u64>) -> usize {
    keys.filter(|key| keyed.key(key).try_acquire(keyed.policy().limit()).is_ok()).count()
}

#[test]
fn keys_are_independent() {
    for algorithm in ALGORITHMS {
        let (keyed, _) = table(per_second(algorithm, 10), 100);
        keyed.key(&1).try_acquire(10).unwrap();
        keyed.key(&2).pause(secs(1));
        keyed.key(&3).try_acquire(1).unwrap().settle(99);
        keyed.key(&4).try_acquire(10).unwrap();
        keyed.key(&4).reset();
        assert_eq!(
            [1, 2, 3, 4, 5].map(|key| keyed.clone().key(&key).available()),
            [0, 0, 0, 10, 10]
        );
    }
}

#[test]
fn borrowed_and_owned_forms_are_one_key() {
    let names: Keyed<String> = Keyed::new(policy("1/day"));
    names.key("alice").try_acquire(1).unwrap();
    assert_eq!(names.key(&"alice".to_owned()).available(), 0);

    let routes: Keyed<(String, String)> = Keyed::new(policy("1/day"));
    routes.key_pair("ab", "c").try_acquire(1).unwrap();
    assert_eq!(routes.key(&("ab".to_owned(), "c".to_owned())).available(), 0);
    assert_eq!([("a", "bc"), ("c", "ab")].map(|(a, b)| routes.key_pair(a, b).available()), [1, 1]);
}

#[test]
fn keys_that_differ_in_one_byte_or_only_in_length_are_told_apart() {
    let keyed: Keyed<str> = Keyed::new(policy("1/day"));
    for length in 0..70 {
        keyed.key(&"\0".repeat(length)[..]).try_acquire(1).unwrap();
        for at in 0..length {
            keyed
                .key(&format!("{}x{}", "\0".repeat(at), "\0".repeat(length - at - 1))[..])
                .try_acquire(1)
                .unwrap();
        }
    }
}

#[test]
fn looking_at_an_unknown_key_stores_nothing() {
    for algorithm in ALGORITHMS {
        let (keyed, _) = table(per_second(algorithm, 10), 1_000);
        let empty = keyed.memory_bytes();
        for key in (0..10_000).map(|key| keyed.key(&key)) {
            assert_eq!((key.peek(10), key.available(), key.status().remaining()), (Ok(()), 10, 10));
            assert!(key.try_acquire(0).is_ok() && key.try_acquire(11).is_err());
            key.reset();
        }
        assert_eq!((keyed.len(), keyed.is_empty(), keyed.memory_bytes()), (0, true, empty));
    }
}

#[test]
fn a_flood_of_new_keys_does_not_free_one_that_owes() {
    for max_keys in [10, 100_000] {
        let (keyed, clock) = table(policy("1/min"), max_keys);
        keyed.key(&0).try_acquire(1).unwrap();
        clock.advance(secs(10));
        spend(&keyed, 1..30_000);
        clock.advance(secs(1));
        assert_eq!(refusal(keyed.key(&0).try_acquire(1)), (Reason::RateExceeded, Some(secs(49))));
    }
}

#[test]
fn a_flood_does_not_free_a_pause_a_reservation_or_an_own_policy() {
    for algorithm in ALGORITHMS {
        let (keyed, clock) = table(per_second(algorithm, 10), 50);
        keyed.key(&0).pause(secs(100));
        keyed.key(&1).pause(secs(100));
        let _booked = keyed.key(&1).reserve(10, Duration::MAX).unwrap();
        keyed.key(&2).set_policy(per_second(algorithm, 3)).unwrap();
        for round in 1..=20 {
            spend(&keyed, round * 1_000..round * 1_000 + 200);
            clock.advance(secs(5));
            assert_eq!(keyed.key(&0).available(), if round < 20 { 0 } else { 10 });
        }
        assert_eq!([1, 2].map(|key| keyed.key(&key).available()), [0, 3]);
    }
}

#[test]
fn there_is_room_for_max_keys_and_at_most_twice_that() {
    for algorithm in ALGORITHMS {
        for max_keys in [1, 2, 7, 100, 3_000] {
            let (keyed, _) = table(per_second(algorithm, 10), max_keys);
            let (promised, flood) = (max_keys as u64, max_keys as u64 * 4);
            assert_eq!((keyed.max_keys(), spend(&keyed, 0..promised)), (max_keys, max_keys));
            let extra = spend(&keyed, promised..flood);
            assert!(extra <= max_keys, "{extra} more");
            assert_eq!(
                (keyed.len(), keyed.turned_away()),
                (max_keys + extra, flood - promised - extra as u64)
            );
            assert_eq!(spend(&keyed, 0..flood), 0);
        }
    }
}

#[test]
fn a_full_table_gives_a_new_key_a_wait_while_known_keys_work_on() {
    for algorithm in ALGORITHMS {
        let (keyed, clock) = table(per_second(algorithm, 10), 20);
        let grant = keyed.key(&0).try_acquire(10).unwrap();
        spend(&keyed, 1..1_000);
        let newcomer = keyed.key(&5_000);
        let (reason, wait) = refusal(newcomer.try_acquire(1));
        assert_eq!(
            (reason, refusal(newcomer.peek(1)).0),
            (Reason::TooManyKeys, Reason::TooManyKeys)
        );
        assert_eq!(refusal(newcomer.reserve(1, Duration::ZERO)).0, Reason::TooManyKeys);
        assert_eq!(refusal(newcomer.try_acquire(11)).0, Reason::TooCostly);
        assert_eq!((newcomer.available(), newcomer.try_acquire(0).is_ok()), (0, true));

        grant.settle(1);
        keyed.key(&0).reserve(9, ms(100)).unwrap().into_grant();
        clock.advance(wait.expect("a wait"));
        newcomer.try_acquire(1).unwrap();
    }
}

#[test]
fn a_stack_refused_for_want_of_room_charges_nothing() {
    let (keyed, clock) = table(policy("1/min"), 4);
    let shared = ratesluice::Limiter::builder(policy("9/min")).clock(&clock).build().unwrap();
    spend(&keyed, 0..100);
    let denied = try_acquire_all([shared.claim(1), keyed.key(&500).claim(1)]).unwrap_err();
    assert_eq!((denied.reason(), denied.index(), shared.available()), (Reason::TooManyKeys, 1, 9));
}

#[test]
fn pause_and_settle_hold_even_in_a_full_table() {
    for algorithm in ALGORITHMS {
        let (keyed, clock) = table(per_second(algorithm, 10), 4);
        let unsettled =
            Vec::from_iter((100..200).map(|key| keyed.key(&key).try_acquire(0).unwrap()));
        spend(&keyed, 0..100);
        unsettled.into_iter().for_each(|grant| grant.settle(50));
        (200..300).for_each(|key| keyed.key(&key).pause(secs(1)));
        clock.advance(ms(500));
        assert!((100..200).all(|key| refusal(keyed.key(&key).peek(1)).0 != Reason::TooManyKeys));
        assert!(
            (200..300)
                .all(|key| refusal(keyed.key(&key).peek(1)) == (Reason::Paused, Some(ms(500))))
        );
    }
}

#[test]
fn the_room_of_keys_that_owe_nothing_is_reused_unasked() {
    for algorithm in ALGORITHMS {
        for max_keys in [1, 10, 1_000] {
            let (keyed, clock) = table(per_second(algorithm, 10), max_keys as usize);
            for round in 0..12 {
                let keys = round * max_keys..(round + 1) * max_keys;
                assert_eq!(
                    (spend(&keyed, keys.clone()), spend(&keyed, keys)),
                    (max_keys as usize, 0)
                );
                clock.advance(secs(2));
            }
        }
    }
}

#[test]
fn the_room_of_keys_that_were_reset_or_credited_is_reused_at_once() {
    for algorithm in ALGORITHMS {
        let (keyed, _) = table(per_second(algorithm, 10), 8);
        for key in 0..500 {
            let grant = keyed.key(&key).try_acquire(10).unwrap();
            if key % 2 == 0 { grant.settle(0) } else { keyed.key(&key).reset() }
        }
    }
}

#[test]
fn a_late_credit_does_not_reach_the_key_that_took_over_its_room() {
    for algorithm in ALGORITHMS {
        let (keyed, clock) = table(per_second(algorithm, 10), 4);
        let grants = Vec::from_iter((0..4).map(|key| keyed.key(&key).try_acquire(10).unwrap()));
        clock.advance(secs(2));
        spend(&keyed, 100..200);
        grants.into_iter().for_each(|grant| grant.settle(0));
        assert!((100..104).all(|key| keyed.key(&key).available() == 0));
    }
}

#[test]
fn a_keys_own_policy_carries_over_what_it_used_and_outlasts_the_stores() {
    let (keyed, _) = table(policy("10/min"), 100);
    let (paid, free) = (keyed.key(&1), keyed.key(&2));
    paid.try_acquire(8).unwrap();
    paid.set_policy(policy("100/min")).unwrap();
    assert_eq!(
        (paid.policy(), paid.available(), paid.status().limit()),
        (policy("100/min"), 92, 100)
    );
    assert_eq!((free.policy(), free.available()), (policy("10/min"), 10));

    keyed.set_policy(policy("60/min")).unwrap();
    paid.try_acquire(42).unwrap();
    assert_eq!((paid.available(), free.available()), (50, 60));
    assert!(paid.set_policy(policy("fixed-window 100/min")).is_err());

    paid.clear_policy();
    assert_eq!((paid.policy(), paid.available()), (policy("60/min"), 10));
}

#[test]
fn a_keys_own_rate_does_not_take_a_pause_for_debt() {
    let (keyed, _) = table(policy("token-bucket 1000/s burst 10"), 100);
    let key = keyed.key(&1);
    key.pause(secs(60));
    key.reserve(10, Duration::MAX).unwrap().into_grant();
    key.set_policy(policy("token-bucket 1/s burst 10")).unwrap();
    assert_eq!(refusal(key.peek(10)).1, Some(secs(70)));
    key.clear_policy();
    assert_eq!(refusal(key.peek(10)).1, Some(ms(60_010)));
}

#[test]
fn reset_keeps_a_keys_own_policy() {
    let (keyed, _) = table(policy("10/min"), 100);
    keyed.key(&1).set_policy(policy("2/min")).unwrap();
    keyed.key(&1).reset();
    assert_eq!(keyed.key(&1).available(), 2);
}

#[test]
fn a_new_policy_reaches_every_key_as_of_the_change() {
    let (keyed, clock) = table(policy("token-bucket 1/s burst 100"), 10_000);
    spend(&keyed, 0..5_000);
    for rate in [5, 2, 0] {
        clock.advance(secs(2));
        keyed.set_policy(policy(&format!("token-bucket {rate}/s burst 100"))).unwrap();
    }
    clock.advance(secs(1_000));
    assert!((0..5_000).all(|key| keyed.key(&key).available() == 2 + 10 + 4));
}

#[test]
fn racing_first_calls_and_growth_grant_each_key_once() {
    const KEYS: u64 = 5_000;
    for algorithm in ALGORITHMS {
        let (keyed, clock) = table(per_second(algorithm, 1), KEYS as usize);
        for round in 0..3 {
            // Half of the keys were known in the last round, so reuse races too.
            let (keys, start) = (round * KEYS / 2..round * KEYS / 2 + KEYS, Barrier::new(4));
            let race = || {
                start.wait();
                spend(&keyed, keys.clone())
            };
            let granted: usize = thread::scope(|scope| {
                [(); 4].map(|()| scope.spawn(race)).map(|t| t.join().unwrap()).iter().sum()
            });
            assert_eq!(granted as u64, KEYS);
            clock.advance(secs(2));
        }
    }
}

#[cfg(feature = "tokio")]
#[test]
fn a_waiter_holds_up_its_own_key_only_and_survives_a_flood() {
    let (keyed, clock) = table(policy("token-bucket 1/s burst 2"), 5_000);
    keyed.key(&0).try_acquire(1).unwrap();
    let mut tasks = crate::tasks::Tasks::new(&clock);
    let [first, second] = [(); 2].map(|()| tasks.spawn(keyed.key(&0).acquire(2)));
    assert_eq!(spend(&keyed, 1..4_000), 3_999);
    tasks.run_until(secs(1));
    keyed.key(&0).set_policy(policy("token-bucket 4/s burst 2")).unwrap();
    tasks.run_until(secs(2));
    assert_eq!(
        [first, second].map(|task| tasks.granted_at(task)),
        [Some(secs(1)), Some(ms(1_500))]
    );
}
