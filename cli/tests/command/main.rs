//! The command, run as a user runs it.

mod calendar;
mod compare;
mod formats;
mod gzip;
#[cfg(target_os = "linux")]
mod linux;
mod load_tests;
mod logs;
mod nginx;
mod other_rows;
mod plans;
mod real_traces;
mod replay;
mod tune;
mod whole_seconds;

use std::io::{Seek, Write};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

/// The command with these arguments, and `input` as its standard input.
fn command(args: &[&str], input: impl AsRef<[u8]>) -> Command {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).unwrap();
    file.rewind().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_ratesluice"));
    command.args(args).stdin(Stdio::from(file)).env_remove("CLICOLOR_FORCE");
    command
}

/// What a run that must succeed prints.
#[track_caller]
fn printed(args: &[&str], input: impl AsRef<[u8]>) -> String {
    let Output { status, stdout, stderr } = command(args, &input).output().unwrap();
    let start: String = String::from_utf8_lossy(input.as_ref()).chars().take(300).collect();
    assert_eq!(String::from_utf8_lossy(&stderr), "", "{args:?} on {start:?}");
    assert!(status.success());
    String::from_utf8(stdout).unwrap()
}

/// The lines that a run prints with `--json`.
#[track_caller]
fn json(args: &[&str], input: impl AsRef<[u8]>) -> Vec<Value> {
    let lines = printed(&[args, &["--json"]].concat(), input);
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Checks that a run fails, prints no result, and says each of `parts`.
#[track_caller]
fn assert_fails(args: &[&str], input: impl AsRef<[u8]>, parts: &[&str]) {
    let Output { status, stdout, stderr } = command(args, input).output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert!(matches!(status.code(), Some(1 | 2)), "{status} in place of {parts:?}: {message}");
    assert!(stdout.is_empty());
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}

/// The picture that a run draws with `--svg`.
fn drawn(args: &[&str], input: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("chart.svg");
    printed(&[args, &["--svg", path.to_str().unwrap()]].concat(), input);
    std::fs::read_to_string(path).unwrap()
}

/// One field of each line.
fn each(lines: &[Value], field: &str) -> Vec<u64> {
    lines.iter().map(|line| line[field].as_u64().unwrap()).collect()
}

/// How many rows a line says were left out, for each reason.
fn left_out(line: &Value) -> Vec<(u64, String)> {
    let counts = line["left_out"].as_array().into_iter().flatten();
    counts.map(|it| (it["rows"].as_u64().unwrap(), it["reason"].as_str().unwrap().into())).collect()
}
