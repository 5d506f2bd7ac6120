//! Global limits, keys, stacks, costs and exemptions.

use std::net::IpAddr;
use std::time::Duration;

use http::{HeaderName, Method};
use ratesluice::Clock;
use ratesluice::tower::{RateLimitLayer, RequestKey};

use crate::support::*;

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");

fn per_api_key(policy: &str) -> RateLimitLayer {
    RateLimitLayer::new(keyed::<str>(policy, Clock::tokio())).key_header(API_KEY)
}

#[tokio::test(start_paused = true)]
async fn all_services_of_a_layer_share_its_limit() {
    let layer = RateLimitLayer::new(limiter("5/min", Clock::tokio()));
    let clients = (1..=10).map(|host| from(&format!("192.0.2.{host}")));
    assert_eq!(statuses(&layer, clients).await, [[200; 5], [429; 5]].concat());
}

#[tokio::test(start_paused = true)]
async fn every_policy_limits_each_client() {
    for policy in [
        "token-bucket 1/min burst 1",
        "leaky-bucket 1/min capacity 1",
        "sliding-window 1/min",
        "sliding-log 1/min",
        "weighted-window 1/min",
        "fixed-window 1/min",
    ] {
        let answers = statuses(&per_client(policy), [ALICE, ALICE, BOB].map(from)).await;
        assert_eq!(answers, [200, 429, 200], "{policy}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_header_is_the_key_from_any_address() {
    let requests = [(ALICE, "a"), (BOB, "a"), (ALICE, "b"), (ALICE, "ä"), (BOB, "ä")];
    let requests = requests.map(|(peer, key)| from(peer).header(API_KEY, key.as_bytes()));
    assert_eq!(statuses(&per_api_key("1/min"), requests).await, [200, 429, 200, 200, 429]);
}

#[tokio::test(start_paused = true)]
async fn an_unusable_header_is_limited_by_address() {
    let requests = [
        from(ALICE),
        from(ALICE).header(API_KEY, ""),
        from(ALICE).header(API_KEY, &b"\xff"[..]),
        from(ALICE).header(API_KEY, "fresh").header(API_KEY, "real"),
        from(BOB),
    ];
    assert_eq!(statuses(&per_api_key("1/min"), requests).await, [200, 429, 429, 429, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_header_cannot_spend_an_addresss_allowance() {
    let requests = [from(BOB).header(API_KEY, ALICE), from(ALICE)];
    assert_eq!(statuses(&per_api_key("1/min"), requests).await, [200, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_closure_picks_the_key() {
    let layer = RateLimitLayer::new(keyed::<str>("1/min", Clock::tokio()))
        .key(|request| request.uri().path().strip_prefix("/users/").map(Into::into));
    let paths = ["/users/a", "/users/b", "/users/a", "/one", "/other"];
    assert_eq!(
        statuses(&layer, paths.map(|path| from(ALICE).uri(path))).await,
        [200, 200, 429, 200, 429]
    );
}

#[tokio::test(start_paused = true)]
async fn the_stores_own_keys_are_the_layers() {
    let minute = Duration::from_secs(60);
    let addresses = keyed::<IpAddr>("9/min", Clock::tokio());
    addresses.key(&ip(ALICE)).pause(minute);
    addresses.key(&ip("2001:db8::")).pause(minute);
    let plain = RateLimitLayer::new(addresses);
    for layer in [plain.clone(), plain.on_decision(|_| ())] {
        let peers = [ALICE, BOB, "2001:db8::7", "2001:db9::7"].map(from);
        assert_eq!(statuses(&layer, peers).await, [429, 200, 429, 200]);
    }

    let names = keyed::<str>("9/min", Clock::tokio());
    names.key("a").pause(minute);
    let layer = RateLimitLayer::new(names).key_header(API_KEY);
    assert_eq!(
        statuses(&layer, ["a", "b"].map(|key| from(ALICE).header(API_KEY, key))).await,
        [429, 200]
    );

    let accounts = keyed::<u64>("9/min", Clock::tokio());
    accounts.key(&7).pause(minute);
    let layer = RateLimitLayer::new(accounts)
        .key(|request| Some((*request.extensions().get::<u64>()?).into()));
    assert_eq!(statuses(&layer, [7_u64, 8].map(|id| from(ALICE).extension(id))).await, [429, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_stack_charges_both_limits_or_neither() {
    let clients = keyed::<IpAddr>("2/min", Clock::tokio());
    let layer = RateLimitLayer::new(clients.clone()).and_global(limiter("3/min", Clock::tokio()));
    let peers = [ALICE, ALICE, ALICE, ALICE, BOB, BOB, CAROL].map(from);
    assert_eq!(statuses(&layer, peers).await, [200, 200, 429, 429, 200, 429, 429]);
    assert_eq!([BOB, CAROL].map(|peer| clients.key(&ip(peer)).available()), [1, 2]);
}

#[tokio::test]
#[should_panic = "one global limit"]
async fn a_second_global_limit_does_not_silently_replace_the_first() {
    let global = || limiter("3/min", Clock::tokio());
    let _ = per_client("2/min").and_global(global()).and_global(global());
}

#[tokio::test(start_paused = true)]
async fn a_closure_sets_the_cost() {
    let layer =
        per_client("6/min").cost(|request| if request.method() == Method::POST { 5 } else { 1 });
    let requests = ["POST", "POST", "GET", "GET"].map(|method| from(ALICE).method(method));
    assert_eq!(statuses(&layer, requests).await, [200, 429, 200, 429]);
}

#[tokio::test(start_paused = true)]
async fn exempt_requests_are_neither_charged_nor_refused() {
    let layer = per_client("1/min")
        .exempt(|request| request.uri().path() == "/health")
        .exempt(|request| request.client_address() == Some(ip(BOB)));
    let paths = ["/health", "/", "/health", "/"].map(|path| from(ALICE).uri(path));
    assert_eq!(statuses(&layer, paths).await, [200, 200, 200, 429]);
    assert_eq!(statuses(&layer, [BOB, BOB].map(from)).await, [200, 200]);
}

#[test]
fn a_key_displays_as_its_value() {
    let keys = [ip("2001:db8::").into(), "alice".into(), 7.into(), RequestKey::Unknown];
    assert_eq!(keys.each_ref().map(RequestKey::to_string), ["2001:db8::", "alice", "7", "unknown"]);
    assert!(keys.iter().all(|key| format!("{key:>12}").len() == 12));
}
