//! A layer that follows a rules file.

mod charging;
mod errors;
#[cfg(unix)]
mod gateway;
mod matching;
mod reloading;
mod saving;

use http::request::Builder;
use ratesluice::tower::{RateLimitLayer, RuleSet};

use crate::support::*;

fn layer(file: &str) -> RateLimitLayer {
    RateLimitLayer::rules(rule_set(file))
}

fn get(path: &str) -> Builder {
    from(ALICE).uri(path)
}

/// What Alice has used of the first limit of `rule`.
fn used(set: &RuleSet, rule: &str) -> u64 {
    set.with_account(rule, ip(ALICE), |account| account.statuses()[0].used()).unwrap()
}

/// How many of 100 like requests pass.
async fn passes(layer: &RateLimitLayer, request: impl Fn() -> Builder) -> usize {
    let answers = statuses(layer, (0..100).map(|_| request())).await;
    answers.into_iter().filter(|&status| status == 200).count()
}
