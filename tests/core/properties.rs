//! Properties that need no model: they compare a limiter with its own word, or with its policy's
//! bound.

use std::time::Duration;

use fastrand::Rng;
use ratesluice::{Algorithm, ManualClock, Policy, Rate};

use crate::bound::{self, Turn};
use crate::gate::{Gate, on_both_stores, per_second};
use crate::random;
use crate::support::{YEAR, cases, ms, ns, secs};

/// Runs `test` on random policies of every algorithm, in both stores, some way into the clock's
/// life.
fn on_random_policies(seeds: u64, test: impl Fn(&mut Rng, &Gate, &ManualClock)) {
    for (seed, algorithm) in
        (0..cases(seeds)).flat_map(|seed| Algorithm::ALL.map(|algorithm| (seed, algorithm)))
    {
        let mut rng = Rng::with_seed(seed);
        let policy = random::policy(&mut rng, algorithm);
        on_both_stores(policy, |gate, clock| {
            clock.advance(random::duration(&mut rng, random::lifetime(policy) / 2));
            test(&mut rng, gate, clock);
        });
    }
}

/// Lets `time` pass, unless that would outlive what the policy is promised.
fn advance_in_range(clock: &ManualClock, policy: Policy, time: Duration) -> bool {
    let in_range = time <= random::lifetime(policy) - clock.now();
    if in_range {
        clock.advance(time);
    }
    in_range
}

#[test]
fn the_advertised_wait_is_enough_and_no_longer_than_needed() {
    on_random_policies(200, |rng, gate, clock| {
        let policy = gate.policy();
        for _ in 0..30 {
            let cost = random::cost(rng, policy);
            match rng.u8(..8) {
                0 => gate.pause(random::interval(rng, policy)),
                1 => drop(gate.reserve(cost, Duration::MAX)),
                2 => drop(
                    gate.try_acquire(cost)
                        .map(|grant| grant.settle(random::up_to(rng, cost.saturating_mul(3)))),
                ),
                _ => {}
            }
            let Err(denied) = gate.try_acquire(cost) else { continue };
            let Some(wait) = denied.retry_after() else { continue };
            if advance_in_range(clock, policy, wait) {
                assert!(
                    gate.try_acquire(cost).is_ok(),
                    "{cost} refused after its wait of {wait:?}"
                );
            }
            let Some(wait) = gate.peek(cost).err().and_then(|denied| denied.retry_after()) else {
                continue;
            };
            if advance_in_range(clock, policy, wait - ns(1)) {
                assert_eq!(
                    gate.wait_for(cost),
                    ns(1),
                    "{cost}, a nanosecond before its wait of {wait:?} is over"
                );
            }
        }
    });
}

#[test]
fn recorded_turns_stay_within_the_policys_bound() {
    on_random_policies(100, |rng, gate, clock| {
        let policy = gate.policy();
        let (mut turns, mut reservations) = (Vec::new(), Vec::new());
        let turn = |at, cost| Turn { earliest: at, latest: at, cost };
        for _ in 0..80 {
            let (cost, now) = (random::cost(rng, policy), clock.now());
            match rng.u8(..16) {
                0..=2 => turns.extend(gate.try_acquire(cost).map(|_| turn(now, cost))),
                3..=5 => turns.extend(
                    gate.try_acquire_some(1..=u64::MAX).map(|grant| turn(now, grant.cost())),
                ),
                6..=9 => reservations
                    .extend(gate.reserve(cost, Duration::MAX).map(|r| (now + r.delay(), r))),
                10 | 11 if !reservations.is_empty() => {
                    let (at, reservation) = reservations.remove(rng.usize(..reservations.len()));
                    // A turn that has come was used, whatever the caller does next.
                    turns.extend((at < now).then(|| turn(at, reservation.cost())));
                    reservation.cancel();
                }
                12 => gate.pause(random::interval(rng, policy)),
                _ => drop(advance_in_range(clock, policy, random::interval(rng, policy))),
            }
        }
        turns.extend(reservations.iter().map(|(at, reservation)| turn(*at, reservation.cost())));
        bound::check(policy, &turns, &[]).unwrap();
    });
}

#[test]
fn the_bound_check_catches_one_too_many() {
    let turn = |at, cost| Turn { earliest: at, latest: at, cost };
    for algorithm in Algorithm::ALL {
        let policy = per_second(algorithm, 10);
        assert_eq!(bound::check(policy, &[turn(secs(5), 10), turn(secs(6), 10)], &[]), Ok(()));
        assert!(
            bound::check(policy, &[turn(secs(5), 10), turn(ms(5_099), 1)], &[]).is_err(),
            "{policy}"
        );
    }
}

