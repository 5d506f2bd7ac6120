//! The text form of policies and rates, and their limits.

use std::time::Duration;

use fastrand::Rng;
use ratesluice::{Algorithm, Policy, Rate};

use crate::random;
use crate::support::{DAY, ms, policy, secs};

#[track_caller]
fn assert_refused(text: &str, mentions: &[&str]) {
    let message = text.parse::<Policy>().expect_err(text).to_string();
    for mention in mentions {
        assert!(message.contains(mention), "{text:?}: {message:?} does not mention {mention:?}");
    }
}

#[test]
fn each_constructor_has_its_text() {
    let (fifty, thirty) = (Rate::per_second(50), Rate::per_minute(30));
    for (built, text) in [
        (Policy::token_bucket(fifty, 20), "token-bucket 50/s burst 20"),
        (Policy::leaky_bucket(fifty, 20), "leaky-bucket 50/s capacity 20"),
        (Policy::sliding_window(thirty), "sliding-window 30/min"),
        (
            Policy::sliding_window_with_slots(Rate::new(5, secs(10)), 10),
            "sliding-window 5/10s slots 10",
        ),
        (Policy::sliding_log(Rate::per_hour(30)), "sliding-log 30/h"),
        (Policy::weighted_window(Rate::new(1, ms(1_500))), "weighted-window 1/1500ms"),
        (Policy::fixed_window(Rate::per_day(1_000)), "fixed-window 1000/day"),
    ] {
        assert_eq!(built.to_string(), text);
        assert_eq!(policy(text), built);
    }
}

#[test]
fn getters_give_the_parts() {
    let parts = |p: Policy| (p.algorithm(), p.limit(), p.burst(), p.capacity(), p.slots());
    assert_eq!(
        parts(policy("token-bucket 5/s burst 2")),
        (Algorithm::TokenBucket, 2, Some(2), None, None)
    );
    assert_eq!(
        parts(policy("leaky-bucket 5/s capacity 2")),
        (Algorithm::LeakyBucket, 2, None, Some(2), None)
    );
    assert_eq!(parts(policy("5/s")), (Algorithm::SlidingWindow, 5, None, None, Some(60)));
    assert_eq!(parts(policy("sliding-log 5/s")), (Algorithm::SlidingLog, 5, None, None, None));
    let rate = policy("7/90s").rate();
    assert_eq!((rate.count(), rate.period()), (7, secs(90)));
}

#[test]
fn display_honours_width() {
    assert_eq!(
        format!("{:>7}|{:<18}|", Rate::per_second(5), policy("fixed-window 1/h")),
        "    5/s|fixed-window 1/h  |"
    );
}

#[test]
fn rates_parse_as_people_type_them() {
    for (typed, meant) in [
        ("100 per minute", "100/min"),
        ("100 requests per 5 Minutes", "100/5min"),
        ("10r/s", "10/s"),
        ("  5 / 10 SECONDS\n", "5/10s"),
        ("1_000/sec", "1000/s"),
        ("1,000,000/hr", "1000000/h"),
        ("400k/min", "400000/min"),
        ("1.5K/s", "1500/s"),
        ("2M/day", "2000000/day"),
        ("2m/d", "2000000/day"),
        ("12.5G/s", "12500000000/s"),
        ("5.0/s", "5/s"),
        ("5/1.5s", "5/1500ms"),
        ("5/.5 hours", "5/30min"),
        ("5/60s", "5/min"),
        ("5/MS", "5/ms"),
        ("5/250\u{b5}s", "5/250us"),
        ("5/250\u{3bc}s", "5/250us"),
        ("5/3 nanoseconds", "5/3ns"),
        ("5/2 weeks", "5/14day"),
        ("\u{feff}5\u{a0}per\u{202f}second\u{200b}", "5/s"),
        ("18446744073709551615/s", "18446744073709551615/s"),
    ] {
        assert_eq!(
            typed.parse::<Rate>().map(|rate| rate.to_string()).as_deref(),
            Ok(meant),
            "{typed:?}"
        );
    }
}

#[test]
fn policies_parse_as_people_type_them() {
    for (typed, meant) in [
        ("token_bucket 5/s burst 3", "token-bucket 5/s burst 3"),
        ("Token Bucket: 5 per second, burst=3", "token-bucket 5/s burst 3"),
        ("TOKENBUCKET\t5/S\tBURST 1k", "token-bucket 5/s burst 1000"),
        ("token-bucket 0.5/s burst 1", "token-bucket 1/2s burst 1"),
        ("LeakyBucket 2.5/min capacity: 1_0", "leaky-bucket 5/2min capacity 10"),
        ("30/min", "sliding-window 30/min"),
        ("5/10s slots 10", "sliding-window 5/10s slots 10"),
        ("sliding window 5/s slots 60", "sliding-window 5/s"),
    ] {
        assert_eq!(policy(typed).to_string(), meant, "{typed:?}");
    }
}

