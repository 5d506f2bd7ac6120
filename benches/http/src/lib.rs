//! What the measurements share.

use ratesluice::tower::{RuleConfig, RuleEntry, RuleSet};

/// The path that the rule sets are timed on.
pub const API_PATH: &str = "/api/users/7";

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(samples: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| samples[samples.len() * quarter / 4])
}

/// A rule set with IETF headers, whose limits no run can reach. A request for [`API_PATH`] matches three
/// of its rules, which have four limits together. The rest are for other routes under `/api`.
pub fn rule_set(rules: usize) -> RuleSet {
    const BUCKET: &str = "token-bucket 10M/s burst 10M";
    let mut tenant = RuleEntry::new("tenant", format!("{BUCKET} and 4G/month"));
    tenant.paths = Some(vec!["/api/{*rest}".into()]);
    tenant.key = Some("header:x-api-key".into());
    tenant.costs.insert("/api/export/{id}".into(), 10);
    let mut site = RuleEntry::new("site", BUCKET);
    site.key = Some("all".into());
    let others = (3..rules).map(|route| {
        let mut rule = RuleEntry::new(format!("route-{route}"), "100/min");
        rule.paths = Some(vec![format!("/api/route-{route}/{{id}}")]);
        rule
    });

    let mut config = RuleConfig::default();
    config.exempt.push("/health".into());
    config.headers = Some("ietf".into());
    config
        .rules
        .extend([RuleEntry::new("address", "1G/min"), tenant, site].into_iter().chain(others));
    RuleSet::new(config).unwrap()
}
