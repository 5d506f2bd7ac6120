//! k6's results, in CSV or JSON. They have a row for each metric of each request.

use super::column::{self, Column};
use super::filter::Filter;

/// The metrics that have one row for each request, the likeliest first.
const REQUEST_METRICS: [&str; 3] = ["http_reqs", "http_req_duration", "grpc_req_duration"];

/// The filters that leave one row for each request, if the columns are k6's.
pub fn filters(columns: &[Column]) -> Vec<Filter> {
    let find = |names: [&str; 3]| {
        let [a, b, c] = names.map(|name| column::find(columns, name).ok());
        c.and(a.zip(b))
    };
    let keep = |column, value: &str, others: &str| Filter {
        column,
        value: value.to_owned(),
        equal: true,
        reason: format!("not requests: k6's {others}"),
    };
    let requests = |column: usize| {
        let is_seen = |metric: &&str| columns[column].samples.iter().any(|cell| cell == metric);
        let metric = REQUEST_METRICS.into_iter().find(is_seen).unwrap_or(REQUEST_METRICS[0]);
        keep(column, metric, &format!("metrics other than {metric}"))
    };
    if let Some((metric, _)) = find(["metric_name", "metric_value", "timestamp"]) {
        vec![requests(metric)]
    } else if let Some((metric, kind)) = find(["metric", "type", "data.value"]) {
        vec![requests(metric), keep(kind, "Point", "definitions of metrics")]
    } else {
        Vec::new()
    }
}
