//! The layer admits without allocating. Alone in its binary, as the count is the process's.
#![cfg(feature = "tower")]

use std::alloc::System;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::extract::ConnectInfo;
use futures_util::FutureExt;
use http::{HeaderName, Request, Response};
use ratesluice::tower::{RateLimitLayer, RuleConfig, RuleEntry, RuleSet};
use ratesluice::{Keyed, Limiter, Policy};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::{Layer, ServiceExt, service_fn};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// The fewest allocations of a few requests: a key's first call may allocate, and so may the
/// harness's thread.
fn allocations(layer: &RateLimitLayer) -> usize {
    let service = layer.layer(service_fn(async |_| Ok::<_, !>(Response::new(()))));
    let count = |_| {
        let request = Request::builder()
            .extension(ConnectInfo(SocketAddr::from(([10, 0, 0, 1], 40_000))))
            .header("x-forwarded-for", "192.0.2.1, [2001:db8::1]:80, 10.0.0.2")
            .header("x-api-key", "secret")
            .body(())
            .unwrap();
        let region = Region::new(ALLOCATOR);
        let response = service.clone().oneshot(request).now_or_never().unwrap().unwrap();
        assert_eq!(response.status(), 200);
        region.change().allocations
    };
    (0..5).map(count).min().unwrap()
}

#[test]
fn an_admitted_request_allocates_only_if_it_can_be_settled() {
    let policy: Policy = "100/min".parse().unwrap();
    let per_client = || RateLimitLayer::new(Keyed::<IpAddr>::new(policy));
    let mut config = RuleConfig::default();
    config.rules = vec![RuleEntry::new("a", "100/min"), RuleEntry::new("b", "100/h and 1k/month")];
    config.rules[1].paths = Some(vec!["/".into()]);
    config.rules[1].key = Some("header:x-api-key".into());
    let layers = [
        RateLimitLayer::rules(RuleSet::new(config).unwrap()),
        RateLimitLayer::new(Limiter::new(policy)),
        per_client(),
        RateLimitLayer::new(Keyed::<str>::new(policy)),
        RateLimitLayer::new(Keyed::<str>::new(policy)).key(|_| Some(7.into())),
        per_client().trust_proxy("10.0.0.0/8".parse().unwrap()),
        per_client().key_header(HeaderName::from_static("x-api-key")),
        per_client().and_global(Limiter::new(policy)),
        per_client().max_wait(Duration::from_secs(1)),
        per_client().cost(|_| 2).exempt(|_| false).on_decision(|_| ()).dry_run(true),
    ];
    for layer in layers {
        assert_eq!(allocations(&layer), 0, "{layer:?}");
    }
    assert_ne!(allocations(&per_client().settleable()), 0);
}
