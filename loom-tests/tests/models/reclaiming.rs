//! Nothing is freed while it is read. Atomics that have been dropped panic when used.

use loom_sync::Fault::{NoFence, Relaxed};
use loom_sync::without_drop_checks;

use crate::model::{Model, UNORDERED};
use crate::race::Race;
use crate::script::Call::*;

const RECLAIM: &str = "sync/reclaim.rs";

fn catching_weak_pins(preemptions: usize) -> Model {
    Model::with_preemptions(preemptions)
        .catches(NoFence(RECLAIM), UNORDERED)
        .catches(Relaxed(RECLAIM), UNORDERED)
}

#[test]
fn a_table_is_replaced_while_it_is_read() {
    Race::on("token-bucket 1/s burst 2")
        .keyed(4)
        .after(&[Take(1)])
        .thread(&[SetPolicy("token-bucket 1/s burst 3")])
        .thread(&[Peek(1), Peek(1)])
        .check(2..=2, catching_weak_pins(2));
}

#[test]
fn a_block_is_replaced_while_it_is_read() {
    Race::on("sliding-window 3/2s slots 2")
        .keyed(4)
        .after(&[Take(1), Advance(1000), Take(1)])
        .thread(&[SetOwnPolicy("sliding-window 4/2s slots 2")])
        .thread(&[Peek(1)])
        .check(2..=2, catching_weak_pins(2));
}

/// The reader may follow the key from the first table into the second, which only an `Arc` keeps.
#[test]
fn a_table_is_replaced_twice() {
    let model = Model::with_preemptions(2).catches(NoFence(RECLAIM), "used after free");
    let race = Race::on("fixed-window 2/2s")
        .keyed(4)
        .after(&[Take(1)])
        .thread(&[SetPolicy("fixed-window 3/2s"), SetPolicy("fixed-window 4/2s")])
        .thread(&[Peek(1)]);
    without_drop_checks(|| race.check(3..=3, model));
}
