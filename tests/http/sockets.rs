//! axum, plain hyper and tonic, each with a real client on loopback.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::routing::any;
use axum::{Extension, Router};
use clap::Parser;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use ratesluice::ManualClock;
use ratesluice::tower::{Outcome, RateLimitLayer, RequestGrant};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tonic::Code;
use tonic::transport::server::{TcpConnectInfo, TcpIncoming};
use tonic::transport::{Endpoint, Server};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::ServiceBuilder;

use crate::gateway;
use crate::support::*;

const HERE: &str = "127.0.0.1";
const THERE: &str = "127.0.0.2";
const ONE_A_DAY: &str = "token-bucket 1/day burst 1";

fn stopped(policy: &str) -> RateLimitLayer {
    RateLimitLayer::new(keyed::<IpAddr>(policy, &ManualClock::new()))
}

async fn fetch_from<const N: usize>(sources: [&str; N], server: SocketAddr) -> Vec<u16> {
    let mut statuses = Vec::new();
    for source in sources {
        statuses.push(fetch(source, server, Request::builder()).await.status().as_u16());
    }
    statuses
}

async fn eventually(what: &str, condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), poll).await.expect(what);
}

#[tokio::test]
async fn the_gateway_limits_each_address_across_connections() {
    let server = serve_gateway(&["--policy", ONE_A_DAY]).await;
    let served = fetch(HERE, server, Request::builder()).await;
    assert_eq!(served.into_body().collect().await.unwrap().to_bytes(), "ok\n");
    assert_eq!(fetch_from([HERE, THERE, THERE], server).await, [429, 200, 429]);

    let refusal = fetch(HERE, server, Request::builder().header("x-forwarded-for", ALICE)).await;
    let seconds: u64 = header(&refusal, "retry-after").unwrap().parse().unwrap();
    assert!((80_000..=86_400).contains(&seconds), "{seconds}");
}

#[tokio::test]
async fn the_gateway_believes_only_its_proxies() {
    let server = serve_gateway(&[
        "--policy",
        ONE_A_DAY,
        "--trust-proxy",
        "10.0.0.0/8",
        "--trust-proxy",
        HERE,
    ])
    .await;
    let calls = [
        (HERE, ALICE, 200),
        (HERE, BOB, 200),
        (HERE, ALICE, 429),
        (THERE, CAROL, 200),
        (THERE, "1.1.1.1", 429),
    ];
    for (source, client, status) in calls {
        let response =
            fetch(source, server, Request::builder().header("x-forwarded-for", client)).await;
        assert_eq!(response.status(), status, "{client} by way of {source}");
    }
}

#[test]
fn the_gateway_names_a_bad_argument() {
    for (policy, proxy, culprit) in
        [("5/fortnight", HERE, "fortnight"), ("5/s", "10.0.0.0/33", "/33")]
    {
        let command =
            ["gateway", "--listen", "127.0.0.1:0", "--policy", policy, "--trust-proxy", proxy];
        let error = gateway::Options::try_parse_from(command).unwrap_err().to_string();
        assert!(error.contains(culprit), "{error}");
    }
}

#[tokio::test]
async fn an_axum_handler_settles_its_request() {
    let handler = async |Extension(grant): Extension<RequestGrant>| grant.settle(5);
    let server =
        serve(Router::new().route("/", any(handler)).layer(stopped("10/min").settleable())).await;
    assert_eq!(fetch_from([HERE; 3], server).await, [200, 200, 429]);
}

