//! `try_acquire_each` answers as one call after another does.

use fastrand::Rng;
use ratesluice::{Algorithm, Rate, Reason};

use super::table;
use crate::model::{Answer, Model};
use crate::random;
use crate::support::{YEAR, cases, ns, policy, secs};

#[test]
fn a_batch_answers_as_single_calls_and_the_model_do() {
    for seed in 0..cases(60) {
        let rng = &mut Rng::with_seed(seed);
        let policy = random::policy(rng, Algorithm::ALL[seed as usize % 6]);
        let [(batched, clock), (single, its_clock)] = [(); 2].map(|()| table(policy, 1 << 20));
        // The larger tables have split, and so are prefetched.
        let (keys, mut model) =
            (rng.choice([3, 200, 20_000]).unwrap(), Model::new(policy, clock.now()));
        for round in 0..8 {
            let length =
                if round == 0 { keys / 2 } else { rng.choice([0, 1, 63, 64, 65, 200]).unwrap() };
            let mut call = |_| {
                (if rng.u8(..16) == 0 { 0 } else { rng.u64(..keys) }, random::cost(rng, policy))
            };
            let (calls, mut answers) = (Vec::from_iter((0..length).map(&mut call)), Vec::new());
            batched.try_acquire_each(calls.iter().map(|(key, cost)| (key, *cost)), |answer| {
                answers.push(answer)
            });
            let expected =
                calls.iter().map(|(key, cost)| single.key(key).try_acquire(*cost).map(drop));
            assert_eq!(answers, Vec::from_iter(expected), "seed {seed}");

            for (id, (&(_, cost), answer)) in
                calls.iter().zip(answers).filter(|((key, _), _)| *key == 0).enumerate()
            {
                assert!(
                    model.allows(cost, secs(0), &Answer::of(answer.map(|()| secs(0)))),
                    "seed {seed}"
                );
                if answer.is_ok() {
                    model.charge(round << 16 | id, cost, secs(0));
                }
            }
            let pause = random::interval(rng, policy).min(YEAR);
            [&clock, &its_clock].iter().for_each(|clock| clock.advance(pause));
            model.advance(pause);
        }
    }
}

#[test]
fn each_answer_comes_before_the_next_decision_and_may_use_the_table() {
    let ((keyed, _), mut reasons) = (table(policy("2/min"), 1), Vec::new());
    keyed.try_acquire_each([(&1, 2), (&1, 1), (&1, 1), (&2, 1), (&2, 3), (&2, 0)], |answer| {
        reasons.push(answer.err().map(|denied| denied.reason()));
        if answer.is_err() {
            keyed.key(&1).pause(secs(600));
        }
    });
    let refused =
        [Reason::RateExceeded, Reason::Paused, Reason::TooManyKeys, Reason::TooCostly].map(Some);
    assert_eq!(reasons, [&[None][..], &refused, &[None]].concat());
}

/// A first call books by a later reading than the batch's, and the key's next must not be behind that.
#[test]
fn a_new_key_has_its_whole_burst_while_time_moves() {
    let ((keyed, clock), mut passed) = (table(policy("token-bucket 10/s burst 2"), 100), 0);
    keyed.try_acquire_each([(&1, 1), (&1, 1), (&2, 1), (&2, 1)], |answer| {
        passed += u32::from(answer.is_ok());
        clock.advance(secs(1));
    });
    assert_eq!(passed, 4);
}

/// The batch's reading is then older than the key's state, which by that reading has no room.
#[test]
fn a_call_that_comes_between_two_of_a_batch_does_not_get_the_second_refused() {
    for algorithm in Algorithm::ALL {
        let is_bucket = matches!(algorithm, Algorithm::TokenBucket | Algorithm::LeakyBucket);
        let period = ns(if is_bucket { 200 } else { 1_000_000 });
        let (keyed, clock) = table(random::assemble(algorithm, Rate::new(2, period), 2, 2), 10);
        let mut answers = Vec::new();
        keyed.key(&0).try_acquire(1).unwrap();
        keyed.key(&1).try_acquire(1).unwrap();
        clock.advance(period * 2);
        keyed.try_acquire_each([(&0, 1), (&1, 1)], |answer| {
            answers.push(answer);
            clock.advance(period * 2);
            let _ = keyed.key(&1).try_acquire(1);
            clock.advance(period / 2);
        });
        assert_eq!(answers, [Ok(()); 2], "{algorithm}");
    }
}
