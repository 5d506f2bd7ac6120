//! The Redis limiters and quotas as stores of the tower layer.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::background::in_background;
use super::resolution::{CallMode, Resolution};
use super::script::TakeArgs;
use super::state::KeyState;
use super::{
    AcquireError, RedisGrant, RedisKeyed, RedisLimiter, RedisQuotas, RedisQuotasBuilder,
    RedisReservation, decide, tier,
};
use crate::stable_key::Identify;
use crate::tower::answer::{Answer, CorrectFn, Correction};
use crate::tower::remote::{PendingAnswer, Query, RemoteStore};
use crate::tower::{Outcome, RequestKey, RuleConfig, RuleError, RuleSet, Store};
use crate::{Denied, Plan, Policy};

impl From<RedisLimiter> for Store {
    fn from(limiter: RedisLimiter) -> Store {
        Store::remote(limiter)
    }
}

impl From<RedisKeyed> for Store {
    fn from(keyed: RedisKeyed) -> Store {
        Store::remote(keyed)
    }
}

impl RuleSet {
    /// Rules whose usage is kept in Redis, and shared by every process that has them.
    ///
    /// `quotas` gets each rule's name, and sets up that rule's [`RedisQuotas`]: their name in Redis, and
    /// what happens in an outage. A request takes one round trip for each rule that it matches.
    ///
    /// ```
    /// use ratesluice::RedisStore;
    /// use ratesluice::redis::Outage;
    /// use ratesluice::tower::{RuleConfig, RuleSet};
    ///
    /// # let config = RuleConfig::default();
    /// let store = RedisStore::open("redis://127.0.0.1/")?;
    /// let set = RuleSet::on_redis(config, move |rule| {
    ///     let outage = if rule == "login" { Outage::Refuse } else { Outage::Allow };
    ///     store.quotas(format!("shop/{rule}")).outage(outage)
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_redis(
        config: RuleConfig,
        quotas: impl Fn(&str) -> RedisQuotasBuilder + Send + 'static,
    ) -> Result<RuleSet, RuleError> {
        // A rule's plans share its quotas, as do its later versions, or each would have a fallback of its own.
        let mut in_use: HashMap<String, Weak<RedisQuotas>> = HashMap::new();
        let open = move |rule: &str, plan: Plan| {
            in_use.retain(|_, quotas| quotas.strong_count() > 0);
            let quotas = match in_use.get(rule).and_then(Weak::upgrade) {
                Some(quotas) => quotas,
                None => Arc::new(quotas(rule).build()?),
            };
            in_use.insert(rule.into(), Arc::downgrade(&quotas));
            quotas.check_plan(&plan)?;
            Ok(Store::remote(QuotasOnPlan { quotas, plan }))
        };
        RuleSet::remote(config, Box::new(open))
    }
}

#[derive(Debug)]
struct QuotasOnPlan {
    quotas: Arc<RedisQuotas>,
    plan: Plan,
}

impl QuotasOnPlan {
    fn limiter(&self, key: &RequestKey<'_>) -> RedisLimiter {
        self.quotas.key(key, &self.plan).0.expect("the plan was checked when its rule was loaded")
    }
}

impl RemoteStore for QuotasOnPlan {
    fn policies(&self) -> Vec<Policy> {
        self.plan.policies().to_vec()
    }

    fn is_keyed(&self) -> bool {
        true
    }

    /// An account takes no leases, so all that it can tell in process is a refusal.
    fn remembered_refusal(&self, key: &RequestKey<'_>, cost: u64) -> Option<Answer> {
        let RedisLimiter(key) = self.limiter(key);
        let denied = tier::try_lock_free(&key, cost)?.err()?;
        Some(answer(&key, Resolution::local(cost, Err(denied))).0)
    }

    fn decide(&self, key: &RequestKey<'_>, query: Query) -> PendingAnswer {
        self.limiter(key).decide(key, query)
    }
}

impl RemoteStore for RedisKeyed {
    fn policies(&self) -> Vec<Policy> {
        vec![self.policy()]
    }

    fn is_keyed(&self) -> bool {
        true
    }

    fn try_in_process(&self, key: &RequestKey<'_>, cost: u64) -> Option<Result<(), Denied>> {
        self.settings.tier.as_ref()?;
        self.with_active(&key.identity().shortened(), |limiter| limiter.try_in_process(key, cost))?
    }

    fn decide(&self, key: &RequestKey<'_>, query: Query) -> PendingAnswer {
        self.key(key).decide(key, query)
    }
}

impl RemoteStore for RedisLimiter {
    fn policies(&self) -> Vec<Policy> {
        vec![self.policy()]
    }

    fn is_keyed(&self) -> bool {
        false
    }

    fn try_in_process(&self, _: &RequestKey<'_>, cost: u64) -> Option<Result<(), Denied>> {
        tier::try_lock_free(&self.0, cost)
    }

    fn decide(&self, _: &RequestKey<'_>, query: Query) -> PendingAnswer {
        let key = self.0.clone();
        let args =
            TakeArgs { undo_if_dropped: true, ..TakeArgs::exactly(query.cost, query.max_wait) };
        let mode = if query.dry_run { CallMode::Reserve } else { CallMode::Wait };
        Box::pin(async move {
            let begun = decide::begin(&key, args);
            answer(&key, decide::finish(&key, args, mode, begun).await)
        })
    }
}

fn answer(key: &Arc<KeyState>, resolution: Resolution) -> (Answer, Option<CorrectFn>) {
    let Resolution { result, mut statuses, failure } = resolution;
    if statuses.is_empty() && failure.is_none() {
        statuses.clone_from(&key.cache.read().statuses);
    }
    let (outcome, granted) = match result {
        Ok(granted) => (Outcome::Admitted, Some(granted)),
        Err(AcquireError::Denied(denied)) => (Outcome::Refused(denied), None),
        Err(AcquireError::Store(_)) => (Outcome::StoreFailed, None),
    };
    let grant = granted.map(|granted| RedisReservation::new(key, granted).into_grant());
    let failure = failure.map(|failure| Arc::new(failure) as _);
    (Answer { outcome, statuses, failure }, grant.map(correct_fn))
}

fn correct_fn(grant: RedisGrant<'static>) -> CorrectFn {
    let granted = std::time::Instant::now();
    Box::new(move |correction| match correction {
        Correction::Settle(actual) => in_background(grant.settle(actual)),
        Correction::Refund => in_background(grant.undo(granted.elapsed())),
    })
}
