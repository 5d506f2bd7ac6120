//! What a faulty rules file is told, and the slips that are forgiven.

use super::*;

fn error(file: &str) -> String {
    match toml::from_str(file) {
        Ok(config) => RuleSet::new(config).expect_err(file).to_string(),
        Err(error) => error.message().to_owned(),
    }
}

#[test]
fn an_error_names_the_rule_and_the_word() {
    let many = format!("paths = ['{}']", "/{a}".repeat(26));
    for (line, word) in [
        ("pathes = ['/']", "`pathes`"),
        ("paths = ['api']", "`api` must start with `/`"),
        ("paths = ['/api/*']", "`{*rest}`"),
        ("paths = ['/api/:id']", "`/api/:id`"),
        ("paths = ['/api/{id']", "`/api/{id`"),
        ("paths = ['/{*rest}/x']", "`/{*rest}/x`"),
        ("paths = ['/search?q']", "'?'"),
        ("paths = ['/a, /b']", "' '"),
        (&many, "more than 25"),
        ("paths = []", "paths: an empty list"),
        ("methods = []", "methods: an empty list"),
        ("methods = ['PSOT']", "`PSOT`"),
        ("key = 'ip'", "`ip`"),
        ("key = 'header:x y'", "`x y`"),
        ("key = 'header:'", "not the name of a header"),
        ("plans = { pro = '5/fortnight' }", "plan `pro`: unknown unit `fortnight`"),
        ("members = { '192.0.2.1' = 'gold' }", "`gold`"),
        ("plans = { a = '1/s' }\nmembers = { acme = 'a' }", "`acme` is not an address"),
        ("plans = { a = '1/s' }\nmembers = { acme = 'a' }\nkey = 'all'", "`acme` is no key"),
        ("plans = { a = '1/s', b = '2/s' }\nmembers = { '::1' = 'a', '::2' = 'b' }", "`::2`"),
        ("costs = { 'export' = 2 }", "costs: `export`"),
        ("costs = { '/{a}' = 2, '/{b}' = 3 }", "`/{b}` and `/{a}`"),
        ("max_wait = '5m'", "max_wait: the unit `m`"),
        ("max_wait = '500'", "max_wait: "),
    ] {
        let error = error(&format!("[[rule]]\n{line}\nname = 'tenant'\nlimit = '1/s'"));
        assert!(error.starts_with("rule `tenant`: ") && error.contains(word), "{line}: {error}");
    }
}

#[test]
fn an_error_outside_a_rule_names_its_place() {
    for (file, expected) in [
        ("", "missing field `rule`"),
        ("[[rules]]", "unknown field `rules`"),
        ("rule = [{ limit = '1/s' }]", "rule number 1 has no `name`"),
        ("rule = [{ name = 'a' }]", "rule `a`: it has no `limit`"),
        ("rule = [{ name = 'a', limt = '1/s' }]", "rule `a`: unknown field `limt`"),
        (
            "rule = [{ name = 'a', limit = '1/s' }, { name = 'a', limit = '1/h' }]",
            "two rules are named `a`",
        ),
        ("rule = []\nexempt = ['health']", "exempt: `health`"),
        ("rule = []\nheaders = 'draft'", "headers: unknown style `draft`"),
        ("rule = []\nclient.trusted = []", "unknown field `trusted`"),
        ("rule = []\nclient.trust = ['10.0.0.0/33']", "client: trust: `10.0.0.0/33`"),
        ("rule = []\nclient.hops = 0", "client: hops: "),
        ("rule = []\nclient = { header = 'x-real-ip', hops = 2 }", "`x-real-ip` holds one address"),
        ("rule = []\nclient.ipv6_prefix = 129", "not 129"),
    ] {
        assert!(error(file).contains(expected), "{file}: {}", error(file));
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_from_windows_with_loose_spelling_means_the_same() {
    let layer = layer(
        "\u{feff}headers = 'X-RateLimit'\r\n[client]\r\ntrust = [' 10.0.0.1 ', 'Unix']\r\nheader = 'X-Real-IP'\r\n\
         [[rule]]\r\nname = 'a'\r\nmethods = ['Post ']\r\nkey = 'Header: X-Key'\r\nlimit = '1 per minute AND 9/day'\r\n",
    );
    let post = |client| from("10.0.0.1").method("POST").header("x-real-ip", client);
    let requests = [post(ALICE), post(BOB), post(ALICE), post(ALICE).header("x-key", "a")];
    assert_eq!(statuses(&layer, requests).await, [200, 200, 429, 200]);
    assert_eq!(header(&call(&layer, post(CAROL)).await, "x-ratelimit-limit"), Some("1"));
}

#[test]
fn json_is_read_as_toml_is() {
    let file = include_str!("../stored/rules-1.toml");
    let json = serde_json::to_string(&file.parse::<toml::Table>().unwrap()).unwrap();
    let from_json: ratesluice::tower::RuleConfig = serde_json::from_str(&json).unwrap();
    assert_eq!(from_json, toml::from_str(file).unwrap());
}
