//! Settling, cancelling, pausing and resetting, against decisions and against each other.

use loom_sync::Fault::{Relaxed, SplitCas, SplitSwap};

use crate::model::{HOLD, LOST_ALLOWANCE, Model, OVER_ADMITTED, RING, WORD};
use crate::race::{NO_SUCH_ORDER, Race};
use crate::script::Call::*;

#[test]
fn debt_racing_a_decision() {
    Race::on("token-bucket 1/s burst 4")
        .after(&[Keep(1)])
        .thread(&[Settle(2)])
        .thread(&[Take(1)])
        .check(2..=2, Model::exhaustive().catches_split_commit());
}

/// The credit is for the slot that is being closed.
#[test]
fn credit_racing_a_turnover() {
    let model = Model::with_preemptions(4).catches(SplitSwap(HOLD), OVER_ADMITTED);
    Race::on("sliding-window 4/2s slots 2")
        .after(&[Take(1), Advance(500), Keep(2), Advance(1000)])
        .thread(&[Settle(1)])
        .thread(&[Take(1)])
        .check(2..=2, model.catches(SplitCas(RING), NO_SUCH_ORDER));
}

/// The credit is for the slot that is leaving, and must not reach the new one.
#[test]
fn late_credit_racing_a_turnover() {
    Race::on("sliding-window 3/2s slots 2")
        .after(&[Keep(2), Advance(1000), Take(1), Advance(1500)])
        .thread(&[Settle(0)])
        .thread(&[Take(2)])
        .check(2..=2, Model::with_preemptions(4).catches(SplitSwap(HOLD), OVER_ADMITTED));
}

#[test]
fn weighted_credit_racing_a_turnover() {
    Race::on("weighted-window 4/2s")
        .after(&[Keep(4), Advance(3000)])
        .thread(&[Settle(2)])
        .thread(&[Take(1)])
        .check(3..=3, Model::with_preemptions(4).catches(SplitSwap(HOLD), OVER_ADMITTED));
}

/// The reservation may begin to move the ring to a turn that the credit makes needless.
#[test]
fn credit_racing_a_reservation() {
    Race::on("sliding-window 2/2s slots 2")
        .after(&[Keep(2)])
        .thread(&[Settle(0)])
        .thread(&[Reserve(1)])
        .check(1..=2, Model::with_preemptions(4).catches(SplitSwap(HOLD), OVER_ADMITTED));
}

/// The cost comes back only if the other has not queued behind it.
#[test]
fn cancel_racing_a_reservation() {
    Race::on("leaky-bucket 1/s capacity 3")
        .after(&[Take(1), Book(1)])
        .thread(&[Cancel])
        .thread(&[Reserve(1)])
        .check(1..=1, Model::exhaustive().catches(SplitSwap(HOLD), NO_SUCH_ORDER));
}

/// A grant from before the reset is forgotten, and one from after it is not.
#[test]
fn reset_racing_a_turnover() {
    Race::on("sliding-window 3/2s slots 2")
        .after(&[Take(2), Advance(1500)])
        .thread(&[Reset, Take(2)])
        .thread(&[Take(1)])
        .check(3..=4, Model::with_preemptions(4).catches_split_commit());
}

#[test]
fn reset_racing_a_reservation() {
    Race::on("sliding-window 2/2s slots 2")
        .after(&[Take(2)])
        .thread(&[Reset])
        .thread(&[Reserve(1)])
        .check(2..=3, Model::with_preemptions(4).catches(SplitCas(WORD), NO_SUCH_ORDER));
}

#[test]
fn weighted_reset_racing_a_reservation() {
    Race::on("weighted-window 2/2s")
        .after(&[Take(2)])
        .thread(&[Reset])
        .thread(&[Reserve(1)])
        .check(2..=3, Model::with_preemptions(4).catches(SplitCas(WORD), LOST_ALLOWANCE));
}

/// The credit must neither be lost nor open the bucket before the pause ends.
#[test]
fn pause_racing_a_credit() {
    let model = Model::exhaustive().catches(SplitSwap(HOLD), NO_SUCH_ORDER);
    Race::on("token-bucket 1/min burst 3")
        .after(&[Keep(3)])
        .thread(&[Pause(1000)])
        .thread(&[Settle(1), Take(1)])
        .check(0..=1, model.catches_split_commit());
}

/// The decision may meet the held word, or the one that is put back when the pause ends.
#[test]
fn pause_racing_a_window_credit_and_a_decision() {
    Race::on("sliding-window 3/4s slots 2")
        .after(&[Keep(2)])
        .thread(&[Pause(1000)])
        .thread(&[Settle(1)])
        .thread(&[Take(1)])
        .check(0..=1, Model::with_preemptions(3).catches(SplitSwap(HOLD), NO_SUCH_ORDER));
}

/// The word that is put back must publish the records that the credit changed.
#[test]
fn credit_racing_a_refusal() {
    Race::on("sliding-window 4/2s slots 2")
        .after(&[Keep(2), Advance(1000), Take(2)])
        .thread(&[Settle(1)])
        .thread(&[Peek(3)])
        .check(1..=1, Model::exhaustive().catches(Relaxed(HOLD), NO_SUCH_ORDER));
}
