//! Packed files, and the limits that keep a small one from filling memory.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::{assert_fails, each, json};

const REPLAY: [&str; 3] = ["replay", "-p", "sliding-log 2/min"];

const TABLE: &str = "\u{feff}time_ms,user\r\n0,a\r\n10,b\r\n20,a\r\n";

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_member_is_read_wherever_the_members_were_cut() {
    let plain = json(&REPLAY, TABLE);
    assert_eq!(each(&plain, "requests"), [3]);
    for cut in [0, 1, 16, 20, TABLE.len()] {
        let (first, second) = TABLE.as_bytes().split_at(cut);
        assert_eq!(json(&REPLAY, [gzip(first), gzip(second)].concat()), plain);
    }
}

#[test]
fn a_file_is_unpacked_whatever_its_name() {
    let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
    std::fs::write(&file, gzip(TABLE)).unwrap();
    let args = [&REPLAY[..], &[file.path().to_str().unwrap()]].concat();
    assert_eq!(json(&args, ""), json(&REPLAY, TABLE));
}

#[test]
fn damage_is_named_and_gives_no_result() {
    let packed = gzip(format!("{TABLE}{}", "30,c\n".repeat(20_000)));
    let mut wrong_checksum = packed.clone();
    wrong_checksum[packed.len() - 6] ^= 1;
    for file in [&packed[..2], &packed[..40], &packed[..packed.len() - 1], &wrong_checksum] {
        assert_fails(&REPLAY, file, &["gzip data is damaged or cut short"]);
    }
    assert_fails(&REPLAY, gzip([0; 512]), &["not text"]);
}

#[test]
fn a_line_with_no_end_is_refused() {
    let endless = gzip("x".repeat(1 << 20)).repeat(10_000);
    let (rows, records) = ("0\n".repeat(40_000), "{\"t_s\": 0}\n".repeat(40_000));
    for (start, message) in [
        (String::new(), "line 1 is longer than 16 MiB"),
        (format!("t_s\n{rows}"), "line 40002 is longer than 16 MiB"),
        (format!("t_s\n{rows}\""), "line 40002: a quote is never closed"),
        (records, "line 40001 is longer than 16 MiB"),
    ] {
        assert_fails(&REPLAY, [gzip(start), endless.clone()].concat(), &[message]);
    }
}
