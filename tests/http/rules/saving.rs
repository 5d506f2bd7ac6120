//! Usage across a restart.

use std::time::{Duration, UNIX_EPOCH};

use ratesluice::tower::RuleError;
use ratesluice::{ManualClock, Quotas, QuotasBuilder};

use super::*;

const RULES: &str = "rule = [
    { name = 'month', limit = '10/month' },
    { name = 'exports', paths = ['/export'], limit = '3/day' },
]";

fn on_day(day: u64) -> QuotasBuilder {
    let new_year_2030 = UNIX_EPOCH + Duration::from_secs(1_893_456_000);
    Quotas::builder().clock(ManualClock::at(new_year_2030 + Duration::from_secs(day * 86_400)))
}

fn restore(snapshot: &[u8], day: u64) -> Result<RuleSet, RuleError> {
    RuleSet::restore(toml::from_str(RULES).unwrap(), on_day(day), snapshot)
}

async fn snapshot() -> Vec<u8> {
    let set = RuleSet::with_quotas(toml::from_str(RULES).unwrap(), on_day(0)).unwrap();
    statuses(&RateLimitLayer::rules(set.clone()), ["/", "/export", "/export"].map(get)).await;
    let mut snapshot = Vec::new();
    set.save(&mut snapshot).unwrap();
    snapshot
}

#[tokio::test]
async fn each_rule_gets_its_usage_back_from_a_new_snapshot_or_one_of_the_first_version() {
    for snapshot in [&snapshot().await[..], include_bytes!("../stored/usage-1.bin")] {
        for (day, expected) in [(0, [3, 2]), (2, [3, 0]), (31, [0, 0])] {
            let set = restore(snapshot, day).unwrap();
            assert_eq!(["month", "exports"].map(|rule| used(&set, rule)), expected, "day {day}");
        }
    }
}

#[tokio::test]
async fn a_snapshot_that_is_cut_or_changed_anywhere_is_an_error() {
    let snapshot = snapshot().await;
    for at in 0..snapshot.len() {
        let mut changed = snapshot.clone();
        changed[at] ^= 0x10;
        assert!(restore(&changed, 0).is_err() && restore(&snapshot[..at], 0).is_err(), "byte {at}");
    }
}
