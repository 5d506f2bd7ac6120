use ratesluice::{Plan, Policy, Rate};

use super::plan;

#[test]
fn a_plan_reads_as_it_is_typed() {
    let policies = [
        Policy::token_bucket(Rate::per_second(10), 20),
        Policy::sliding_window(Rate::per_hour(1_000)),
        Policy::monthly(100_000).with_offset(86_400),
    ];
    for text in [
        "token-bucket 10/s burst 20 and 1000/h and 100k/month offset 1day",
        "\u{feff} Token Bucket 10 per second, burst 20  AND\t1,000/hour,\r\nAnd 100k/month offset 24h\n",
        "token-bucket 10/s burst 20\u{a0}and\u{a0}1000/h, and 100k/month offset 1d",
    ] {
        assert_eq!(plan(text).policies(), policies, "{text}");
        assert_eq!(plan(&plan(text).to_string()), plan(text));
    }
    assert_eq!(Plan::from(policies[1]), plan("1000/h"));
}

#[test]
fn an_error_names_the_policy_and_the_word() {
    let nine = Vec::from_iter((1..=9).map(|n| format!("5/{n}s"))).join(" and ");
    for (text, words) in [
        ("10/s and 5/fortnight and 9/h", ["policy 2, `5/fortnight`", "unknown unit `fortnight`"]),
        ("10/s and token-bucket 5/h", ["policy 2", "no default burst"]),
        ("10/s, 1000/h", ["`and`", "found `1000/h`"]),
        ("10/s or 1000/h", ["`and`", "found `or`"]),
        ("10/s and", ["policy 2 is missing", "`and`"]),
        ("and 10/s", ["policy 1 is missing", "`and`"]),
        ("10/s and and 5/h", ["policy 2 is missing", "`and`"]),
        ("", ["expected a rate", "the text ends"]),
        ("10/min and 20/60s", ["`sliding-window 10/min`", "`sliding-window 20/min`"]),
        (&nine, ["at most 8", "5/9s"]),
    ] {
        let error = text.parse::<Plan>().unwrap_err().to_string();
        assert!(words.iter().all(|word| error.contains(word)), "{text}: {error}");
    }
    assert!(Plan::new([]).is_err());
    assert!(Plan::new(std::iter::repeat(Policy::monthly(1))).is_err());
    let invalid = Policy::sliding_window_with_slots(Rate::per_hour(5), 0);
    assert!(Plan::new([invalid]).unwrap_err().to_string().contains("slots, not 0"));
}

#[test]
fn a_kind_is_the_algorithm_period_slots_and_offset() {
    let kinds = "5/30day and sliding-window 5/30day slots 7 and sliding-log 5/30day and 5/31day \
        and fixed-window 5/30day and 5/month and 5/month offset 1s and 5/month offset -1s";
    assert_eq!(plan(kinds).policies().len(), 8);
}

#[cfg(feature = "serde")]
#[test]
fn serde_has_it_as_text() {
    let json = r#""sliding-window 10/s and fixed-window 5/month""#;
    assert_eq!(serde_json::to_string(&plan("10/s and 5/month")).unwrap(), json);
    assert_eq!(serde_json::from_str::<Plan>(json).unwrap(), plan("10/s and 5/month"));
}
