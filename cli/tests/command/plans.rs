//! Several policies that a request must all pass.

use std::fmt::Write;
use std::time::{Duration, SystemTime};

use ratesluice::{ManualClock, Plan, Quotas};
use serde_json::json;

use crate::{assert_fails, drawn, each, json, printed};

/// Three requests at once, in each of three seconds.
const CLUMPS: &str = "time_ms\n0\n0\n0\n1001\n1001\n1001\n2002\n2002\n2002\n";
const PLAN: &str = "sliding-log 2/s and sliding-log 5/min";

#[test]
fn a_request_that_one_policy_refuses_is_charged_to_none() {
    let line = &json(&["replay", "-p", PLAN], CLUMPS)[0];
    assert_eq!((&line["policy"], &line["granted"]), (&json!(PLAN), &json!(5)));
    assert_eq!(line["peak_per_period"], 2);
    let parts = json!([
        { "policy": "sliding-log 2/s", "refused": 2, "peak_per_period": 2 },
        { "policy": "sliding-log 5/min", "refused": 2, "peak_per_period": 5 },
    ]);
    assert_eq!(line["policies"], parts);

    let text = printed(&["replay", "-p", PLAN], CLUMPS);
    let row = text.lines().find_map(|line| line.strip_prefix("  sliding-log 5/min"));
    assert!(row.unwrap().split_whitespace().eq(["22.2%", "5"]), "{text}");
}

#[test]
fn a_replay_grants_what_the_librarys_quotas_do() {
    const TEXT: &str = "token-bucket 1/h burst 6 and 20/day and fixed-window 70/week and 200/month";
    let (plan, start): (Plan, u64) = (TEXT.parse().unwrap(), 1_706_000_000);
    let clock = ManualClock::at(SystemTime::UNIX_EPOCH + Duration::from_secs(start));
    let quotas = Quotas::builder().clock(&clock).build().unwrap();

    let mut random = fastrand::Rng::with_seed(20);
    let (mut trace, mut granted, mut granted_cost) = ("time,user,cost\n".to_owned(), 0, 0);
    for _ in 0..3_000 {
        let (user, cost) = (random.u64(..3), random.u64(..8));
        writeln!(trace, "{},{user},{cost}", start + clock.now().as_secs()).unwrap();
        if quotas.key(&user, &plan).try_acquire(cost).is_ok() {
            (granted, granted_cost) = (granted + 1, granted_cost + cost);
        }
        clock.advance(Duration::from_secs(random.u64(..6_000)));
    }
    let line = &json(&["replay", "-p", TEXT, "--key", "user", "--cost", "cost"], trace)[0];
    assert_eq!((&line["granted"], &line["granted_cost"]), (&json!(granted), &json!(granted_cost)));
    assert!(each(line["policies"].as_array().unwrap(), "refused").iter().all(|&n| n > 0));
}

#[test]
fn a_leaky_bucket_queues_in_a_plan_as_it_does_alone() {
    let leaky = "leaky-bucket 50/s capacity 20";
    let plans = [
        leaky.into(),
        format!("{leaky} and 1000/min"),
        format!("leaky-bucket 6000/min capacity 99 and {leaky}"),
    ];
    let mut args = vec!["compare", "--rate", "100/s", "--requests", "100"];
    args.extend(plans.iter().flat_map(|plan| ["-p", plan]));
    for line in json(&args, "") {
        assert_eq!((&line["granted"], &line["delay_p99_ms"]), (&json!(70), &json!(390.0)));
    }
}

#[test]
fn a_full_queue_charges_no_other_policy_and_a_refused_request_takes_no_place() {
    let line = &json(&["replay", "-p", "5/min and leaky-bucket 2/s capacity 2"], CLUMPS)[0];
    assert_eq!((&line["granted"], &line["delay_p99_ms"]), (&json!(5), &json!(500.0)));
    assert_eq!(each(line["policies"].as_array().unwrap(), "refused"), [2, 2]);
}

#[test]
fn a_key_with_one_request_must_fit_every_policy() {
    let args = ["replay", "-p", "5/s and 3/min", "--key", "user", "--cost", "cost"];
    let line = &json(&args, "time_s,user,cost\n0,a,3\n0,b,4\n0,c,6\n")[0];
    assert_eq!(line["granted"], 1);
    assert_eq!(each(line["policies"].as_array().unwrap(), "refused"), [1, 2]);
}

#[test]
fn a_plan_is_drawn_with_a_level_for_each_policy() {
    let plan =
        "token-bucket 50/s burst 20 and leaky-bucket 90/s capacity 9 and fixed-window 40/min";
    let picture = drawn(&["compare", "-p", plan], "");
    for text in ["40 granted, 60 refused", "tokens left", "queued", "used in the window", "output"]
    {
        assert!(picture.contains(text), "{text} is not drawn");
    }
    let text = printed(&["compare", "-p", plan], "");
    let used = text.split_once("fixed-window 40/min:\nused").unwrap().1.lines().next().unwrap();
    assert!(used.trim_start().starts_with('▁') && used.ends_with('█'), "{text}");
}

#[test]
fn a_wrong_plan_names_its_policy() {
    assert_fails(&["replay", "-p", "5/s and 9/fortnight"], CLUMPS, &["policy 2", "fortnight"]);
    assert_fails(&["compare", "-p", "5/s and 9/s"], "", &["the same usage"]);
}
