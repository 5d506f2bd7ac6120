use crate::{assert_fails, command, drawn, each, json, printed};

fn rows<'a>(text: &'a str, label: &str) -> Vec<&'a str> {
    text.lines().filter_map(|line| line.strip_prefix(label)).map(str::trim).collect()
}

#[test]
fn with_no_arguments_it_shows_the_textbook() {
    let text = printed(&["compare"], "");
    for line in [
        "100 requests, 10 ms apart",
        "token-bucket 50/s burst 20: 69 granted, 31 refused",
        "leaky-bucket 50/s capacity 20: 70 granted, 30 refused",
        "sliding-window 50/s: 50 granted, 50 refused",
    ] {
        assert!(text.lines().any(|printed| printed == line), "{line} is not in {text}");
    }
    assert_eq!(rows(&text, "arrivals"), ["█".repeat(50)]);
    assert_eq!(rows(&text, "granted")[2], "█".repeat(25));
    assert_eq!(rows(&text, "refused")[2], "█".repeat(25));
    assert_eq!(rows(&text, "output"), ["▄".repeat(70)]);
}

#[test]
fn levels_follow_each_algorithm() {
    let text = printed(&["compare"], "");
    let [tokens, queued, used] = ["tokens", "queued", "used"].map(|label| rows(&text, label)[0]);
    assert!(tokens.starts_with('█') && tokens.contains('▁') && tokens.ends_with('█'));
    assert!(queued.starts_with('▁') && queued.contains('█') && queued.ends_with('▁'));
    assert!(used.starts_with('▁') && used.contains('█'));
}

#[test]
fn the_boundary_trick_fools_only_the_fixed_window() {
    let policies = ["fixed-window 100/min", "weighted-window 100/min", "sliding-log 100/min"];
    let mut args = vec!["compare", "--traffic", "boundary"];
    args.extend(policies.iter().flat_map(|policy| ["--policy", policy]));
    assert_eq!(each(&json(&args, ""), "peak_per_period"), [200, 101, 100]);
}

#[test]
fn bursts_come_in_four_clumps() {
    let args = ["compare", "--traffic", "burst", "--requests", "40", "--rate", "1/s"];
    let lines = json(&[&args[..], &["-p", "token-bucket 5/s burst 3"]].concat(), "");
    assert_eq!(each(&lines, "granted"), [12]);
}

#[test]
fn the_seed_decides_random_traffic() {
    let arrivals = |seed| {
        let text = printed(&["compare", "--traffic", "random", "--seed", seed], "");
        rows(&text, "arrivals").concat()
    };
    assert_eq!(arrivals("7"), arrivals("7"));
    assert_ne!(arrivals("7"), arrivals("8"));
}

#[test]
fn extreme_policies_are_drawn() {
    for policy in [
        "token-bucket 0/s burst 0",
        "token-bucket 10000000000/s burst 5",
        "leaky-bucket 1/day capacity 3000",
        "fixed-window 1/366day",
        "0/ms",
    ] {
        for traffic in ["steady", "burst", "boundary", "random"] {
            let args = ["compare", "-p", policy, "--traffic", traffic, "--requests", "30"];
            assert!(drawn(&args, "").contains(" granted, "), "{policy} on {traffic}");
        }
    }
    assert_fails(&["compare", "--rate", "0/s"], "", &["above zero"]);
    assert_fails(&["compare", "--rate", "1/day", "--requests", "99999"], "", &["100 years"]);
}

#[test]
fn the_picture_in_the_docs_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/compare.svg");
    let saved = std::fs::read_to_string(path).unwrap();
    let same = drawn(&["compare"], "").lines().eq(saved.lines());
    assert!(same, "run `ratesluice compare --svg docs/compare.svg`");
}

#[test]
fn piped_output_is_plain() {
    assert!(!printed(&["compare"], "").contains('\x1b'));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let trace = "time_s\n0\n1\n";
    for args in [&["compare"][..], &["compare", "--json"], &["replay", "-p", "1/s"], &["tune"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(args, trace).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}
