//! `examples/gateway.rs` with a rules file, a state file and signals.

use std::fs;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::process::{Instance, build_example};

static PROGRAM: LazyLock<String> = LazyLock::new(|| build_example("gateway"));

fn rules(limit: &str) -> String {
    format!("[[rule]]\nname = 'api'\npaths = ['/api/{{*rest}}']\nlimit = '{limit}'")
}

fn passes(gateway: &Instance) -> usize {
    (0..10).filter(|_| gateway.status("DELETE /api/a/b") == 200).count()
}

#[test]
fn it_reloads_on_hangup_and_keeps_usage_when_it_is_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let [file, state] = ["rules.toml", "usage"].map(|name| folder.path().join(name));
    let arguments = ["--rules", file.to_str().unwrap(), "--state", state.to_str().unwrap()];
    fs::write(&file, rules("2/day")).unwrap();
    let mut gateway = Instance::start(&PROGRAM, &arguments).unwrap();
    assert_eq!((passes(&gateway), gateway.status("GET /other")), (2, 200));

    for (text, said, more) in [
        (rules("9/fortnight"), "rule `api`: limit: unknown unit `fortnight`", 0),
        (rules("5/day"), "reloaded", 3),
    ] {
        fs::write(&file, text).unwrap();
        gateway.signal("HUP");
        assert!(gateway.next_log_line().contains(said));
        assert_eq!(passes(&gateway), more);
    }

    gateway.signal("TERM");
    assert!(gateway.process.wait().unwrap().success());
    fs::write(&file, rules("6/day")).unwrap();
    assert_eq!(passes(&Instance::start(&PROGRAM, &arguments).unwrap()), 1);
}

#[test]
fn a_crash_keeps_what_was_saved_along_the_way() {
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("usage");
    let arguments = ["--policy", "1/day", "--state", state.to_str().unwrap()];
    let gateway = Instance::start(&PROGRAM, &arguments).unwrap();
    let holds_a_key = || String::from_utf8_lossy(&fs::read(&state).unwrap()).contains("1/day");
    assert!(!holds_a_key());
    assert_eq!(passes(&gateway), 1);
    let start = Instant::now();
    while !holds_a_key() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never saved");
        std::thread::sleep(Duration::from_millis(50));
    }
    drop(gateway);
    assert_eq!(passes(&Instance::start(&PROGRAM, &arguments).unwrap()), 0);
}

#[test]
fn it_starts_on_the_example_file_and_names_any_file_that_stops_it() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/rules.toml");
    let gateway = Instance::start(&PROGRAM, &["--rules", example]).unwrap();
    assert_eq!([(); 6].map(|()| gateway.status("POST /login")), [200, 200, 200, 200, 200, 429]);

    let folder = tempfile::tempdir().unwrap();
    let [damaged, missing] = ["damaged", "no/such"].map(|name| folder.path().join(name));
    fs::write(&damaged, "neither rules nor usage").unwrap();
    for file in [&damaged, &missing].map(|path| path.to_str().unwrap()) {
        for arguments in [&["--rules", file][..], &["--rules", example, "--state", file]] {
            let error = Instance::start(&PROGRAM, arguments).unwrap_err();
            assert!(error.contains(file), "{error}");
        }
    }
}
