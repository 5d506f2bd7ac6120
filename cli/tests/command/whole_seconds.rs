//! A trace in whole seconds is replayed as logged, and with its requests spread over their second.

use crate::{assert_fails, each, json, printed};

/// Two users, who each send this many requests in each second.
fn trace(counts: &[usize]) -> String {
    let seconds = counts.iter().enumerate();
    let rows = seconds.map(|(second, &count)| format!("{second},a\n{second},b\n").repeat(count));
    format!("time_s,user\n{}", rows.collect::<String>())
}

#[test]
fn steady_traffic_at_the_rate_passes_when_spread() {
    for rate in [2, 3, 7, 10, 300] {
        let policies = [
            format!("-ptoken-bucket {rate}/s burst 1"),
            format!("-ptoken-bucket {}/s burst 1", rate - 1),
            format!("-pfixed-window {rate}/s"),
        ];
        let mut args = vec!["replay", "--key", "user"];
        args.extend(policies.iter().map(String::as_str));
        let lines = json(&args, trace(&[rate; 4]));
        let all = 8 * rate as u64;
        assert_eq!(each(&lines, "granted"), [8, 8, all]);
        assert_eq!(each(&lines, "granted_if_spread"), [all, all / 2, all], "{rate}");
    }
}

#[test]
fn both_readings_are_shown_only_if_they_differ() {
    let text = |policy| printed(&["replay", "--key", "user", "-p", policy], trace(&[4, 2]));
    let both = text("token-bucket 4/s burst 1");
    let (logged, spread) = both.split_once("The times are whole seconds").unwrap();
    assert!(logged.contains("burst 1   4 ") && spread.contains("burst 1   12 "), "{both}");
    assert!(text("leaky-bucket 4/s capacity 4").contains("whole seconds"));
    assert!(!text("token-bucket 4/s burst 4").contains("whole seconds"));
}

#[test]
fn finer_times_are_taken_as_they_are() {
    let line = |file| json(&["replay", "-p", "token-bucket 2/s burst 1"], file).remove(0);
    assert_eq!(line("time_ms\n0\n0\n1000\n")["granted_if_spread"], 3);
    assert_eq!(line("time_ms\n0\n1000\n")["granted_if_spread"], 2);
    for file in ["time_ms\n0\n0\n1001\n", "time_s\n0.5\n0.5\n"] {
        assert!(line(file).get("granted_if_spread").is_none());
    }
}

#[test]
fn tune_shows_both_and_proposes_the_safe_one() {
    let (args, file) = (["tune", "--key", "user"], trace(&[6; 5]));
    let text = printed(&args, &file);
    assert!(text.contains("token-bucket 6/s burst 1   but as logged it refuses 50"), "{text}");
    assert_eq!(text.lines().last(), Some("token-bucket 6/s burst 6"));
    let line = &json(&args, &file)[0];
    assert_eq!(line["policy"], "token-bucket 6/s burst 6");
    assert_eq!(line["policy_if_spread"], "token-bucket 6/s burst 1");
    assert_eq!((&line["granted"], &line["granted_if_spread"]), (&60.into(), &60.into()));

    let parts = ["no rate refuses", "whole seconds", "token-bucket 6/s burst 1 would do"];
    assert_fails(&[&args[..], &["--burst", "1"]].concat(), &file, &parts);
}

#[test]
fn the_proposal_holds_where_spreading_is_the_harder_case() {
    // Spreading moves half of the first clump into the window of the second.
    let file = trace(&[1, 10, 10]);
    let lines = json(&["replay", "--key", "user", "-p", "fixed-window 11/1500ms"], &file);
    assert_eq!((each(&lines, "granted"), each(&lines, "granted_if_spread")), (vec![42], vec![34]));
    let args = ["tune", "--key", "user", "--algorithm", "fixed-window", "--per", "1500ms"];
    assert_eq!(json(&args, &file)[0]["policy"], "fixed-window 15/1500ms");
}
