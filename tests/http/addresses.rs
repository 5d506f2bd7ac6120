//! Which address a request is counted under.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use http::Request;
use http::request::Builder;
use ratesluice::tower::{RateLimitLayer, RequestKey};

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
        b"",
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
async fn requests_with_no_address_share_one_limit() {
    let nameless =
        [ALICE, BOB, CAROL].map(|entry| Request::builder().header("x-forwarded-for", entry));
    let layer = per_client("2/min").trust_proxy("0.0.0.0/0".parse().unwrap());
    assert_eq!(statuses(&layer, nameless).await, [200, 200, 429]);
    assert_eq!(statuses(&layer, [from(ALICE)]).await, [200]);
}

#[tokio::test(start_paused = true)]
async fn the_peer_can_come_from_a_type_of_the_servers_own() {
    #[derive(Clone)]
    struct Peer(IpAddr);
    let layer = per_client("1/min").peer_address(|extensions| Some(extensions.get::<Peer>()?.0));
    let requests = [ALICE, BOB, ALICE].map(|peer| from(PROXY).extension(Peer(ip(peer))));
    assert_eq!(statuses(&layer, requests).await, [200, 200, 429]);
}
