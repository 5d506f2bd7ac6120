//! Rows that are not requests are left out and counted, and a record may lack a field.

use crate::logs::{REPLAY, assert_reads, assert_reads_clients, log};
use crate::{assert_fails, json, left_out, printed};

#[test]
fn where_chooses_rows_and_says_how_many_failed() {
    let rows = log("17066934SECOND,CLIENT,api,200\n17066934SECOND,CLIENT,api,304\n,,note,");
    let file = format!("ts,user,kind,status\n{rows}");
    let options = ["--key", "user", "--where", "Kind = api", "--where", "status!=304"];
    let reasons = [(5, "Kind is not \"api\"".into()), (5, "status is \"304\"".into())];
    assert_eq!(left_out(&assert_reads(&file, &options)), reasons);
    let text = printed(&[&["tune"], &options[..]].concat(), &file);
    assert!(text.contains("Left out 5 rows (status is \"304\")"), "{text}");

    for (condition, parts) in [
        ("kind=web", ["no requests", "left out 15 rows (kind is not \"web\")"]),
        ("sort=api", ["--where", "no column is named \"sort\""]),
        ("kind", ["--where", "COLUMN=VALUE"]),
    ] {
        assert_fails(&[&REPLAY[..], &["--where", condition]].concat(), &file, &parts);
    }
}

#[test]
fn k6_has_one_request_for_many_rows() {
    let table = |metrics: &[&str]| {
        let rows = metrics.iter().map(|metric| log(&format!("17066934SECOND,CLIENT,{metric},1.0")));
        format!("timestamp,name,metric_name,metric_value\n{}", rows.collect::<String>())
    };
    let all = table(&["vus", "http_req_duration", "http_reqs", "iterations"]);
    let others = (15, "not requests: k6's metrics other than http_reqs".into());
    assert_eq!(left_out(&assert_reads(&all, &["--key", "name"])), [others]);
    assert_reads(&all, &["--key", "name", "--where", "metric_name=iterations"]);
    assert_reads(table(&["data_sent", "grpc_req_duration"]), &["--key", "name"]);

    let records = ["http_reqs", "http_req_duration"].map(|metric| {
        let data = r#"{"time":"2024-01-31T09:30:SECOND.5Z","value":1,"tags":{"ip":"CLIENT"}}"#;
        format!(
            "{{\"type\":\"Metric\",\"data\":{{\"name\":\"{metric}\"}},\"metric\":\"{metric}\"}}\n"
        ) + &log(&format!(r#"{{"metric":"{metric}","type":"Point","data":{data}}}"#))
    });
    let line = assert_reads(records.concat(), &["--key", "data.tags.ip"]);
    assert_eq!(left_out(&line).iter().map(|(rows, _)| *rows).collect::<Vec<_>>(), [6, 1]);
}

fn caddy(logger: &str, request: &str) -> String {
    let start = r#""level":"info","ts":17066934SECOND.5,"msg":"m""#;
    let response =
        r#""resp_headers":{"X-Served-By":["a"],"Date":["Wed, 31 Jan 2024 09:30:00 GMT"]}"#;
    log(&format!(r#"{{{start},"logger":"{logger}","request":{{{request}}},{response}}}"#))
}

#[test]
fn caddy_logs_more_than_requests() {
    let notice = "{\"level\":\"info\",\"ts\":1706693400.5,\"msg\":\"renewed\",\
        \"expires\":\"2024-04-30T00:00:00Z\"}\n";
    for request in [
        r#""remote_ip":"10.0.0.1","client_ip":"CLIENT""#,
        r#""remote_ip":"CLIENT""#,
        r#""remote_addr":"[CLIENT]:PORT""#,
    ] {
        let [errors, requests] =
            ["http.log.error", "http.log.access.log0"].map(|logger| caddy(logger, request));
        let file = notice.repeat(2_000) + &errors + &requests;
        let reason = "not requests: Caddy's notices and errors";
        assert_eq!(assert_reads_clients(&file), [(2_005, reason.into())]);
        assert_eq!(json(&["tune"], requests)[0]["requests"], 5);
        assert_fails(&REPLAY, errors, &["no requests", reason]);
    }
    let another_program = caddy("api", r#""ip":"CLIENT""#);
    assert_eq!(left_out(&assert_reads(another_program, &["--key", "request.ip"])), []);
}

#[test]
fn a_missing_field_is_the_empty_key_wherever_the_field_first_appears() {
    let named = log(r#"{"ts": 17066934SECOND, "at": 1, "http.head": {"X-User": ["CLIENT"]}}"#);
    for bare in [1, 5_000] {
        let file = "{\"ts\": 1706693400, \"http.head\": null}\n".repeat(bare) + &named;
        let line = &json(&[&REPLAY[..], &["--key", "http.head.x-user"]].concat(), &file)[0];
        assert_eq!((&line["requests"], &line["keys"]), (&(bare + 5).into(), &4.into()));
        assert_reads(&file, &["--key", "http.head.X-User", "--where", "http.head.X-User!="]);
        for option in [["--key", "tenant"], ["--where", "tenant=a"]] {
            let parts = ["no column is named \"tenant\"", "\"ts\""];
            assert_fails(&[&REPLAY[..], &option].concat(), &file, &parts);
        }
    }
}
