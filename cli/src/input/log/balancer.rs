//! The logs of AWS's load balancers and of HAProxy, as patterns.
//!
//! In each pattern the next byte always decides how to go on, which lets the `regex` crate find the
//! groups in one pass, several times faster than by backtracking.

use std::borrow::Cow;

use anyhow::Result;

use super::pattern::{Match, Pattern};
use super::{Syntax, notice};
use crate::input::{Row, address};

/// The classic balancer's line is the application balancer's, without its first word and its end.
const AWS_HTTP: &str = r#"(?x)
    ^ (?: [a-z][a-z0-9]* \x20 )?
    (?<time> \d{4}-\d\d-\d\dT\S+ ) \x20 \S+ \x20 (?<client> \S+ ) \x20 \S+
    (?: \x20 -? [\d.]* ){3} \x20 (?<status> \S+ ) \x20 \S+
    \x20 (?<received_bytes> \d+ | -1 ) \x20 (?<bytes> \d+ | -1 )
    \x20 " (?<method> \S+ ) \x20 (?<path> \S* )
    (?: \x20 [^"]* " \x20 " (?<agent> (?: [^"\\] | \\. )* ) "
        (?: (?: \x20 \S+ ){3} (?: \x20 "[^"]*" ){3} \x20 \S+ \x20 (?<arrival> \d{4}-\S+ ) )?
    )?"#;

/// A connection whose handshake failed has `-` for the handshake's time, and so is no entry.
const AWS_TLS: &str = r"(?x)
    ^ tls \x20 \S+ \x20 (?<time> \d{4}-\S+ ) \x20 \S+ \x20 \S+ \x20 (?<client> \S+ ) \x20 \S+
    \x20 \S+ \x20 \d+ \x20 (?<received_bytes> \d+ ) \x20 (?<bytes> \d+ )
    (?: (?: \x20 \S+ ){10} \x20 (?<arrival> \d{4}-\S+ ) )?";

/// The TCP log has three timers. The HTTP log has five, a status and a request.
const HAPROXY: &str = r#"(?x)
    (?: ^ | [\x20>] ) (?<client> [^\s>,;|"]+ ) \x20 \[ (?<time> \d\d/[^\]]+ ) \]
    \x20 (?<frontend> [^\s~]+ ) ~? \x20 (?<backend> [^\s/]+ ) / (?<server> \S+ )
    \x20 -?\d+ (?: / [+-]?\d+ ){2} (?: (?: / [+-]?\d+ ){2} \x20 (?<status> -?\d+ ) )?
    \x20 \+? (?<bytes> \d+ ) \x20
    [^"]* (?: " (?<method> [^\s"]* ) (?: \x20 (?<path> [^\s"]* ) )? )?"#;

pub struct Balancer {
    pattern: Pattern,
    expected: &'static str,
    columns: Columns,
}

/// The columns that need more than their group's text.
#[derive(Clone, Copy)]
struct Columns {
    time: Option<usize>,
    client: Option<usize>,
    method: Option<usize>,
    /// The bytes received and sent. A classic balancer's SSL listener may write -1, which counts as 0.
    sizes: [Option<usize>; 2],
    /// AWS's `time` is when the response left. Newer logs add when the request came, which then
    /// takes its place. It is a pattern's last group, and no column of its own.
    arrival: Option<usize>,
}

impl Balancer {
    pub fn aws_http() -> Balancer {
        Balancer::new(AWS_HTTP, "an entry of an AWS application or classic load balancer")
    }

    pub fn aws_tls() -> Balancer {
        Balancer::new(AWS_TLS, "an entry of an AWS network load balancer")
    }

    pub fn haproxy() -> Balancer {
        Balancer::new(HAPROXY, "an entry of HAProxy's HTTP or TCP log")
    }

    fn new(pattern: &str, expected: &'static str) -> Balancer {
        let pattern: Pattern = pattern.parse().expect("the built-in patterns are valid");
        let [time, client, method, received, sent, arrival] =
            ["time", "client", "method", "received_bytes", "bytes", "arrival"]
                .map(|wanted| pattern.names().iter().position(|&name| name == wanted));
        let columns = Columns { time, client, method, sizes: [received, sent], arrival };
        Balancer { pattern, expected, columns }
    }
}

impl Syntax for Balancer {
    fn names(&self) -> Vec<&str> {
        let mut names = self.pattern.names();
        names.truncate(self.columns.arrival.unwrap_or(usize::MAX));
        names
    }

    fn expected(&self) -> Option<&'static str> {
        Some(self.expected)
    }

    fn parse<'a>(&'a mut self, line: &'a [u8]) -> Option<impl Row + 'a> {
        let (found, columns) = (self.pattern.find(line)?, self.columns);
        // HAProxy also writes an entry for a connection on which no request came.
        let method = columns.method.and_then(|method| found.group(method));
        let is_error = method == Some(b"<BADREQ>") && notice::is_notice(line);
        (!is_error).then_some(Entry { found, columns })
    }
}

struct Entry<'a> {
    found: Match<'a>,
    columns: Columns,
}

impl Row for Entry<'_> {
    fn get(&self, column: usize) -> Result<Option<Cow<'_, [u8]>>> {
        let Entry { found, columns } = self;
        let cell = match Some(column) {
            it if it == columns.client => found.group(column).map(address::without_port),
            it if it == columns.time => {
                columns.arrival.and_then(|arrival| found.group(arrival)).or(found.group(column))
            }
            it if columns.sizes.contains(&it) && found.group(column) == Some(b"-1") => {
                Some(&b"0"[..])
            }
            _ => found.group(column),
        };
        Ok(cell.map(Cow::Borrowed))
    }
}
