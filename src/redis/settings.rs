//! The settings of a named limit, which all its keys share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::error::StoreError;
use super::script::{ScriptPlan, TakeArgs};
use super::transport::Transport;
use crate::policy::HORIZON;
use crate::units::{Nanos, saturate};
use crate::{Algorithm, Clock, Denied, Keyed, Plan, Policy, PolicyError};

/// How calls are decided while Redis fails or hangs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outage {
    /// They fail with a [`StoreError`], which is a 503 in the tower layer.
    #[default]
    Refuse,
    /// They pass, and are not counted.
    Allow,
    /// Each process applies this policy by itself, key by key. Give it one instance's share of the
    /// limit.
    Fallback(Policy),
}

/// What a builder sets, whatever the policy.
#[derive(Clone, Debug)]
pub(super) struct CallOptions {
    pub transport: Transport,
    pub name: String,
    pub outage: Outage,
    /// The in-process limiter of [`Outage::Fallback`].
    pub fallback: Option<Keyed<[u8]>>,
    /// That of the local tier, if there is one.
    pub hold: Option<Duration>,
    pub on_failure: FailureHook,
}

pub(super) struct LimitSettings {
    pub options: Arc<CallOptions>,
    /// A limiter has a plan of one policy.
    pub plan: Plan,
    /// The plan's policy with the lowest limit, which is the largest cost that can pass.
    pub policy: Policy,
    pub script_plan: ScriptPlan,
    pub tier: Option<TierSettings>,
}

#[derive(Clone)]
pub(super) struct FailureHook(pub Arc<dyn Fn(&StoreError) + Send + Sync>);

/// The settings of the [local tier](super::tier), which explains leases and how they are sized.
pub(super) struct TierSettings {
    pub clock: Clock,
    /// The longest time for which a reply from Redis is used.
    pub hold: Nanos,
    pub lease_life: Nanos,
    /// A lease is sized for the demand of this much time.
    pub batch: Nanos,
    /// Zero but for a limiter with a token bucket.
    pub largest_lease: u64,
    /// The time that one unit takes to drain, after which a full leaky bucket has room again.
    pub per_unit: Nanos,
}

impl CallOptions {
    pub fn new(transport: Transport, name: String) -> CallOptions {
        let (outage, on_failure) = (Outage::default(), FailureHook(Arc::new(|_| {})));
        CallOptions { transport, name, outage, fallback: None, hold: None, on_failure }
    }
}

impl LimitSettings {
    pub fn of_limiter(options: Arc<CallOptions>, policy: Policy) -> Result<Self, PolicyError> {
        let script_plan = ScriptPlan::of_limiter(policy)?;
        let mut settings = LimitSettings::new(options, policy.into(), script_plan);
        settings.tier = settings.tier.map(|tier| tier.with_leases(policy));
        Ok(settings)
    }

    /// Its tier takes no leases: an account's buckets change their rate and burst from call to call.
    pub fn of_account(options: Arc<CallOptions>, plan: &Plan) -> Result<Self, PolicyError> {
        Ok(LimitSettings::new(options, plan.clone(), ScriptPlan::of_account(plan)?))
    }

    fn new(options: Arc<CallOptions>, plan: Plan, script_plan: ScriptPlan) -> LimitSettings {
        let policy = plan.policies().iter().copied().min_by_key(Policy::limit);
        let tier = options.hold.map(|hold| TierSettings::new(&plan, hold));
        LimitSettings { options, plan, policy: policy.expect("it has one"), script_plan, tier }
    }

    /// Refuses a cost that can never pass, which needs no round trip.
    pub fn check_cost(&self, args: TakeArgs) -> Result<(), Denied> {
        let refuses = |policy: &Policy| args.least > args.most.min(policy.limit());
        let first = self.plan.policies().iter().position(refuses);
        first.map_or(Ok(()), |index| Err(Denied::too_costly().at_index(index)))
    }
}

impl TierSettings {
    /// For a tier that only remembers refusals.
    fn new(plan: &Plan, hold: Duration) -> TierSettings {
        let leaky = plan.policies().iter().filter(|policy| policy.capacity().is_some());
        TierSettings {
            clock: Clock::system(),
            hold: hold.min(HORIZON).into(),
            lease_life: Nanos::ZERO,
            batch: Nanos::ZERO,
            largest_lease: 0,
            per_unit: leaky.map(|&policy| time_for(policy, 1)).min().unwrap_or(Nanos::MAX),
        }
    }

    fn with_leases(self, policy: Policy) -> TierSettings {
        if policy.algorithm() != Algorithm::TokenBucket {
            return self;
        }
        // A lease puts `rate × lease_life` of the burst out of reach. Keep that to half the burst.
        let lease_life = self.hold.min(time_for(policy, policy.limit() / 2));
        // Enough for one process to take the whole rate, or a little of a slow bucket's burst.
        let (count, period) = (u128::from(policy.rate().count()), policy.rate().period());
        let refill = saturate(u128::from(lease_life.0) * count / period.as_nanos() / 2);
        let largest_lease = refill.max(policy.limit() / 64);
        TierSettings { lease_life, batch: Nanos(lease_life.0 / 3), largest_lease, ..self }
    }
}

/// The time in which a bucket drains this many units.
fn time_for(policy: Policy, units: u64) -> Nanos {
    let nanos = u128::from(units).saturating_mul(policy.rate().period().as_nanos());
    nanos.checked_div(policy.rate().count().into()).map_or(Nanos::MAX, |it| Nanos(saturate(it)))
}

/// Shows only what tells one limit from another.
impl fmt::Debug for LimitSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("LimitSettings");
        debug.field("name", &self.options.name).field("plan", &self.plan).finish_non_exhaustive()
    }
}

impl fmt::Debug for FailureHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FailureHook").finish_non_exhaustive()
    }
}
