//! `Limiter::set_policy`, which replaces the rule in place while others run it.

use loom_sync::Fault::{LostUpdate, NoSecondLook, Relaxed, SplitSwap};

use crate::model::{HOLD, Model, OVER_ADMITTED, WORD};
use crate::race::{NO_SUCH_ORDER, Race};
use crate::script::Call::*;

/// Where the rule and the salt are shared.
const SINGLE: &str = "store/single.rs";
/// Where the count that the salt is made from is kept.
const GENERATION: &str = "store/generation.rs";

/// The new rate moves the word's fixed point, so the word and the rule must be read as a pair.
#[test]
fn new_rate_racing_a_decision() {
    let model = Model::with_preemptions(2).catches(SplitSwap(HOLD), OVER_ADMITTED);
    Race::on("token-bucket 1/s burst 3")
        .after(&[Advance(1000), Take(1)])
        .thread(&[SetPolicy("token-bucket 8/s burst 4")])
        .thread(&[Take(2)])
        .check(3..=3, model.catches(Relaxed(HOLD), NO_SUCH_ORDER));
}

/// A refusal has no CAS to fail, so only its last look at the word shows a torn rule.
#[test]
fn new_rate_racing_a_refusal() {
    let model = Model::with_preemptions(3)
        .catches(NoSecondLook(WORD), NO_SUCH_ORDER)
        .catches(Relaxed(SINGLE), NO_SUCH_ORDER);
    Race::on("token-bucket 1/s burst 2")
        .after(&[Advance(1000), Take(2)])
        .thread(&[SetPolicy("token-bucket 7/s burst 3")])
        .thread(&[Peek(2)])
        .check(1..=1, model);
}

#[test]
fn new_rate_racing_a_leaky_buckets_refusal() {
    Race::on("leaky-bucket 1/s capacity 4")
        .after(&[Advance(1000), Take(2)])
        .thread(&[SetPolicy("leaky-bucket 7/s capacity 4")])
        .thread(&[Peek(1)])
        .check(0..=0, Model::with_preemptions(1).catches(NoSecondLook(WORD), NO_SUCH_ORDER));
}

/// A window's word is the same under both limits, so without the salt a decision that stalled under
/// the old limit would commit under the new. No total shows that: it takes a witness, the peek, that
/// has seen the new limit with nothing used.
#[test]
fn lower_limit_racing_a_decision_that_finds_the_same_word() {
    Race::on("fixed-window 3/2s")
        .after(&[SetPolicy("fixed-window 2/2s")])
        .thread(&[SetPolicy("fixed-window 1/2s"), Peek(1)])
        .thread(&[Take(2)])
        .check(1..=2, Model::with_preemptions(3).catches(LostUpdate(GENERATION), NO_SUCH_ORDER));
}

#[test]
fn new_limit_racing_a_turnover() {
    Race::on("sliding-window 2/2s slots 2")
        .after(&[Take(1), Advance(1500)])
        .thread(&[SetPolicy("sliding-window 4/2s slots 2")])
        .thread(&[Take(1)])
        .check(3..=3, Model::with_preemptions(4).catches(SplitSwap(HOLD), OVER_ADMITTED));
}

/// A reservation that is made under the old rate must be known to the change, which would otherwise
/// give out its time again.
#[test]
fn new_rate_racing_a_reservation() {
    Race::on("token-bucket 1/s burst 1")
        .after(&[Take(1)])
        .thread(&[SetPolicy("token-bucket 4/s burst 1")])
        .thread(&[Reserve(1)])
        .check(1..=1, Model::with_preemptions(3).catches(Relaxed(WORD), NO_SUCH_ORDER));
}
