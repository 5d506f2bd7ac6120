use crate::{assert_fails, json, left_out, printed};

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

/// Checks that a file gives the usual proposal, and returns how many rows it left out for what.
#[track_caller]
fn left_out_by(options: &[&str], file: &str) -> Vec<(u64, String)> {
    let line = &json(&[&["tune"], options].concat(), file)[0];
    assert_eq!(line["policy"], PROPOSAL, "{file}");
    left_out(line)
}

#[test]
fn a_row_of_totals_is_no_run() {
    let named = |name| table("case,load,throughput,p99", |l, t, ms| format!("{name},{l},{t},{ms}"));
    for (name, total) in [
        ("cart", "Total,21000,14950,4455.25"),
        ("cart", "Grand total:,,14950,"),
        ("cart", ",TOTAL,14950,-"),
        ("cart", "Average,3500,2491.67,742.5"),
        ("cart", "Gesamt,21000,14950,2500"),
        ("cart", ",21000,14951,2500"),
        ("all", "Total,21000,14950,4455.25"),
    ] {
        let reason = "not runs: totals of other rows";
        assert_eq!(left_out_by(&[], &format!("{}{total}\n", named(name))), [(1, reason.into())]);
    }
    assert_eq!(left_out_by(&[], &named("all")), []);
    let text = printed(&["tune"], named("cart") + "Sum,,14950,\n");
    assert!(text.contains("Left out 1 row (not runs: totals"), "{text}");
}

#[test]
fn locusts_history_is_a_load_test() {
    let header = "Timestamp,User Count,Type,Name,Requests/s,Failures/s,50%,99%,99.9%,100%\n\
                  1706693400,0,,Aggregated,0.000000,0.000000,N/A,N/A,N/A,N/A\n\
                  1706693401,5,,Aggregated,0.000000,0.000000,N/A,N/A,N/A,N/A";
    let row = |load, name, rate, ms| format!("1706693402,{load},{name},{rate},0,1,{ms},9,9");
    let short = table(header, |l, t, ms| row(l, ",Aggregated", t, ms));
    let full = table(header, |l, t, ms| {
        let parts = [("GET,/cart", t * 0.75), ("POST,/pay", t * 0.25), (",Aggregated", t)];
        parts.map(|(name, rate)| row(l, name, rate, ms)).join("\n")
    });
    let unmeasured = (2, "not runs: no load, or N/A".to_owned());
    let parts = (12, "not runs: parts of a total at the same load".to_owned());
    assert_eq!(left_out_by(&[], &full), [parts, unmeasured.clone()]);
    assert_eq!(left_out_by(&[], &short), [unmeasured]);
    let damaged = table(header, |l, t, ms| row(l, ",Aggregated", t, ms)).replace("1999.5", "");
    assert_fails(&["tune"], damaged, &["line 7", "the cell is empty"]);
    let one_endpoint = &json(&["tune", "--where", "name=/pay"], &full)[0];
    assert_eq!(one_endpoint["knee_throughput"], 750.0);

    for args in [
        &["replay", "-p", "1/s"][..],
        &["replay", "-p", "1/s", "--time", "Timestamp"],
        &["tune", "--refuse", "1%"],
    ] {
        assert_fails(args, &short, &["this is a load test", "ratesluice tune"]);
    }
}

#[test]
fn a_history_with_percentiles_is_replayed_only_on_request() {
    let history = "time_s,vus,rps,p95_ms\n0,1,40,3\n1,2,80,3\n";
    assert_fails(&["replay", "-p", "1/s"], history, &["looks like a load test", "--time"]);
    assert_eq!(json(&["replay", "-p", "1/s", "--time", "time_s"], history)[0]["requests"], 2);
}

#[test]
fn a_collapse_is_named() {
    let rise = "connections,throughput,p99\n8,50,9\n16,100,9\n24,150,10\n";
    for (fall, to) in [("32,0,0\n", 0), ("32,0,N/A\n64,0,N/A\n", 0), ("32,4,1\n40,0,0\n", 4)] {
        let file = format!("{rise}{fall}");
        let said = format!("throughput collapses after 24 connections, from 150 to {to} a second");
        let text = printed(&["tune"], &file);
        assert!(text.contains(&said) && !text.contains("lower loads"), "{text}");
        let line = &json(&["tune"], &file)[0];
        assert!(line["no_knee"].as_str().unwrap().contains(&said) && line["policy"].is_null());
        assert_eq!(line["collapses_after"], 24.0);
    }
    let text = printed(&["tune"], clean("load,throughput,latency") + "7000,0,0\n8000,0,0\n");
    assert!(text.contains("collapses after a load of 6,000"), "{text}");
    assert_eq!(text.lines().last(), Some(PROPOSAL));
}
