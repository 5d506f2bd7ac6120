//! One trace, saved in many ways, gives one result. What cannot be read is named.

use crate::{assert_fails, json};

const REPLAY: [&str; 3] = ["replay", "-p", "leaky-bucket 1000/s capacity 5000"];

const CLEAN: &str = "\
time,client,bytes
2024-01-31T09:30:00,10.0.0.1,1500
2024-01-31T09:30:01,10.0.0.1,2000
2024-01-31T09:30:01,10.0.0.2,0
2024-01-31T09:30:02,10.0.0.1,4000
";

const JSON_LINES: &str = r#"{"time": "2024-01-31T09:30:00Z", "client": "10.0.0.1", "bytes": 1500}
{"bytes": "2000", "client": "10.0.0.\u0031", "time": "2024-01-31T10:30:01+01:00"}
{"TIME": "2024-01-31T09:30:01Z", "client": "10.0.0.2", "bytes": 0, "tags": [{"bytes": 9}]}
{"time": "2024-01-31T09:30:02Z", "client": "10.0.0.1", "bytes": 4.0e3}
"#;

const LOG: &str = r#"10.0.0.1 - - [31/Jan/2024:09:30:00 +0000] "GET /a HTTP/1.1" 200 1500
10.0.0.1 - Ann Lee [31/Jan/2024:10:30:01 +0100] "GET /\" 200 7 HTTP/1.1" 200 2000 "-" "a [b]"
10.0.0.2 - - [31/Jan/2024:09:30:01 +0000] "-" 400 - "-" "cut short
10.0.0.1 - - [31/Jan/2024:09:30:02 +0000] "GET /a,b;c HTTP/2.0" 200 4000 "-" "-" 0.003
"#;

fn args<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&REPLAY[..], &["--cost", "bytes", "--key", "client"], more].concat()
}

/// The delay depends on the times, the costs and the keys alike.
#[track_caller]
fn assert_reads(file: impl AsRef<[u8]>, options: &[&str]) {
    let line = &json(&args(options), &file)[0];
    let figures =
        ["requests", "granted_cost", "keys", "delay_p99_ms"].map(|field| line[field].as_f64());
    assert_eq!(figures, [4.0, 3500.0, 2.0, 500.0].map(Some), "{}", file.as_ref().escape_ascii());
}

/// The clean table under another heading, with each time written from its second.
fn with_times(heading: &str, write: impl Fn(u64) -> String) -> String {
    (0..3).fold(CLEAN.replace("time", heading), |text, second| {
        text.replace(&format!("2024-01-31T09:30:0{second}"), &write(second))
    })
}

fn each_line(file: &str, change: impl Fn(&str) -> String) -> String {
    file.lines().map(|line| change(line) + "\n").collect()
}

#[test]
fn any_format_with_any_line_ends_and_encoding() {
    for file in [CLEAN, JSON_LINES, LOG] {
        assert_reads(file, &[]);
        assert_reads(file.trim_end(), &[]);
        for line_end in ["\r\n", "\r", " \n", "\n\n  \n"] {
            assert_reads(file.replace('\n', line_end), &[]);
        }
        let marked = format!("\u{feff}{file}");
        assert_reads(&marked, &[]);
        assert_reads(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), &[]);

        let mut lines: Vec<&str> = file.lines().collect();
        lines[usize::from(file == CLEAN)..].reverse();
        assert_reads(lines.join("\n"), &[]);
    }
}

#[test]
fn tables_with_any_separator_and_anything_above_the_header() {
    let titles = [
        "",
        "Traffic, all of it\n\n",
        "Traffic,,\n,,\n",
        "Time,2024-02-01T00:00:00\nRows,4\n",
        "sep=,\n",
        "When,What,\n",
    ];
    for separator in [",", ";", "\t", "|", ", "] {
        for title in titles {
            assert_reads(format!("{title}{CLEAN},,\n").replace(',', separator), &[]);
        }
    }
}

