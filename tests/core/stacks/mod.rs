//! Several limits taken as one.

#[cfg(feature = "tokio")]
mod waiting;

use std::thread;
use std::time::Duration;

use ratesluice::{
    Algorithm, Claim, Keyed, ManualClock, Reason, acquire_all_blocking, try_acquire_all,
};

use crate::gate::{Gate, on, on_every_policy, on_every_policy_but_leaky, per_second, refusal};
use crate::support::{eventually, ms, policy, secs};

fn limiter(text: &str, clock: &ManualClock) -> Gate {
    Gate::plain(policy(text), clock)
}

#[test]
fn a_stack_charges_every_claim_and_each_grant_settles_alone() {
    on_every_policy_but_leaky(|gate, clock| {
        let other = limiter("100/min", clock);
        let [first, second] = try_acquire_all([gate.claim(3), other.claim(70)]).unwrap();
        assert_eq!(
            (first.cost(), second.cost(), gate.available(), other.available()),
            (3, 70, 7, 30)
        );
        second.settle(20);
        assert_eq!((gate.available(), other.available()), (7, 80));
    });
}

#[test]
fn a_vec_of_claims_gives_a_vec_of_grants_in_its_order() {
    let clock = ManualClock::new();
    let gates = Vec::from_iter((0..100).map(|_| limiter("100/min", &clock)));
    let claims: Vec<_> = gates.iter().zip(0..).map(|(gate, cost)| gate.claim(cost)).collect();
    assert!(try_acquire_all(claims).unwrap().iter().map(|grant| grant.cost()).eq(0..100));
    assert!(gates.iter().map(Gate::available).eq((1..=100).rev()));
    assert!(try_acquire_all(Vec::<Claim<'_>>::new()).unwrap().is_empty());
}

#[test]
fn a_refusal_charges_nothing() {
    on_every_policy(|gate, clock| {
        let spent = limiter("1/min", clock);
        spent.try_acquire(1).unwrap();
        assert_eq!(try_acquire_all([gate.claim(3), spent.claim(1)]).unwrap_err().index(), 1);
        assert_eq!(try_acquire_all([spent.claim(1), gate.claim(3)]).unwrap_err().index(), 0);
        assert_eq!((gate.available(), gate.status().reset_after()), (10, Duration::ZERO));
    });
}

#[test]
fn the_refusal_is_the_first_claims_with_the_longest_wait() {
    let clock = ManualClock::new();
    let gates = ["1/s", "1/min", "1/min", "1/2s"].map(|text| limiter(text, &clock));
    try_acquire_all(gates.each_ref().map(|gate| gate.claim(1))).unwrap();

    let denied = try_acquire_all(gates.each_ref().map(|gate| gate.claim(1))).unwrap_err();
    assert_eq!((denied.index(), denied.retry_after()), (1, Some(secs(60))));
    let denied = try_acquire_all([gates[1].claim(1), gates[0].claim(2)]).unwrap_err();
    assert_eq!(
        (denied.index(), denied.reason(), denied.retry_after()),
        (1, Reason::TooCostly, None)
    );
}

#[test]
fn claims_on_one_cell_add_up() {
    on_every_policy(|gate, _| {
        let clone = gate.clone();
        for (first, second) in [(6, 5), (u64::MAX, 2), (1 << 63, 1 << 63)] {
            assert_eq!(
                refusal(try_acquire_all([gate.claim(first), clone.claim(second)])),
                (Reason::TooCostly, None)
            );
        }
        let [first, second] = try_acquire_all([gate.claim(6), clone.claim(4)]).unwrap();
        assert_eq!((first.cost(), second.cost(), gate.available()), (6, 4, 0));
        assert_eq!(
            refusal(try_acquire_all([gate.claim(2), clone.claim(3)])),
            refusal(gate.peek(5))
        );
        first.settle(0);
        second.settle(0);
        assert_eq!(gate.available(), 10);
    });
}

#[test]
fn claims_on_one_key_add_up_in_a_long_stack() {
    let keyed: Keyed<u64> = Keyed::new("3/day".parse().unwrap());
    let stack = |claims: u64| Vec::from_iter((0..claims).map(|at| keyed.key(&(at % 50)).claim(1)));
    let denied = try_acquire_all(stack(151)).unwrap_err();
    assert_eq!((denied.reason(), denied.index()), (Reason::TooCostly, 0));
    try_acquire_all(stack(125)).unwrap();
    assert!((0..50).all(|key| keyed.key(&key).available() == key / 25));
}

#[test]
fn claims_on_different_keys_or_stores_do_not_add_up() {
    let [one, other] = [(); 2].map(|()| Keyed::<str>::new(policy("1/day")));
    try_acquire_all([one.key("a").claim(1), one.key("b").claim(1), other.key("a").claim(1)])
        .unwrap();
    assert_eq!([one.key("a"), one.key("b"), other.key("a")].map(|key| key.available()), [0; 3]);
}

#[test]
fn racing_stacks_never_over_admit() {
    for algorithm in Algorithm::ALL {
        let clock = ManualClock::new();
        let (a, b) = (
            Gate::plain(per_second(algorithm, 3_000), &clock),
            Gate::keyed(policy("2000/s"), &clock),
        );
        let race = |x: &Gate, y: &Gate| {
            (0..3_000).filter(|_| try_acquire_all([x.claim(1), y.claim(1)]).is_ok()).count()
        };
        let granted: usize = thread::scope(|scope| {
            let racers = [(&a, &b), (&b, &a), (&a, &b), (&b, &a)]
                .map(|(x, y)| scope.spawn(move || race(x, y)));
            racers.map(|racer| racer.join().unwrap()).iter().sum()
        });
        let granted = granted as u64;
        assert!(
            granted > 0 && granted + a.available() <= 3_000 && granted + b.available() <= 2_000,
            "{algorithm}"
        );
    }
}

#[test]
fn a_blocked_stack_waits_for_its_slowest_claim() {
    on("token-bucket 1/s burst 5", |gate, clock| {
        let other = limiter("token-bucket 1/s burst 5", clock);
        try_acquire_all([gate.claim(4), other.claim(4)]).unwrap();
        let stack = |max_wait| acquire_all_blocking([gate.claim(2), other.claim(4)], max_wait);
        assert_eq!(refusal(stack(ms(2_999))), (Reason::RateExceeded, Some(secs(3))));
        thread::scope(|scope| {
            let waiter = scope.spawn(|| stack(secs(3)).is_ok());
            eventually("the stack joins a line", || {
                gate.available() == 0 || other.available() == 0
            });
            clock.advance(secs(3));
            assert!(waiter.join().unwrap());
        });
        assert_eq!((gate.available(), other.available()), (2, 0));
    });
}
