//! The same traffic in each server's log gives the same result.

use serde_json::Value;

use crate::gzip::gzip;
use crate::{assert_fails, json, left_out, printed};

pub const REPLAY: [&str; 3] = ["replay", "-p", "sliding-log 1/10s"];

/// The second of each request, and its client. The last comes just late enough to be granted.
const REQUESTS: [(u32, &str); 5] = [
    (10, "2001:db8::7"),
    (11, "192.0.2.1"),
    (19, "2001:db8::7"),
    (19, "2001:db8::7:80"),
    (20, "2001:db8::7"),
];

const NOTICES: &str = "not requests: the server's notices and connection errors";

/// Fills in a line for each request: its `SECOND`, its `CLIENT`, and a `PORT` of its own.
pub fn log(template: &str) -> String {
    let line = |((second, client), port): (&(u32, &str), u32)| {
        let line = template.replace("SECOND", &second.to_string()).replace("CLIENT", client);
        line.replace("PORT", &port.to_string()) + "\n"
    };
    REQUESTS.iter().zip(4_430..).map(line).collect()
}

/// Checks the result of [`log`]'s requests, keyed as `options` say.
#[track_caller]
pub fn assert_reads(file: impl AsRef<[u8]>, options: &[&str]) -> Value {
    let line = json(&[&REPLAY[..], options].concat(), &file).remove(0);
    let shown: String = String::from_utf8_lossy(file.as_ref()).chars().take(600).collect();
    let figures = ["requests", "granted", "keys"].map(|field| line[field].as_u64().unwrap());
    assert_eq!(figures, [5, 4, 3], "{shown}");
    assert_eq!(line["most_refused"][0]["key"], "2001:db8::7", "{shown}");
    line
}

/// The same by `client`, however the file was saved. Returns the rows left out.
#[track_caller]
pub fn assert_reads_clients(file: &str) -> Vec<(u64, String)> {
    let line = assert_reads(file, &["--key", "client"]);
    let from_windows = format!("\u{feff}{}", file.replace('\n', "\r\n"));
    assert_eq!(assert_reads(gzip(from_windows), &["--key", "client"]), line);
    left_out(&line)
}

/// Checks that each `COLUMN=VALUE` holds in every request.
#[track_caller]
fn assert_cells(file: &str, cells: &[&str]) {
    let conditions = cells.iter().flat_map(|&cell| ["--where", cell]);
    assert_reads(file, &conditions.chain(["--key", "client"]).collect::<Vec<_>>());
}

const AFTER_USER: &str = r#"[31/Jan/2024:09:30:SECOND +0000] "GET /a HTTP/1.1" 200 7 "-" "b, c""#;

#[test]
fn access_logs_with_anything_before_the_time() {
    for who in [
        "CLIENT - -",
        "[CLIENT]:PORT - -",
        "CLIENT:5PORT - -",
        "CLIENT - [admin]",
        "CLIENT - a [01/b] c",
        "CLIENT - \"\"",
        "CLIENT, 198.51.100.1, 198.51.100.2 - -",
        "CLIENT,198.51.100.1 - -",
        "\"CLIENT, 198.51.100.1\" - -",
        "\"CLIENT\" - -",
        "unknown, CLIENT, 198.51.100.1 - -",
        "example.org:443 CLIENT, 198.51.100.1 - -",
        "198.51.100.1:443 CLIENT - -",
        "access.log.PORT:CLIENT - -",
        "web-1  | CLIENT - -",
        "Jan 31 09:30:00 198.51.100.1 nginx: CLIENT - -",
        "<190>1 2024-01-31T09:30:00Z 198.51.100.1 nginx - - - CLIENT - -",
        "<190>Jan 31 09:30:00 web nginx: [CLIENT]:PORT - -",
    ] {
        assert_eq!(assert_reads_clients(&log(&format!("{who} {AFTER_USER}"))), []);
    }
    let named = log(&format!("CLIENT - Ann [x] Lee {AFTER_USER}"));
    assert_cells(&named, &["user=Ann [x] Lee", "method=GET", "path=/a", "bytes=7", "agent=b, c"]);
}

#[test]
fn a_line_that_rsyslog_folded_counts_as_often_as_it_came() {
    let entry = r#"192.0.2.1 - - [31/Jan/2024:09:30:00 +0000] "GET / HTTP/1.0" 200 7"#;
    let prefix = "Jan 31 09:30:00 web nginx:";
    let file = format!("{prefix} {entry}\n{prefix} message repeated 40 times: [ {entry}]\n");
    let line = &json(&[&REPLAY[..], &["--cost", "bytes", "--key", "client"]].concat(), file)[0];
    assert_eq!([&line["requests"], &line["cost"], &line["keys"]], [41, 287, 1]);
}

