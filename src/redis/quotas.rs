//! Several limits for each customer, by plan.

use std::fmt;
use std::sync::Arc;

use super::account::RedisAccount;
use super::active_keys::ActiveKeys;
use super::error::StoreError;
use super::key::Identity;
use super::limiter::RedisLimiter;
use super::script::ScriptPlan;
use super::settings::{CallOptions, LimitSettings};
use super::state::SharedState;
use crate::{Plan, PolicyError, StableKey};

/// [`Quotas`](crate::Quotas) that are shared by every process that uses their name on one store.
/// Clones share what is kept in process.
///
/// The plan comes with each call, and one script decides all of it. Usage belongs to the key and the
/// [kind](Plan) of policy, so it is kept across a change of plan.
///
/// ```no_run
/// # async fn serve(store: ratesluice::RedisStore) -> Result<(), Box<dyn std::error::Error>> {
/// let quotas = store.quotas("api").build()?;
/// let (free, pro) = ("10/s and 1000/month".parse()?, "100/s and 5000/month".parse()?);
///
/// quotas.key("acme", &free).try_acquire(10).await?;
/// assert_eq!(quotas.key("acme", &pro).statuses().await?[1].remaining(), 4_990);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct RedisQuotas {
    options: Arc<CallOptions>,
    /// By key and plan, so that a refusal under one plan is not repeated under another.
    active: Arc<ActiveKeys>,
}

impl RedisQuotas {
    pub(super) fn new(options: Arc<CallOptions>) -> RedisQuotas {
        RedisQuotas { options, active: Arc::new(ActiveKeys::new()) }
    }

    /// The account of `key` under `plan`. If Redis [cannot hold](Self::check_plan) the plan, each of
    /// its verbs fails with a [`StoreError`] that says why, whatever the outage rule.
    pub fn key(&self, key: &(impl StableKey + ?Sized), plan: &Plan) -> RedisAccount {
        let key = key.identity().shortened();
        let recent = self.active.with_recent(&(&key, plan), RedisLimiter::clone);
        RedisAccount(recent.map_or_else(|| self.activate(&key, plan), Ok))
    }

    /// Fails if a policy of `plan` is too large or too fine for Lua's numbers. It asks no server.
    ///
    /// ```
    /// let quotas = ratesluice::RedisStore::open("redis://127.0.0.1/")?.quotas("api").build()?;
    /// quotas.check_plan(&"10/s and 100k/month".parse()?)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn check_plan(&self, plan: &Plan) -> Result<(), PolicyError> {
        ScriptPlan::of_account(plan).map(drop)
    }

    fn activate(&self, key: &Identity<'_>, plan: &Plan) -> Result<RedisLimiter, StoreError> {
        let settings = LimitSettings::of_account(self.options.clone(), plan);
        let settings = settings.map_err(|error| StoreError::config(error.to_string()))?;
        Ok(self.active.get_or_insert(&(key, plan), || SharedState::new(settings.into(), Some(key))))
    }
}

impl fmt::Debug for RedisQuotas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisQuotas").field("name", &self.options.name).finish_non_exhaustive()
    }
}