#[test]
fn ambiguous_text_offers_the_choices() {
    assert_refused("5/m", &["`m`", "`min`", "`ms`"]);
    assert_refused("5/10M", &["`M`", "`min`", "`ms`"]);
    assert_refused("sliding-log 5/month", &["`month`", "`30day`"]);
    assert_refused("5/s burst 3", &["token-bucket 5/s burst 3", "leaky-bucket 5/s capacity 3"]);
    assert_refused("5/s capacity 3", &["token-bucket 5/s burst 3", "leaky-bucket 5/s capacity 3"]);
    assert_refused("2.5/s", &["`2.5/s`", "`5/2s`"]);
    for decimal_comma in ["1,5", "0,500", "1,50,000", "1000,000", "1.000,5", "1.2.3"] {
        assert_refused(&format!("{decimal_comma}/s"), &[decimal_comma, "`1.5`"]);
    }
}

#[test]
fn errors_name_the_word_at_fault() {
    assert_refused("", &["30/min", "ends"]);
    assert_refused("tokn-bucket 5/s burst 3", &["`tokn-bucket`", "token-bucket", "fixed-window"]);
    assert_refused("GCRA 5/s", &["`GCRA`"]);
    assert_refused("token-bucket five/s burst 3", &["five"]);
    assert_refused("token-bucket -5/s burst 3", &["-5"]);
    assert_refused("5", &["`/`", "`5`"]);
    assert_refused("5/", &["unit"]);
    assert_refused("10MB/s", &["MB"]);
    assert_refused("5/fortnight", &["`fortnight`", "min"]);
    assert_refused("5/1h30min", &["`30min`"]);
    assert_refused("5/0s", &["`0s`", "zero"]);
    assert_refused("5/1.5ns", &["`1.5ns`", "whole"]);
    assert_refused("token-bucket 5/s", &["no default burst"]);
    assert_refused("leaky-bucket 5/s", &["no default capacity"]);
    assert_refused("token-bucket 5/s brust 3", &["`brust`", "`burst`"]);
    assert_refused("token-bucket 5/s burst", &["after `burst`"]);
    assert_refused("token-bucket 5/s burst 2.5", &["`2.5`", "whole"]);
    assert_refused("token-bucket 5/s burst 3 burst 4", &["`burst`"]);
    assert_refused("token-bucket 5/s capacity 3", &["`burst`, not `capacity`"]);
    assert_refused("sliding-window 5/s burst 3", &["`burst`"]);
    assert_refused("fixed-window 5/s slots 3", &["no `slots`"]);
    assert!("5/s burst 3".parse::<Rate>().unwrap_err().to_string().contains("`burst`"));
}

#[test]
fn numbers_never_wrap() {
    assert_refused("18446744073709551616/s", &["18446744073709551616", "18446744073709551615"]);
    assert_refused("18446744073709552k/s", &["18446744073709552k"]);
    assert_refused("340282366920938463463374607431768211457/s", &["too many digits"]);
    assert_refused("5/213503982334602day", &["too long"]);
    assert_refused("5/99999999999999999999999999999999day", &["too long"]);
    assert_refused("5/s slots 4294967297", &["3600", "4294967297"]);
    assert_refused("token-bucket 0.000000000000000000000000000001/day burst 0", &["decimals"]);
}

#[test]
fn an_error_is_one_short_line_whatever_the_text() {
    for text in
        ["9".repeat(100_000), "x".repeat(100_000), "5/s \u{1b}[2J".into(), "no\nsuch 5/s".into()]
    {
        let message = text.parse::<Policy>().unwrap_err().to_string();
        assert!(message.len() < 300 && !message.contains(char::is_control), "{message:?}");
    }
}

#[test]
fn each_limit_is_valid_and_one_past_it_is_named() {
    for (at_limit, past_it, named) in [
        ("token-bucket 12.5G/s burst 1", "token-bucket 12500000001/s burst 1", "12500000000/s"),
        ("leaky-bucket 25/2ns capacity 1", "leaky-bucket 13/ns capacity 1", "12500000000/s"),
        (
            "token-bucket 1/day burst 3660",
            "token-bucket 1/day burst 3661",
            "burst at 1/day is at most 3660",
        ),
        ("leaky-bucket 1/day capacity 3660", "leaky-bucket 1/day capacity 3661", "capacity"),
        ("token-bucket 99/36600day burst 1", "token-bucket 99/36601day burst 1", "36600day"),
        (
            "token-bucket 0/s burst 4611686018427387904",
            "token-bucket 0/s burst 4611686018427387905",
            "7904",
        ),
        ("leaky-bucket 1/s capacity 0", "leaky-bucket 0/s capacity 0", "zero"),
        ("sliding-log 4294967295/s", "sliding-log 4294967296/s", "4294967295"),
        ("fixed-window 0/ms", "fixed-window 0/999999ns", "1ms"),
        ("weighted-window 1/366day", "weighted-window 1/8785h", "366day"),
        ("1/s slots 3600", "1/s slots 3601", "3600"),
        ("1/s slots 1", "1/s slots 0", "slots"),
    ] {
        assert_eq!(policy(at_limit).validate(), Ok(()));
        assert_refused(past_it, &[named]);
    }
}

