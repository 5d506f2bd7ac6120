//! Which rules a request meets, with axum's own router as the reference.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::routing::{self, any};
use ratesluice::tower::{RuleConfig, RuleEntry};
use tower::ServiceExt;

use super::*;

async fn status(app: &Router, request: Builder) -> u16 {
    app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_rule_matches_exactly_the_paths_that_reach_a_route_of_its_pattern() {
    let mut random = fastrand::Rng::with_seed(19);
    let mut path_of = |segments: &[&str]| {
        let length = random.usize(1..4);
        String::from_iter((0..length).flat_map(|_| ["/", segments[random.usize(..segments.len())]]))
    };
    let (mut config, mut routers) = (RuleConfig::default(), Vec::new());
    while routers.len() < 60 {
        let pattern =
            path_of(&["a", "b", "ab", "", "{x}", "a{y}", "{*z}", "a{*z}", "{{a}}", "{", "{}"]);
        let mut rule = RuleEntry::new(routers.len().to_string(), "1M/day");
        rule.paths = Some(vec![pattern.clone()]);
        config.rules.push(rule);
        match RuleSet::new(config.clone()) {
            Ok(_) => routers.push((Router::new().route(&pattern, any("")), pattern)),
            Err(_) => drop(config.rules.pop()),
        }
    }
    let matched = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&matched);
    let layer = RateLimitLayer::rules(RuleSet::new(config).unwrap()).on_decision(move |d| {
        log.lock().unwrap().extend(d.rule().map(|name| name.parse::<usize>().unwrap()))
    });

    let mut hits = 0;
    for round in 0..400 {
        let path = path_of(&["a", "b", "ab", "A", "", ".", "..", "%61", "a%2Fb", "a;b", "{a}"]);
        let uri =
            [path.clone(), format!("{path}?q=/a"), format!("http://host{path}")][round % 3].clone();
        call(&layer, get(&uri)).await;
        let matched = std::mem::take(&mut *matched.lock().unwrap());
        hits += matched.len();
        for (index, (router, pattern)) in routers.iter().enumerate() {
            let is_routed = status(router, get(&uri)).await != 404;
            assert_eq!(matched.contains(&index), is_routed, "{uri} and {pattern}");
        }
    }
    assert!(hits > 400, "{hits}");
}

#[tokio::test(start_paused = true)]
async fn head_runs_the_handler_of_get_and_pays_its_rule() {
    let layer = layer(r#"rule = [{ name = "a", methods = ["get"], limit = "1/min" }]"#);
    let requests = ["HEAD", "GET", "HEAD", "POST"].map(|method| get("/").method(method));
    assert_eq!(statuses(&layer, requests).await, [200, 429, 429, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_nested_router_does_not_hide_its_prefix() {
    for pattern in ["/api/export/{id}", "/export/{id}"] {
        let file = format!(
            r#"rule = [{{ name = "a", paths = ["{pattern}"], limit = "3/min", costs = {{ "{pattern}" = 2 }} }}]"#
        );
        let api = Router::new().route("/export/{id}", routing::get("")).layer(layer(&file));
        let app = Router::new().nest("/api", api);
        assert_eq!(status(&app, get("/api/export/1")).await, 200);
        assert_eq!(status(&app, get("/api/export/2")).await, 429, "{pattern}");
    }
}

#[tokio::test(start_paused = true)]
async fn overlapping_patterns_charge_once_and_the_most_specific_sets_the_cost() {
    let set = rule_set(
        r#"
        exempt = ["/api/health"]
        [[rule]]
        name = "a"
        paths = ["/api/{*rest}", "/api/{one}", "/api/{*rest}"]
        limit = "1000/min"
        costs = { "/api/x/{*rest}" = 10, "/api/x/free" = 0, "/api/x/big/{id}" = 100 }"#,
    );
    let layer = RateLimitLayer::rules(set.clone());
    for (path, cost) in [
        ("/api/one", 1),
        ("/api/x/y", 10),
        ("/api/x/free", 0),
        ("/api/x/big/1?free", 100),
        ("/api/health", 0),
        ("/api/health/", 1),
        ("/api/health/../one", 1),
        ("*", 0),
    ] {
        let before = used(&set, "a");
        call(&layer, get(path)).await;
        assert_eq!(used(&set, "a") - before, cost, "{path}");
    }
}
