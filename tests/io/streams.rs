//! A stream's items, under paused time.

use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use ratesluice::io::ThrottledStream;
use ratesluice::{Clock, Denied, Reason};
use tokio::time::{Instant, timeout};

use crate::support::*;

/// The second at which each item came, and at which the stream ended.
async fn timeline<T>(items: impl Stream<Item = Result<T, Denied>>) -> (Vec<u64>, u64) {
    let start = Instant::now();
    let seconds =
        items.map(|item| item.map(|_| start.elapsed().as_secs()).unwrap()).collect().await;
    (seconds, start.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn items_come_at_the_rate_and_the_end_is_free() {
    let limiter = limiter("token-bucket 1/s burst 2", Clock::tokio());
    assert_eq!(
        timeline(ThrottledStream::new(stream::iter(0..4), limiter)).await,
        (vec![0, 0, 1, 2], 2)
    );
}

#[tokio::test(start_paused = true)]
async fn an_item_may_cost_nothing_or_more_than_the_burst() {
    let limiter = limiter("token-bucket 100/s burst 100", Clock::tokio());
    let chunks = stream::iter([100, 0, 1_000, 200].map(noise));
    let chunks = ThrottledStream::with_cost(chunks, limiter, |chunk| chunk.len() as u64);
    assert_eq!(timeline(chunks).await, (vec![0, 0, 10, 12], 12));
}

#[tokio::test(start_paused = true)]
async fn cancelling_next_loses_no_item_under_any_policy() {
    for policy in every_policy(2, "s") {
        let mut items = ThrottledStream::new(stream::iter(0..20), limiter(&policy, Clock::tokio()));
        let (start, mut seen) = (Instant::now(), Vec::new());
        while seen.len() < 20 {
            if let Ok(item) = timeout(Duration::from_millis(70), items.next()).await {
                seen.push(item.unwrap().unwrap());
            }
        }
        assert_eq!(seen, Vec::from_iter(0..20), "{policy}");
        assert!(start.elapsed() >= Duration::from_secs(9), "{policy}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_stream_holds_no_allowance() {
    let limiter = limiter("1/min", Clock::tokio());
    let mut silent = ThrottledStream::new(stream::pending::<()>(), limiter.clone());
    timeout(Duration::from_secs(1), silent.next()).await.unwrap_err();
    assert_eq!(limiter.available(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_yielded_and_the_item_kept() {
    let limiter = limiter("0/s", Clock::tokio());
    let mut items = ThrottledStream::new(stream::iter("abc".chars()), limiter.clone());
    assert_eq!(items.next().await.unwrap().unwrap_err().reason(), Reason::TooCostly);
    limiter.set_policy("1/s".parse().unwrap()).unwrap();
    assert_eq!(items.next().await, Some(Ok('a')));

    timeout(Duration::from_millis(1), items.next()).await.unwrap_err();
    let (mut rest, held) = items.into_parts();
    assert_eq!((held, rest.next().await), (Some('b'), Some('c')));
}
