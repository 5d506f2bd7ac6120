//! Two policies under one name, as in a rolling deploy.

use fastrand::Rng;

use crate::rig::{Rig, answer, denial, ms, passes, secs};
use crate::verbs::FIVE_AN_HOUR;

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn limiters_are_independent_unless_they_share_a_name() {
    let rig = Rig::frozen();
    let alice = |name, policy| rig.builder(name, policy).build_keyed().unwrap().key("alice");
    assert_eq!(passes(&alice("x", "1/min"), 9).await, 1);
    assert_eq!(passes(&alice("y", "5/min"), 9).await, 5);
    assert_eq!(passes(&alice("x", "5/min"), 9).await, 4);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn any_two_policies_share_one_allowance() {
    let rig = Rig::frozen();
    let others = [
        "token-bucket 1/min burst 8",
        "sliding-window 8/min",
        "3/day",
        "leaky-bucket 1/min capacity 2",
    ];
    let policies: Vec<_> = FIVE_AN_HOUR.into_iter().chain(others).collect();
    for old in &policies {
        for new in &policies[..policies.len() - 1] {
            let name = format!("{old} to {new}");
            let (old, new) = (rig.limiter(&name, old), rig.limiter(&name, new));
            let mut passed = 0;
            for _ in 0..10 {
                passed += passes(&old, 1).await + passes(&new, 1).await;
            }
            assert_eq!(passed as u64, old.policy().limit().max(new.policy().limit()), "{name}");
        }
    }
}

/// A large allowance that refills slowly must not borrow the speed of a small one.
#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_quota_is_not_refilled_at_another_policys_rate() {
    let rig = Rig::frozen();
    for quota in ["token-bucket 1000/day burst 1000", "1000/day", "weighted-window 1000/day"] {
        for fast in ["token-bucket 10/s burst 10", "10/s", "fixed-window 10/s"] {
            let name = format!("{quota} and {fast}");
            let (quota, fast) = (rig.limiter(&name, quota), rig.limiter(&name, fast));
            let mut granted = 0;
            for at in 0..20 {
                rig.at(secs(2 * at));
                granted += quota.try_acquire_some(0..=1000).await.unwrap().cost();
                granted += passes(&fast, 1).await as u64;
            }
            assert_eq!(granted, 1000, "{name}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_new_rate_applies_from_then_on_and_refills_nothing() {
    let rig = Rig::frozen();
    let (old, new) = (
        rig.limiter("api", "token-bucket 1/day burst 10"),
        rig.limiter("api", "token-bucket 20/s burst 10"),
    );
    assert_eq!(passes(&old, 11).await, 10);
    assert_eq!(denial(new.try_acquire(1).await).retry_after(), Some(ms(50)));
    rig.at(ms(50));
    assert_eq!(passes(&new, 2).await, 1);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn mixed_calls_stay_within_the_looser_policy_and_quote_true_waits() {
    let rig = Rig::frozen();
    let policies = [
        "token-bucket 10/s burst 10",
        "token-bucket 3/s burst 10",
        "leaky-bucket 7/s capacity 4",
        "10/s",
        "sliding-log 10/2s",
        "weighted-window 5/s",
    ];
    let mut rng = Rng::with_seed(7);
    for round in 0..30 {
        let pair = [(); 2].map(|()| rig.limiter(&round.to_string(), rng.choice(policies).unwrap()));
        let (mut now, mut turns) = (ms(0), Vec::new());
        for _ in 0..80 {
            let limiter = &pair[rng.usize(..2)];
            now += ms(rng.u64(..60));
            rig.at(now);
            match answer(limiter.reserve(1, ms(rng.u64(..300))).await) {
                Ok(turn) => turns.push(now + turn.delay()),
                Err(denied) if rng.u8(..8) == 0 => {
                    now += denied.retry_after().unwrap();
                    rig.at(now);
                    limiter.peek(1).await.unwrap();
                }
                Err(_) => {}
            }
        }
        turns.sort();
        for (first, from) in turns.iter().enumerate() {
            for (count, to) in (1..).zip(&turns[first..]) {
                let most = 10.0 + 10.0 * (*to - *from).as_secs_f64();
                assert!(
                    f64::from(count) <= most + 1e-4,
                    "{pair:?}: {count} from {from:?} to {to:?}"
                );
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_pause_binds_every_policy_and_a_reset_frees_them() {
    let rig = Rig::frozen();
    let (old, new) = (rig.limiter("api", "5/day"), rig.limiter("api", "token-bucket 5/s burst 5"));
    assert_eq!(passes(&old, 2).await, 2);
    old.pause(secs(9)).await.unwrap();
    assert_eq!(denial(new.try_acquire(1).await).retry_after(), Some(secs(9)));
    new.reset().await.unwrap();
    assert_eq!(passes(&new, 6).await, 5);
}
