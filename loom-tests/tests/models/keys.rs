//! The table of keys. Under loom a leaf is rebuilt for its third key, and split if `max_keys` allows.

use loom_sync::Fault::{NoSecondLook, Relaxed, SplitCas, SplitSwap};
use ratesluice_loom::ManualClock;

use crate::model::{HOLD, Model, OVER_ADMITTED, UNORDERED, outcomes};
use crate::race::{NO_SUCH_ORDER, Race};
use crate::script::Call::*;
use crate::script::keyed;

const TABLE: &str = "keys/table.rs";

const BUCKET: &str = "token-bucket 1/s burst 2";
/// Values of `max_keys`.
const GROWS: usize = 4;
const SPLITS: usize = 100;

/// A cell is moved or forgotten with a load and a store, so a decision can fall between the two.
fn catching_a_split_removal(preemptions: usize) -> Model {
    Model::with_preemptions(preemptions).catches(SplitCas(TABLE), OVER_ADMITTED)
}

#[test]
fn the_third_key_grows_or_splits_the_table() {
    outcomes(None, None, || {
        let bytes = |max_keys, count| {
            let keys = keyed(BUCKET, max_keys, &ManualClock::new());
            (0..count).for_each(|key| assert!(keys.key(&key).try_acquire(1).is_ok()));
            keys.memory_bytes()
        };
        assert_eq!(bytes(GROWS, 1), bytes(GROWS, 2));
        assert!(bytes(GROWS, 3) > bytes(GROWS, 2));
        // A second leaf costs more than a larger table does.
        assert!(bytes(SPLITS, 3) - bytes(GROWS, 3) > bytes(GROWS, 3) - bytes(GROWS, 2));
    });
}

#[test]
fn two_first_calls() {
    let model = Model::exhaustive().catches(NoSecondLook(TABLE), OVER_ADMITTED);
    Race::on(BUCKET)
        .keyed(GROWS)
        .after(&[Key(1), Take(1)])
        .thread(&[Take(1)])
        .thread(&[Take(2)])
        .check(2..=2, model);
}

#[test]
fn two_first_calls_on_an_empty_table() {
    Race::on("fixed-window 2/2s")
        .keyed(GROWS)
        .after(&[Advance(2000)])
        .thread(&[Take(1)])
        .thread(&[Take(2)])
        .check(2..=2, Model::exhaustive().catches(NoSecondLook(TABLE), OVER_ADMITTED));
}

/// Whoever finds the new entry must also find that it has a smaller burst than the table.
#[test]
fn two_first_calls_under_an_own_policy() {
    Race::on(BUCKET)
        .keyed(GROWS)
        .after(&[SetOwnPolicy("token-bucket 1/s burst 1"), Key(1), Take(1)])
        .thread(&[Take(1)])
        .thread(&[Take(1)])
        .check(1..=1, Model::with_preemptions(3).catches(Relaxed(TABLE), UNORDERED));
}

#[test]
fn growth_racing_a_decision() {
    Race::on(BUCKET)
        .keyed(GROWS)
        .after(&[Take(1), Key(1), Take(1)])
        .thread(&[Key(2), Take(1)])
        .thread(&[Take(1), Take(1)])
        .check(1..=1, catching_a_split_removal(3));
}

/// The ring may be copied with its turnover half done.
#[test]
fn growth_racing_a_turnover() {
    Race::on("sliding-window 3/2s slots 2")
        .keyed(GROWS)
        .after(&[Take(1), Key(1), Take(1), Advance(1500)])
        .thread(&[Key(2), Take(1)])
        .thread(&[Take(1)])
        .check(2..=2, catching_a_split_removal(2));
}

/// One call misses the key just before another stores it, and looks again in the next table while
/// the key is on its way there. It must not book on the copy while the original can be booked on.
#[test]
fn growth_racing_a_call_that_missed_its_key() {
    Race::on(BUCKET)
        .keyed(GROWS)
        .after(&[Key(1), Take(1)])
        .thread(&[Take(1), Take(1)])
        .thread(&[Take(1), Key(2), Take(1)])
        .check(2..=2, catching_a_split_removal(2));
}

