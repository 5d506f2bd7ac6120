//! Known answers on public traces, which are kept outside the repository.

use std::io::Write;
use std::path::Path;

use crate::{each, json};

const WINDOWS: [&str; 4] = ["sliding-window", "sliding-log", "weighted-window", "fixed-window"];

/// Replays a trace through all six algorithms, and checks the requests and the cost granted.
fn check(
    file: &str,
    options: &[&str],
    (rate, burst): (&str, u64),
    granted: [u64; 6],
    cost: [u64; 6],
) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/traces").join(file);
    if !path.exists() {
        // Not `eprintln!`, which the test runner would swallow.
        return writeln!(std::io::stderr().lock(), "skipped: {} is absent", path.display())
            .unwrap();
    }
    let mut policies = vec![
        format!("token-bucket {rate} burst {burst}"),
        format!("leaky-bucket {rate} capacity {burst}"),
    ];
    policies.extend(WINDOWS.map(|window| format!("{window} {rate}")));
    let mut args = [&["replay", path.to_str().unwrap()], options].concat();
    args.extend(policies.iter().flat_map(|policy| ["--policy", policy]));

    let lines = json(&args, "");
    assert_eq!(each(&lines, "granted"), granted);
    assert_eq!(each(&lines, "granted_cost"), cost);
}

#[test]
fn llm_requests() {
    let granted = [4977, 5009, 5357, 5364, 5497, 6061];
    check("azure-llm-code.csv", &[], ("200/min", 40), granted, granted);
}

#[test]
fn llm_tokens() {
    check(
        "azure-llm-code.csv",
        &["--cost", "ContextTokens+GeneratedTokens"],
        ("400000/min", 100_000),
        [6485, 6485, 5430, 5473, 6202, 5997],
        [10_464_904, 10_464_904, 10_934_350, 10_945_606, 11_191_507, 12_366_770],
    );
}

#[test]
fn web_clients() {
    let granted = [9218, 9267, 9000, 9000, 8925, 9039];
    check("web-access.log", &["--key", "client"], ("10/30s", 5), granted, granted);
}
