use std::fmt::Write;

use serde_json::json;

use crate::{assert_fails, drawn, each, json, printed};

fn textbook() -> String {
    (0..100).fold("time_ms\n".into(), |text, index| format!("{text}{}\n", index * 10))
}

#[test]
fn each_policy_gets_a_line_of_figures() {
    let args =
        ["replay", "-p", "leaky-bucket 50/s capacity 20", "-p", "token-bucket 50/s burst 20"];
    let lines = json(&args, textbook());
    let leaky = json!({
        "policy": "leaky-bucket 50/s capacity 20",
        "requests": 100, "granted": 70, "refused": 30, "refused_share": 0.3,
        "cost": 100, "granted_cost": 70, "peak_per_period": 50,
        "delay_p50_ms": 340.0, "delay_p99_ms": 390.0,
    });
    assert_eq!(lines[0], leaky);
    assert_eq!(each(&lines, "peak_per_period"), [50, 69]);

    let text = printed(&args, textbook());
    let row = text.lines().find_map(|line| line.strip_prefix("leaky-bucket 50/s capacity 20"));
    assert!(row.unwrap().split_whitespace().eq("70 30% 50 340 ms 390 ms".split(' ')), "{text}");
}

#[test]
fn rows_are_sorted_by_time_and_ties_keep_their_order() {
    let mut trace = "time_s,cost\n9,3\n5,2\n".to_owned();
    trace += &"9,1\n5,1\n".repeat(100);
    let lines = json(&["replay", "-p", "fixed-window 3/s", "--cost", "cost"], trace);
    assert_eq!((each(&lines, "granted"), each(&lines, "granted_cost")), (vec![3], vec![6]));
}

#[test]
fn all_keys_share_the_clock_of_the_first_request() {
    let trace = "time_s,user\n1000,a\n1059,b\n1061,b\n";
    let lines = json(&["replay", "-p", "fixed-window 1/min", "--key", "user"], trace);
    assert_eq!(each(&lines, "granted"), [3]);
}

#[test]
fn the_keys_refused_most_are_named() {
    let mut trace = b"time_s,user\n".to_vec();
    let keys: [&[u8]; 8] = [b"ok", b"f", b"e", b"d", b"\xe9", b"\xe8", b"", b"\x1b[2J"];
    for (key, requests) in keys.iter().zip([1, 2, 2, 2, 3, 4, 5, 6]) {
        trace.extend([b"0,", *key, b"\n"].concat().repeat(requests));
    }
    let args = ["replay", "-p", "1/s", "--key", "user"];
    let line = &json(&args, &trace)[0];
    let worst = line["most_refused"].as_array().unwrap();
    assert_eq!((&line["keys"], &line["peak_per_period"]), (&json!(8), &json!(1)));
    assert_eq!(each(worst, "refused"), [5, 4, 3, 2, 1]);
    assert_eq!(worst[4], json!({ "key": "d", "requests": 2, "refused": 1 }));

    let text = printed(&args, &trace);
    assert!(text.contains("\\u{1b}[2J   5 of 6") && text.contains("(empty)"), "{text}");
}

#[test]
fn every_key_has_room() {
    let mut trace = "time_s,user\n".to_owned();
    (0..60_000).for_each(|row| writeln!(trace, "0,{}", row % 30_000).unwrap());
    let lines = json(&["replay", "-p", "sliding-window 1/day slots 3600", "--key", "user"], trace);
    assert_eq!(each(&lines, "granted"), [30_000]);
}

#[test]
fn a_key_with_one_request_passes_if_its_cost_can() {
    let trace = "time_s,user,cost\n0,a,3\n0,b,3\n7,c,4\n9,d,0\n";
    for policy in ["token-bucket 0/s burst 3", "leaky-bucket 1/h capacity 3", "3/min"] {
        let lines = json(&["replay", "-p", policy, "--key", "user", "--cost", "cost"], trace);
        assert_eq!((each(&lines, "granted"), each(&lines, "granted_cost")), (vec![3], vec![6]));
    }
}

#[test]
fn costs_of_any_size_are_counted() {
    let trace = format!("t_s,a,b\n0,{0},0\n0,{0},0\n0,0,0\n0,2,3\n", u64::MAX);
    let args = ["replay", "-p", "leaky-bucket 5/s capacity 5", "--cost", "a+b"];
    assert!(printed(&args, &trace).contains("36893488147419103235"));
    assert_eq!(each(&json(&args, &trace), "granted_cost"), [5]);
    assert_fails(&args, trace + &format!("1,1,{}", u64::MAX), &["line 6", "over 2^64"]);
}

#[test]
fn a_replay_is_drawn() {
    let svg = drawn(&["replay", "-p", "leaky-bucket 50/s capacity 20"], &textbook());
    for text in ["100 requests over 990 ms", "70 granted, 30 refused", "output", "queued"] {
        assert!(svg.contains(text), "{text} is not drawn");
    }
    let keyed = drawn(&["replay", "-p", "1/s", "--key", "user"], "t_s,user\n0,a\n0,a\n0,b\n");
    assert!(keyed.contains("2 granted, 1 refused"));
}

#[test]
fn a_file_is_read_by_name_and_never_drawn_over() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, textbook()).unwrap();
    let path = file.path().to_str().unwrap();
    assert_fails(&["replay", path, "-p", "50/s", "--svg", path], "", &["is the input"]);
    assert_eq!(each(&json(&["replay", path, "-p", "50/s"], ""), "granted"), [50]);
    assert_eq!(each(&json(&["replay", "-", "-p", "50/s"], textbook()), "granted"), [50]);
    assert_fails(&["replay", "absent.csv", "-p", "50/s"], "", &["absent.csv"]);
}