#[test]
fn split_racing_a_decision() {
    Race::on(BUCKET)
        .keyed(SPLITS)
        .after(&[Take(1), Key(1), Take(1)])
        .thread(&[Key(2), Take(1)])
        .thread(&[Take(1), Take(1)])
        .check(1..=1, catching_a_split_removal(2));
}

/// The reservation may find the old leaf's table gone before it has read the clock.
#[test]
fn split_racing_a_reservation() {
    Race::on(BUCKET)
        .keyed(SPLITS)
        .after(&[Advance(5000), Take(1), Key(1), Take(1)])
        .thread(&[Key(2), Take(1)])
        .thread(&[Reserve(1)])
        .check(1..=1, catching_a_split_removal(2));
}

/// One of them may wait for the lock of a leaf that has become a branch.
#[test]
fn split_racing_two_first_calls() {
    Race::on(BUCKET)
        .keyed(SPLITS)
        .after(&[Key(1), Take(1), Key(2), Take(1)])
        .thread(&[Take(1)])
        .thread(&[Take(2)])
        .check(
            2..=2,
            Model::with_preemptions(2).catches(NoSecondLook("keys/leaf.rs"), OVER_ADMITTED),
        );
}

/// There is room for one key. Key 0 owes nothing, so whichever calls first gets it.
#[test]
fn reuse_racing_the_idle_key() {
    Race::on(BUCKET)
        .keyed(1)
        .after(&[Take(1), Advance(1000)])
        .thread(&[Key(1), Take(1), Key(0), Take(2)])
        .thread(&[Take(2)])
        .with_any_wait()
        .check(0..=2, Model::with_preemptions(3).catches(SplitCas(TABLE), NO_SUCH_ORDER));
}

/// After a split, a decision on one key also clears out the idle ones.
#[test]
fn tidying_racing_the_idle_key() {
    Race::on(BUCKET)
        .keyed(SPLITS)
        .after(&[Take(1), Key(1), Take(1), Key(2), Take(1), Advance(1000)])
        .thread(&[Key(1), Take(1), Take(1)])
        .thread(&[Take(1)])
        .check(2..=2, catching_a_split_removal(2));
}

/// There is room for three keys, and two new ones race for the last place.
#[test]
fn full_table() {
    Race::on(BUCKET)
        .keyed(2)
        .after(&[Take(1), Key(1), Take(1)])
        .thread(&[Key(2), Take(1)])
        .thread(&[Take(1), Key(3), Take(1)])
        .check(1..=1, catching_a_split_removal(2));
}

/// Key 0 is forgotten at 1 s, and comes back on a core that reads 0.5 s.
#[test]
fn reuse_with_a_stale_clock() {
    Race::on("token-bucket 1/s burst 1")
        .keyed(GROWS)
        .after(&[Take(1), Key(1), Take(1), Advance(1000)])
        .thread(&[Key(2), Take(1)])
        .thread(&[Lag(500), Take(1), Lag(0), Advance(500), Take(1)])
        .check(1..=1, catching_a_split_removal(2));
}

#[test]
fn table_policy_racing_a_decision() {
    Race::on(BUCKET)
        .keyed(GROWS)
        .after(&[Advance(1000), Take(1)])
        .thread(&[SetPolicy("token-bucket 8/s burst 4")])
        .thread(&[Take(1), Take(1)])
        .check(3..=3, catching_a_split_removal(3));
}

#[test]
fn own_policy_racing_a_decision() {
    let model = Model::with_preemptions(3).catches(SplitSwap(HOLD), OVER_ADMITTED);
    Race::on(BUCKET)
        .keyed(GROWS)
        .after(&[Advance(1000), Take(1)])
        .thread(&[SetOwnPolicy("token-bucket 8/s burst 4")])
        .thread(&[Take(1), Take(1)])
        .check(3..=3, model);
}
