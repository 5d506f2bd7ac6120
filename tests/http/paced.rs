//! The wrapper for clients.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use ratesluice::tower::Paced;
use ratesluice::{Clock, Denied, Keyed, Reason};
use tokio::time::{Instant, sleep, timeout};
use tower::{Service, ServiceExt, service_fn};

use crate::support::limiter;

/// Answers with the request, and the second at which it was called.
fn client(policy: &str) -> Paced<impl Service<char, Response = (char, u64), Error = !> + Clone> {
    let start = Instant::now();
    let echo =
        service_fn(move |request| std::future::ready(Ok((request, start.elapsed().as_secs()))));
    Paced::new(echo, limiter(policy, Clock::tokio()))
}

#[tokio::test(start_paused = true)]
async fn clones_send_in_order_at_the_rate() {
    let client = client("token-bucket 1/s burst 2");
    let sent =
        join_all("abcd".chars().map(async |c| client.clone().oneshot(c).await.unwrap())).await;
    assert_eq!(sent, [('a', 0), ('b', 0), ('c', 1), ('d', 2)]);
}

#[tokio::test(start_paused = true)]
async fn idle_clones_do_not_save_up_turns() {
    let mut clients = vec![client("token-bucket 1/s burst 1"); 3];
    for client in &mut clients {
        client.ready().await.unwrap();
    }
    sleep(Duration::from_secs(10)).await;
    let sent =
        join_all(clients.iter_mut().map(async |client| client.call('a').await.unwrap().1)).await;
    assert_eq!(sent, [10, 11, 12]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_request_costs_nothing() {
    let client = client("token-bucket 1/10s burst 1");
    client.clone().oneshot('a').await.unwrap();
    timeout(Duration::from_secs(9), client.clone().oneshot('b')).await.unwrap_err();
    assert_eq!(client.oneshot('c').await.unwrap(), ('c', 10));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_can_never_pass_fails_with_the_refusal() {
    let error = client("0/s").oneshot('a').await.unwrap_err();
    assert_eq!(error.downcast_ref::<Denied>().unwrap().reason(), Reason::TooCostly);
}

#[tokio::test(start_paused = true)]
async fn buffered_requests_and_one_sent_between_them_all_go_at_the_rate() {
    let client = client("token-bucket 1/s burst 1");
    let mut replies = stream::iter("abcdef".chars()).map(|c| client.clone().oneshot(c)).buffered(3);
    let all = async {
        while let Some(reply) = replies.next().await {
            reply.unwrap();
            client.clone().oneshot('!').await.unwrap();
        }
    };
    timeout(Duration::from_millis(11_200), all).await.expect("twelve turns, a second apart");
}

#[tokio::test(start_paused = true)]
async fn a_client_may_be_paced_by_a_key_and_a_limiter_together() {
    let hosts: Keyed<str> =
        Keyed::builder("1/10s".parse().unwrap()).clock(Clock::tokio()).build().unwrap();
    let (all, start) = (limiter("token-bucket 1/s burst 1", Clock::tokio()), Instant::now());
    let send = async |host| {
        let echo = service_fn(async |()| Ok::<_, !>(start.elapsed().as_secs()));
        Paced::new(echo, (hosts.key(host), all.clone())).oneshot(()).await.unwrap()
    };
    assert_eq!(join_all(["a", "a", "b"].map(send)).await, [0, 10, 1]);
}
