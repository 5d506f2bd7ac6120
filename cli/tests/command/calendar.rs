//! Fixed windows and months, on traces with a date and without.

use serde_json::json;

use crate::{assert_fails, drawn, each, json, printed};

/// Two requests on each side of a minute's end, at 09:31 on 31 January 2024.
const ACROSS_A_MINUTE: &str = "time\n2024-01-31T09:30:58.5Z\n2024-01-31T09:30:59.5Z\n\
                               2024-01-31T09:31:00Z\n2024-01-31T09:31:01.5Z\n";

/// Three requests in January, four in a leap year's February, and one in March.
const THREE_MONTHS: &str = "time\n2024-01-20 00:00\n2024-01-31 12:00\n2024-01-31 23:59:59\n\
                            2024-02-01 00:00\n2024-02-01 07:00\n2024-02-15 00:00\n2024-02-29 23:59\n\
                            2024-03-01 00:00\n";

fn granted(policy: &str, options: &[&str], trace: &str) -> u64 {
    each(&json(&[&["replay", "-p", policy], options].concat(), trace), "granted")[0]
}

#[test]
fn every_notation_of_a_date_is_on_the_calendar() {
    for (trace, options) in [
        (ACROSS_A_MINUTE, &[][..]),
        ("time\n2024-01-31 09:30:59\n2024-01-31 09:31:00\n", &[]),
        ("time\n31/01/24 09:30:59\n31/01/24 09:31:00\n", &["--time-format", "%d/%m/%y %T"]),
        ("time\n1706693459\n1706693460\n", &[]),
        ("time_ms\n1706693459999\n1706693460000\n", &[]),
        ("time\n1706693459\n1706693460\n", &["--time-unit", "s"]),
        // July 1995.
        ("time_s\n804571259\n804571260\n", &[]),
        ("time\n1970-01-01T00:00:59Z\n1970-01-01T00:01:00Z\n", &[]),
        ("time\n2261-12-31T23:58:59Z\n2261-12-31T23:59:00Z\n", &[]),
    ] {
        let line = &json(&[&["replay", "-p", "fixed-window 1/min"], options].concat(), trace)[0];
        assert_eq!((&line["granted"], &line["on_calendar"]), (&json!(2), &json!(true)), "{trace}");
    }
}

#[test]
fn times_with_no_date_count_from_the_first_request() {
    // The last is a year's uptime.
    for trace in ["time_s\n59\n60\n", "time_s\n-1\n0\n", "time_s\n31535999\n31536000\n"] {
        let line = &json(&["replay", "-p", "fixed-window 1/min"], trace)[0];
        assert_eq!((&line["granted"], &line["on_calendar"]), (&json!(1), &json!(false)), "{trace}");
    }
    let days = |last| format!("time_day\n5\n{last}\n");
    assert_eq!([35, 36].map(|last| granted("1/month", &[], &days(last))), [1, 2]);
}

#[test]
fn the_output_says_where_windows_lie_if_there_are_any() {
    let dated =
        "Fixed windows follow the calendar, in UTC. The trace starts at 2024-01-31 09:30:58.";
    let undated = "no date, so fixed windows count from the first request";
    for (trace, note) in [(ACROSS_A_MINUTE, dated), ("time_s\n0\n", undated)] {
        let replay = ["replay", "-p", "5/s and fixed-window 1/min"];
        assert!(printed(&replay, trace).contains(note) && drawn(&replay, trace).contains(note));
        assert!(printed(&["tune", "--algorithm", "fixed-window"], trace).contains(note));
        assert!(!printed(&["replay", "-p", "1/min"], trace).contains("windows"));
        assert!(json(&["replay", "-p", "1/min"], trace)[0].get("on_calendar").is_none());
    }
    assert!(printed(&["replay", "-p", "1/month"], "time_s\n0\n").contains("taken as 1 January"));
    assert!(printed(&["compare", "-p", "9/month"], "").contains("time 0, taken as 1 January"));
}