#[tokio::test]
async fn a_client_that_disconnects_while_it_waits_costs_nothing() {
    for request in ["GET / HTTP/1.1\r\n\r\n", "POST / HTTP/1.1\r\ncontent-length: 2\r\n\r\nhi"] {
        let clock = ManualClock::new();
        let queue = limiter("leaky-bucket 1/s capacity 2", &clock);
        let (layer, outcomes) = recording(RateLimitLayer::new(queue.clone()));
        let server = serve(Router::new().route("/", any("ok")).layer(layer)).await;
        assert_eq!(fetch_from([HERE], server).await, [200]);

        let is_full = || queue.peek(1).unwrap_err().reason() == ratesluice::Reason::QueueFull;
        let mut client = TcpStream::connect(server).await.unwrap();
        client.write_all(request.as_bytes()).await.unwrap();
        eventually("the request joins the queue", is_full).await;
        drop(client);
        eventually("the request leaves the queue", || !is_full()).await;

        clock.advance(Duration::from_secs(1));
        assert_eq!(fetch_from([HERE], server).await, [200]);
        assert_eq!(*outcomes.lock().unwrap(), [Outcome::Admitted; 2]);
    }
}

#[tokio::test]
async fn plain_hyper_needs_only_the_address_in_the_extensions() {
    let (listener, server) = listen().await;
    let layer = stopped("1/min");
    tokio::spawn(async move {
        while let Ok((stream, peer)) = listener.accept().await {
            let service = ServiceBuilder::new()
                .map_request(move |mut request: Request<Incoming>| {
                    request.extensions_mut().insert(peer);
                    request
                })
                .layer(&layer)
                .service_fn(async |_| Ok::<_, !>(Response::new(String::from("ok"))));
            let http1 = hyper::server::conn::http1::Builder::new();
            tokio::spawn(
                http1.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)),
            );
        }
    });
    assert_eq!(fetch_from([HERE, HERE, THERE], server).await, [200, 429, 200]);
}

async fn check_tonic_limits_each_address(layer: RateLimitLayer) {
    let (listener, server) = listen().await;
    let (_reporter, health) = tonic_health::server::health_reporter();
    let router = Server::builder().layer(layer).add_service(health);
    tokio::spawn(router.serve_with_incoming(TcpIncoming::from(listener)));

    let check = async |source| {
        let endpoint = Endpoint::try_from(format!("http://{server}")).unwrap();
        let channel = endpoint.local_address(Some(ip(source))).connect().await.unwrap();
        HealthClient::new(channel).check(HealthCheckRequest::default()).await
    };
    check(HERE).await.unwrap();
    let refusal = check(HERE).await.unwrap_err();
    assert_eq!(
        (refusal.code(), refusal.message()),
        (Code::ResourceExhausted, "rate limit exceeded")
    );
    assert_eq!(refusal.metadata().get("grpc-retry-pushback-ms").unwrap(), "60000");
    check(THERE).await.unwrap();
}

#[cfg(feature = "tonic")]
#[tokio::test]
async fn tonic_is_limited_by_address_with_its_feature() {
    check_tonic_limits_each_address(stopped("1/min")).await;
}

#[tokio::test]
async fn tonic_is_limited_by_address_with_a_closure() {
    let peer = |extensions: &http::Extensions| {
        Some(extensions.get::<TcpConnectInfo>()?.remote_addr()?.ip())
    };
    check_tonic_limits_each_address(stopped("1/min").peer_address(peer)).await;
}

#[cfg(unix)]
#[tokio::test]
async fn a_proxy_on_a_unix_socket_is_believed_only_if_it_is_trusted() {
    use tokio::net::{UnixListener, UnixStream};

    let trusting = stopped("1/min").trust_unix_socket();
    for (layer, expected) in [(trusting, [200, 200, 429, 500]), (stopped("1/min"), [500; 4])] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let app = Router::new().route("/", any("ok")).layer(layer);
        tokio::spawn(axum::serve(UnixListener::bind(&path).unwrap(), app).into_future());
        for (client, status) in [ALICE, BOB, ALICE, ""].into_iter().zip(expected) {
            let request = Request::builder().header("x-forwarded-for", client);
            let response = send(UnixStream::connect(&path).await.unwrap(), request).await;
            assert_eq!(response.status(), status, "{client}");
        }
    }
}
