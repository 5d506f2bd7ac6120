//! What is left in Redis: the names, the form and the expiry.

use std::net::IpAddr;

use ratesluice::redis::AcquireError;

use crate::rig::{Rig, ZERO, denial, eventually, ms, passes, secs};
use crate::verbs::FIVE_AN_HOUR;

pub fn doubles(numbers: &[f64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// Version 1 of the stored form, as docs/distributed.md gives it. Every later release must read
/// this.
#[tokio::test]
#[ignore = "needs a Redis server"]
async fn version_1_is_written_and_read() {
    const T: f64 = 4_102_444_800e6;
    // Each has had a cost of 3 at T + 50 s, and one of 2 at T + 65 s.
    let cases = [
        ("token-bucket 1/min burst 6", 1, [1.0, 60e6], [5.0, 15e6, 0.0, 0.0], 1, secs(285)),
        ("sliding-log 6/min", 2, [60e6, 0.0], [5.0, T + 110e6, T + 125e6, 2.0], 1, secs(60)),
        (
            "sliding-window 6/min slots 6",
            3,
            [60e6, 6.0],
            [5.0, T + 110e6, T + 130e6, 2.0],
            1,
            secs(65),
        ),
        ("fixed-window 6/min", 4, [60e6, 0.0], [2.0, 0.0, T + 120e6, 2.0], 4, secs(55)),
        ("weighted-window 6/min", 5, [60e6, 0.0], [T + 120e6, 2.0, 3.0, 0.0], 1, secs(115)),
    ];
    let rig = Rig::frozen();
    for (policy, rule, parameters, ledger, remaining, reset_after) in cases {
        let header = [T + 50e6, T + 65e6, 0.0, 0.0, 0.0, 0.0];
        let state =
            [vec![1, rule], doubles(&parameters), doubles(&header), doubles(&ledger)].concat();
        let log =
            Vec::from_iter(matches!(rule, 2 | 3).then(|| (doubles(&[T + 110e6, 3.0]), T + 110e6)));
        let users = rig.builder("api", policy).build_keyed().unwrap();

        for (at, cost) in [(50, 3), (65, 2)] {
            rig.at(secs(at));
            users.key("writer").try_acquire(cost).await.unwrap();
        }
        assert_eq!(
            rig.server.query::<Vec<u8>>(("GET", "ratesluice:{api:writer}")),
            state,
            "{policy}"
        );
        let written: Vec<(Vec<u8>, f64)> =
            rig.server.query(("ZRANGE", "ratesluice:{api:writer}:log", 0, -1, "WITHSCORES"));
        assert_eq!(written, log, "{policy}");

        rig.server.run(("SET", "ratesluice:{api:reader}", &state[..]));
        for (member, score) in log {
            rig.server.run(("ZADD", "ratesluice:{api:reader}:log", score, &member[..]));
            assert_eq!(
                denial(users.key("reader").try_acquire(2).await).retry_after(),
                Some(secs(45))
            );
        }
        let status = users.key("reader").status().await.unwrap();
        assert_eq!(
            (status.remaining(), status.reset_after()),
            (remaining, reset_after),
            "{policy}"
        );
        rig.server.run("FLUSHALL");
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn state_of_another_form_is_an_error_and_is_left_alone() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("api", "5/min");
    for value in [&[2; 98][..], b"", b"someone else's"] {
        rig.server.run(("SET", "ratesluice:{api}", value));
        let Err(AcquireError::Store(failure)) = limiter.try_acquire(1).await else {
            panic!("it was read")
        };
        assert!(failure.to_string().contains("version 1"), "{failure}");
        assert_eq!(rig.server.query::<Vec<u8>>(("GET", "ratesluice:{api}")), value);
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn keys_are_spelled_as_documented() {
    let rig = Rig::frozen();
    let users = rig.builder("/users/{id}", "1/min").build_keyed().unwrap();
    let address: IpAddr = "2001:db8::".parse().unwrap();
    let long = "a".repeat(1_000_000);
    for key in [users.key(&address), users.key(&("100%", 7_u32)), users.key(&long)] {
        key.try_acquire(1).await.unwrap();
    }
    let expected = [
        "ratesluice:{/users/%7Bid%7D:%hcdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0}",
        "ratesluice:{/users/%7Bid%7D:%i2001%3Adb8%3A%3A}",
        "ratesluice:{/users/%7Bid%7D:100%25:%n7}",
    ];
    assert_eq!(rig.server.keys(), expected);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn no_two_keys_or_names_collide() {
    let rig = Rig::frozen();
    let texts = [
        "",
        "a",
        ":",
        "a:",
        ":a",
        "a:a",
        "%3A",
        "}",
        "a}:log",
        "{a}",
        "%n7",
        "7",
        "%i127.0.0.1",
        "127.0.0.1",
        "\0",
        "\r\n'\"",
    ];
    let (mut plain, mut keys) = (Vec::new(), Vec::new());
    for name in texts {
        let keyed = rig.builder(name, "sliding-log 2/min").build_keyed().unwrap();
        plain.push(rig.limiter(name, "sliding-log 2/min"));
        keys.extend(texts.map(|text| keyed.key(text)));
        keys.extend([
            keyed.key(&7_u64),
            keyed.key(&-7_i64),
            keyed.key(&IpAddr::from([127, 0, 0, 1])),
            keyed.key(b"\xff"),
            keyed.key(b"\xfe"),
        ]);
        keys.extend([("a", "a"), ("a:", ""), ("a", ":"), ("", "")].map(|pair| keyed.key(&pair)));
        keys.extend(["a", "b"].map(|end| keyed.key(&("x".repeat(500) + end))));
    }
    let limiters: Vec<_> = plain.iter().chain(keys.iter().map(|key| &**key)).collect();
    for (at, expected) in [(0, 1), (1, 1), (2, 0)] {
        rig.at(secs(at));
        for limiter in &limiters {
            assert_eq!(passes(limiter, 1).await, expected);
        }
    }
    assert_eq!(rig.server.query::<usize>("DBSIZE"), 2 * limiters.len());
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn every_key_expires_on_the_real_clock() {
    let rig = Rig::live();
    for policy in FIVE_AN_HOUR.map(|policy| policy.replace("/h", "/200ms")) {
        let limiter = rig.limiter(&policy, &policy);
        for _ in 0..3 {
            limiter.try_acquire(1).await.unwrap();
            tokio::time::sleep(ms(5)).await;
        }
        limiter.pause(ms(300)).await.unwrap();
    }
    eventually("all keys expire", async || rig.server.keys().is_empty()).await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn looking_and_refunding_leave_nothing_behind() {
    let rig = Rig::frozen();
    for policy in FIVE_AN_HOUR {
        let limiter = rig.limiter(policy, policy);
        limiter.peek(1).await.unwrap();
        assert_eq!(limiter.status().await.unwrap().remaining(), 5);
        assert_eq!(rig.server.keys(), [""; 0]);
        limiter.try_acquire(3).await.unwrap().settle(0).await.unwrap();
        assert_eq!(rig.server.keys(), [""; 0]);
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_key_that_lost_its_expiry_gets_it_back() {
    let rig = Rig::frozen();
    for policy in FIVE_AN_HOUR {
        let limiter = rig.limiter("api", policy);
        for at in [0, 100, 10_000, 10_100] {
            rig.at(secs(at));
            limiter.try_acquire(2).await.unwrap();
            for key in rig.server.keys().iter().filter(|_| at == 100) {
                rig.server.run(("PERSIST", key));
            }
        }
        for key in rig.server.keys() {
            assert!(
                rig.server.query::<i64>(("PEXPIRETIME", &key)) > ZERO.as_millis() as i64,
                "{policy}: {key}"
            );
        }
        rig.server.run("FLUSHALL");
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn one_call_leaves_no_spent_key_without_an_expiry() {
    let rig = Rig::frozen();
    for policy in FIVE_AN_HOUR {
        let limiter = rig.limiter("api", policy);
        for at in [0, 100, 10_000] {
            rig.server.keys().iter().for_each(|key| rig.server.run(("PERSIST", key)));
            rig.at(secs(at));
            limiter.try_acquire(2).await.unwrap();
        }
        for key in rig.server.keys() {
            assert!(rig.server.query::<i64>(("PEXPIRETIME", &key)) > 0, "{policy}: {key}");
        }
        rig.server.run("FLUSHALL");
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn an_evicted_half_forgives_no_more_than_it_held() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("api", "sliding-log 3/min");
    let spend = async |from: u64| {
        for at in from..from + 3 {
            rig.at(secs(at));
            limiter.try_acquire(1).await.unwrap();
        }
    };
    spend(0).await;
    rig.server.run(("DEL", "ratesluice:{api}"));
    spend(10).await;
    assert_eq!(denial(limiter.try_acquire(1).await).retry_after(), Some(secs(58)));
    rig.server.run(("DEL", "ratesluice:{api}:log"));
    assert_eq!(denial(limiter.try_acquire(1).await).retry_after(), Some(secs(60)));
}
