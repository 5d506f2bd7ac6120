//! The layer's own cost for an admitted request, beside tower_governor's: the time of a request
//! through each, less the time of the same request through the bare service.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::{Ready, ready};
use std::hint::black_box;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::{Request, Response};
use ratesluice::tower::RateLimitLayer;
use ratesluice::{Keyed, Policy, Rate};
use ratesluice_benches_http::quartiles;
use tower::{Layer, Service};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_governor::key_extractor::SmartIpKeyExtractor;

const ROUNDS: usize = 51;
const CALLS: u32 = 20_000;
const PER_SECOND: u64 = 10;
/// More than a run can spend, so that every request is admitted.
const BURST: u32 = 1_000_000_000;
const PROXY: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

type Requests = RefCell<VecDeque<Request<()>>>;

/// Hands each request back for reuse, so that no allocation is timed.
#[derive(Clone)]
struct Recycle<'a>(&'a Requests);

impl Service<Request<()>> for Recycle<'_> {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<()>) -> Self::Future {
        self.0.borrow_mut().push_back(request);
        ready(Ok(Response::new(Body::empty())))
    }
}

fn address(client: u32) -> IpAddr {
    Ipv4Addr::from_bits(0xC612_0000 + client).into()
}

fn requests(clients: u32, proxied: bool) -> Requests {
    let request = |client| {
        let client = address(client);
        let request = Request::builder();
        let (request, peer) = match proxied {
            true => (request.header("x-forwarded-for", client.to_string()), PROXY),
            false => (request, client),
        };
        request.extension(ConnectInfo(SocketAddr::from((peer, 40_000)))).body(()).unwrap()
    };
    RefCell::new((0..clients).map(request).collect())
}

#[inline(never)]
fn nanos_per_request<S>(service: &mut S, requests: &Requests, cloned: bool) -> f64
where
    S: Service<Request<()>, Response = Response<Body>, Error = Infallible> + Clone,
{
    let mut cx = Context::from_waker(Waker::noop());
    let start = Instant::now();
    for _ in 0..CALLS {
        let request = requests.borrow_mut().pop_front().unwrap();
        let mut clone = cloned.then(|| service.clone());
        let service = black_box(clone.as_mut().unwrap_or(service));
        assert!(service.poll_ready(&mut cx).is_ready());
        let response = pin!(service.call(request)).poll(&mut cx);
        assert!(
            matches!(black_box(&response), Poll::Ready(Ok(response)) if response.status() == 200)
        );
    }
    start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
}

/// The part of the layer's cost that is the store's decision.
fn nanos_per_decision(store: &Keyed<IpAddr>, clients: u32) -> f64 {
    let start = Instant::now();
    for client in (0..clients).cycle().take(CALLS as usize) {
        assert!(store.key(black_box(&address(client))).try_acquire(1).is_ok());
    }
    start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
}

fn compare<S>(case: &str, requests: &Requests, mut theirs: S)
where
    S: Service<Request<()>, Response = Response<Body>, Error = Infallible> + Clone,
{
    let store = Keyed::new(Policy::token_bucket(Rate::per_second(PER_SECOND), BURST.into()));
    let mut layer = RateLimitLayer::new(store.clone());
    if requests.borrow()[0].headers().contains_key("x-forwarded-for") {
        layer = layer.trust_proxy(PROXY.into());
    }
    let mut ours = layer.layer(Recycle(requests));
    let clients = requests.borrow().len() as u32;

    for (cloned, service) in [(false, "kept"), (true, "cloned")] {
        let round = |_| {
            let bare = nanos_per_request(&mut Recycle(requests), requests, cloned);
            let ours = nanos_per_request(&mut ours, requests, cloned) - bare;
            let theirs = nanos_per_request(&mut theirs, requests, cloned) - bare;
            [ours, nanos_per_decision(&store, clients), theirs, ours / theirs]
        };
        let rounds = Vec::from_iter((0..ROUNDS).map(round));
        let [[_, ours, _], [_, store, _], [_, theirs, _], [low, ratio, high]] =
            [0, 1, 2, 3].map(|column| quartiles(rounds.iter().map(|round| round[column])));
        print!("| {case} | {service} | {ours:.0} ns | {store:.0} ns | {theirs:.0} ns ");
        println!("| {ratio:.2} ({low:.2} to {high:.2}) |");
    }
}

fn main() {
    println!(
        "| clients | service | the layer | its store alone | tower_governor | ratio (quartiles) |"
    );
    println!("|---|---|---|---|---|---|");
    let mut config = GovernorConfigBuilder::default();
    config.per_millisecond(1_000 / PER_SECOND).burst_size(BURST);

    for clients in [1, 1_000, 10_000] {
        let requests = requests(clients, false);
        let theirs = GovernorLayer::new(config.finish().unwrap()).layer(Recycle(&requests));
        compare(&clients.to_string(), &requests, theirs);
    }

    let requests = requests(1_000, true);
    let config = config.key_extractor(SmartIpKeyExtractor).finish();
    let theirs = GovernorLayer::new(config.unwrap()).layer(Recycle(&requests));
    compare("1000, by a proxy", &requests, theirs);
}
