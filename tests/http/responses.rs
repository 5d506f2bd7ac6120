//! Refusals, and the rate-limit headers.

use std::net::IpAddr;
use std::time::Duration;

use http::{Response, StatusCode};
use ratesluice::tower::{RateLimitHeaders, RateLimitLayer};
use ratesluice::{Clock, Keyed};
use tokio::time::advance;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

fn grpc(peer: &str) -> http::request::Builder {
    from(peer).header("content-type", "application/grpc")
}

fn ietf(response: &Response<String>) -> [&str; 2] {
    ["ratelimit-policy", "ratelimit"].map(|name| header(response, name).unwrap())
}

fn conventional(response: &Response<String>) -> [Option<&str>; 3] {
    ["limit", "remaining", "reset"].map(|name| header(response, &format!("x-ratelimit-{name}")))
}

#[tokio::test(start_paused = true)]
async fn retry_after_rounds_up() {
    let layer = per_client("token-bucket 1/2s burst 1");
    let timeline = [
        (0, 200, None),
        (0, 429, Some("2")),
        (500, 429, Some("2")),
        (1_300, 429, Some("1")),
        (200, 200, None),
    ];
    for (millis, status, retry_after) in timeline {
        advance(Duration::from_millis(millis)).await;
        let response = call(&layer, from(ALICE)).await;
        assert_eq!(
            (response.status().as_u16(), header(&response, "retry-after")),
            (status, retry_after)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_can_never_pass_is_not_told_to_retry() {
    let layer = per_client("5/min").cost(|_| u64::MAX).max_wait(Duration::MAX);
    let response = call(&layer, from(ALICE)).await;
    assert_eq!((response.status().as_u16(), header(&response, "retry-after")), (429, None));
    assert_eq!(header(&call(&layer, grpc(ALICE)).await, "grpc-retry-pushback-ms"), Some("-1"));
}

#[tokio::test(start_paused = true)]
async fn grpc_is_refused_in_its_own_form() {
    let layer = per_client("token-bucket 3/s burst 1");
    assert_eq!(call(&layer, grpc(ALICE)).await.body(), "served");
    for content_type in ["application/grpc", "Application/GRPC+proto", "application/grpc-web-text"]
    {
        let response = call(&layer, from(ALICE).header("content-type", content_type)).await;
        assert_eq!((response.status().as_u16(), response.body().as_str()), (200, ""));
        let fields = ["content-type", "grpc-status", "grpc-retry-pushback-ms"];
        assert_eq!(fields.map(|name| header(&response, name).unwrap()), [content_type, "8", "334"]);
    }
    assert_eq!(
        call(&layer, from(ALICE).header("content-type", "application/json")).await.status(),
        429
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_pushback_still_fits_its_field() {
    let layer = per_client("fixed-window 1/100day");
    call(&layer, grpc(ALICE)).await;
    assert_eq!(
        header(&call(&layer, grpc(ALICE)).await, "grpc-retry-pushback-ms"),
        Some("2147483647")
    );
}

#[tokio::test(start_paused = true)]
async fn a_full_key_table_is_503_even_where_requests_may_wait() {
    for policy in ["2/min", "leaky-bucket 1/min capacity 5"] {
        let clients =
            Keyed::<IpAddr>::builder(policy.parse().unwrap()).clock(Clock::tokio()).max_keys(4);
        let layer = RateLimitLayer::new(clients.build().unwrap());
        let answers = statuses(&layer, (1..=20).map(|host| from(&format!("192.0.2.{host}")))).await;
        assert_eq!((&answers[..4], &answers[8..]), (&[200; 4][..], &[503; 12][..]), "{policy}");
        assert!(header(&call(&layer, from("192.0.2.99")).await, "retry-after").is_some());
        assert_eq!(header(&call(&layer, grpc("192.0.2.99")).await, "grpc-status"), Some("14"));
        assert_eq!(statuses(&layer, [from(ALICE)]).await, [200]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_refusal_can_be_completed_or_replaced() {
    let completed = per_client("1/min").on_refusal(|decision, standard| {
        standard.map(|()| format!("not {}", decision.request().uri()))
    });
    assert_eq!(call(&completed, from(ALICE)).await.body(), "served");
    let response = call(&completed, from(ALICE).uri("/again")).await;
    assert_eq!((response.status().as_u16(), response.body().as_str()), (429, "not /again"));
    assert_eq!(header(&response, "retry-after"), Some("60"));

    let replaced = per_client("0/min").on_refusal(|_, _| {
        Response::builder().status(StatusCode::FORBIDDEN).body(String::new()).unwrap()
    });
    assert_eq!(call(&replaced, from(ALICE)).await.status(), 403);
}

#[tokio::test(start_paused = true)]
async fn there_are_no_rate_limit_headers_by_default() {
    let layer = per_client("1/min");
    assert!(call(&layer, from(ALICE)).await.headers().is_empty());
    assert_eq!(
        call(&layer, from(ALICE)).await.headers().keys().collect::<Vec<_>>(),
        ["retry-after"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_ietf_headers_describe_a_window() {
    let layer =
        per_client("fixed-window 100/min").cost(|_| 50).headers(RateLimitHeaders::IetfDraft10);
    advance(Duration::from_millis(30_500)).await;
    let expected = [r#""default";q=100;w=60"#, r#""default";r=50;t=30"#];
    assert_eq!(ietf(&call(&layer, from(ALICE)).await), expected);
}

#[tokio::test(start_paused = true)]
async fn a_refusals_reset_is_its_retry_after() {
    let layer = per_client("token-bucket 1/10s burst 2").headers(RateLimitHeaders::IetfDraft10);
    call(&layer, from(ALICE)).await;
    let policy = r#""default";q=2;w=20"#;
    assert_eq!(ietf(&call(&layer, from(ALICE)).await), [policy, r#""default";r=0;t=20"#]);
    let refusal = call(&layer, from(ALICE)).await;
    assert_eq!(ietf(&refusal), [policy, r#""default";r=0;t=10"#]);
    assert_eq!(header(&refusal, "retry-after"), Some("10"));
}

#[tokio::test(start_paused = true)]
async fn a_zero_rate_has_no_window_and_no_reset() {
    let layer = per_client("token-bucket 0/s burst 3").headers(RateLimitHeaders::IetfDraft10);
    assert_eq!(ietf(&call(&layer, from(ALICE)).await), [r#""default";q=3"#, r#""default";r=2"#]);
}

#[tokio::test(start_paused = true)]
async fn a_stacks_headers_describe_the_limit_with_less_left() {
    let layer = per_client("3/min")
        .and_global(limiter("4/10s", Clock::tokio()))
        .headers(RateLimitHeaders::XRateLimit);
    assert_eq!(conventional(&call(&layer, from(ALICE)).await), ["3", "2", "60"].map(Some));
    call(&layer, from(BOB)).await;
    assert_eq!(conventional(&call(&layer, from(CAROL)).await), ["4", "1", "10"].map(Some));
}

#[tokio::test(start_paused = true)]
async fn the_headers_follow_a_keys_own_policy() {
    let clients = keyed::<IpAddr>("token-bucket 1/s burst 2", Clock::tokio());
    clients.key(&ip(ALICE)).set_policy("token-bucket 10/s burst 50".parse().unwrap()).unwrap();
    let layer = RateLimitLayer::new(clients).headers(RateLimitHeaders::IetfDraft10);
    assert_eq!(ietf(&call(&layer, from(ALICE)).await)[0], r#""default";q=50;w=5"#);
}

#[tokio::test(start_paused = true)]
async fn the_quota_over_the_window_is_the_rate() {
    for (policy, listed) in [
        ("token-bucket 1000/s burst 100", "q=1000;w=1"),
        ("token-bucket 10/s burst 25", "q=30;w=3"),
        ("token-bucket 2/3s burst 1", "q=2;w=3"),
        ("leaky-bucket 1000/day capacity 10", "q=10;w=864"),
        ("5/100ms", "q=50;w=1"),
        ("10/1500ms", "q=20;w=3"),
        ("fixed-window 1000/day", "q=1000;w=86400"),
    ] {
        let response =
            call(&per_client(policy).headers(RateLimitHeaders::IetfDraft10), from(ALICE)).await;
        assert_eq!(ietf(&response)[0], format!("\"default\";{listed}"), "{policy}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_limit_is_listed_with_its_own_wait() {
    let layer = per_client("2/min")
        .and(keyed::<IpAddr>("fixed-window 100/day", Clock::tokio()))
        .and_global(limiter("token-bucket 1/5s burst 1", Clock::tokio()));
    let listing = layer.clone().headers(RateLimitHeaders::IetfDraft10);
    call(&listing, from(ALICE)).await;
    assert_eq!(
        ietf(&call(&listing, from(ALICE)).await),
        [
            r#""default";q=2;w=60, "default-2";q=100;w=86400, "global";q=1;w=5"#,
            r#""default";r=1;t=60, "default-2";r=99;t=86400, "global";r=0;t=5"#
        ]
    );

    // The limit that refuses a cost of 2 has more left than the one that would let it pass later.
    let costly = per_client("3/min").and_global(limiter("2/s", Clock::tokio())).cost(|_| 2);
    let costly = costly.headers(RateLimitHeaders::XRateLimit);
    call(&costly, from(ALICE)).await;
    assert_eq!(conventional(&call(&costly, from(ALICE)).await), ["3", "1", "60"].map(Some));
}

#[tokio::test(start_paused = true)]
async fn two_layers_add_to_each_others_headers() {
    let through = async |outer: &RateLimitLayer, inner: &RateLimitLayer| {
        let serve = service_fn(async |_| Ok::<_, !>(Response::new(String::new())));
        outer.layer(inner.layer(serve)).oneshot(from(ALICE).body(()).unwrap()).await.unwrap()
    };
    let layers = |style| ["1/min", "100/h"].map(|policy| per_client(policy).headers(style));

    let [tight, loose] = layers(RateLimitHeaders::IetfDraft10);
    let response = through(&tight, &loose).await;
    assert_eq!(ietf(&response)[0], r#""default";q=100;w=3600, "default-2";q=1;w=60"#);
    assert_eq!(ietf(&response)[1], r#""default";r=99;t=3600, "default-2";r=0;t=60"#);

    for outer in [0, 1] {
        let layers = layers(RateLimitHeaders::XRateLimit);
        for _admitted_then_refused in 0..2 {
            let response = through(&layers[outer], &layers[1 - outer]).await;
            assert_eq!(conventional(&response), ["1", "0", "60"].map(Some));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_stays_text_in_a_header() {
    let layer = per_client("1/min").name("a\";q=9, \\é\r\n").headers(RateLimitHeaders::IetfDraft10);
    assert_eq!(ietf(&call(&layer, from(ALICE)).await)[0], r#""a\";q=9, \\%C3%A9%0D%0A";q=1;w=60"#);
}
