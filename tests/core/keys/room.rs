//! Which keys are stored, and what a full table does.

use std::thread;
use std::time::Duration;

use ratesluice::{Algorithm, Reason, acquire_all_blocking, try_acquire_all};

use super::{spend, table};
use crate::gate::{per_second, refusal};
use crate::support::{eventually, ms, policy, secs};

#[test]
fn looking_at_an_unknown_key_stores_nothing() {
    for algorithm in Algorithm::ALL {
        let (keyed, _) = table(per_second(algorithm, 10), 1_000);
        let empty = keyed.memory_bytes();
        for key in (0..10_000).map(|key| keyed.key(&key)) {
            assert_eq!((key.peek(10), key.available(), key.status().remaining()), (Ok(()), 10, 10));
            assert!(key.try_acquire(0).is_ok() && key.try_acquire(11).is_err());
            key.cap_remaining(10);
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
    for algorithm in Algorithm::ALL {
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
fn there_is_room_for_max_keys_and_at_most_half_as_many_again() {
    for algorithm in Algorithm::ALL {
        for max_keys in [1, 2, 7, 100, 3_000, 5_000] {
            let (keyed, _) = table(per_second(algorithm, 10), max_keys);
            let (promised, flood) = (max_keys as u64, max_keys as u64 * 4);
            assert_eq!((keyed.max_keys(), spend(&keyed, 0..promised)), (max_keys, max_keys));
            let extra = spend(&keyed, promised..flood);
            assert!(extra <= max_keys / 2, "{extra} more");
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
    for algorithm in Algorithm::ALL {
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
    for algorithm in Algorithm::ALL {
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
    for algorithm in Algorithm::ALL {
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
    for algorithm in Algorithm::ALL {
        let (keyed, _) = table(per_second(algorithm, 10), 8);
        for key in 0..500 {
            let grant = keyed.key(&key).try_acquire(10).unwrap();
            if key % 2 == 0 { grant.settle(0) } else { keyed.key(&key).reset() }
        }
    }
}

#[test]
fn a_late_credit_does_not_reach_the_key_that_took_over_its_room() {
    for algorithm in Algorithm::ALL {
        let (keyed, clock) = table(per_second(algorithm, 10), 4);
        let grants = Vec::from_iter((0..4).map(|key| keyed.key(&key).try_acquire(10).unwrap()));
        clock.advance(secs(2));
        spend(&keyed, 100..200);
        grants.into_iter().for_each(|grant| grant.settle(0));
        assert!((100..104).all(|key| keyed.key(&key).available() == 0));
    }
}

#[test]
fn a_waiting_stack_of_more_new_keys_than_fit_is_refused() {
    for algorithm in Algorithm::ALL {
        for (max_keys, known, new) in [(1, 0, 2), (2, 2, 2), (100, 0, 201)] {
            let (keyed, _) = table(per_second(algorithm, 1), max_keys);
            spend(&keyed, 0..known);
            // On a thread of its own, so that a call that spins fails the test.
            let call = thread::spawn(move || {
                let keys = (known..known + new).map(|key| keyed.key(&key));
                let claims: Vec<_> = keys.map(|key| key.claim(1)).collect();
                let (reason, _) = refusal(acquire_all_blocking(claims, Duration::MAX));
                assert_eq!(reason, Reason::TooManyKeys);
                assert_eq!(keyed.key(&known).available(), 1);
            });
            eventually("the stack is refused", || call.is_finished());
            call.join().unwrap();
        }
    }
}

#[test]
fn a_full_tables_wait_is_enough_after_the_known_keys_were_used_again() {
    for max_keys in [1, 20, 700] {
        let (keyed, clock) = table(policy("token-bucket 1/s burst 10"), max_keys);
        let known = (0..).take_while(|key| keyed.key(key).try_acquire(1).is_ok()).count() as u64;
        assert!((0..known).all(|key| keyed.key(&key).try_acquire(9).is_ok()));
        let stranger = keyed.key(&known);
        assert_eq!(refusal(stranger.try_acquire(1)), (Reason::TooManyKeys, Some(secs(10))));
        clock.advance(secs(10));
        stranger.try_acquire(1).unwrap();
    }
}

#[test]
fn a_full_table_finds_the_room_that_credits_resets_and_new_policies_make() {
    let faster = policy("token-bucket 1000/s burst 1");
    for way in ["credit", "reset", "own policy", "new policy"] {
        let (keyed, clock) = table(policy("token-bucket 1/day burst 1"), 200);
        let grants = Vec::from_iter((0..).map_while(|key| keyed.key(&key).try_acquire(1).ok()));
        let keys = (0..grants.len() as u64).map(|key| keyed.key(&key));
        match way {
            "credit" => grants.into_iter().for_each(|grant| grant.settle(0)),
            "reset" => keys.for_each(|key| key.reset()),
            "own policy" => keys.for_each(|key| key.set_policy(faster).unwrap()),
            _ => keyed.set_policy(faster).unwrap(),
        }
        clock.advance(ms(1));
        assert_eq!(spend(&keyed, 1_000..1_200), 200, "{way}");
    }
}

#[test]
fn a_full_tables_wait_is_until_a_few_keys_in_a_hundred_are_idle() {
    let (keyed, clock) = table(policy("token-bucket 1/1000s burst 1"), 4_000);
    for key in 0..6_000 {
        keyed.key(&key).try_acquire(1).unwrap();
        clock.advance(secs(1_000) / 6_001);
    }
    let stranger = (6_000..).map(|key| keyed.key(&key)).find(|key| key.try_acquire(1).is_err());
    let wait = refusal(stranger.unwrap().try_acquire(1)).1.unwrap();
    assert!((secs(1)..secs(60)).contains(&wait), "{wait:?}");
    clock.advance(wait);
    stranger.unwrap().try_acquire(1).unwrap();
}

#[test]
fn a_table_that_pauses_have_overfilled_takes_a_new_key_once_about_half_of_them_are_over() {
    let (keyed, clock) = table(policy("token-bucket 1/s burst 1"), 10);
    (1..=1_000).for_each(|key| keyed.key(&key).pause(secs(key)));
    let wait = refusal(keyed.key(&0).try_acquire(1)).1.unwrap();
    assert!((secs(300)..secs(700)).contains(&wait), "{wait:?}");
    clock.advance(secs(700));
    keyed.key(&0).try_acquire(1).unwrap();
}
