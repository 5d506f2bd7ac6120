//! The tower layer over the Redis limiters.

use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::routing::get;
use axum::{Extension, Router};
use http::{HeaderName, Request, Response};
use ratesluice::Limiter;
use ratesluice::redis::{Outage, RedisStore};
use ratesluice::tower::{Outcome, RateLimitHeaders, RateLimitLayer, RequestGrant, Store};
use tower::ServiceExt;

use crate::rig::{Rig, eventually, ms, secs};
use crate::server::Server;

const USER: HeaderName = HeaderName::from_static("x-user");

fn app(layer: RateLimitLayer) -> Router {
    let settle =
        async |grant: Option<Extension<RequestGrant>>| _ = grant.map(|grant| grant.settle(3));
    Router::new().route("/", get(settle)).layer(layer)
}

fn by_user(store: impl Into<Store>) -> RateLimitLayer {
    RateLimitLayer::new(store).key_header(USER)
}

async fn get_as(app: &Router, user: &str) -> Response<Body> {
    app.clone()
        .oneshot(Request::get("/").header(USER, user).body(Body::empty()).unwrap())
        .await
        .unwrap()
}

async fn statuses(app: &Router, users: &[&str]) -> Vec<u16> {
    let mut statuses = Vec::new();
    for user in users {
        statuses.push(get_as(app, user).await.status().as_u16());
    }
    statuses
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_keyed_store_limits_each_key_and_a_plain_one_all() {
    let rig = Rig::frozen();
    let users = rig.builder("users", "2/min").build_keyed().unwrap();
    let keyed = app(by_user(users.clone()));
    assert_eq!(statuses(&keyed, &["a", "a", "a", "b"]).await, [200, 200, 429, 200]);
    assert_eq!(users.key("b").status().await.unwrap().remaining(), 1);

    let plain = app(RateLimitLayer::new(
        rig.builder("all", "2/min").local_tier(secs(300)).build().unwrap(),
    ));
    let before = rig.calls();
    assert_eq!(statuses(&plain, &["a", "b", "c", "d"]).await, [200, 200, 429, 429]);
    assert_eq!(rig.calls() - before, 3);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn in_a_stack_a_refusal_by_either_store_charges_neither() {
    let rig = Rig::frozen();
    let users = rig.builder("users", "2/day").build_keyed().unwrap();
    let gate = Limiter::new("3/day".parse().unwrap());
    let stacked = app(by_user(users.clone()).and_global(gate));
    assert_eq!(statuses(&stacked, &["a", "a", "a", "b", "b"]).await, [200, 200, 429, 200, 429]);
    eventually("b has paid once", async || users.key("b").status().await.unwrap().remaining() == 1)
        .await;

    let (users, gate) =
        (ratesluice::Keyed::<str>::new("2/day".parse().unwrap()), rig.limiter("gate", "3/day"));
    let stacked = app(by_user(users.clone()).and_global(gate));
    assert_eq!(statuses(&stacked, &["a", "a", "a", "b", "b"]).await, [200, 200, 429, 200, 429]);
    assert_eq!(users.key("b").available(), 1);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn headers_come_from_the_decisions_own_round_trip() {
    let rig = Rig::frozen();
    let app = app(RateLimitLayer::new(rig.limiter("api", "token-bucket 1/2s burst 1"))
        .headers(RateLimitHeaders::XRateLimit));
    assert_eq!(get_as(&app, "a").await.headers()["x-ratelimit-remaining"], "0");
    rig.at(ms(500));
    assert_eq!(get_as(&app, "a").await.headers()["retry-after"], "2");
    assert_eq!(rig.calls(), 2);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_handler_settles_in_redis() {
    let rig = Rig::frozen();
    let limiter = rig.limiter("api", "10/min");
    get_as(&app(RateLimitLayer::new(limiter.clone()).settleable()), "a").await;
    eventually("it is settled", async || limiter.status().await.unwrap().remaining() == 7).await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_leaky_bucket_queues_and_a_dry_run_only_books() {
    let rig = Rig::live();
    let paced = app(RateLimitLayer::new(rig.limiter("paced", "leaky-bucket 20/s capacity 2")));
    let began = std::time::Instant::now();
    assert_eq!(statuses(&paced, &["a"; 3]).await, [200; 3]);
    assert!(began.elapsed() >= ms(100));

    let limiter = rig.limiter("dry", "leaky-bucket 1/h capacity 2");
    let dry = app(RateLimitLayer::new(limiter.clone()).dry_run(true));
    assert_eq!(statuses(&dry, &["a"; 2]).await, [200; 2]);
    assert!(limiter.status().await.unwrap().reset_after() > secs(7_000));
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_local_tier_answers_each_key_in_process_and_the_hook_sees_it() {
    let rig = Rig::frozen();
    let policy = "token-bucket 1/day burst 1000";
    let users = rig.builder("users", policy).local_tier(secs(3_600)).build_keyed().unwrap();
    let seen = Arc::new(Mutex::new(0));
    let count = seen.clone();
    let app = app(by_user(users).on_decision(move |_| *count.lock().unwrap() += 1));
    for user in ["a", &"b".repeat(200), &"b".repeat(201)] {
        assert_eq!(statuses(&app, &[user; 1_001]).await, [&[200; 1_000][..], &[429]].concat());
        let before = rig.calls();
        assert_eq!(statuses(&app, &[user; 99]).await, [429; 99]);
        assert_eq!(rig.calls(), before);
    }
    assert_eq!(*seen.lock().unwrap(), 3_300);
    assert!(rig.calls() < 330, "{} calls", rig.calls());
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_request_that_may_wait_is_not_refused_from_memory() {
    let rig = Rig::live();
    let users = rig.builder("users", "sliding-log 1/300ms").local_tier(secs(9));
    let users = users.build_keyed().unwrap();
    while users.key("a").try_acquire(1).await.is_ok() {}
    let patient = app(by_user(users).max_wait(secs(30)));
    assert_eq!(statuses(&patient, &["a"]).await, [200]);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn the_hook_sees_a_hang_under_every_outage_rule() {
    let server = Server::start();
    server.hang();
    let store = RedisStore::open(&server.url()).unwrap().timeout(ms(50));
    let fallback = Outage::Fallback("1/day".parse().unwrap());
    for (outage, expected) in
        [(Outage::Refuse, [503, 503]), (Outage::Allow, [200, 200]), (fallback, [200, 429])]
    {
        let users =
            store.limiter("api", "5/min".parse().unwrap()).outage(outage).build_keyed().unwrap();
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let layer = by_user(users).on_decision(move |decision| {
            log.lock().unwrap().extend(decision.store_failure().map(ToString::to_string))
        });
        assert_eq!(statuses(&app(layer), &["a"; 2]).await, expected);
        assert_eq!(*seen.lock().unwrap(), ["Redis did not answer within 50ms"; 2]);
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn clients_that_leave_while_redis_stalls_are_refunded() {
    let rig = Rig::frozen();
    let day = rig.builder("day", "100/day").build_keyed().unwrap();
    let alone = by_user(day.clone());
    for app in [app(alone.clone()), app(alone.and_global(rig.limiter("all", "100/s")))] {
        let used = async || day.key("a").status().await.unwrap().used();
        let (before, calls) = (used().await, rig.calls());
        rig.proxy.controls().reply_delay = ms(300);
        let leaving = (0..10).map(|_| tokio::time::timeout(ms(50), get_as(&app, "a")));
        assert!(futures_util::future::join_all(leaving).await.iter().all(Result::is_err));
        rig.proxy.controls().reply_delay = ms(0);
        eventually("each charge and its refund have run", async || rig.calls() >= calls + 20).await;
        eventually("nothing is used", async || used().await == before).await;
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_late_refund_returns_only_what_the_bucket_still_owes_for_it() {
    for meanwhile in [0, 5] {
        let rig = Rig::frozen();
        let bucket = rig.builder("bucket", "token-bucket 1/s burst 2").build_keyed().unwrap();
        let queue = Limiter::new("leaky-bucket 1/h capacity 5".parse().unwrap());
        queue.try_acquire(1).unwrap();
        let app = app(by_user(bucket.clone()).and_global(queue));
        let used_now = async || bucket.key("a").status().await.unwrap().used();
        let others_call = async {
            eventually("the bucket is charged", async || used_now().await == 1).await;
            rig.at(secs(meanwhile));
            bucket.key("a").try_acquire(1).await.unwrap();
            rig.calls()
        };
        let calls = tokio::select! {
            response = get_as(&app, "a") => panic!("{response:?}"),
            calls = others_call => calls,
        };
        eventually("the refund is sent", async || rig.calls() > calls).await;
        assert_eq!(used_now().await, 1, "after {meanwhile} s");
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn the_limit_that_refused_is_named_and_the_others_show_their_refund() {
    let rig = Rig::frozen();
    let keyed = |name, policy| rig.builder(name, policy).build_keyed().unwrap();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let layer =
        by_user(keyed("minute", "9/min")).and(keyed("day", "1/day")).on_decision(move |d| {
            if let Outcome::Refused(denied) = d.outcome() {
                let status = d.status().unwrap();
                log.lock().unwrap().push((
                    denied.index(),
                    d.limit().unwrap().to_string(),
                    status.used(),
                ));
            }
        });
    let app = app(layer.headers(RateLimitHeaders::IetfDraft10));
    get_as(&app, "a").await;
    let refusal = get_as(&app, "a").await;
    assert_eq!(refusal.headers()["ratelimit"], r#""default";r=8;t=60, "default-2";r=0;t=86400"#);
    assert_eq!(*seen.lock().unwrap(), [(1, "sliding-window 1/day".into(), 1)]);
}

#[test]
#[should_panic = "would ignore the key"]
fn a_single_limiter_takes_no_key() {
    let store = RedisStore::open("redis://127.0.0.1:1/").unwrap();
    let _ = by_user(store.limiter("all", "1/s".parse().unwrap()).build().unwrap());
}

#[cfg(feature = "serde")]
mod rules {
    use ratesluice::redis::RedisQuotasBuilder;
    use ratesluice::tower::RuleSet;

    use super::*;

    const RULES: &str = "
        headers = 'ietf'
        rule = [
            { name = 'month', key = 'header:x-user', limit = '3/month', plans = { pro = '9/month' }, members = { b = 'pro' } },
            { name = 'burst', key = 'header:x-user', limit = 'token-bucket 1/s burst 2 and 50/min' },
            { name = 'trial', key = 'all', limit = '1/day', dry_run = true },
        ]";

    fn on_redis(
        store: &RedisStore,
        options: fn(RedisQuotasBuilder) -> RedisQuotasBuilder,
    ) -> RuleSet {
        let store = store.clone();
        RuleSet::on_redis(toml::from_str(RULES).unwrap(), move |rule| options(store.quotas(rule)))
            .unwrap()
    }

    /// What `a` has used of the month, and of the minute.
    async fn used(rig: &Rig) -> [u64; 2] {
        let used = async |rule, plan: &str| {
            let account = rig.store.quotas(rule).build().unwrap().key("a", &plan.parse().unwrap());
            account.statuses().await.unwrap()[0].used()
        };
        [used("month", "3/month").await, used("burst", "50/min").await]
    }

    #[tokio::test]
    #[ignore = "needs a Redis server"]
    async fn the_shortest_period_goes_first_and_is_refunded_if_a_later_rule_refuses() {
        let rig = Rig::frozen();
        let app = app(RateLimitLayer::rules(on_redis(&rig.store, |quotas| quotas)));
        assert_eq!(statuses(&app, &["a", "a"]).await, [200, 200]);
        let before = rig.calls();
        assert_eq!(get_as(&app, "a").await.headers()["retry-after"], "1");
        assert_eq!(rig.calls() - before, 1, "the month was not asked");

        rig.at(secs(9));
        assert_eq!(statuses(&app, &["a", "b"]).await, [200, 200]);
        let refusal = get_as(&app, "a").await;
        let states = refusal.headers()["ratelimit"].to_str().unwrap();
        assert!(states.starts_with(r#""month";r=0;t=2678391, "burst/1s";r=1;"#), "{states}");
        eventually("the minute is refunded", async || used(&rig).await == [3, 3]).await;
    }

    #[tokio::test]
    #[ignore = "needs a Redis server"]
    async fn a_client_that_leaves_during_any_round_trip_pays_no_rule() {
        let rig = Rig::frozen();
        let app = app(RateLimitLayer::rules(on_redis(&rig.store, |quotas| quotas)));
        assert_eq!(statuses(&app, &["b"]).await, [200]);
        for trip in 1..=3 {
            let before = rig.calls();
            rig.proxy.controls().reply_delay = ms(300);
            tokio::select! {
                response = get_as(&app, "a") => panic!("{response:?}"),
                () = eventually("the call is sent", async || rig.calls() >= before + trip) => {}
            }
            rig.proxy.controls().reply_delay = ms(0);
            eventually("all is refunded", async || used(&rig).await == [0, 0]).await;
        }
    }

    #[tokio::test]
    #[ignore = "needs a Redis server"]
    async fn a_remembered_refusal_spares_redis_the_rules_before_it() {
        let rig = Rig::frozen();
        let month = rig.store.quotas("month").build().unwrap();
        month.key("a", &"3/month".parse().unwrap()).try_acquire(3).await.unwrap();
        let app =
            app(RateLimitLayer::rules(on_redis(&rig.store, |quotas| quotas.local_tier(secs(300)))));
        assert_eq!(statuses(&app, &["a"]).await, [429]);
        eventually("the minute is refunded", async || used(&rig).await == [3, 0]).await;
        let before = rig.calls();
        assert_eq!(statuses(&app, &["a"; 20]).await, [429; 20]);
        assert_eq!(rig.calls(), before);
    }

    #[tokio::test]
    #[ignore = "needs a Redis server"]
    async fn a_reload_in_an_outage_does_not_refill_the_fallback() {
        let mut server = Server::start();
        server.stop();
        let fallback =
            |quotas: RedisQuotasBuilder| quotas.outage(Outage::Fallback("1/day".parse().unwrap()));
        let set = on_redis(&RedisStore::open(&server.url()).unwrap(), fallback);
        let app = app(RateLimitLayer::rules(set.clone()));
        #[cfg(feature = "metrics")]
        let recorder = metrics_util::debugging::DebuggingRecorder::new();
        #[cfg(feature = "metrics")]
        let _guard = metrics::set_default_local_recorder(&recorder);

        assert_eq!(statuses(&app, &["a"]).await, [200]);
        set.reload(toml::from_str(RULES).unwrap()).unwrap();
        assert_eq!(statuses(&app, &["a"]).await, [429]);
        #[cfg(feature = "metrics")]
        {
            let all = recorder.snapshotter().snapshot().into_vec().into_iter();
            let failures =
                all.filter(|(key, ..)| key.key().name() == "ratesluice_store_failures_total");
            assert_eq!(failures.count(), 3, "one counter for each rule");
        }
    }

    #[test]
    fn a_plan_that_redis_cannot_hold_fails_the_reload_and_there_is_nothing_to_save() {
        let set = on_redis(&RedisStore::open("redis://127.0.0.1:1/").unwrap(), |quotas| quotas);
        let error = set.reload(toml::from_str(&RULES.replace("9/month", "9/1000500ns")).unwrap());
        assert!(error.unwrap_err().to_string().starts_with("rule `month`: plan `pro`: "));
        assert_eq!(set.save(Vec::new()).unwrap_err().kind(), std::io::ErrorKind::Unsupported);
    }
}
