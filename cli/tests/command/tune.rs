//! Whatever `tune` proposes for a trace is checked with `replay`.

use std::fmt::Write;

use ratesluice::{Policy, Rate};

use crate::{assert_fails, each, json, printed};

const COLUMNS: [&str; 4] = ["--cost", "cost", "--key", "user"];

fn random_trace(seed: u64, costs: &[u64]) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut trace = "time_ms,cost,user\n".to_owned();
    for _ in 0..40 {
        let cost = random.choice(costs).unwrap();
        writeln!(trace, "{},{cost},{}", random.u64(..4_000), random.u8(..2)).unwrap();
    }
    trace
}

/// The last line, which is there to be pasted.
fn proposal(trace: &str, options: &[&str]) -> Policy {
    let text = printed(&[&["tune"], &COLUMNS[..], options].concat(), trace);
    text.lines().last().unwrap().parse().unwrap()
}

fn refusals(trace: &str, policies: impl IntoIterator<Item = Policy>) -> Vec<u64> {
    let policies: Vec<String> = policies.into_iter().map(|p| format!("--policy={p}")).collect();
    let mut args = [&["replay"], &COLUMNS[..]].concat();
    args.extend(policies.iter().map(String::as_str));
    each(&json(&args, trace), "refused")
}

/// Checks that of all the policies up to a size, only that of the full size is within `allowed`.
#[track_caller]
fn assert_smallest(trace: &str, allowed: u64, size: u64, policy: impl Fn(u64) -> Policy) {
    let refused = refusals(trace, (1..=size).map(policy));
    let first_within = refused.iter().position(|&refused| refused <= allowed);
    assert_eq!(first_within, Some(refused.len() - 1), "{refused:?}");
}

#[test]
fn no_lower_rate_and_no_lower_burst_would_do() {
    for (seed, costs) in (0..8).zip([&[1][..], &[1, 1, 1, 2, 30]].into_iter().cycle()) {
        let trace = random_trace(seed, costs);
        let policy = proposal(&trace, &["--refuse", "20%"]);
        let (rate, burst) = (policy.rate(), policy.limit());
        assert_smallest(&trace, 8, burst, |burst| Policy::token_bucket(rate, burst));
        assert_smallest(&trace, 8, rate.count(), |n| {
            Policy::token_bucket(Rate::per_second(n), burst)
        });
    }
}

#[test]
fn a_small_limit_is_found_although_larger_ones_refuse_more() {
    // From a limit of 9 to 11, the costly request gets in and shuts out at least three cheap ones.
    let trace = format!("time_s,cost,user\n0,9,a\n{}", "0,1,a\n".repeat(5));
    let window = |n| Policy::fixed_window(Rate::per_second(n));
    assert_eq!(refusals(&trace, [5, 9, 13].map(window)), [1, 5, 1]);
    assert_eq!(proposal(&trace, &["--refuse", "17", "--algorithm", "fixed-window"]), window(5));

    let trace = format!("time_s,cost,user\n0,7,a\n{}", "0,1,a\n".repeat(5));
    assert_eq!(proposal(&trace, &["--refuse", "17"]).limit(), 5);
}

#[test]
fn every_window_can_be_sized() {
    let trace = random_trace(1, &[1, 2, 9]);
    for name in ["sliding-window", "sliding-log", "weighted-window", "fixed-window"] {
        let policy = proposal(&trace, &["--refuse", "10", "--algorithm", name, "--per", "2s"]);
        assert_smallest(&trace, 4, policy.limit(), |n| format!("{name} {n}/2s").parse().unwrap());
    }
}

#[test]
fn the_rate_or_the_burst_can_be_kept() {
    let trace = random_trace(2, &[1]);
    let policy = proposal(&trace, &["--rate", "2/s", "--algorithm", "leaky-bucket"]);
    assert_smallest(&trace, 0, policy.limit(), |n| Policy::leaky_bucket(Rate::per_second(2), n));
    let policy = proposal(&trace, &["--burst", "9"]);
    assert_smallest(&trace, 0, policy.rate().count(), |n| {
        Policy::token_bucket(Rate::per_second(n), 9)
    });
}

#[test]
fn the_alternatives_trade_rate_for_burst_within_the_share() {
    let trace = random_trace(3, &[1]);
    let lines = json(&[&["tune", "--refuse", "5%"], &COLUMNS[..]].concat(), &trace);
    let policies: Vec<Policy> =
        lines.iter().map(|line| line["policy"].as_str().unwrap().parse().unwrap()).collect();
    assert!(policies.len() > 1 && policies.is_sorted_by(|a, b| a.limit() > b.limit()));
    assert!(refusals(&trace, policies).iter().all(|&refused| refused <= 2));
}

#[test]
fn an_impossible_goal_is_an_error() {
    let trace = "time_s\n0\n0\n0\n";
    assert_fails(&["tune", "--burst", "2"], trace, &["with a burst of 2, no rate"]);
    assert_fails(&["tune", "--refuse", "0.5"], trace, &["0.5% or 50%"]);
    assert_fails(&["tune", "--refuse", "100%"], trace, &["below 100%"]);
    assert_fails(&["tune", "--algorithm", "fixed-window", "--burst", "2"], trace, &["no burst"]);
}