#[test]
fn tables_as_other_programs_write_them() {
    let quoted = each_line(CLEAN, |line| format!("\"{}\"", line.replace(',', "\",\"")));
    for file in [
        quoted.replace(',', ", "),
        quoted,
        CLEAN.to_uppercase(),
        CLEAN.replace("time,client,bytes", "# Arrival Time (UTC) , Client ,Bytes"),
        CLEAN.replace("time,", "whenever,"),
        CLEAN.replace("bytes\n", "bytes\nUTC,-,[B]\n"),
        CLEAN.replace("time,", "date,time,").replace('T', ","),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', ",\"a note,\nof two lines\"\n"),
        each_line(CLEAN, |line| line.rsplit(',').collect::<Vec<_>>().join(",")),
        CLEAN.replace("1500", "\"1,500\"").replace("2000", "2.0E+03").replace("4000", "4000.0"),
        CLEAN.replace(',', ";").replace("1500", "1.500,0").replace("2000", "2.000"),
    ] {
        assert_reads(file, &[]);
    }
}

#[test]
fn a_table_with_no_header_has_numbered_columns() {
    let rows = CLEAN.split_once('\n').unwrap().1;
    let lines = json(&[&REPLAY[..], &["--cost", "3", "--key", "2"]].concat(), rows);
    assert_eq!(lines, json(&args(&[]), CLEAN));
}

#[test]
fn times_as_numbers() {
    for (unit, zeros) in [("s", ""), ("ms", "000"), ("us", "000000"), ("ns", "000000000")] {
        assert_reads(with_times("time", |s| format!("{s}{zeros}")), &["--time-unit", unit]);
        assert_reads(with_times(&format!("time ({unit})"), |s| format!("{s}{zeros}")), &[]);
        assert_reads(with_times("ts", |s| format!("170669340{s}{zeros}")), &[]);
    }
    for heading in ["Time in ms", "timeMs", "TIME [mS]"] {
        assert_reads(with_times(heading, |s| format!("{s}000")), &[]);
    }
    assert_reads(with_times("msec", |s| format!("170669340{s}.123")), &[]);
    assert_reads(with_times("offset_s", |s| format!("-{}.5", 2 - s)), &["--time", "offset"]);
    assert_reads(
        with_times("t_s", |s| format!("{s}#250")).replace(',', ";").replace('#', ","),
        &[],
    );
}

#[test]
fn no_digit_of_a_time_is_lost() {
    let file =
        "{\"ts\": 1706693400.000000001}\n{\"ts\": 1706693401.0}\n{\"ts\": 1706693401.000000001}";
    let line = &json(&["replay", "-p", "sliding-log 1/s"], file)[0];
    assert_eq!((&line["granted"], &line["peak_per_period"]), (&2.into(), &1.into()));
    let early = file.rsplit_once('\n').unwrap().0;
    assert_eq!(json(&["replay", "-p", "sliding-log 1/s"], early)[0]["granted"], 1);
}

#[test]
fn times_as_dates() {
    for day in ["2024-01-31", "2024/01/31", "31.01.2024", "31 Jan 2024"] {
        assert_reads(with_times("time", |s| format!("{day} 09:30:0{s}.25")), &[]);
    }
    assert_reads(with_times("time", |s| format!("\"Wed, 31 Jan 2024 09:30:0{s} GMT\"")), &[]);
    let slashes = with_times("time", |s| format!("01/02/2024 09:30:0{s}"));
    assert_fails(&args(&[]), &slashes, &["line 2", "01/02/2024", "--time-format"]);
    assert_reads(slashes, &["--time-format", "%d/%m/%Y %H:%M:%S"]);
}

