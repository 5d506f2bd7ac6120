use std::hash::Hash;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock, Mutex};

use axum::Router;
use axum::extract::ConnectInfo;
use clap::Parser;
use http::request::Builder;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use ratesluice::tower::{Outcome, RateLimitLayer, Respond};
use ratesluice::{Clock, Keyed, Limiter};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tower::{Layer, ServiceExt, service_fn};
use tracing::Dispatch;
use tracing::subscriber::{DefaultGuard, NoSubscriber};

use crate::gateway;

pub const ALICE: &str = "192.0.2.1";
pub const BOB: &str = "192.0.2.2";
pub const CAROL: &str = "192.0.2.3";

pub fn limiter(policy: &str, clock: impl Into<Clock>) -> Limiter {
    Limiter::builder(policy.parse().unwrap()).clock(clock).build().unwrap()
}

pub fn keyed<K: Hash + ?Sized>(policy: &str, clock: impl Into<Clock>) -> Keyed<K> {
    Keyed::builder(policy.parse().unwrap()).clock(clock).build().unwrap()
}

/// On tokio's clock, which stands still in a paused test.
pub fn per_client(policy: &str) -> RateLimitLayer {
    RateLimitLayer::new(keyed::<IpAddr>(policy, Clock::tokio()))
}

pub fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

pub fn from(peer: &str) -> Builder {
    Request::builder().extension(ConnectInfo(SocketAddr::new(ip(peer), 40_000)))
}

/// Sends a request through a new service made from `layer`.
pub async fn call<R>(layer: &RateLimitLayer<R>, request: Builder) -> Response<String>
where
    R: Respond<String> + Clone,
{
    let serve = service_fn(async |_| Ok::<_, !>(Response::new("served".to_owned())));
    layer.layer(serve).oneshot(request.body(()).unwrap()).await.unwrap()
}

/// Sends the requests one after the other.
pub async fn statuses(
    layer: &RateLimitLayer,
    requests: impl IntoIterator<Item = Builder>,
) -> Vec<u16> {
    let mut statuses = Vec::new();
    for request in requests {
        statuses.push(call(layer, request).await.status().as_u16());
    }
    statuses
}

pub fn header<'a, B>(response: &'a Response<B>, name: &str) -> Option<&'a str> {
    response.headers().get(name).map(|value| value.to_str().unwrap())
}

/// Adds a hook that keeps each outcome.
pub fn recording(layer: RateLimitLayer) -> (RateLimitLayer, Arc<Mutex<Vec<Outcome>>>) {
    let outcomes = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&outcomes);
    (layer.on_decision(move |decision| log.lock().unwrap().push(decision.outcome())), outcomes)
}

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Serves on loopback until the test's runtime ends.
pub async fn serve(app: Router) -> SocketAddr {
    let (listener, address) = listen().await;
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

pub async fn serve_gateway(arguments: &[&str]) -> SocketAddr {
    let command = ["gateway", "--listen", "127.0.0.1:0"].iter().chain(arguments);
    let options = gateway::Options::try_parse_from(command).unwrap();
    let (listener, address) = listen().await;
    tokio::spawn(async move { gateway::serve(listener, &options).await });
    address
}

/// Sends a request on a new connection, from the loopback address `source`.
pub async fn fetch(source: &str, server: SocketAddr, request: Builder) -> Response<Incoming> {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(SocketAddr::new(ip(source), 0)).unwrap();
    send(socket.connect(server).await.unwrap(), request).await
}

pub async fn send(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Builder,
) -> Response<Incoming> {
    let stream = TokioIo::new(stream);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    let request = request.header("host", "localhost").body(String::new()).unwrap();
    sender.send_request(request).await.unwrap()
}

/// The `tracing` events of this thread, as text.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    pub fn capture() -> (Log, DefaultGuard) {
        // With only one subscriber, tracing lets whichever thread meets an event first switch it off for all.
        static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));
        LazyLock::force(&SECOND);
        let log = Log::default();
        let writer = log.clone();
        let subscriber =
            tracing_subscriber::fmt().with_ansi(false).with_writer(move || writer.clone()).finish();
        (log, tracing::subscriber::set_default(subscriber))
    }

    pub fn lines_with(&self, text: &str) -> Vec<String> {
        let log = String::from_utf8(self.0.lock().unwrap().clone()).unwrap();
        log.lines().filter(|line| line.contains(text)).map(String::from).collect()
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(feature = "serde")]
pub fn rule_set(file: &str) -> ratesluice::tower::RuleSet {
    let quotas = ratesluice::Quotas::builder().clock(Clock::tokio());
    ratesluice::tower::RuleSet::with_quotas(toml::from_str(file).unwrap(), quotas).unwrap()
}
