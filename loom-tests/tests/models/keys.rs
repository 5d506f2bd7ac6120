//! The table of keys. Under loom it is rebuilt for its third key, and split for its fifth.

use loom_sync::Fault::{NoSecondLook, Relaxed, SplitCas, SplitSwap};
use ratesluice_loom::ManualClock;

use crate::model::{HOLD, Model, OVER_ADMITTED, outcomes};
use crate::race::{NO_SUCH_ORDER, Race};
use crate::script::Call::{self, *};
use crate::script::keyed;

const ENTRY: &str = "keys/entry.rs";
const TABLE: &str = "keys/table.rs";

const BUCKET: &str = "token-bucket 1/s burst 2";
/// A `max_keys` that turns no one away.
const ROOMY: usize = 100;
/// Keys 0 to 3, which fill the largest table.
const FOUR_KEYS: &[Call] =
    &[Advance(5000), Take(1), Key(1), Take(1), Key(2), Take(1), Key(3), Take(1)];

/// A cell is moved or forgotten with a load and a store, so a decision can fall between the two.
fn catching_a_split_removal(preemptions: usize) -> Model {
    Model::with_preemptions(preemptions).catches(SplitCas(ENTRY), OVER_ADMITTED)
}

#[test]
fn the_third_key_grows_the_table_and_the_fifth_splits_it() {
    outcomes(None, None, || {
        let keys = keyed(BUCKET, ROOMY, &ManualClock::new());
        let bytes = [0, 1, 2, 3, 4].map(|key| {
            keys.key(&key).try_acquire(1).unwrap();
            keys.memory_bytes()
        });
        assert!(bytes[0] == bytes[1] && bytes[1] < bytes[2] && bytes[2] == bytes[3]);
        assert!(bytes[4] - bytes[3] > bytes[2] - bytes[1]);
    });
}

#[test]
fn two_first_calls() {
    let model = Model::exhaustive().catches(NoSecondLook(TABLE), OVER_ADMITTED);
    Race::on(BUCKET)
        .keyed(ROOMY)
        .after(&[Key(1), Take(1)])
        .thread(&[Take(1)])
        .thread(&[Take(2)])
        .check(2..=2, model);
}

#[test]
fn two_first_calls_on_an_empty_table() {
    Race::on("fixed-window 2/2s")
        .keyed(ROOMY)
        .after(&[Advance(2000)])
        .thread(&[Take(1)])
        .thread(&[Take(2)])
        .check(2..=2, Model::exhaustive().catches(NoSecondLook(TABLE), OVER_ADMITTED));
}

/// Whoever finds the new entry must also find that it has a smaller burst than the table.
#[test]
fn two_first_calls_under_an_own_policy() {
    Race::on(BUCKET)
        .keyed(ROOMY)
        .after(&[SetOwnPolicy("token-bucket 1/s burst 1"), Key(1), Take(1)])
        .thread(&[Take(1)])
        .thread(&[Peek(2), Take(1)])
        .check(1..=1, Model::with_preemptions(3).catches(Relaxed(TABLE), NO_SUCH_ORDER));
}

#[test]
fn growth_racing_a_decision() {
    Race::on(BUCKET)
        .keyed(ROOMY)
        .after(&[Take(1), Key(1), Take(1)])
        .thread(&[Key(2), Take(1)])
        .thread(&[Take(1), Take(1)])
        .check(1..=1, catching_a_split_removal(3));
}

#[test]
fn growth_racing_a_packed_turnover() {
    Race::on("sliding-window 3/2s slots 2")
        .keyed(ROOMY)
        .after(&[Take(1), Key(1), Take(1), Advance(2500)])
        .thread(&[Key(2), Take(1)])
        .thread(&[Take(1)])
        .check(3..=3, catching_a_split_removal(2));
}

/// One call misses the key just before another stores it, and looks again in the next table while
/// the key is on its way there. It must not book on the copy while the original can be booked on.
#[test]
fn growth_racing_a_call_that_missed_its_key() {
    Race::on(BUCKET)
        .keyed(ROOMY)
        .after(&[Key(1), Take(1)])
        .thread(&[Take(1), Take(1)])
        .thread(&[Take(1), Key(2), Take(1)])
        .check(2..=2, catching_a_split_removal(2));
}

#[test]
fn split_racing_a_decision() {
    Race::on(BUCKET)
        .keyed(ROOMY)
        .after(FOUR_KEYS)
        .thread(&[Key(4), Take(1)])
        .thread(&[Take(1), Take(1)])
        .check(1..=1, catching_a_split_removal(2));
}

#[test]
fn split_racing_a_reservation() {
    Race::on(BUCKET)
        .keyed(ROOMY)
        .after(FOUR_KEYS)
        .thread(&[Key(4), Take(1)])
        .thread(&[Reserve(1)])
        .check(1..=1, catching_a_split_removal(2));
}

/// One of them may wait for the lock of a shard that is no longer its key's.
#[test]
fn split_racing_two_first_calls() {
    Race::on(BUCKET)
        .keyed(ROOMY)
        .after(&[Key(1), Take(1), Key(2), Take(1), Key(3), Take(1), Key(4), Take(1)])
        .thread(&[Take(1)])
        .thread(&[Take(2)])
        .check(2..=2, Model::with_preemptions(2).catches(NoSecondLook(TABLE), OVER_ADMITTED));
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
        .check(0..=2, Model::with_preemptions(2).catches(SplitCas(ENTRY), NO_SUCH_ORDER));
}

/// After a split, a decision on one key also clears out the idle ones.
#[test]
fn eviction_racing_the_idle_key() {
    Race::on(BUCKET)
        .keyed(ROOMY)
        .after(&[
            Take(1),
            Key(1),
            Take(1),
            Key(2),
            Take(1),
            Key(3),
            Take(1),
            Key(4),
            Take(1),
            Advance(1000),
        ])
        .thread(&[Key(1), Take(1)])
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

/// Key 0 is evicted at 4 s, and comes back on cores that read 3 s.
#[test]
fn reuse_with_a_stale_clock() {
    Race::on("token-bucket 1/s burst 4")
        .keyed(1)
        .after(&[Take(4), Advance(4000), Key(1), Keep(1), Settle(0)])
        .thread(&[Lag(1000), Take(1), Take(2)])
        .thread(&[Lag(1000), Take(2)])
        .with_any_wait()
        .check(4..=4, Model::with_preemptions(2).catches_split_commit());
}

#[test]
fn table_policy_racing_a_decision() {
    Race::on(BUCKET)
        .keyed(ROOMY)
        .after(&[Advance(1000), Take(1)])
        .thread(&[SetPolicy("token-bucket 8/s burst 4")])
        .thread(&[Take(1), Take(1)])
        .check(3..=3, Model::with_preemptions(3).catches(SplitSwap(HOLD), OVER_ADMITTED));
}

#[test]
fn own_policy_racing_a_decision() {
    let model = Model::with_preemptions(3).catches(SplitSwap(HOLD), OVER_ADMITTED);
    Race::on(BUCKET)
        .keyed(ROOMY)
        .after(&[Advance(1000), Take(1)])
        .thread(&[SetOwnPolicy("token-bucket 8/s burst 4")])
        .thread(&[Take(1), Take(1)])
        .check(3..=3, model);
}
