use crate::{assert_fails, json, printed};

const PROPOSAL: &str = "token-bucket 2400/s burst 240";

/// Load, throughput a second and latency in milliseconds.
const RUNS: [(u32, f64, f64); 6] = [
    (4000, 3000.0, 450.0),
    (1000, 1000.0, 0.5),
    (6000, 3000.0, 2500.0),
    (2000, 1999.5, 0.75),
    (5000, 3000.0, 1500.0),
    (3000, 2950.5, 4.0),
];

fn table(header: &str, row: impl Fn(u32, f64, f64) -> String) -> String {
    let rows = RUNS.map(|(load, throughput, latency)| row(load, throughput, latency));
    format!("{header}\n{}\n", rows.join("\n"))
}

fn clean(header: &str) -> String {
    table(header, |load, throughput, latency| format!("{load},{throughput},{latency}"))
}

#[test]
fn the_proposal_is_a_margin_below_the_knee() {
    let file = clean("load,throughput,latency_ms");
    let text = printed(&["tune"], &file);
    assert!(text.contains("The knee is at 3,000 a second") && text.contains("1.5 s"), "{text}");
    assert_eq!(text.lines().last(), Some(PROPOSAL));
    for margin in ["50", "50%"] {
        let line = &json(&["tune", "--margin", margin], &file)[0];
        assert_eq!(line["policy"], "token-bucket 1500/s burst 150");
        assert_eq!(line["knee_throughput"], 3000.0);
    }
}

#[test]
fn headings_and_units_can_be_written_in_many_ways() {
    let as_wrk = |ms: f64| match ms {
        ..1.0 => format!("{}us", ms * 1e3),
        ..1e3 => format!("{ms}ms"),
        _ => format!("{}s", ms / 1e3),
    };
    for file in [
        clean("Offered load (req/s),Throughput (req/s),Latency (ms)"),
        clean("Run of Tuesday\n\ntarget_rps,rps,p99"),
        clean("rps,achievedRps,Response Time"),
        clean("users,QPS,p95Ms\n-,req/s,ms"),
        clean("load,throughput,latency") + "0,0,0\n2000,10,9000\n2000,2000,1\n",
        clean("load;throughput;latency").replace(',', ";").replace('.', ","),
        table("connections,Requests/sec,99%", |l, t, ms| {
            format!("{l},{}k,{}", t / 1e3, as_wrk(ms))
        }),
        table("load,throughput,latency", |l, t, ms| format!("{l} rps,{}/min,{ms} ms", t * 60.0)),
        table("load,throughput (req/min),latency", |l, t, ms| format!("{l},{},{ms}", t * 60.0)),
        table("load,throughput (krps),latency", |l, t, ms| format!("{l},{},{ms}", t / 1e3)),
        table("time,cpu load,p50,p99,p99.9,errors/s,throughput,rate", |l, t, ms| {
            format!("2024-01-31T09:30:00,1,1,{ms},1,0,{t},{l}")
        }),
        table("", |l, t, ms| format!(r#"{{"load": {l}, "throughput": {t}, "latency": {ms}}}"#)),
    ] {
        assert_eq!(json(&["tune"], &file)[0]["policy"], PROPOSAL, "{file}");
    }
    let named = ["tune", "--load", "a", "--throughput", "b", "--latency", "c"];
    assert_eq!(json(&named, clean("a,b,c"))[0]["policy"], PROPOSAL);
}

#[test]
fn a_slow_service_gets_a_longer_period() {
    let file = table("load,throughput,latency", |l, t, ms| format!("{l},{},{ms}", t / 2e3));
    assert_eq!(json(&["tune"], file)[0]["policy"], "token-bucket 72/min burst 1");
}

#[test]
fn without_a_knee_nothing_is_proposed() {
    let file = table("load,throughput,latency", |load, _, ms| format!("{load},{load},{ms}"));
    let text = printed(&["tune"], &file);
    assert!(text.contains("no knee: throughput still grows") && !text.contains("bucket"), "{text}");
    assert!(json(&["tune"], &file)[0]["policy"].is_null());
}

#[test]
fn what_cannot_be_read_is_named() {
    let file = clean("load,throughput,latency");
    for (file, parts) in [
        (file.replace("0.75", "0.75ms"), ["line 5", "only one has a unit"]),
        (file.replace("0.75", "-1"), ["line 5", "negative"]),
        (file.replace("1999.5", "NaN"), ["line 5", "not a number"]),
        (file.replace("1999.5", "1.2M"), ["line 5", "unknown unit"]),
        (file.replace("1999.5", "12 MB/s"), ["line 5", "unknown unit"]),
        (file.replace("latency", "notes"), ["--latency", "\"notes\""]),
        (file.replace("load", "throughput 2"), ["--throughput", "\"throughput 2\""]),
    ] {
        assert_fails(&["tune"], file, &parts);
    }
    assert_fails(&["tune", "--refuse", "1%"], &file, &["this is a load test"]);
    assert_fails(&["tune", "--refuse", "1%", "--margin", "5%"], &file, &["cannot be used with"]);
}

#[test]
fn a_trace_with_a_column_like_throughput_can_be_tuned() {
    let trace = "time_s,tps\n0,35\n1,41\n";
    assert_fails(&["tune"], trace, &["for a trace, pass --time"]);
    assert_eq!(json(&["tune", "--time", "time_s"], trace)[0]["policy"], "token-bucket 1/s burst 1");
}

#[test]
fn a_load_test_with_other_headings_is_read_or_told_what_to_pass() {
    let rows = "100,100,5\n200,200,5\n400,300,50\n800,300,500\n";
    let plain = json(&["tune"], format!("load,throughput,latency\n{rows}"));
    assert_eq!(json(&["tune"], format!("arrival_rate,completed_per_s,mean\n{rows}")), plain);
    assert_fails(&["tune"], format!("in,out,wait\n{rows}"), &["--throughput", "--time"]);
}
