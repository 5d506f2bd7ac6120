//! A key's cell is unpacked, grows, and is packed again, while others call it.

use loom_sync::Fault::{NoLock, Relaxed, SplitCas, SplitSwap};

use crate::model::{HOLD, Model, OVER_ADMITTED, UNORDERED};
use crate::race::{NO_SUCH_ORDER, Race};
use crate::script::Call::*;

fn window(policy: &'static str) -> Race {
    Race::on(policy).keyed(100)
}

fn catching_a_split_hold() -> Model {
    Model::with_preemptions(2).catches(SplitSwap(HOLD), OVER_ADMITTED)
}

/// The first slot has left, so either call may move the packed word on.
#[test]
fn two_packed_turnovers() {
    window("sliding-window 2/2s slots 2")
        .after(&[Take(2), Advance(2500)])
        .thread(&[Take(1)])
        .thread(&[Take(2)])
        .check(2..=2, Model::exhaustive().catches_split_commit());
}

/// One call books in the packed slot by an old reading, while the other opens a second slot.
#[test]
fn unpacking_racing_a_decision() {
    window("sliding-window 3/3s slots 3")
        .after(&[Advance(500), Take(1), Advance(1000)])
        .thread(&[Take(1)])
        .thread(&[Lag(900), Peek(1), Lag(0), Take(1)])
        .with_any_wait()
        .check(2..=2, Model::with_preemptions(2).catches(Relaxed(HOLD), UNORDERED));
}

/// A pause unpacks the cell too, and here no clock has to lag.
#[test]
fn a_pause_racing_a_packed_decision() {
    window("sliding-window 3/3s slots 3")
        .after(&[Take(1)])
        .thread(&[Pause(1), Advance(1), Peek(1)])
        .thread(&[Take(1)])
        .check(2..=2, catching_a_split_hold());
}

/// Four slots fill the smallest ring. The reservation needs a fifth, while the other call books in the fourth.
#[test]
fn a_larger_block_racing_a_decision() {
    window("sliding-window 6/8s slots 8")
        .after(&[Take(2), Advance(1000), Take(1), Advance(1000), Take(1), Advance(1000), Take(1)])
        .thread(&[Reserve(3)])
        .thread(&[Take(1)])
        .check(3..=4, Model::with_preemptions(2).catches(SplitSwap(HOLD), NO_SUCH_ORDER));
}

/// The credit empties the older slot, so the cell is packed again, perhaps with a turnover half done.
#[test]
fn packing_racing_a_turnover() {
    window("sliding-window 3/4s slots 4")
        .after(&[Keep(1), Advance(1000), Take(1), Advance(1000)])
        .thread(&[Settle(0)])
        .thread(&[Take(1)])
        .check(2..=2, catching_a_split_hold());
}

/// The entry moves, and the block stays where it is.
#[test]
fn a_rebuild_racing_a_turnover() {
    window("sliding-window 4/4s slots 4")
        .after(&[Take(1), Advance(1000), Take(1), Key(1), Take(1), Advance(1000)])
        .thread(&[Key(2), Take(1), Key(0), Take(1)])
        .thread(&[Take(1)])
        .check(2..=2, Model::with_preemptions(2).catches_split_commit());
}

/// A block is copied for a new limit, so that no call can book on it by the old one.
#[test]
fn a_lower_limit_racing_a_decision() {
    window("sliding-window 4/4s slots 4")
        .after(&[Take(1), Advance(1000), Take(1)])
        .thread(&[SetPolicy("sliding-window 3/4s slots 4"), Take(1)])
        .thread(&[Take(1)])
        .check(1..=1, catching_a_split_hold());
}

/// There is room for one key. Key 0 has a block but owes nothing, so whichever calls first gets the room.
#[test]
fn evicting_a_block_racing_its_key() {
    Race::on("sliding-window 2/2s slots 2")
        .keyed(1)
        .after(&[Take(1), Advance(1000), Take(1), Advance(2000)])
        .thread(&[Key(1), Take(1)])
        .thread(&[Take(2)])
        .with_any_wait()
        .check(0..=2, Model::with_preemptions(2).catches(SplitCas("keys/entry.rs"), NO_SUCH_ORDER));
}

/// The log is full, so a later turn moves it to a larger block, while the other call waits for the lock.
#[test]
fn a_larger_log_racing_a_decision() {
    let model = Model::with_preemptions(2).catches(NoLock("keys/directory.rs"), OVER_ADMITTED);
    window("sliding-log 4/8s")
        .after(&[Take(1), Advance(1000), Take(1)])
        .thread(&[Advance(1000), Take(1), Take(1)])
        .thread(&[Take(1)])
        .check(2..=2, model);
}
