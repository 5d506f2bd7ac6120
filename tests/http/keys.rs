//! Global limits, keys, stacks, costs and exemptions.

use std::any::type_name;
use std::net::IpAddr;
use std::time::Duration;

use http::{HeaderName, Method};
use ratesluice::Clock;
use ratesluice::tower::{LayerKey, RateLimitLayer, RequestKey};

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

#[tokio::test(start_paused = true)]
async fn any_number_of_limits_are_charged_together() {
    let day = keyed::<IpAddr>("1000/day", Clock::tokio());
    let globals = [(); 10].map(|()| limiter("2000/day", Clock::tokio()));
    let layer = RateLimitLayer::new(day.clone()).and(keyed::<IpAddr>("5/min", Clock::tokio()));
    let layer = globals.iter().cloned().fold(layer, RateLimitLayer::and_global);
    let answers = statuses(&layer, (0..1000).map(|_| from(ALICE))).await;
    assert_eq!(answers, [&[200; 5][..], &[429; 995]].concat());
    assert_eq!(day.key(&ip(ALICE)).available(), 995);
    assert_eq!(globals.map(|global| global.available()), [1995; 10]);
}

#[tokio::test]
#[should_panic = "would ignore the key"]
async fn a_single_limiter_takes_no_key() {
    let _ = RateLimitLayer::new(limiter("3/min", Clock::tokio())).key_header(API_KEY);
}

#[tokio::test(start_paused = true)]
async fn a_pause_reaches_its_client_whatever_the_tables_key_type() {
    async fn check<K: LayerKey>(seven: K) {
        let table = keyed::<K>("9/min", Clock::tokio());
        table.key(&seven).pause(Duration::from_secs(60));
        let layer = RateLimitLayer::new(table);
        let by_number =
            layer.clone().key(|request| Some((*request.extensions().get::<u64>()?).into()));
        for layer in [by_number, layer.key_header(API_KEY)] {
            let requests =
                [7, 8, 7 + (1_u64 << 32)].map(|id| from(ALICE).extension(id).header(API_KEY, id));
            assert_eq!(statuses(&layer, requests).await, [429, 200, 200], "{}", type_name::<K>());
        }
    }
    check(7_u8).await;
    check(7_u32).await;
    check(7_u64).await;
    check(7_u128).await;
    check(7_i32).await;
    check(7_usize).await;
    check(String::from("7")).await;
    check("7").await;
}

#[tokio::test(start_paused = true)]
async fn a_table_of_request_keys_tells_a_number_from_its_text() {
    let layer = RateLimitLayer::new(keyed::<RequestKey<'static>>("1/min", Clock::tokio()))
        .key(|request| Some(if request.uri() == "/text" { "7".into() } else { 7.into() }));
    let requests = ["/text", "/number", "/text"].map(|path| from(ALICE).uri(path));
    assert_eq!(statuses(&layer, requests).await, [200, 200, 429]);
}

#[tokio::test(start_paused = true)]
async fn an_address_and_its_text_are_one_key_only_where_all_keys_are_addresses() {
    let texts = keyed::<str>("9/min", Clock::tokio());
    texts.key(ALICE).pause(Duration::from_secs(60));
    assert_eq!(statuses(&RateLimitLayer::new(texts), [ALICE, BOB].map(from)).await, [429, 200]);

    let addresses = keyed::<IpAddr>("9/min", Clock::tokio());
    addresses.key(&ip(ALICE)).pause(Duration::from_secs(60));
    for (name, status) in [("x-real-ip", 429), ("x-api-key", 200)] {
        let layer = RateLimitLayer::new(addresses.clone()).key_header(name.parse().unwrap());
        assert_eq!(call(&layer, from(BOB).header(name, ALICE)).await.status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn an_ipv6_client_is_reached_by_its_whole_address() {
    for address in ["2001:db8::7", "::ffff:192.0.2.1", "64:ff9b::192.0.2.1"] {
        let clients = keyed::<IpAddr>("1/min", Clock::tokio());
        let layer = RateLimitLayer::new(clients.clone());
        clients.key(&ip(address)).pause(Duration::from_secs(10));
        assert_eq!(header(&call(&layer, from(address)).await, "retry-after"), Some("10"));
        tokio::time::advance(Duration::from_secs(10)).await;
        assert_eq!(statuses(&layer, [address; 2].map(from)).await, [200, 429], "{address}");

        clients.key(&ip(address)).set_policy("2/min".parse().unwrap()).unwrap();
        assert_eq!(statuses(&layer, [address; 3].map(from)).await, [200, 200, 429], "{address}");
    }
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
