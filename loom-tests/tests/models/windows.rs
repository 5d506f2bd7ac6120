//! The ring under the sliding, fixed and weighted windows, and the sliding log.

use loom_sync::Fault::{NoLock, NoSecondLook, Relaxed, SplitCas};

use crate::model::{Model, RING, WORD};
use crate::race::{NO_SUCH_ORDER, Race};
use crate::script::Call::*;

#[test]
fn sliding_window_racing_calls() {
    Race::on("sliding-window 2/2s slots 2")
        .thread(&[Take(1)])
        .thread(&[Take(1)])
        .thread(&[Take(1)])
        .check(2..=2, Model::with_preemptions(3).catches_split_commit());
}

/// Both find the first slot gone, and either may finish the turnover that the other began.
#[test]
fn sliding_window_racing_turnovers() {
    Race::on("sliding-window 3/2s slots 2")
        .after(&[Take(2), Advance(1000), Take(1), Advance(1500)])
        .thread(&[Take(1)])
        .thread(&[Take(2)])
        .check(2..=2, Model::with_preemptions(3).catches_split_commit());
}

/// One call may book before the boundary at 1 s and the other after it. Each must see the other.
#[test]
fn sliding_window_across_a_slot_boundary() {
    Race::on("sliding-window 2/2s slots 2")
        .after(&[Advance(500), Take(1)])
        .thread(&[Advance(1000), Take(1)])
        .thread(&[Take(1)])
        .check(1..=1, Model::with_preemptions(3).catches_split_commit());
}

/// A call that would take nothing gets no refusal to make it read the clock again.
#[test]
fn sliding_window_partial_call_across_a_slot_boundary() {
    Race::on("sliding-window 4/2s slots 2")
        .after(&[Advance(500), Take(1)])
        .thread(&[Advance(1000), Take(1)])
        .thread(&[TakeUpTo(1)])
        .check(3..=3, Model::with_preemptions(2).catches_split_commit());
}

/// A cost leaves the window as the two call.
#[test]
fn sliding_window_while_time_moves() {
    Race::on("sliding-window 2/2s slots 2")
        .after(&[Take(1), Advance(1500)])
        .thread(&[Advance(1000), Take(1)])
        .thread(&[Take(2)])
        .check(2..=2, Model::with_preemptions(3).catches_split_commit());
}

/// The two propose different slots for one turnover.
#[test]
fn sliding_window_with_a_stale_clock() {
    let model = Model::with_preemptions(2).catches_split_commit();
    Race::on("sliding-window 3/2s slots 2")
        .after(&[Take(2), Advance(1000), Take(1), Advance(1500)])
        .thread(&[Take(2)])
        .thread(&[Lag(500), Take(1)])
        .with_any_wait()
        .check(2..=2, model.catches(SplitCas(RING), NO_SUCH_ORDER));
}

/// One thread may stall in a turnover while the other finishes it, and goes through the next.
#[test]
fn sliding_window_with_a_stalled_turnover() {
    Race::on("sliding-window 4/4s slots 4")
        .after(&[Take(1), Advance(1000)])
        .thread(&[Take(1)])
        .thread(&[Take(1), Advance(1000), Take(1)])
        .check(3..=3, Model::with_preemptions(1).catches_split_commit());
}

/// A refusal reads the records, and writes nothing that would show it to be torn.
#[test]
fn sliding_window_refusal_racing_a_turnover() {
    let model = Model::with_preemptions(2).catches(Relaxed(WORD), NO_SUCH_ORDER);
    Race::on("sliding-window 3/2s slots 2")
        .after(&[Take(1), Advance(1000), Take(2), Advance(1500)])
        .thread(&[Take(1), Advance(1000), Take(2)])
        .thread(&[Peek(3)])
        .check(3..=3, model.catches(Relaxed(RING), NO_SUCH_ORDER));
}

/// The reservation may begin to move the ring to its turn, lose a race, and then be refused.
#[test]
fn sliding_window_refused_reservation_leaves_no_trace() {
    Race::on("sliding-window 4/2s slots 2")
        .after(&[Take(1), Advance(1000), Take(1)])
        .thread(&[ReserveWithin(3, 1000)])
        .thread(&[Take(1)])
        .with_any_wait()
        .check(2..=4, Model::with_preemptions(4).catches(SplitCas(WORD), NO_SUCH_ORDER));
}

#[test]
fn fixed_window_across_a_boundary() {
    Race::on("fixed-window 2/2s")
        .after(&[Take(2)])
        .thread(&[Advance(2000)])
        .thread(&[Take(1)])
        .thread(&[Take(2)])
        .check(2..=2, Model::with_preemptions(2).catches_split_commit());
}

/// The old window has room for one, but only until the new one has been booked in.
#[test]
fn fixed_window_with_a_stale_clock() {
    Race::on("fixed-window 2/2s")
        .after(&[Take(1), Advance(2500)])
        .thread(&[Take(2)])
        .thread(&[Lag(1000), Take(1)])
        .with_any_wait()
        .check(2..=3, Model::with_preemptions(3).catches_split_commit());
}

/// At 3 s the first window still weighs two.
#[test]
fn weighted_window_across_a_boundary() {
    Race::on("weighted-window 4/2s")
        .after(&[Take(4)])
        .thread(&[Advance(3000)])
        .thread(&[Take(1)])
        .thread(&[Take(2)])
        .check(2..=2, Model::with_preemptions(2).catches_split_commit());
}

/// What the stale call books in the old window must weigh on the new one.
#[test]
fn weighted_window_with_a_stale_clock() {
    Race::on("weighted-window 4/2s")
        .after(&[Take(2), Advance(2000)])
        .thread(&[Take(2)])
        .thread(&[Lag(500), Take(2)])
        .with_any_wait()
        .check(2..=2, Model::with_preemptions(3).catches_split_commit());
}

/// The second turnover writes the stamp that goes with the word which the refusal has read.
#[test]
fn fixed_and_weighted_refusals_racing_two_turnovers() {
    for policy in ["fixed-window 2/2s", "weighted-window 2/2s"] {
        Race::on(policy)
            .after(&[Take(2)])
            .thread(&[Peek(1)])
            .thread(&[Advance(4500), Take(1), Advance(4000), Take(1)])
            .check(3..=3, Model::with_preemptions(1).catches(NoSecondLook(WORD), NO_SUCH_ORDER));
    }
}

#[test]
fn sliding_log_while_time_moves() {
    let model = Model::with_preemptions(3);
    Race::on("sliding-log 2/2s")
        .thread(&[Take(2), Advance(2000)])
        .thread(&[Take(2), Take(1)])
        .thread(&[Take(2)])
        .check(4..=4, model.catches(NoLock("store/single.rs"), "Causality violation"));
}
