//! Keys, plans, and all or none across rules.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use ratesluice::tower::{Caller, Outcome};
use ratesluice::{Clock, Quotas};
use tokio::time::{Instant, timeout};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_file_of_the_first_version_means_what_it_did() {
    let layer = layer(include_str!("../stored/rules-1.toml"));
    let export = call(&layer, get("/api/export/7").header("x-api-key", "acme")).await;
    assert_eq!(
        header(&export, "ratelimit-policy").unwrap(),
        r#""tenant/1s";q=200;w=2, "tenant/month";q=5000000;w=2592000"#
    );
    assert_eq!(
        header(&export, "ratelimit").unwrap(),
        r#""tenant/1s";r=190;t=1, "tenant/month";r=4999990;t=2678400"#
    );
    for unlimited in [get("/health"), get("/api/a").method("PUT"), get("/other")] {
        assert!(call(&layer, unlimited).await.headers().is_empty());
    }

    let login = |client| from("10.1.1.1").uri("/login").header("x-forwarded-for", client);
    let clients = ["2001:db8:0:1::", "2001:db8:0:2::", "2001:db8:0:3::", "2001:db8:0:100::"];
    assert_eq!(statuses(&layer, clients.map(login)).await, [200, 200, 429, 200]);
    assert_eq!(
        statuses(&layer, [ALICE, BOB].map(|peer| from(peer).uri("/reports"))).await,
        [200, 429]
    );

    let waiting = join_all((0..30).map(|_| call(&layer, get("/api/a")))).await;
    assert_eq!(waiting.iter().filter(|response| response.status() == 200).count(), 25);
}

#[tokio::test(start_paused = true)]
async fn a_request_pays_every_rule_or_none() {
    let set = rule_set(
        r#"rule = [
            { name = "day", limit = "1000/day" },
            { name = "search", paths = ["/search"], limit = "5/min and 50/h" },
            { name = "site", key = "all", limit = "8/min" },
        ]"#,
    );
    let layer = RateLimitLayer::rules(set.clone());
    assert_eq!(passes(&layer, || get("/search")).await, 5);
    assert_eq!(["day", "search", "site"].map(|rule| used(&set, rule)), [5, 5, 5]);
    assert_eq!(passes(&layer, || get("/")).await, 3);
    assert_eq!(["day", "search", "site"].map(|rule| used(&set, rule)), [8, 5, 8]);
}

#[test]
fn racing_requests_pass_no_more_than_the_tightest_rule_and_pay_the_others_alike() {
    let file = r#"rule = [{ name = "a", limit = "900/day" }, { name = "b", key = "all", limit = "500/day" }]"#;
    let quotas = Quotas::builder().clock(ratesluice::ManualClock::new());
    let set = RuleSet::with_quotas(toml::from_str(file).unwrap(), quotas).unwrap();
    let client = || {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let layer = RateLimitLayer::rules(set.clone());
        let round = |_| {
            set.reload(toml::from_str(file).unwrap()).unwrap();
            runtime.block_on(passes(&layer, || get("/")))
        };
        (0..5).map(round).sum::<usize>()
    };
    let passed = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(client)).map(|t| t.join().unwrap())
    });
    assert_eq!((passed.iter().sum::<usize>(), used(&set, "a")), (500, 500));
}

#[tokio::test(start_paused = true)]
async fn a_plan_comes_from_the_caller_or_else_from_members() {
    let file = r#"
        [[rule]]
        name = "tenant"
        key = "KEY"
        limit = "1/min"
        plans = { pro = "2/min", gold = "3/min" }
        members = { "acme " = "pro", 42 = "gold" }"#;
    let by_caller = layer(&file.replace("KEY", "caller"));
    for (caller, allowed) in [
        (Caller::new("a"), 1),
        (Caller::new("b").with_plan("gold"), 3),
        (Caller::new("c").with_plan("retired"), 1),
        (Caller::new(42), 3),
        (Caller::new("acme").with_plan("retired"), 1),
        (Caller::new("acme"), 2 - 1),
        (Caller::new("acme").with_plan("gold"), 3 - 2),
    ] {
        assert_eq!(
            passes(&by_caller, || get("/").extension(caller.clone())).await,
            allowed,
            "{caller:?}"
        );
    }
    assert_eq!(statuses(&by_caller, [ALICE, ALICE, BOB].map(from)).await, [200, 429, 200]);

    let by_header = layer(&file.replace("KEY", "header:X-Key"));
    assert_eq!(passes(&by_header, || get("/").header("x-key", "42")).await, 3);
    let pro = || get("/").header("x-key", "other").extension(Caller::new("x").with_plan("pro"));
    assert_eq!(passes(&by_header, pro).await, 2);
}