#[test]
fn logs_and_json_as_other_servers_write_them() {
    assert_reads(each_line(LOG, |line| format!("example.org:443 {line}")), &[]);
    let nested = each_line(JSON_LINES, |line| format!("{{\"request\": {line}}}"));
    let options = ["--cost", "request.bytes", "--key", "request.client"];
    assert_eq!(json(&[&REPLAY[..], &options].concat(), nested), json(&args(&[]), CLEAN));
}

#[test]
fn a_bad_line_is_named_with_its_cause() {
    let spaced = CLEAN.replace('\n', "\r\n\r\n");
    for (file, parts) in [
        (spaced.replace("2000", "n/a"), ["line 5: column \"bytes\"", "\"n/a\" is not a number"]),
        (CLEAN.replace("2000", ""), ["line 3", "empty"]),
        (CLEAN.replace("2000", "-1"), ["line 3", "not a whole number"]),
        (CLEAN.replace("2000", "0.5"), ["line 3", "not a whole number"]),
        (CLEAN.replace("2000", "2,000"), ["line 3", "expected 3 cells, found 4"]),
        (CLEAN.replace(",2000", ""), ["line 3", "expected 3 cells, found 2"]),
        (CLEAN.replace(",2000", ",\"2000"), ["line 3", "never closed"]),
        (CLEAN.replace("bytes\n", "bytes\nsome,stray,words\n"), ["line 2", "\"some\""]),
        (CLEAN.replace("01-31T09:30:02", "02-30T09:30:02"), ["line 5", "not a date"]),
        (CLEAN.replace("T09:30:00", ""), ["line 2", "not a date and time"]),
        (CLEAN.replace(":02", ":02Z"), ["line 5", "time zone"]),
        (CLEAN.replacen("2024", "1900", 1), ["span", "100 years"]),
        (format!("{CLEAN}Total,,7500"), ["line 6", "\"Total\""]),
        (format!("2024-01-31T09:29:00,10.0.0.1,5\n{CLEAN}"), ["line 1", "looks like data"]),
        (JSON_LINES.replace("4.0e3", "NaN"), ["line 4", "not valid JSON"]),
        (JSON_LINES.replace("1500}", "1500"), ["line 1", "not valid JSON"]),
        (JSON_LINES.replace("\"bytes\": 0,", ""), ["line 3: column \"bytes\"", "missing"]),
        (format!("[{}]", JSON_LINES.replace('\n', ",")), ["line 1", "one JSON object a line"]),
        (LOG.replace(" 400 - \"-\" \"cut short", ""), ["line 3", "expected a log entry"]),
        (format!("half a line\n{LOG}"), ["line 1", "expected a log entry"]),
        ("time,client,bytes\n".into(), ["standard input", "no requests"]),
        ("\n \n".into(), ["standard input", "empty"]),
        ("\x1f\u{8b}\x08\0\0".into(), ["standard input", "not text"]),
    ] {
        assert_fails(&args(&[]), file, &parts);
    }
}

#[test]
fn what_is_ambiguous_is_not_guessed() {
    let points = CLEAN.replace(',', ";").replace("2000", "2.000");
    assert_reads(&points, &["--decimal", "comma"]);
    for (file, parts) in [
        (points, ["line 3", "could be 2 or 2000: pass --decimal"]),
        (with_times("time", |s| s.to_string()), ["line 2", "--time-unit"]),
        (
            with_times("ts", |s| (1_706_693_400 * 1000_u64.pow(s as u32)).to_string()),
            ["line 3", "--time-unit"],
        ),
        (with_times("request_time", |s| s.to_string()), ["--time", "\"request_time\", \"client\""]),
        (
            with_times("start,end", |s| [&format!("2024-01-31T09:30:0{s}")[..]; 2].join(",")),
            ["--time", "\"start\", \"end\""],
        ),
        (CLEAN.replace("bytes", "size"), ["no column is named \"bytes\"", "\"size\""]),
        (CLEAN.replace("client", "bytes"), ["could be any of", "\"bytes\", \"bytes\""]),
    ] {
        assert_fails(&args(&[]), file, &parts);
    }
}
