//! The throughput of axum under wrk behind each kind of layer, beside the same route with no limit.
//!
//! The servers share one thread and are loaded in turn, which leaves a second core to wrk.

use std::net::{IpAddr, SocketAddr};
use std::process::Command;

use axum::Router;
use axum::routing::get;
use ratesluice::Keyed;
use ratesluice::tower::RateLimitLayer;
use ratesluice_benches_http::{API_PATH, quartiles, rule_set};
use tokio::net::TcpListener;
use tokio::runtime::Builder;

const ROUNDS: usize = 9;

async fn serve(layer: Option<RateLimitLayer>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let app = Router::new().route("/api/users/{id}", get("ok\n"));
    match layer {
        Some(layer) => {
            let app = app.layer(layer).into_make_service_with_connect_info::<SocketAddr>();
            tokio::spawn(axum::serve(listener, app).into_future())
        }
        None => tokio::spawn(axum::serve(listener, app.into_make_service()).into_future()),
    };
    address
}

fn requests_per_second(server: SocketAddr) -> f64 {
    let url = format!("http://{server}{API_PATH}");
    let wrk =
        Command::new("wrk").args(["-t1", "-c64", "-d1s", "-H", "x-api-key: acme", &url]).output();
    let report = String::from_utf8(wrk.expect("wrk is on the PATH").stdout).unwrap();
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let figure = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
    figure.expect("wrk reports its rate").trim().parse().unwrap()
}

fn main() {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let clients = Keyed::<IpAddr>::new("token-bucket 10M/s burst 10M".parse().unwrap());
    let servers = [
        ("bare axum", None),
        ("one limit by address", Some(RateLimitLayer::new(clients))),
        ("3 rules, with headers", Some(RateLimitLayer::rules(rule_set(3)))),
        ("100 rules, with headers", Some(RateLimitLayer::rules(rule_set(100)))),
    ]
    .map(|(name, layer)| (name, runtime.block_on(serve(layer))));
    let rounds = [(); ROUNDS].map(|()| servers.map(|(_, address)| requests_per_second(address)));

    println!("| server | requests a second | of bare axum (quartiles) |\n|---|---|---|");
    for (index, (name, _)) in servers.iter().enumerate() {
        let [_, rate, _] = quartiles(rounds.map(|round| round[index]));
        let [low, kept, high] = quartiles(rounds.map(|round| 100.0 * round[index] / round[0]));
        println!("| {name} | {rate:.0} | {kept:.1}% ({low:.1} to {high:.1}) |");
    }
}
