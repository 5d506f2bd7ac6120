//! Which address a request is counted under.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use axum::extract::connect_info::MockConnectInfo;
use http::Request;
use http::header::FORWARDED;
use http::request::Builder;
use ratesluice::Clock;
use ratesluice::tower::{Outcome, RateLimitLayer, RequestKey};

use crate::support::*;

const PROXY: &str = "10.0.0.1";

fn behind_proxies() -> RateLimitLayer {
    per_client("2/min")
        .trust_proxy("10.0.0.0/8".parse().unwrap())
        .trust_proxy("fd00::/8".parse().unwrap())
}

fn forwarded(peer: &str, lines: &[&[u8]]) -> Builder {
    lines.iter().fold(from(peer), |request, &line| request.header("x-forwarded-for", line))
}

async fn key_of(layer: RateLimitLayer, request: Builder) -> RequestKey<'static> {
    let seen = Arc::new(Mutex::new(None));
    let slot = Arc::clone(&seen);
    let layer =
        layer.on_decision(move |d| *slot.lock().unwrap() = Some(d.key().clone().into_owned()));
    call(&layer, request).await;
    seen.lock().unwrap().take().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_forged_header_does_not_pick_the_key() {
    let forged = || [ALICE, BOB, CAROL].map(|entry| forwarded("198.51.100.7", &[entry.as_bytes()]));
    assert_eq!(statuses(&per_client("2/min"), forged()).await, [200, 200, 429]);
    assert_eq!(statuses(&behind_proxies(), forged()).await, [200, 200, 429]);
}

#[tokio::test(start_paused = true)]
async fn behind_a_proxy_the_rightmost_entry_counts() {
    let lines =
        ["1.1.1.1, 192.0.2.1", "2.2.2.2, 192.0.2.1", "3.3.3.3, 192.0.2.1", "192.0.2.1, 192.0.2.2"];
    let requests = lines.map(|line| forwarded(PROXY, &[line.as_bytes()]));
    assert_eq!(statuses(&behind_proxies(), requests).await, [200, 200, 429, 200]);
}

