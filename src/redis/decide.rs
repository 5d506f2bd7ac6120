//! One decision from start to end: in process if possible, else in Redis, else by the outage rule.

use std::sync::Arc;

use tokio::time::Instant;

use super::outage;
use super::resolution::{CallMode, Resolution};
use super::script::TakeArgs;
use super::state::KeyState;
use super::tier::{LocalTier, take};
use super::wait::wait;

/// The first half of a decision. `None` means that Redis must be asked.
pub(super) fn begin(key: &Arc<KeyState>, args: TakeArgs) -> Option<Resolution> {
    match key.remote.settings.check_cost(args) {
        Ok(()) if args.most > 0 => tier_for(key, args)?.decide(args.least)?.if_final(args.max_wait),
        free_or_too_costly => Some(Resolution::local(0, free_or_too_costly)),
    }
}

/// The second half, given what [`begin`] returned. It asks Redis, and applies the outage rule.
pub(super) async fn finish(
    key: &Arc<KeyState>,
    mut args: TakeArgs,
    mode: CallMode,
    begun: Option<Resolution>,
) -> Resolution {
    let mut resolution = match begun {
        Some(resolution) => resolution,
        None => {
            let started = Instant::now();
            let resolution = ask_redis(key, args, mode).await;
            args.max_wait = args.max_wait.saturating_sub(started.elapsed());
            resolution
        }
    };
    if resolution.failure.is_some()
        && let Some(result) = outage::decide(&key.remote, args, mode).await
    {
        resolution.result = result.map_err(Into::into);
    }
    resolution
}

async fn ask_redis(key: &Arc<KeyState>, args: TakeArgs, mode: CallMode) -> Resolution {
    if let Some(tier) = tier_for(key, args)
        && let Some(leased) = tier.decide_with_lease(args.least).await
        && let Some(resolution) = leased.if_final(args.max_wait)
    {
        return resolution;
    }
    let waits = mode == CallMode::Wait && !args.max_wait.is_zero();
    Resolution::remote(if waits { Box::pin(wait(key, args)).await } else { take(key, args).await })
}

/// A call for a range of costs skips the tier, since only Redis knows how much fits.
fn tier_for(key: &Arc<KeyState>, args: TakeArgs) -> Option<LocalTier<'_>> {
    LocalTier::of(key).filter(|_| args.least == args.most)
}
