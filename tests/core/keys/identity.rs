//! What tells keys apart, and that none disturbs another.

use std::sync::Barrier;
use std::thread;

use ratesluice::{Algorithm, Keyed};

use super::{spend, table};
use crate::gate::per_second;
use crate::support::{policy, secs};

#[test]
fn keys_are_independent() {
    for algorithm in Algorithm::ALL {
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
fn racing_first_calls_and_growth_grant_each_key_once() {
    const KEYS: u64 = 5_000;
    for algorithm in Algorithm::ALL {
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
        [Some(secs(1)), Some(secs(3) / 2)]
    );
}