#[test]
fn days_and_weeks_turn_in_utc_unless_an_offset_moves_them() {
    // Sunday turns to Monday in Berlin, and then in UTC.
    let local = "time\n2024-01-28T23:59:00+01:00\n2024-01-29T00:01:00+01:00\n";
    let utc = "time\n2024-01-29T00:59:00+01:00\n2024-01-29T01:01:00+01:00\n";
    for policy in ["fixed-window 1/day", "fixed-window 1/week"] {
        assert_eq!([local, utc].map(|trace| granted(policy, &[], trace)), [1, 2]);
        let moved = format!("{policy} offset -1h");
        assert_eq!([local, utc].map(|trace| granted(&moved, &[], trace)), [2, 1]);
    }
}

#[test]
fn a_months_peak_is_that_of_the_busiest_calendar_month() {
    let policies = ["2/month", "9/month", "9/month offset 14day", "fixed-window 9/30day"];
    let mut args = vec!["replay"];
    args.extend(policies.iter().flat_map(|policy| ["-p", policy]));
    let lines = json(&args, THREE_MONTHS);
    assert_eq!(each(&lines, "granted"), [5, 8, 8, 8]);
    assert_eq!(each(&lines, "peak_per_period"), [2, 4, 5, 7]);
}

#[test]
fn keys_the_picture_and_the_spread_reading_share_the_calendar() {
    let keyed = "time,user\n2024-01-31 09:30:10,a\n2024-01-31 09:30:59,b\n2024-01-31 09:31:00,b\n";
    assert_eq!(granted("fixed-window 1/min", &["--key", "user"], keyed), 3);
    let picture = drawn(&["replay", "-p", "fixed-window 1/min"], ACROSS_A_MINUTE);
    assert!(picture.contains("2 granted, 2 refused"));

    // Spread, the second request at 09:30:59 is half a second later, and still in that minute.
    let clumps = format!("time\n{}2024-01-31 09:31:00\n", "2024-01-31 09:30:59\n".repeat(2));
    let lines = json(&["replay", "-p", "fixed-window 1/min"], clumps);
    assert_eq!((each(&lines, "granted"), each(&lines, "granted_if_spread")), (vec![2], vec![2]));
}

#[test]
fn tune_sizes_windows_on_the_calendar() {
    let proposal = |options: &[&str], trace| {
        printed(&[&["tune"], options].concat(), trace).lines().last().unwrap().to_owned()
    };
    let minutes = ["--algorithm", "fixed-window", "--per", "min"];
    assert_eq!(proposal(&minutes, ACROSS_A_MINUTE), "fixed-window 2/min");
    assert_eq!(proposal(&minutes, "time_s\n58\n59\n60\n61\n"), "fixed-window 4/min");
    assert_eq!(proposal(&["--per", "month"], THREE_MONTHS), "fixed-window 4/month");
    assert_eq!(proposal(&["--per", "day offset 8h"], THREE_MONTHS), "fixed-window 4/day offset 8h");

    let bucket = ["tune", "--per", "month", "--algorithm", "token-bucket"];
    assert_fails(&bucket, THREE_MONTHS, &["only a fixed-window takes a month"]);
    assert_fails(&["tune", "--per", "fortnight"], THREE_MONTHS, &["fortnight"]);
}

#[test]
fn a_date_before_1970_stops_only_fixed_windows() {
    let trace = "time\n1970-01-01T00:00:00Z\n1969-12-31T23:59:59Z\n";
    let cause = ["starts at 1969-12-31T23:59:59Z", "starts in 1970"];
    assert_fails(&["replay", "-p", "1/s", "-p", "1/s and 5/month"], trace, &cause);
    assert_fails(&["tune", "--algorithm", "fixed-window"], trace, &cause);
    assert_eq!(granted("sliding-log 1/s", &[], trace), 2);
    assert!(printed(&["tune"], trace).ends_with("token-bucket 1/s burst 1\n"));
}

#[test]
fn boundary_traffic_finds_the_end_of_a_month_or_of_an_offset_window() {
    for policy in ["10/month", "10/month offset -1h", "fixed-window 10/day offset 8h"] {
        let lines = json(&["compare", "--traffic", "boundary", "-p", policy], "");
        assert_eq!(each(&lines, "granted"), [20], "{policy}");
    }
}
