//! No table is freed while it is read. The atomics of one that has been dropped panic when used.

use loom_sync::Fault::{NoFence, Relaxed};
use loom_sync::without_drop_checks;

use crate::model::{Model, UNORDERED};
use crate::race::Race;
use crate::script::Call::*;

const PUBLISHED: &str = "keys/published.rs";

/// The second reading may move the slot on to the new table, and so let the old one go.
#[test]
fn a_table_is_replaced_while_it_is_read() {
    let model = Model::with_preemptions(3)
        .catches(NoFence(PUBLISHED), UNORDERED)
        .catches(Relaxed(PUBLISHED), UNORDERED);
    Race::on("token-bucket 1/s burst 2")
        .keyed(4)
        .after(&[Take(1)])
        .thread(&[SetPolicy("token-bucket 1/s burst 3")])
        .thread(&[Peek(1), Peek(1)])
        .check(2..=2, model);
}

/// Here a window's table counts as large, so a slot lets go of it after each reading.
#[test]
fn a_large_table_is_replaced_while_it_is_read() {
    let model = Model::with_preemptions(3)
        .catches(NoFence(PUBLISHED), UNORDERED)
        .catches(Relaxed(PUBLISHED), UNORDERED);
    Race::on("fixed-window 2/2s")
        .keyed(4)
        .after(&[Take(1)])
        .thread(&[SetPolicy("fixed-window 3/2s")])
        .thread(&[Peek(1)])
        .check(2..=2, model);
}

/// The reader keeps the first table by its slot, and may follow the key into the second, which only
/// an `Arc` keeps.
#[test]
fn a_table_is_replaced_twice() {
    let model = Model::with_preemptions(2).catches(NoFence(PUBLISHED), "used after free");
    let race = Race::on("fixed-window 2/2s")
        .keyed(4)
        .after(&[Take(1)])
        .thread(&[SetPolicy("fixed-window 3/2s"), SetPolicy("fixed-window 4/2s")])
        .thread(&[Peek(1)]);
    without_drop_checks(|| race.check(3..=3, model));
}