#[test]
fn constructors_take_anything_and_validation_refuses_it() {
    for algorithm in Algorithm::ALL {
        for period in [Duration::ZERO, DAY * 36_600, Duration::MAX] {
            let absurd =
                random::assemble(algorithm, Rate::new(u64::MAX, period), u64::MAX, u32::MAX);
            assert!(absurd.validate().is_err(), "{absurd}");
        }
    }
    let longest = Rate::new(u64::MAX, Duration::MAX);
    assert_eq!(longest.to_string().parse(), Ok(longest));
}

#[test]
fn a_change_keeps_the_algorithm_and_a_windows_shape() {
    let change =
        |from, to| policy(from).check_change(policy(to)).map_err(|error| error.to_string());
    assert_eq!(change("token-bucket 5/s burst 1", "token-bucket 9/day burst 7"), Ok(()));
    assert_eq!(change("5/min", "9/60s"), Ok(()));
    assert!(change("5/min", "sliding-log 5/min").unwrap_err().contains("algorithm"));
    assert!(change("sliding-log 60/min", "sliding-log 1/s").unwrap_err().contains("period"));
    assert!(change("5/min", "5/min slots 6").unwrap_err().contains("its slots"));
    assert!(
        policy("5/min").check_change(Policy::sliding_window(Rate::per_minute(u64::MAX))).is_err()
    );
}

#[test]
fn display_parses_back() {
    let mut rng = Rng::with_seed(1);
    for algorithm in Algorithm::ALL.repeat(500) {
        let original = random::policy(&mut rng, algorithm);
        assert_eq!(original.to_string().parse(), Ok(original));
        assert_eq!(original.to_string().to_uppercase().parse(), Ok(original));
        assert_eq!(original.rate().to_string().parse(), Ok(original.rate()));
    }
}

#[test]
fn mutated_text_gives_an_error_or_a_valid_policy() {
    const PIECES: &str = "0|9|.|,|_|-|/| |=|k|M|s|m|per|day|burst|slots|\u{b5}|\u{130}|\u{df}|\u{feff}|\u{664}|\0|\
                          18446744073709551615|.00000000000000000001";
    let pieces: Vec<_> = PIECES.split('|').collect();
    let mut rng = Rng::with_seed(2);
    let mut accepted = 0;
    for algorithm in Algorithm::ALL.repeat(crate::support::cases(3_000) as usize) {
        let mut chars: Vec<char> =
            random::policy(&mut rng, algorithm).to_string().chars().collect();
        for _ in 0..rng.usize(1..4) {
            let start = rng.usize(..=chars.len());
            let end = chars.len().min(start + rng.usize(..4));
            chars.splice(start..end, rng.choice(&pieces).unwrap().chars());
        }
        let text = String::from_iter(chars);
        if let Ok(parsed) = text.parse::<Policy>() {
            accepted += 1;
            assert_eq!(parsed.validate(), Ok(()), "{text:?}");
            assert_eq!(parsed.to_string().parse(), Ok(parsed), "{text:?}");
        }
    }
    assert!(accepted > 100, "only {accepted} mutations reached past the parser");
}

#[cfg(feature = "serde")]
#[test]
fn a_config_file_holds_the_text_and_its_errors_name_the_word() {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Config {
        login: Policy,
        pace: Rate,
    }
    let config = Config { login: policy("sliding-log 5/min"), pace: Rate::per_second(9) };
    let json = r#"{"login":"sliding-log 5/min","pace":"9/s"}"#;
    assert_eq!(serde_json::to_string(&config).unwrap(), json);
    assert_eq!(serde_json::from_reader::<_, Config>(json.as_bytes()).unwrap(), config);

    let error =
        serde_json::from_str::<Config>(&json.replace("min", "mnute")).unwrap_err().to_string();
    assert!(error.contains("`mnute`") && error.contains("line 1"), "{error}");
}

#[test]
fn an_algorithms_name_parses_alone() {
    for algorithm in Algorithm::ALL {
        assert_eq!(algorithm.to_string().parse(), Ok(algorithm));
    }
    assert_eq!(" Sliding_Log ".parse(), Ok(Algorithm::SlidingLog));
    for text in ["", "gcra", "30/min", "token-bucket 5/s"] {
        let error = text.parse::<Algorithm>().unwrap_err().to_string();
        assert!(error.contains(&format!("`{text}`")) && error.contains("fixed-window"), "{error}");
    }
}
