//! Each decision, told to `tracing` and to `metrics`. Neither is told the key, which may be a secret.

use super::answer::NO_ADDRESS;
use super::{Decision, Outcome};

#[inline]
pub(super) fn report(decision: &Decision<'_>) {
    if !matches!(decision.outcome(), Outcome::Admitted | Outcome::Exempt) {
        trace_refusal(decision);
    }
    #[cfg(feature = "metrics")]
    match decision.charge {
        Some((_, charge)) => {
            charge.limits.record(decision.outcome(), decision.waited());
            if decision.store_failure().is_some() {
                charge.limits.metrics.record_store_failure();
            }
        }
        None => super::metrics::NO_RULE.record_decision(Outcome::Exempt, decision.waited()),
    }
}

#[cold]
fn trace_refusal(decision: &Decision<'_>) {
    let (rule, dry_run) = (decision.rule(), decision.is_dry_run());
    match decision.outcome() {
        Outcome::Refused(denied) => tracing::info!(
            rule,
            plan = decision.plan(),
            limit = decision.limit().map(tracing::field::display),
            cost = decision.cost(),
            dry_run,
            "request refused: {denied}"
        ),
        Outcome::NoAddress => tracing::error!(rule, dry_run, "{NO_ADDRESS}"),
        _ => {
            let error = decision.store_failure().map(tracing::field::display);
            tracing::info!(rule, dry_run, error, "request refused: the store failed");
        }
    }
}
