//! Applies the [`Outage`] rule to a call on which Redis failed.

use std::time::Duration;

use super::remote::RemoteKey;
use super::resolution::{CallMode, ChargedTo, GrantedCost};
use super::script::TakeArgs;
use super::settings::Outage;
use crate::{Denied, Key};

/// `None` if the rule is to pass the failure on.
pub(super) async fn decide(
    key: &RemoteKey,
    args: TakeArgs,
    mode: CallMode,
) -> Option<Result<GrantedCost, Denied>> {
    if key.settings.options.outage == Outage::Allow {
        let cost = args.most.min(key.settings.policy.limit());
        return Some(Ok(GrantedCost::new(cost, Duration::ZERO, ChargedTo::Nowhere)));
    }
    Some(Box::pin(fall_back(key.fallback()?, args, mode)).await)
}

async fn fall_back(key: Key<'_>, args: TakeArgs, mode: CallMode) -> Result<GrantedCost, Denied> {
    let TakeArgs { least, most, max_wait, .. } = args;
    let grant = match mode {
        CallMode::Wait => key.acquire_within(least, max_wait).await?,
        CallMode::Reserve if least < most => key.try_acquire_some(least..=most)?,
        CallMode::Reserve => {
            let turn = key.reserve(least, max_wait)?.into_owned();
            return Ok(GrantedCost::new(least, turn.delay(), ChargedTo::FallbackReservation(turn)));
        }
    };
    Ok(GrantedCost::new(grant.cost(), Duration::ZERO, ChargedTo::FallbackGrant(grant.into_owned())))
}
