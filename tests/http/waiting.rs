//! Requests that wait for their turn.

use std::net::IpAddr;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http::{Request, Response};
use ratesluice::tower::{Outcome, RateLimitLayer};
use ratesluice::{Clock, ManualClock};
use tokio::time::{Instant, timeout};
use tower::{Layer, Service, ServiceExt};

use crate::support::*;

/// Sends the requests at once, and gives each one's status and the second at which it came.
async fn together<const N: usize>(layer: &RateLimitLayer, peers: [&str; N]) -> Vec<(u16, u64)> {
    let start = Instant::now();
    join_all(peers.iter().map(async |peer| {
        (call(layer, from(peer)).await.status().as_u16(), start.elapsed().as_secs())
    }))
    .await
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_in_order_up_to_the_deadline() {
    let layer = per_client("token-bucket 1/2s burst 1").max_wait(Duration::from_secs(5));
    let (layer, outcomes) = recording(layer);
    let answers = together(&layer, [ALICE, ALICE, ALICE, ALICE, BOB]).await;
    assert_eq!(answers[..3], [(200, 0), (200, 2), (200, 4)]);
    assert!(matches!(answers[3..], [(429, ..=5), (200, 0)]), "{answers:?}");
    assert_eq!(outcomes.lock().unwrap().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_too_long_is_refused_at_once() {
    let layer = per_client("1/min").max_wait(Duration::from_secs(5));
    assert_eq!(together(&layer, [ALICE; 2]).await, [(200, 0), (429, 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_leaky_bucket_queues_to_its_capacity_however_long_that_takes() {
    let layer = per_client("leaky-bucket 1/h capacity 3");
    assert_eq!(
        together(&layer, [ALICE; 4]).await,
        [(200, 0), (200, 3_600), (200, 7_200), (429, 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_leaky_bucket_can_be_told_not_to_queue() {
    let layer = per_client("leaky-bucket 1/s capacity 3").max_wait(Duration::ZERO);
    assert_eq!(together(&layer, [ALICE; 2]).await, [(200, 0), (429, 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_stack_waits_for_both_and_one_key_holds_up_no_other() {
    let layer = per_client("token-bucket 1/10s burst 1")
        .and_global(limiter("token-bucket 1/s burst 1", Clock::tokio()))
        .max_wait(Duration::from_secs(30));
    assert_eq!(together(&layer, [ALICE, ALICE, BOB]).await, [(200, 0), (200, 10), (200, 1)]);
}

#[tokio::test(start_paused = true)]
async fn in_a_stack_only_the_leaky_bucket_queues() {
    let clients = keyed::<IpAddr>("2/min", Clock::tokio());
    let queue = limiter("leaky-bucket 1/s capacity 3", Clock::tokio());
    let layer = RateLimitLayer::new(clients.clone()).and_global(queue);
    let answers = together(&layer, [ALICE, ALICE, ALICE, BOB, CAROL]).await;
    assert_eq!(answers, [(200, 0), (200, 1), (429, 0), (200, 2), (429, 0)]);
    assert_eq!(clients.key(&ip(CAROL)).available(), 2);

    let layer =
        per_client("leaky-bucket 1/s capacity 3").and_global(limiter("2/min", Clock::tokio()));
    assert_eq!(together(&layer, [ALICE; 3]).await, [(200, 0), (200, 1), (429, 2)]);
    assert_eq!(together(&layer, [BOB]).await, [(429, 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_request_dropped_while_it_waits_costs_nothing() {
    let clients = keyed::<IpAddr>("5/min", Clock::tokio());
    let queue = limiter("leaky-bucket 1/10s capacity 3", Clock::tokio());
    let (layer, outcomes) = recording(RateLimitLayer::new(clients.clone()).and_global(queue));
    call(&layer, from(ALICE)).await;
    timeout(Duration::from_secs(4), call(&layer, from(BOB))).await.unwrap_err();

    assert_eq!(clients.key(&ip(BOB)).available(), 5);
    assert_eq!(together(&layer, [CAROL]).await, [(200, 6)]);
    assert_eq!(*outcomes.lock().unwrap(), [Outcome::Admitted; 2]);
}

/// Like tower's `Buffer` or `ConcurrencyLimit`: a clone of a ready service is not ready.
struct NeedsReadying(bool);

impl Clone for NeedsReadying {
    fn clone(&self) -> Self {
        NeedsReadying(false)
    }
}

impl Service<Request<()>> for NeedsReadying {
    type Response = Response<()>;
    type Error = !;
    type Future = std::future::Ready<Result<Response<()>, !>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), !>> {
        self.0 = true;
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<()>) -> Self::Future {
        assert!(std::mem::take(&mut self.0), "called before it was ready");
        std::future::ready(Ok(Response::new(())))
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waited_goes_to_the_service_that_was_readied() {
    let mut server = per_client("leaky-bucket 1/s capacity 3").layer(NeedsReadying(false));
    let mut client =
        ratesluice::tower::Paced::new(NeedsReadying(false), limiter("1/s", Clock::tokio()));
    for _ in 0..3 {
        let request = || from(ALICE).body(()).unwrap();
        assert_eq!(server.ready().await.unwrap().call(request()).await.unwrap().status(), 200);
        assert_eq!(client.ready().await.unwrap().call(request()).await.unwrap().status(), 200);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_the_queue_rules_out_are_refused_on_entry() {
    let layer = per_client("token-bucket 10/s burst 5").max_wait(Duration::from_secs(2));
    let answers = together(&layer, [ALICE; 500]).await;
    assert!(answers[..25].iter().all(|&(status, _)| status == 200));
    assert_eq!(answers[25..], [(429, 0); 475]);
}

/// Two workers, on a manual clock, that each spend 500 µs on a request and take their tasks in the
/// order in which those were woken.
#[test]
fn busy_workers_below_the_limit_refuse_nothing_after_a_pause() {
    const WORK: Duration = Duration::from_micros(500);
    const STEP: Duration = Duration::from_micros(50);
    for policy in ["token-bucket 20000/s burst 2000", "leaky-bucket 20000/s capacity 2000"] {
        let clock = ManualClock::new();
        let limiter = limiter(policy, &clock);
        let layer = RateLimitLayer::new(limiter.clone()).max_wait(Duration::from_millis(500));
        let (mut requests, mut free_at) = (FuturesUnordered::new(), [Duration::ZERO; 2]);
        let (mut sent, mut served) = (0, 0);
        while clock.now() < Duration::from_secs(3) {
            if clock.now() == Duration::from_millis(100) {
                limiter.pause(Duration::from_millis(20));
            }
            while sent < clock.now().as_micros() * 3_300 / 1_000_000 {
                requests.push(call(&layer, from(ALICE)));
                sent += 1;
            }
            for free_at in free_at.iter_mut().filter(|free_at| **free_at <= clock.now()) {
                if let Some(Some(response)) = requests.next().now_or_never() {
                    assert_eq!(response.status(), 200, "{policy} at {:?}", clock.now());
                    (*free_at, served) = (clock.now() + WORK, served + 1);
                }
            }
            clock.advance(STEP);
        }
        assert!(sent - served < 10, "{policy}: {served} of {sent} were served");
    }
}