#[test]
fn access_logs_with_iso_times() {
    for time in ["[2024-01-31T09:30:SECOND+01:00]", "2024-01-31T09:30:SECOND-05:00"] {
        assert_reads_clients(&log(&format!(r#"CLIENT - - {time} "GET / HTTP/2.0" 200 7"#)));
    }
}

#[test]
fn forwarded_for_is_found_among_the_last_fields() {
    let key = ["--key", "forwarded_for"];
    for end in [
        r#""CLIENT""#,
        r#""CLIENT, 198.51.100.2""#,
        r#""unknown,[CLIENT]:PORT""#,
        r#"CLIENT, 198.51.100.2"#,
        r#""CLIENT" "10.0.0.9:80""#,
        r#"0.003 "example.org" 10.0.0.9:80 "CLIENT""#,
    ] {
        assert_reads(log(&format!("198.51.100.1 - - {AFTER_USER} {end}")), &key);
    }
    assert_reads(log(&format!("CLIENT - - {AFTER_USER} \"-\"")), &key);
    for end in ["", "0.003 10.0.0.9:80"] {
        let file = log(&format!("CLIENT - - {AFTER_USER} {end}").replace("b, c", "Bot 1.0.0.0"));
        assert_fails(&[&REPLAY[..], &key].concat(), file, &["no column is named"]);
    }
}

#[test]
fn an_error_log_among_the_requests_is_left_out() {
    let notices = r#"/docker-entrypoint.sh: Configuration complete; ready for start up
2024/01/31 09:30:00 [notice] 1#1: start worker processes
2024/01/31 09:30:00 [error] 7#7: *1 open() failed, client: 192.0.2.1, request: "GET /a HTTP/1.1"
AH00558: httpd: Could not reliably determine the server's name
[Wed Jan 31 09:30:00.000001 2024] [mpm_event:notice] [pid 1:tid 1] resuming normal operations
"#;
    let entries = log(&format!("CLIENT - - {AFTER_USER}"));
    let file = notices.repeat(400) + &entries + notices;
    assert_eq!(assert_reads_clients(&file), [(2_005, NOTICES.into())]);
    assert!(printed(&REPLAY, file).contains("Left out 2,005 rows (not requests"));
}

const HAPROXY_HTTP: &str = "CLIENT:PORT [31/Jan/2024:09:30:SECOND.250] www~ app/one 0/0/1/-1/+3 \
    200 +7 - - ---- 1/1/0/0/+1 0/0 {a b|c} \"GET /a HTTP/1.1\" 0/0000/0/0/0 -/TLSv1.3/AES";
const HAPROXY_TCP: &str =
    "CLIENT:PORT [31/Jan/2024:09:30:SECOND.250] db db/<NOSRV> -1/-1/3 7 SC 1/1/0/0/0 0/0";

#[test]
fn haproxy_with_any_prefix() {
    let notices = [
        "Proxy www started.",
        "Server app/two is DOWN, reason: Layer7 wrong status, info: \"HTTP/1.1 503\", 1 left.",
        "backend app has no server available!",
        "[WARNING]  (9) : Exiting Master process...",
        "192.0.2.9:80 [31/Jan/2024:09:30:15.000] www/1: SSL handshake failure",
        "192.0.2.9:81 [31/Jan/2024:09:30:15.000] www www/<NOSRV> -1/-1/-1/-1/9 408 0 - - cR-- \
         1/1/0/0/0 0/0 \"<BADREQ>\"",
    ];
    for prefix in [
        "",
        "<6>",
        "Jan 31 09:30:00 lb haproxy[9]: ",
        "2024-01-31T09:30:00.5+00:00 192.0.2.8 haproxy[9]: ",
        "<134>1 2024-01-31T09:30:00.5+00:00 - haproxy 9 - - ",
        "lb-1  | ",
    ] {
        let notices: String = notices.iter().map(|line| format!("{prefix}{line}\n")).collect();
        for entry in [HAPROXY_HTTP, HAPROXY_TCP, &HAPROXY_TCP.replace("CLIENT", "[CLIENT]")] {
            let file = notices.repeat(3) + &log(&format!("{prefix}{entry}"));
            assert_eq!(assert_reads_clients(&file), [(18, NOTICES.into())]);
        }
    }
    // To `tune`, this notice has the words of a load test's header.
    let stopped = "Proxy www stopped (cumulated conns: FE: 6, BE: 0).\n";
    assert_eq!(json(&["tune"], stopped.to_owned() + &log(HAPROXY_TCP))[0]["requests"], 5);

    let cells = ["frontend=www", "backend=app", "server=one", "status=200", "bytes=7", "path=/a"];
    assert_cells(&log(HAPROXY_HTTP), &cells);
    assert_cells(&log(HAPROXY_TCP), &["bytes=7", "status=", "method="]);
}

#[test]
fn a_request_in_another_format_is_never_taken_for_a_notice() {
    let entries = log(&format!("Jan 31 09:30:00 lb haproxy[9]: {HAPROXY_HTTP}"));
    let after = |line| format!("{entries}Jan 31 09:30:21 lb {line}\n");
    assert_eq!(assert_reads_clients(&after("systemd[1]: Reloaded.")), [(1, NOTICES.into())]);
    for line in ["haproxy[9]: 192.0.2.1 GET /a 200", "haproxy[9]: 192.0.2.1:1 [31/Jan/2024:09:3"] {
        assert_fails(&REPLAY, after(line), &["line 6", "HAProxy", "--pattern"]);
    }
}

#[test]
fn aws_load_balancers() {
    let classic = "2024-01-31T09:30:SECOND.000001Z lb CLIENT:PORT 10.0.0.1:80 0.001 -1 -1 504 - 3 7 \
        \"GET https://example.org:443/a HTTP/1.1\" \"b \\\"c\\\", d\" AES TLSv1.2";
    let tcp = "2024-01-31T09:30:SECOND.000001Z lb CLIENT:PORT - -1 -1 -1 - - 3 7 \"- - - \"";
    let application = format!("h2 {classic}");
    // These were all answered at one moment, long after they came.
    let answered_late = application.replace("SECOND", "59")
        + " arn:aws:x \"Root=1-2\" \"example.org\" \"-\" 0 2024-01-31T09:30:SECOND.000000Z \"forward\"";
    let every_field =
        answered_late.clone() + r#" "-" "-" "10.0.0.1:80" "200" "-" "-" TID_1234abcd "-" "-" "-""#;
    let network = "tls 2.0 2024-01-31T09:30:SECOND net/lb/1 2a CLIENT:PORT 10.0.0.1:443 9 2 3 7 - \
        arn:aws:x - AES tlsv12 - example.org h2 h2 \"h2\",\"http/1.1\"";
    let closed_late = network.replace("SECOND", "59") + " 2024-01-31T09:30:SECOND";
    for entry in [classic, tcp, &application, &answered_late, &every_field, network, &closed_late] {
        assert_eq!(assert_reads_clients(&log(entry)), []);
        assert_cells(&log(&entry.replace("CLIENT", "[CLIENT]")), &["received_bytes=3", "bytes=7"]);
    }
    assert_cells(&log(&tcp.replace(" 3 7 ", " -1 -1 ")), &["received_bytes=0", "bytes=0"]);
    assert_cells(&log(&application), &["status=504", "path=https://example.org:443/a"]);
    let failed = log(&network.replace(" 9 2 ", " 9 - ")) + &log(network);
    assert_eq!(assert_reads_clients(&failed), [(5, NOTICES.into())]);
}

#[test]
fn w3c_logs() {
    let iis = "#Software: Microsoft Internet Information Services 10.0\n#Version: 1.0\n\
        #Date: 2024-01-31 09:30:00\n#Fields: date time s-ip cs(User-Agent) c-ip sc-bytes time-taken\n";
    let cloudfront = "#Version: 1.0\n#Fields: date time c-ip cs(Cookie) sc-bytes x-forwarded-for\n";
    let undated = "#Date: 31-Jan-2024 09:00:00\n#Fields: c-ip cs(User-Agent) time sc-bytes\n";
    let logs = [
        (iis, log("2024-01-31 09:30:SECOND 10.0.0.1 \"a+(b;+c,+d) CLIENT - 15")),
        (cloudfront, log("2024-01-31\t09:30:SECOND\tCLIENT\ta b\t0\t-")),
        (undated, log("CLIENT \"a \"\"b\"\" c\" 09:30:SECOND -")),
    ];
    for (directives, entries) in &logs {
        let file = format!("{directives}{entries}");
        assert_eq!(assert_reads_clients(&file), []);
        assert_eq!(assert_reads(&file, &["--key", "c-ip", "--where", "bytes=0"])["cost"], 5);
        for (later_directives, later) in &logs {
            let start = entries.split_inclusive('\n').take(2);
            let end = later.split_inclusive('\n').skip(2);
            let joined = start.chain(["\u{feff}", later_directives]).chain(end);
            assert_reads_clients(&format!("{directives}{}", joined.collect::<String>()));
        }
    }
    let proxied = log("2024-01-31\t09:30:SECOND\t10.0.0.1\t-\t0\tCLIENT,%2010.0.0.2");
    assert_reads(format!("{cloudfront}{proxied}"), &["--key", "forwarded_for"]);

    let [(_, entries), _, (_, undated_entries)] = &logs;
    for (file, parts) in [
        (format!("{iis}{entries}2024-01-31 09:31:00\n"), ["line 10", "expected 7 cells"]),
        (format!("{iis}{entries}#Fields: date time\n2024-01-31 09:31:00"), ["line 11", "lacks"]),
        (format!("{entries}{iis}"), ["first entry", "no #Fields:"]),
        (
            format!("{undated}{undated_entries}a - 23:00:00 0\na - 00:00:00 0"),
            ["line 9", "midnight"],
        ),
        (iis.to_owned(), ["standard input", "no requests"]),
    ] {
        assert_fails(&[&REPLAY[..], &["--key", "client"]].concat(), file, &parts);
    }
}

#[test]
fn a_table_of_log_lines_is_still_a_table() {
    for entry in [HAPROXY_TCP, &format!("CLIENT - - {}", AFTER_USER.replace("b, c", "b"))] {
        let rows = log(&format!("2024-01-31 09:30:SECOND,CLIENT,lb haproxy[9]: {entry}"));
        assert_reads(format!("time,user,message\n{rows}"), &["--key", "user"]);
    }
}

#[test]
fn any_other_format_is_unknown_until_it_has_a_pattern() {
    for (entry, pattern) in [
        ("17066934SECOND CLIENT", r"(?<ts>\d+) (?<client>\S+)"),
        ("at=2024-01-31T09:30:SECONDZ|ip=CLIENT|ok=1", r"at=(?<at>.*)\|ip=(?P<client>[^|]+)"),
        (
            r#"app | {"t": 17066934SECOND.5, "ip": "CLIENT"}"#,
            r#""t": (?<t>[\d.]+).*"(?<client>.+)""#,
        ),
        ("2024-01-31 09:30:SECOND,250 INFO CLIENT", r"(?<time>.*) INFO (?<client>.*)"),
        (
            r#"9f b [31/Jan/2024:09:30:SECOND +0000] CLIENT - "GET /a HTTP/1.1" 200 - "b (c, d)""#,
            r"\[(?<when>.*)\] (?<client>\S+)",
        ),
        (
            r#"[2024-01-31T09:30:SECOND.000Z] "GET /a HTTP/2" 200 - 0 7 "CLIENT""#,
            r#"\[(?<when>.*)\].*"(?<client>.+)""#,
        ),
    ] {
        let file = log(entry);
        for command in [&REPLAY[..], &["tune"]] {
            assert_fails(command, &file, &["format is unknown", "--pattern '"]);
        }
        let with_banner = format!("ready\n\n{file}");
        assert_fails(&REPLAY, &with_banner, &["format is unknown", "--pattern '"]);
        let line = assert_reads(with_banner, &["--pattern", pattern, "--key", "client"]);
        assert_eq!(left_out(&line), [(1, "no match for --pattern, first on line 1".into())]);
    }
}

#[test]
fn a_pattern_reads_any_encoding_and_its_faults_are_named() {
    let with = |pattern| [&REPLAY[..], &["--key", "user", "--pattern", pattern]].concat();
    let file = b"0 \xe9\n0 \xe8\n0\n";
    assert_eq!(json(&with(r"(?<t_s>\d+)( (?<user>\S+))?"), file)[0]["keys"], 3);
    assert_fails(&with(r"(\d+)"), file, &["name a group"]);
    assert_fails(&with(r"(?<t_s>\d+"), file, &["unclosed group"]);
    assert_fails(&with(r"(?<t_s>\d+),(?<user>.)"), file, &["no requests", "3 rows (no match"]);
}
