//! The layer's own cost for an admitted request, beside tower_governor's: the time of a request
//! through each, less the time of the same request through the bare service.

use std::cell::RefCell;
use std::collections::VecDeque;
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
use ratesluice_benches_http::{API_PATH, quartiles, rule_set};
use tower::{Layer, Service};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_governor::key_extractor::SmartIpKeyExtractor;

const ROUNDS: usize = 31;
const CALLS: u32 = 10_000;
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
    type Error = !;
    type Future = Ready<Result<Response<Body>, !>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), !>> {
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
        let request = Request::builder().uri(API_PATH);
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
    S: Service<Request<()>, Response = Response<Body>, Error = !> + Clone,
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

/// The mean of `measure` at the four 16-byte offsets of the stack within a cache line. A request
/// is copied a line at a time, and the offset that a process happens to get can add 10 ns.
fn over_stack_offsets(measure: &mut dyn FnMut() -> f64) -> f64 {
    #[inline(never)]
    fn padded<const WORDS: usize>(measure: &mut dyn FnMut() -> f64) -> f64 {
        let padding = [0_u128; WORDS];
        let nanos = measure();
        black_box(&padding);
        nanos
    }
    [padded::<1>, padded::<2>, padded::<3>, padded::<4>].map(|at| at(measure)).iter().sum::<f64>()
        / 4.0
}

/// The part of the layer's cost that is the store's decision.
fn nanos_per_decision(store: &Keyed<IpAddr>, clients: u32) -> f64 {
    let start = Instant::now();
    for client in (0..clients).cycle().take(CALLS as usize) {
        assert!(store.key(black_box(&address(client))).try_acquire(1).is_ok());
    }
    start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
}

fn compare<S>(
    case: &str,
    requests: &Requests,
    configure: fn(RateLimitLayer) -> RateLimitLayer,
    mut theirs: S,
) where
    S: Service<Request<()>, Response = Response<Body>, Error = !> + Clone,
{
    let store = Keyed::new(Policy::token_bucket(Rate::per_second(PER_SECOND), BURST.into()));
    let mut ours = configure(RateLimitLayer::new(store.clone())).layer(Recycle(requests));
    let clients = requests.borrow().len() as u32;

    for (cloned, service) in [(false, "kept"), (true, "cloned")] {
        let round = |_| {
            let bare = over_stack_offsets(&mut || {
                nanos_per_request(&mut Recycle(requests), requests, cloned)
            });
            let ours =
                over_stack_offsets(&mut || nanos_per_request(&mut ours, requests, cloned)) - bare;
            let theirs =
                over_stack_offsets(&mut || nanos_per_request(&mut theirs, requests, cloned)) - bare;
            [ours, nanos_per_decision(&store, clients), theirs, ours / theirs]
        };
        let rounds = Vec::from_iter((0..ROUNDS).map(round));
        let [[_, ours, _], [_, store, _], [_, theirs, _], [low, ratio, high]] =
            [0, 1, 2, 3].map(|column| quartiles(rounds.iter().map(|round| round[column])));
        print!("| {case} | {service} | {ours:.0} ns | {store:.0} ns | {theirs:.0} ns ");
        println!("| {ratio:.2} ({low:.2} to {high:.2}) |");
    }
}

/// No peer has rules, so the cost of 100 is given beside that of the 3 that the request matches.
fn compare_rule_sets() {
    let requests = &requests(1_000, false);
    let mut services =
        [3, 100].map(|rules| RateLimitLayer::rules(rule_set(rules)).layer(Recycle(requests)));
    let rounds = [(); ROUNDS].map(|()| {
        let bare = nanos_per_request(&mut Recycle(requests), requests, true);
        services.each_mut().map(|service| nanos_per_request(service, requests, true) - bare)
    });
    let [[_, few, _], [_, many, _]] = [0, 1].map(|set| quartiles(rounds.map(|round| round[set])));
    let [low, ratio, high] = quartiles(rounds.map(|[few, many]| many / few));
    println!("\n3 rules {few:.0} ns, 100 rules {many:.0} ns: {ratio:.2} ({low:.2} to {high:.2})");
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
        compare(&clients.to_string(), &requests, |layer| layer, theirs);
    }

    let direct = requests(1_000, false);
    let theirs = GovernorLayer::new(config.finish().unwrap()).layer(Recycle(&direct));
    compare(
        "1000, ours with a hook",
        &direct,
        |layer| layer.on_decision(|decision| _ = black_box(decision)),
        theirs,
    );

    let requests = requests(1_000, true);
    let config = config.key_extractor(SmartIpKeyExtractor).finish();
    let theirs = GovernorLayer::new(config.unwrap()).layer(Recycle(&requests));
    compare("1000, by a proxy", &requests, |layer| layer.trust_proxy(PROXY.into()), theirs);
    compare_rule_sets();
}
