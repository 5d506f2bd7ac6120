//! What the layer tells the `metrics` recorder. No label holds a key.

use std::sync::LazyLock;
use std::time::Duration;

use metrics::{Key as MetricKey, Label, Level, Metadata, with_recorder};

use super::store::StoreKind;
use super::{Outcome, Store};
use crate::{Limiter, Policy, Rate};

static METADATA: Metadata<'_> = Metadata::new(module_path!(), Level::INFO, Some(module_path!()));

/// For the requests that no rule sees.
pub(super) static NO_RULE: LazyLock<RuleMetrics> = LazyLock::new(|| RuleMetrics::new("", false));

/// The names and labels of one rule's metrics, made once so that recording allocates nothing. Handles
/// would be quicker, but would miss a recorder that is installed after the layer is built.
#[derive(Debug)]
pub(super) struct RuleMetrics {
    admitted: MetricKey,
    exempt: MetricKey,
    refused: MetricKey,
    store_failed: MetricKey,
    no_address: MetricKey,
    store_failures: MetricKey,
    waits: MetricKey,
    keys: MetricKey,
    bytes: MetricKey,
    /// Counting keys visits each part of a table, which is too slow for every request.
    table_samples: Limiter,
}

impl RuleMetrics {
    pub fn new(rule: &str, dry_run: bool) -> RuleMetrics {
        let rule = Label::new("rule", rule.to_owned());
        let of_rule = |name| MetricKey::from_parts(name, vec![rule.clone()]);
        let decisions = |outcome| {
            let dry_run = Label::new("dry_run", dry_run.to_string());
            let labels = vec![rule.clone(), Label::new("outcome", outcome), dry_run];
            MetricKey::from_parts("ratesluice_decisions_total", labels)
        };
        RuleMetrics {
            admitted: decisions("admitted"),
            exempt: decisions("exempt"),
            refused: decisions("refused"),
            store_failed: decisions("store_failed"),
            no_address: decisions("no_address"),
            store_failures: of_rule("ratesluice_store_failures_total"),
            waits: of_rule("ratesluice_wait_seconds"),
            keys: of_rule("ratesluice_table_keys"),
            bytes: of_rule("ratesluice_table_bytes"),
            table_samples: Limiter::new(Policy::token_bucket(Rate::per_second(1), 10)),
        }
    }

    pub fn record_decision(&self, outcome: Outcome, waited: Duration) {
        count(match outcome {
            Outcome::Admitted => &self.admitted,
            Outcome::Exempt => &self.exempt,
            Outcome::Refused(_) => &self.refused,
            Outcome::StoreFailed => &self.store_failed,
            Outcome::NoAddress => &self.no_address,
        });
        if !waited.is_zero() {
            with_recorder(|recorder| recorder.register_histogram(&self.waits, &METADATA))
                .record(waited);
        }
    }

    pub fn record_store_failure(&self) {
        count(&self.store_failures);
    }

    pub fn sample_tables<'a>(&self, stores: impl Iterator<Item = &'a Store>) {
        if self.table_samples.try_acquire(1).is_err() {
            return;
        }
        let sizes = stores.filter_map(|store| match &store.0 {
            StoreKind::Keyed(table) => Some((table.keyed.len(), table.keyed.memory_bytes())),
            StoreKind::Quotas(quotas, _) => Some((quotas.len(), quotas.memory_bytes())),
            StoreKind::Limiter(_) | StoreKind::Remote(_) => None,
        });
        if let Some((keys, bytes)) = sizes.reduce(|sum, size| (sum.0 + size.0, sum.1 + size.1)) {
            for (gauge, value) in [(&self.keys, keys), (&self.bytes, bytes)] {
                with_recorder(|recorder| recorder.register_gauge(gauge, &METADATA))
                    .set(value as f64);
            }
        }
    }
}

fn count(counter: &MetricKey) {
    with_recorder(|recorder| recorder.register_counter(counter, &METADATA)).increment(1);
}
