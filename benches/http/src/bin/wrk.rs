//! The throughput of axum under wrk behind each kind of layer, beside the same route with no limit.
//!
//! The servers share one thread and are loaded in turn, which leaves a second core to wrk.

use std::net::{IpAddr, SocketAddr};
use std::process::Command;

use axum::Router;
use axum::http::HeaderValue;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::get;
use ratesluice::Keyed;
use ratesluice::tower::RateLimitLayer;
use ratesluice_benches_http::{API_PATH, quartiles, rule_set};
use tokio::net::TcpListener;
use tokio::runtime::Builder;

const ROUNDS: usize = 9;

fn app() -> Router {
    Router::new().route("/api/users/{id}", get("ok\n"))
}

/// As long as the rule set's own.
async fn add_constant_headers(mut response: Response) -> Response {
    const POLICY: &str = r#""address";q=1000000000;w=60, "tenant/1s";q=10000000;w=1, "tenant/month";q=4000000000;w=2592000, "site";q=10000000;w=1"#;
    const STATE: &str = r#""address";r=999999999;t=61, "tenant/1s";r=9999999;t=1, "tenant/month";r=3999999999;t=2000000, "site";r=9999999;t=1"#;
    for (name, value) in [("ratelimit-policy", POLICY), ("ratelimit", STATE)] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Bare axum has no layer, and no need of its clients' addresses.
async fn serve(with_layer: Option<Router>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    match with_layer {
        Some(app) => {
            let app = app.into_make_service_with_connect_info::<SocketAddr>();
            tokio::spawn(axum::serve(listener, app).into_future())
        }
        None => tokio::spawn(axum::serve(listener, app().into_make_service()).into_future()),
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
        ("one limit by address", Some(app().layer(RateLimitLayer::new(clients)))),
        ("the headers alone, as constants", Some(app().layer(map_response(add_constant_headers)))),
        ("3 rules, with headers", Some(app().layer(RateLimitLayer::rules(rule_set(3))))),
        ("100 rules, with headers", Some(app().layer(RateLimitLayer::rules(rule_set(100))))),
    ]
    .map(|(name, app)| (name, runtime.block_on(serve(app))));
    let rounds = [(); ROUNDS].map(|()| servers.map(|(_, address)| requests_per_second(address)));

    println!("| server | requests a second | of bare axum (quartiles) |\n|---|---|---|");
    for (index, (name, _)) in servers.iter().enumerate() {
        let [_, rate, _] = quartiles(rounds.map(|round| round[index]));
        let [low, kept, high] = quartiles(rounds.map(|round| 100.0 * round[index] / round[0]));
        println!("| {name} | {rate:.0} | {kept:.1}% ({low:.1} to {high:.1}) |");
    }
}
