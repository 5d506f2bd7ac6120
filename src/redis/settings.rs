//! The settings of a named limit, which all its keys share.

use std::fmt;
use std::time::Duration;

use super::connection::Transport;
use super::error::StoreError;
use super::script::{ScriptPolicy, TakeArgs};
use crate::policy::HORIZON;
use crate::units::{Nanos, saturate};
use crate::{Algorithm, Clock, Denied, Keyed, Policy, Reason};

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

pub(super) struct LimitSettings {
    pub transport: Transport,
    pub name: String,
    pub policy: Policy,
    pub script_policy: ScriptPolicy,
    pub outage: Outage,
    /// The in-process limiter of [`Outage::Fallback`].
    pub fallback: Option<Keyed<[u8]>>,
    pub tier: Option<TierSettings>,
    pub on_failure: FailureHook,
}

pub(super) struct FailureHook(pub Box<dyn Fn(&StoreError) + Send + Sync>);

/// The settings of the [local tier](super::tier), which explains leases and how they are sized.
pub(super) struct TierSettings {
    pub clock: Clock,
    /// The longest time for which a reply from Redis is used.
    pub hold: Nanos,
    pub lease_life: Nanos,
    /// A lease is sized for the demand of this much time.
    pub batch: Nanos,
    /// Zero unless the policy is a token bucket.
    pub largest_lease: u64,
    /// The time that one unit takes to drain, after which a full leaky bucket has room again.
    pub per_unit: Nanos,
}

impl LimitSettings {
    /// Refuses a cost that can never pass, which needs no round trip.
    pub fn check_cost(&self, args: TakeArgs) -> Result<(), Denied> {
        let can_pass = args.least <= args.most.min(self.policy.limit());
        if can_pass { Ok(()) } else { Err(Denied::new(Reason::TooCostly, None)) }
    }
}

impl TierSettings {
    pub fn new(policy: Policy, hold: Duration) -> Self {
        let hold = Nanos::from(hold.min(HORIZON));
        let (count, period) = (u128::from(policy.rate().count()), policy.rate().period());
        let time_for = |units: u64| {
            let nanos = u128::from(units).saturating_mul(period.as_nanos()).checked_div(count);
            nanos.map_or(Nanos::MAX, |nanos| Nanos(saturate(nanos)))
        };
        // A lease puts `rate × lease_life` of the burst out of reach. Keep that to half the burst.
        let lease_life = hold.min(time_for(policy.limit() / 2));
        // Enough for one process to take the whole rate, or a little of a slow bucket's burst.
        let refill = saturate(u128::from(lease_life.0) * count / period.as_nanos() / 2);
        let can_lease = policy.algorithm() == Algorithm::TokenBucket;
        let largest_lease = if can_lease { refill.max(policy.limit() / 64) } else { 0 };
        let (batch, per_unit) = (Nanos(lease_life.0 / 3), time_for(1));
        Self { clock: Clock::system(), hold, lease_life, batch, largest_lease, per_unit }
    }
}

/// Shows only what tells one limit from another.
impl fmt::Debug for LimitSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("LimitSettings");
        debug.field("name", &self.name).field("policy", &self.policy).finish_non_exhaustive()
    }
}

impl fmt::Debug for FailureHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FailureHook").finish_non_exhaustive()
    }
}
