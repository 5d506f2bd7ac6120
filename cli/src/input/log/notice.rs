//! The lines that servers write among their requests: start-up, health checks, connection errors.

use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};

/// Messages that are known by their wording. Some of them quote a request.
const MESSAGES: &[&str] = &[
    // nginx's error log, and the scripts of its container image.
    r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d \[[a-z]+\] \d+#\d+: ",
    r"(^| )(nginx: \[[a-z]+\]|[\w./-]+\.(env)?sh:) ",
    // Apache's error log.
    r"\[\w{3} \w{3} [ \d]\d [\d:.]+ \d{4}\] \[[\w:]+\] ",
    r"(^| )AH\d{5}: ",
    // HAProxy's notices, whatever stands before them.
    r"(^|[ >])\[(NOTICE|WARNING|ALERT|DIAG)\] ",
    r"(^|>|[:|-] )(Proxy \S+ (started|stopped)|(Stopping|Pausing|Resuming) \w+ \S+)",
    r"(^|>|[:|-] )((Backup )?Server|(Health|Agent) check for (backup )?server) \S+/\S+ ",
    r"(^|>|[:|-] )((backend|proxy) \S+ has no server|Connect from \S+ to \S+ \()",
    // HAProxy's failed handshakes, and clients that left or timed out before sending a request.
    r"\[\d\d/\w{3}/[\d:.]+\] \S+/\S+: ",
    r#" [Cc]R\S\S \d+/.*"<BADREQ>""#,
    // A failed handshake at an AWS network load balancer.
    r"^tls (\S+ ){7}- ",
    // journalctl's and newsyslog's own lines.
    r"^-- .* --$|logfile turned over",
];

/// The start of a line from syslog, in its old form and in that of RFC 5424.
const SYSLOG: &[&str] = &[
    r"^(<\d+>)?(\w{3} [ \d]\d [\d:.]+|\d{4}-\S+) (\S+ )?[\w./@()-]+(\[\d+\])?: ",
    r"^<\d+>1 \S+ ",
];

/// What a request in a format that is not built in is likely to hold.
const REQUESTS: &[&str] =
    &[r"\d\d/\w{3}/\d{4}:", r"HTTP/\d", r"\b(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\b"];

/// Whether a line that is no entry can be left out without losing a request.
pub fn is_notice(line: &[u8]) -> bool {
    static SETS: LazyLock<[RegexSet; 3]> = LazyLock::new(|| {
        [MESSAGES, SYSLOG, REQUESTS].map(|patterns| {
            let set = RegexSetBuilder::new(patterns).unicode(false).build();
            set.expect("the built-in patterns are valid")
        })
    });
    let [messages, syslog, requests] = &*SETS;
    messages.is_match(line) || syslog.is_match(line) && !requests.is_match(line)
}
