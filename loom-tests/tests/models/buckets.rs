//! The token bucket and the leaky bucket.

use crate::model::Model;
use crate::race::Race;
use crate::script::Call::*;

#[test]
fn token_bucket_racing_calls() {
    Race::on("token-bucket 1/s burst 2")
        .thread(&[Take(1)])
        .thread(&[Take(1)])
        .thread(&[Take(1)])
        .check(2..=2, Model::with_preemptions(3).catches_split_commit());
}

#[test]
fn token_bucket_while_time_moves() {
    Race::on("token-bucket 1/s burst 3")
        .after(&[Take(2)])
        .thread(&[Advance(1000)])
        .thread(&[Take(1)])
        .thread(&[Take(1)])
        .check(2..=2, Model::exhaustive().catches_split_commit());
}

/// The second that has passed must be credited once, whoever sees it first.
#[test]
fn token_bucket_with_a_stale_clock() {
    Race::on("token-bucket 2/s burst 4")
        .after(&[Take(4), Advance(1000)])
        .thread(&[Take(1), Take(1)])
        .thread(&[Lag(500), Take(1)])
        .check(2..=2, Model::exhaustive().catches_split_commit());
}

#[test]
fn leaky_bucket_racing_calls() {
    Race::on("leaky-bucket 1/s capacity 2")
        .thread(&[Reserve(1)])
        .thread(&[Reserve(1)])
        .thread(&[Reserve(1)])
        .check(2..=2, Model::with_preemptions(3).catches_split_commit());
}

/// The bucket is empty from 1 s on, and then has one turn to give.
#[test]
fn leaky_bucket_while_time_moves() {
    Race::on("leaky-bucket 1/s capacity 1")
        .after(&[Take(1)])
        .thread(&[Advance(1000)])
        .thread(&[Take(1)])
        .thread(&[Reserve(1)])
        .check(1..=1, Model::exhaustive().catches_split_commit());
}

#[test]
fn leaky_bucket_with_a_stale_clock() {
    Race::on("leaky-bucket 1/s capacity 1")
        .after(&[Take(1), Advance(1500)])
        .thread(&[Take(1)])
        .thread(&[Lag(1000), Take(1), Lag(250), Take(1)])
        .check(1..=1, Model::exhaustive().catches_split_commit());
}
