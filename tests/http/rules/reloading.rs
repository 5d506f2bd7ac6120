//! New rules for a layer that is running.

use std::time::Duration;

use super::*;

fn reload(set: &RuleSet, file: &str) -> bool {
    set.reload(toml::from_str(file).unwrap()).is_ok()
}

#[tokio::test(start_paused = true)]
async fn usage_stays_with_the_rules_name() {
    let set = rule_set("rule = [{ name = 'a', limit = '3/day' }]");
    let layer = RateLimitLayer::rules(set.clone());
    assert_eq!(passes(&layer, || get("/")).await, 3);
    for (rules, more) in [
        (
            "{ name = 'z', limit = '99/s' }, { name = 'a', paths = ['/'], limit = '9/s and 5/day' }",
            2,
        ),
        ("{ name = 'b', limit = '4/day' }", 4),
        ("{ name = 'a', limit = '6/day' }", 1),
        ("{ name = 'a', limit = '2/day' }", 0),
        ("", 100),
    ] {
        assert!(reload(&set, &format!("rule = [{rules}]")));
        assert_eq!(passes(&layer, || get("/")).await, more, "{rules}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_faulty_file_changes_nothing() {
    let set = rule_set("rule = [{ name = 'a', limit = '3/day' }]");
    let file =
        "exempt = ['/']\nrule = [{ name = 'a', limit = '9/day' }, { name = 'b', limit = 'x' }]";
    assert!(!reload(&set, file));
    assert_eq!(passes(&RateLimitLayer::rules(set), || get("/")).await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_removed_rule_is_forgotten_once_nothing_is_owed_under_it() {
    let set = rule_set("rule = [{ name = 'retired', limit = '3/min' }]");
    call(&RateLimitLayer::rules(set.clone()), get("/")).await;
    for (seconds, is_kept) in [(0, true), (61, false)] {
        tokio::time::advance(Duration::from_secs(seconds)).await;
        assert!(reload(&set, "rule = []"));
        let mut snapshot = Vec::new();
        set.save(&mut snapshot).unwrap();
        assert_eq!(String::from_utf8_lossy(&snapshot).contains("retired"), is_kept);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waits_outlives_its_rules() {
    let set = rule_set("headers = 'ietf'\nrule = [{ name = 'a', limit = '1/s', max_wait = '9s' }]");
    let layer = RateLimitLayer::rules(set.clone());
    call(&layer, get("/")).await;
    let (response, _) = tokio::join!(call(&layer, get("/")), async { reload(&set, "rule = []") });
    assert_eq!(response.status(), 200);
    assert_eq!(header(&response, "ratelimit-policy"), Some(r#""a";q=1;w=1"#));
}
