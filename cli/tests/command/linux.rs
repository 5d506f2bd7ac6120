//! What takes the system's help to observe: memory, and a terminal.

use std::fmt::Write;
use std::process::Command;

use tempfile::NamedTempFile;

/// Runs a shell line in which `$REPLAY` replays that many rows, and returns what it printed.
fn shell(line: &str, rows: usize) -> String {
    let mut trace = "time_ms,user\n".to_owned();
    (0..rows).rev().for_each(|row| writeln!(trace, "{row},{}", row % 100).unwrap());
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, trace).unwrap();

    let replay = r#""$COMMAND" replay "$TRACE" --key user -p "leaky-bucket 1/s capacity 1000000""#;
    let output = Command::new("sh")
        .args(["-c", &line.replace("$REPLAY", replay)])
        .env("COMMAND", env!("CARGO_BIN_EXE_ratesluice"))
        .env("TRACE", file.path())
        .envs([("TERM", "xterm"), ("SHELL", "/bin/sh")])
        .env_remove("NO_COLOR")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_row_takes_at_most_32_bytes() {
    let rows = 270_000;
    let kilobytes = 2_048 + 32 * rows / 1_024;
    assert!(shell(&format!("ulimit -d {kilobytes} && $REPLAY"), rows).contains("270,000 requests"));
}

#[test]
fn a_terminal_shows_progress() {
    if Command::new("script").arg("--version").output().is_err() {
        return eprintln!("skipped: `script` is not installed");
    }
    let shown = shell("script --quiet --return --command '$REPLAY' /dev/null", 70_000);
    assert!(shown.contains("reading") && shown.contains("replaying"), "{shown:?}");
}