#[tokio::test(start_paused = true)]
async fn entries_are_read_as_proxies_write_them() {
    let cases: &[(&[&[u8]], &str)] = &[
        (&[b"192.0.2.1:51234"], ALICE),
        (&[b"1.1.1.1,192.0.2.1"], ALICE),
        (&[b"1.1.1.1 ,\t192.0.2.1 , 10.9.9.9"], ALICE),
        (&[b"::ffff:192.0.2.1"], ALICE),
        (&[b"[::ffff:192.0.2.1]:80, ::ffff:10.2.2.2, [fd00::5]:443"], ALICE),
        (&[b"1.1.1.1", b"192.0.2.1", b"10.3.3.3"], ALICE),
        (&[b"unknown, \xff\xfe, 192.0.2.1"], ALICE),
        (&[b"\xff", b"192.0.2.1"], ALICE),
        (&[b"2001:db8:0:7::1"], "2001:db8:0:7::"),
        (&[b"[2001:DB8:0:7::1]"], "2001:db8:0:7::"),
        (&[b"[2001:db8:0:7::1]:8443"], "2001:db8:0:7::"),
        (&[b"fe80::1%eth0"], "fe80::"),
        (&[b"[fe80::1%3]:80"], "fe80::"),
        (&[b"10.5.5.5, 10.6.6.6"], "10.5.5.5"),
        (&[b"1.1.1.1, 192.0.2.1,"], ALICE),
        (&[b"192.0.2.1, , 10.3.3.3", b""], ALICE),
        (&[b"\"1.1.1.1, 192.0.2.1"], ALICE),
        (&[b"64:ff9b::c000:201"], ALICE),
    ];
    for &(lines, client) in cases {
        let key = key_of(behind_proxies(), forwarded(PROXY, lines)).await;
        assert_eq!(key, ip(client).into(), "{}", lines.concat().escape_ascii());
    }
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_entry_falls_back_to_the_peer_and_never_further_left() {
    let entries: [&[u8]; 9] = [
        b"unknown",
        b"[::1]x",
        b"unix:",
        b"\xff",
        b"192.0.2",
        b"192.0.2.1:x",
        b"[::1",
        b"_hidden",
        b"1.1.1.1 2.2.2.2",
    ];
    for entry in entries {
        for right in [&b""[..], b", 10.2.2.2"] {
            let line = [b"1.1.1.1, ", entry, right].concat();
            let key = key_of(behind_proxies(), forwarded(PROXY, &[&line])).await;
            assert_eq!(key, ip(PROXY).into(), "{}", line.escape_ascii());
        }
    }
    assert_eq!(key_of(behind_proxies(), from(PROXY)).await, ip(PROXY).into());
}

#[tokio::test(start_paused = true)]
async fn a_proxy_is_recognised_in_either_form_of_ipv4() {
    for (network, peer) in [("10.0.0.0/8", "::ffff:10.0.0.1"), ("::ffff:10.0.0.0/104", PROXY)] {
        let layer = per_client("2/min").trust_proxy(network.parse().unwrap());
        assert_eq!(key_of(layer, forwarded(peer, &[ALICE.as_bytes()])).await, ip(ALICE).into());
    }
}

#[tokio::test(start_paused = true)]
async fn trust_in_one_family_is_not_trust_in_the_other() {
    for (network, peer) in [("::/0", PROXY), ("0.0.0.0/0", "2001:db8::")] {
        let layer = per_client("2/min").trust_proxy(network.parse().unwrap());
        assert_eq!(key_of(layer, forwarded(peer, &[ALICE.as_bytes()])).await, ip(peer).into());
    }
}

#[tokio::test(start_paused = true)]
async fn trust_is_for_the_whole_address_not_its_64() {
    let layer = per_client("2/min").trust_proxy("2001:db8::1/128".parse().unwrap());
    let key = |peer| key_of(layer.clone(), forwarded(peer, &[ALICE.as_bytes()]));
    assert_eq!(key("2001:db8::1").await, ip(ALICE).into());
    assert_eq!(key("2001:db8::2").await, ip("2001:db8::").into());
}

#[tokio::test(start_paused = true)]
async fn one_ipv6_network_is_one_client() {
    let peers = || ["2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8:0:1::1"].map(from);
    let prefix = |bits| per_client("2/min").ipv6_prefix(bits);
    assert_eq!(statuses(&per_client("2/min"), peers()).await, [200, 200, 429, 200]);
    assert_eq!(statuses(&prefix(56), peers()).await, [200, 200, 429, 429]);
    assert_eq!(statuses(&prefix(0), peers()).await, [200, 200, 429, 429]);
    assert_eq!(statuses(&prefix(128), peers()).await, [200; 4]);
}

#[tokio::test]
#[should_panic = "at most 128 bits, not 129"]
async fn an_impossible_prefix_is_named() {
    let _ = per_client("2/min").ipv6_prefix(129);
}

#[tokio::test(start_paused = true)]
async fn mapped_ipv4_clients_are_themselves() {
    let peers = [ALICE, "::ffff:192.0.2.1", "::ffff:192.0.2.2"].map(from);
    assert_eq!(statuses(&per_client("1/min"), peers).await, [200, 429, 200]);
}

#[tokio::test(start_paused = true)]
async fn each_client_behind_nat64_has_its_own_limit() {
    let peers = [ALICE, "64:ff9b::192.0.2.1", "64:ff9b::192.0.2.2", BOB].map(from);
    assert_eq!(statuses(&per_client("1/min"), peers).await, [200, 429, 200, 429]);
    let local = ["64:ff9b:1::192.0.2.1", "64:ff9b:1::192.0.2.2", "64:ff9b:1::192.0.2.1"].map(from);
    assert_eq!(statuses(&per_client("1/min"), local).await, [200, 200, 429]);
}

#[tokio::test(start_paused = true)]
async fn a_request_with_no_address_is_an_error_that_names_the_fix() {
    let (log, _guard) = Log::capture();
    let layer = per_client("2/min").trust_proxy("0.0.0.0/0".parse().unwrap());
    let (layer, outcomes) = recording(layer);
    let response = call(&layer, Request::builder().header("x-forwarded-for", ALICE)).await;
    assert_eq!(response.status(), 500);
    assert!(header(&response, "x-ratelimit-error").unwrap().contains("with_connect_info"));
    assert_eq!(log.lines_with("with_connect_info").len(), 1);
    assert_eq!(*outcomes.lock().unwrap(), [Outcome::NoAddress]);

    let grpc = call(&layer, Request::builder().header("content-type", "application/grpc")).await;
    assert_eq!(header(&grpc, "grpc-status"), Some("13"));
    assert!(header(&grpc, "grpc-message").unwrap().contains("tonic feature"));
}

#[tokio::test(start_paused = true)]
async fn only_a_request_that_is_counted_by_address_needs_one() {
    let by_header = || per_client("9/min").key_header("x-key".parse().unwrap());
    let cases = [
        (RateLimitLayer::new(limiter("9/min", Clock::tokio())), 200),
        (by_header(), 200),
        (per_client("9/min").key_header("x-other".parse().unwrap()), 500),
        (per_client("9/min").key(|_| Some(RequestKey::Unknown)), 200),
        (per_client("9/min").exempt(|_| true), 200),
        (per_client("9/min").dry_run(true), 200),
    ];
    for (layer, status) in cases {
        let response = call(&layer, Request::builder().header("x-key", "a")).await;
        assert_eq!(response.status(), status, "{layer:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_mock_address_counts_unless_there_is_a_real_one() {
    let mock = MockConnectInfo(SocketAddr::new(ip(BOB), 1));
    assert_eq!(
        key_of(per_client("1/min"), Request::builder().extension(mock)).await,
        ip(BOB).into()
    );
    assert_eq!(key_of(per_client("1/min"), from(ALICE).extension(mock)).await, ip(ALICE).into());
}

#[tokio::test(start_paused = true)]
async fn forwarded_is_read_as_its_rfc_has_it() {
    let cases: &[(&[&str], &str)] = &[
        (&["for=192.0.2.1"], ALICE),
        (&["proto=https; For=\"192.0.2.1:443\";by=10.0.0.1"], ALICE),
        (&["for=\"192.0.2.1:_hidden\""], ALICE),
        (&["for=\"[2001:db8:cafe::17]:4711\""], "2001:db8:cafe::"),
        (&["for=1.1.1.1, for=192.0.2.1,, for=10.2.2.2"], ALICE),
        (&["for=1.1.1.1", "for=192.0.2.1", "for=\"[fd00::1]\""], ALICE),
        (&["for=\"1.1.1.1, for=192.0.2.1"], ALICE),
        (&["for=192.0.2.1;host=\"a,for=1.1.1.1;b=\\\",for=2.2.2.2;c=\\\\\""], ALICE),
        (&["for=1.1.1.1, for=unknown"], PROXY),
        (&["for=1.1.1.1, proto=https"], PROXY),
        (&["for=192.0.2.1;for=1.1.1.1"], PROXY),
        (&[], PROXY),
    ];
    for &(lines, client) in cases {
        let request = forwarded(PROXY, &[b"3.3.3.3"]);
        let request = lines.iter().fold(request, |request, &line| request.header(FORWARDED, line));
        let key = key_of(behind_proxies().client_header(FORWARDED), request).await;
        assert_eq!(key, ip(client).into(), "{lines:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn any_other_header_holds_one_address() {
    let cases: &[(&str, &[&str], &str)] = &[
        (PROXY, &[" 192.0.2.1 "], ALICE),
        (PROXY, &["10.7.7.7"], "10.7.7.7"),
        (PROXY, &["192.0.2.1", "192.0.2.2"], PROXY),
        (PROXY, &["192.0.2.1, 192.0.2.2"], PROXY),
        (CAROL, &["192.0.2.1"], CAROL),
    ];
    for &(peer, lines, client) in cases {
        let layer = behind_proxies().client_header("CF-Connecting-IP".parse().unwrap());
        let add = |request: Builder, &line| request.header("cf-connecting-ip", line);
        let request = lines.iter().fold(forwarded(peer, &[b"3.3.3.3"]), add);
        assert_eq!(key_of(layer, request).await, ip(client).into(), "{lines:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn hops_count_past_a_proxy_that_appends_its_own_address() {
    for (peer, line, client) in [
        (PROXY, "1.1.1.1, 192.0.2.1, 203.0.113.9", ALICE),
        (PROXY, "1.1.1.1, 10.7.7.7,, 203.0.113.9", "10.7.7.7"),
        (PROXY, "203.0.113.9", PROXY),
        (CAROL, "192.0.2.1, 203.0.113.9", CAROL),
    ] {
        let key = key_of(behind_proxies().proxy_hops(2), forwarded(peer, &[line.as_bytes()])).await;
        assert_eq!(key, ip(client).into(), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_ignored_header_from_a_private_peer_is_logged_once() {
    let cases = [
        (per_client("9/min"), PROXY, "x-forwarded-for", Some("trust_proxy")),
        (per_client("9/min"), "::1", "forwarded", Some("trust_proxy")),
        (behind_proxies(), PROXY, "x-real-ip", Some("client_header")),
        (behind_proxies().proxy_hops(2), PROXY, "x-forwarded-for", Some("hops")),
        (behind_proxies(), PROXY, "x-forwarded-for", None),
        (per_client("9/min"), BOB, "x-forwarded-for", None),
        (per_client("9/min"), PROXY, "x-other", None),
        (RateLimitLayer::new(limiter("9/min", Clock::tokio())), PROXY, "x-real-ip", None),
    ];
    for (layer, peer, name, fix) in cases {
        let (log, _guard) = Log::capture();
        statuses(&layer, [(); 2].map(|()| from(peer).header(name, ALICE))).await;
        let lines = log.lines_with("WARN");
        assert_eq!(lines.len(), usize::from(fix.is_some()), "{name} from {peer}: {lines:?}");
        assert!(lines.iter().all(|line| line.contains(name) && line.contains(fix.unwrap())));
    }
}

#[tokio::test(start_paused = true)]
async fn the_peer_can_come_from_a_type_of_the_servers_own() {
    #[derive(Clone)]
    struct Peer(IpAddr);
    let layer = per_client("1/min").peer_address(|extensions| Some(extensions.get::<Peer>()?.0));
    let requests = [ALICE, BOB, ALICE].map(|peer| from(PROXY).extension(Peer(ip(peer))));
    assert_eq!(statuses(&layer, requests).await, [200, 200, 429]);
}