#[test]
fn reserved_turns_come_in_the_order_of_booking() {
    on_random_policies(100, |rng, gate, clock| {
        let (policy, mut latest) = (gate.policy(), Duration::ZERO);
        for _ in 0..40 {
            let cost = random::cost(rng, policy).max(1);
            if let Ok(reservation) = gate.reserve(cost, Duration::MAX) {
                let turn = clock.now() + reservation.delay();
                assert!(turn >= latest, "{cost} was booked at {turn:?}, before {latest:?}");
                latest = turn;
            }
            match rng.u8(..8) {
                0 => gate.pause(random::interval(rng, policy)),
                1 | 2 => drop(advance_in_range(clock, policy, random::interval(rng, policy))),
                _ => {}
            }
        }
    });
}

#[test]
fn a_bucket_gives_exactly_its_count_in_each_whole_period() {
    for seed in 0..cases(300) {
        let mut rng = Rng::with_seed(seed);
        let rate = random::policy(&mut rng, Algorithm::LeakyBucket).rate();
        let (n, period) = (rate.count(), rate.period());
        on_both_stores(Policy::token_bucket(rate, n * 3), |gate, clock| {
            clock.advance(random::duration(&mut rng, random::lifetime(gate.policy()) - YEAR * 6));
            gate.try_acquire(n * 3).unwrap();
            // Above one a nanosecond, the total may be ahead by one unit.
            let (mut taken, ahead) = (0, u64::from(u128::from(n) > period.as_nanos()));
            for periods in 1..=5 {
                // However the period is cut up, the pieces add up to the whole.
                let mut cuts: Vec<_> =
                    (0..rng.u8(..9)).map(|_| random::duration(&mut rng, period)).collect();
                cuts.extend([Duration::ZERO, period]);
                cuts.sort();
                let take_after = |piece: &[Duration]| {
                    clock.advance(piece[1] - piece[0]);
                    gate.try_acquire_some(0..=u64::MAX).unwrap().cost()
                };
                taken += cuts.windows(2).map(take_after).sum::<u64>();
                assert!(
                    (n * periods..=n * periods + ahead).contains(&taken),
                    "{taken} in {periods} periods"
                );
            }
        });
    }
}

#[test]
fn a_long_queue_of_reservations_does_not_drift() {
    for policy in [
        Policy::token_bucket(Rate::per_second(3), 1),
        Policy::leaky_bucket(Rate::per_second(3), 9_999),
    ] {
        on_both_stores(policy, |gate, _| {
            for k in 0..9_000u64 {
                assert_eq!(
                    gate.reserve(1, Duration::MAX).unwrap().delay(),
                    ns((k * 1_000_000_000).div_ceil(3))
                );
            }
        });
    }
}

#[test]
fn no_argument_panics_or_wraps() {
    const COSTS: [u64; 8] =
        [0, 1, u32::MAX as u64, 1 << 32, 1 << 62, 1 << 63, u64::MAX - 1, u64::MAX];
    let times =
        [Duration::ZERO, ns(1), YEAR * 10, YEAR * 300, ns(u64::MAX), secs(u64::MAX), Duration::MAX];
    on_random_policies(100, |rng, gate, clock| {
        for _ in 0..60 {
            let policy = gate.policy();
            let cost =
                if rng.bool() { random::cost(rng, policy) } else { rng.choice(COSTS).unwrap() };
            let (huge, time) = (rng.choice(COSTS).unwrap(), rng.choice(times).unwrap());
            let wait =
                || gate.peek(1).err().map(|denied| denied.retry_after().unwrap_or(Duration::MAX));
            let (available_before, wait_before) = (gate.available(), wait());
            match rng.u8(..8) {
                0 => drop(gate.try_acquire_some(cost..=huge)),
                1 => drop(gate.reserve(cost, time)),
                2 => gate.try_acquire(0).unwrap().settle(huge),
                3 => gate.pause(time),
                4 => drop(ratesluice::try_acquire_all([gate.claim(cost), gate.claim(huge)])),
                5 => drop(gate.acquire_blocking(cost, Duration::ZERO)),
                6 => {
                    let next = random::successor(rng, policy);
                    if clock.now() <= random::lifetime(next) {
                        gate.set_policy(next).unwrap();
                    }
                    continue;
                }
                _ => {
                    advance_in_range(clock, policy, random::interval(rng, policy));
                    continue;
                }
            }
            // Each of those only takes, so a wrap would show as a gain.
            assert!(
                gate.available() <= available_before && wait() >= wait_before,
                "{cost}, {huge}, {time:?}"
            );
            assert!(
                gate.status().reset_after()
                    >= wait().filter(|wait| *wait < Duration::MAX).unwrap_or_default()
            );
        }
        gate.reset();
        assert_eq!(gate.available(), gate.policy().limit());
    });
}
