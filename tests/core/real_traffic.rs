//! A real access log through `Keyed`, one key per client. The command's tests cover `Limiter`.

use std::io::Write;
use std::time::Duration;

use ratesluice::{Algorithm, Keyed, ManualClock};

/// Each request's second of the month, and its client, in the order of time.
fn requests(log: &str) -> Vec<(u64, &str)> {
    let mut requests = Vec::from_iter(log.lines().map(|line| {
        // 198.18.0.1 - - [17/May/2015:10:05:03 +0000]
        let fields = Vec::from_iter(line.split([' ', '[', '/', ':']));
        let [day, hour, minute, second] = [4, 7, 8, 9].map(|at| fields[at].parse::<u64>().unwrap());
        (((day * 24 + hour) * 60 + minute) * 60 + second, fields[0])
    }));
    requests.sort_by_key(|&(second, _)| second);
    requests
}

#[test]
fn an_access_log_gives_the_known_figures_even_while_room_is_reused() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/traces/web-access.log");
    let Ok(log) = std::fs::read_to_string(path) else {
        return writeln!(std::io::stderr().lock(), "skipped: {path} is absent").unwrap();
    };
    let requests = requests(&log);
    for (policy, expected) in [
        ("token-bucket 10/30s burst 5", 9218),
        ("leaky-bucket 10/30s capacity 5", 9267),
        ("sliding-window 10/30s", 9000),
        ("sliding-log 10/30s", 9000),
        ("weighted-window 10/30s", 8925),
        ("fixed-window 10/30s", 9039),
    ] {
        // The log has 1,753 clients, but under a hundred in any minute.
        for max_keys in [10_000, 100] {
            let clock = ManualClock::new();
            let builder = Keyed::<str>::builder(policy.parse().unwrap());
            let clients = builder.clock(&clock).max_keys(max_keys).build().unwrap();
            let queues = clients.policy().algorithm() == Algorithm::LeakyBucket;
            let max_wait = if queues { Duration::MAX } else { Duration::ZERO };
            let granted = requests.iter().filter(|&&(second, client)| {
                clock.advance(Duration::from_secs(second - requests[0].0) - clock.now());
                clients.key(client).reserve(1, max_wait).is_ok()
            });
            assert_eq!(granted.count(), expected, "{policy}, max_keys {max_keys}");
        }
    }
}