#[tokio::test(start_paused = true)]
async fn an_address_is_a_member_or_paused_with_its_whole_network() {
    let set = rule_set(
        r#"rule = [{ name = "a", limit = "1/min", plans = { big = "3/min" }, members = { "2001:DB8::1" = "big" } }]"#,
    );
    let layer = RateLimitLayer::rules(set.clone());
    assert_eq!(passes(&layer, || from("2001:db8::2")).await, 3);
    set.with_account("a", "2001:db9::1", |account| account.pause(Duration::from_secs(9))).unwrap();
    assert_eq!(header(&call(&layer, from("2001:db9::2")).await, "retry-after"), Some("9"));
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_refuses_nothing_shows_nowhere_and_counts_only_what_is_served() {
    let set = rule_set(
        r#"headers = "ietf"
        rule = [
            { name = "tight", limit = "1/min", dry_run = true },
            { name = "loose", limit = "9/min", dry_run = true },
            { name = "real", limit = "token-bucket 9/s burst 9 and 2/min" },
        ]"#,
    );
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let layer = RateLimitLayer::rules(set.clone()).on_decision(move |d| {
        let outcome = match d.outcome() {
            Outcome::Refused(denied) => {
                format!("refused by {}, {}", denied.index(), d.limit().unwrap())
            }
            outcome => format!("{outcome:?}"),
        };
        assert_eq!(d.is_dry_run(), d.rule() != Some("real"));
        log.lock().unwrap().push(format!("{} {outcome}", d.rule().unwrap()));
    });
    for (status, decisions) in [
        (200, "real Admitted; tight Admitted; loose Admitted"),
        (200, "real Admitted; tight refused by 0, sliding-window 1/min; loose Admitted"),
        (429, "real refused by 1, sliding-window 2/min"),
    ] {
        let response = call(&layer, get("/")).await;
        assert_eq!(response.status(), status);
        assert_eq!(
            header(&response, "ratelimit-policy").unwrap(),
            r#""real/1s";q=9;w=1, "real/1min";q=2;w=60"#
        );
        assert_eq!(std::mem::take(&mut *seen.lock().unwrap()).join("; "), decisions);
    }
    assert_eq!(used(&set, "loose"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_of_a_queue_delays_no_one() {
    let file = r#"rule = [{ name = "a", limit = "leaky-bucket 1/s capacity 3 and 9/day", dry_run = true }]"#;
    let (layer, outcomes) = recording(layer(file));
    let start = Instant::now();
    assert_eq!(statuses(&layer, [ALICE; 5].map(from)).await, [200; 5]);
    let admitted = Vec::from_iter(outcomes.lock().unwrap().iter().map(|&o| o == Outcome::Admitted));
    assert_eq!((admitted, start.elapsed()), (vec![true, true, true, false, false], Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn each_rule_keeps_to_its_own_wait_and_a_client_that_leaves_pays_none() {
    let set = rule_set(
        r#"rule = [
            { name = "pace", limit = "token-bucket 1/2s burst 1", max_wait = "5 s" },
            { name = "count", limit = "3/4s" },
        ]"#,
    );
    let layer = RateLimitLayer::rules(set.clone());
    call(&layer, get("/")).await;
    timeout(Duration::from_secs(1), call(&layer, get("/"))).await.unwrap_err();
    assert_eq!(used(&set, "count"), 1);

    let start = Instant::now();
    let timed =
        async |_| (call(&layer, get("/")).await.status().as_u16(), start.elapsed().as_secs());
    assert_eq!(join_all((0..3).map(timed)).await, [(200, 1), (200, 3), (429, 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_leaky_bucket_queues_but_no_one_waits_for_next_month() {
    let layer =
        layer(r#"rule = [{ name = "a", limit = "leaky-bucket 1/s capacity 3 and 3/month" }]"#);
    let start = Instant::now();
    let timed =
        async |_| (call(&layer, get("/")).await.status().as_u16(), start.elapsed().as_secs());
    assert_eq!(join_all((0..4).map(timed)).await, [(200, 0), (200, 1), (200, 2), (429, 0)]);
    assert_eq!(timed(0).await, (429, 2));
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_keys_under_one_rule_leaves_the_others_alone() {
    let file = r#"rule = [
        { name = "keys", paths = ["/api"], key = "header:x-key", limit = "9/min" },
        { name = "login", paths = ["/login"], limit = "9/min" },
    ]"#;
    let quotas = Quotas::builder().clock(Clock::tokio()).max_keys(8);
    let layer =
        RateLimitLayer::rules(RuleSet::with_quotas(toml::from_str(file).unwrap(), quotas).unwrap());
    let flood = statuses(&layer, (0..99).map(|key| get("/api").header("x-key", key))).await;
    assert_eq!((flood[0], flood[98]), (200, 503));
    assert_eq!(statuses(&layer, [get("/login")]).await, [200]);
}

#[tokio::test(start_paused = true)]
async fn a_missing_address_charges_no_rule() {
    let set = rule_set(
        r#"rule = [{ name = "site", key = "all", limit = "9/min" }, { name = "a", limit = "9/min" }]"#,
    );
    assert_eq!(statuses(&RateLimitLayer::rules(set.clone()), [Builder::new()]).await, [500]);
    assert_eq!(used(&set, "site"), 0);
}

#[tokio::test]
#[should_panic = "set `client.trust` in its rules"]
async fn an_option_that_belongs_in_the_rules_is_not_ignored() {
    let _ = layer("rule = []").trust_proxy("10.0.0.0/8".parse().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_refund_after_a_long_wait_does_not_add_to_a_burst() {
    let layer = layer(
        r#"rule = [
            { name = "slow", paths = ["/slow"], limit = "1/min", max_wait = "1min" },
            { name = "bucket", limit = "token-bucket 1/s burst 2" },
        ]"#,
    );
    call(&layer, get("/slow")).await;
    tokio::select! {
        response = call(&layer, get("/slow")) => panic!("{response:?}"),
        passed = async {
            tokio::time::sleep(Duration::from_secs(10)).await;
            passes(&layer, || get("/")).await
        } => assert_eq!(passed, 2),
    }
    assert_eq!(passes(&layer, || get("/")).await, 0);
}
