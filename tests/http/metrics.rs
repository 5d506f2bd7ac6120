//! What a `metrics` recorder is told.

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use ratesluice::tower::RateLimitLayer;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn decisions_waits_and_table_sizes_are_recorded_by_rule() {
    let layer = RateLimitLayer::rules(rule_set(
        "exempt = ['/health']
        rule = [
            { name = 'api', key = 'header:x-key', limit = '1/s and 2/day', max_wait = '2s' },
            { name = 'trial', key = 'all', limit = '1/day', dry_run = true },
        ]",
    ));
    let recorder = DebuggingRecorder::new();
    let _guard = metrics::set_default_local_recorder(&recorder);
    let requests = ["a", "a", "a", "b"].map(|key| from(ALICE).header("x-key", key));
    assert_eq!(statuses(&layer, requests).await, [200, 200, 429, 200]);
    statuses(&layer, [from(ALICE).uri("/health"), http::Request::builder()]).await;

    let mut lines = Vec::new();
    for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
        let labels = Vec::from_iter(key.key().labels().map(|label| label.value())).join(",");
        let value = match value {
            DebugValue::Gauge(bytes) if key.key().name().ends_with("bytes") => {
                (bytes.0 > 0.0).to_string()
            }
            DebugValue::Gauge(value) => value.to_string(),
            DebugValue::Counter(count) => count.to_string(),
            DebugValue::Histogram(waits) => {
                format!("{:.0?}", Vec::from_iter(waits.iter().map(|wait| wait.0)))
            }
        };
        lines.push(format!("{}{{{labels}}} {value}", key.key().name()));
    }
    lines.sort();
    assert_eq!(
        lines,
        [
            "ratesluice_decisions_total{,exempt,false} 1",
            "ratesluice_decisions_total{api,admitted,false} 3",
            "ratesluice_decisions_total{api,no_address,false} 1",
            "ratesluice_decisions_total{api,refused,false} 1",
            "ratesluice_decisions_total{trial,admitted,true} 1",
            "ratesluice_decisions_total{trial,refused,true} 2",
            "ratesluice_table_bytes{api} true",
            "ratesluice_table_bytes{trial} true",
            "ratesluice_table_keys{api} 2",
            "ratesluice_table_keys{trial} 1",
            "ratesluice_wait_seconds{api} [1]",
            "ratesluice_wait_seconds{trial} [1]",
        ]
    );
}
