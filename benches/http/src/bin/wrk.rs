//! The gateway example's throughput under wrk, beside the same route with no limit.
//!
//! The servers share one thread and are loaded in turn, which leaves a second core to wrk.

#[expect(dead_code, reason = "its `main`")]
#[path = "../../../../examples/gateway.rs"]
mod gateway;

use std::net::SocketAddr;
use std::process::Command;

use axum::Router;
use axum::routing::get;
use clap::Parser;
use ratesluice_benches_http::quartiles;
use tokio::net::TcpListener;
use tokio::runtime::Builder;

const ROUNDS: usize = 15;

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Returns the addresses of the bare server and of the gateway.
async fn serve() -> [SocketAddr; 2] {
    let (listener, bare) = listen().await;
    let app = Router::new().route("/", get("ok\n")).into_make_service();
    tokio::spawn(axum::serve(listener, app).into_future());

    let (listener, limited) = listen().await;
    let policy = "token-bucket 10000000/s burst 10000000";
    let options = gateway::Options::parse_from([
        "gateway",
        "--listen",
        &limited.to_string(),
        "--policy",
        policy,
    ]);
    tokio::spawn(async move { gateway::serve(listener, &options).await });
    [bare, limited]
}

fn requests_per_second(server: SocketAddr) -> f64 {
    let wrk =
        Command::new("wrk").args(["-t1", "-c64", "-d1s", &format!("http://{server}/")]).output();
    let report = String::from_utf8(wrk.expect("wrk is on the PATH").stdout).unwrap();
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let figure = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
    figure.expect("wrk reports its rate").trim().parse().unwrap()
}

fn main() {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let servers = runtime.block_on(serve());
    let round = |_| {
        let [bare, limited] = servers.map(requests_per_second);
        [bare, limited, 100.0 * limited / bare]
    };
    let rounds = Vec::from_iter((0..ROUNDS).map(round));
    let [[_, bare, _], [_, limited, _], [low, kept, high]] =
        [0, 1, 2].map(|column| quartiles(rounds.iter().map(|round| round[column])));
    println!(
        "bare axum {bare:.0}/s, the gateway {limited:.0}/s: {kept:.1}% (quartiles {low:.1} to {high:.1})"
    );
}
