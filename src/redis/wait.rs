//! Waiting for a turn, which is the time at which a cost fits the limit.
//!
//! If every waiter reserved a turn, those who gave up would leave the limiter blocked with nobody
//! waiting. So a process's waiters queue here, and only the first asks Redis. It reserves a turn
//! once that is near. If it has waited as long as Redis first told it to, it reserves one however
//! far off, so that neither a large cost nor a slow process starves.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::error::StoreError;
use super::resolution::is_final;
use super::script::{Reply, TakeArgs, Verb};
use super::state::KeyState;
use super::tier::take;
use crate::policy::HORIZON;
use crate::{Denied, Reason};

/// Longer than a timer's tick and a round trip, so that turns follow each other without a gap.
const NEAR: Duration = Duration::from_millis(10);

/// How soon the first waiter notices a credit or a reset. It must be below the script's
/// `WAITING_LAPSE`.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Unless the verb is cleared first, runs it when dropped, to undo what a waiter did in Redis.
struct UndoOnDrop<'a>(&'a Arc<KeyState>, Option<Verb>);

/// Reserves a turn within `args.max_wait`, and sleeps until it comes.
pub(super) async fn wait(key: &Arc<KeyState>, args: TakeArgs) -> Result<Reply, StoreError> {
    let reply = reserve_in_order(key, TakeArgs { undo_if_dropped: true, ..args }).await?;
    if let Some(delay) = reply.turn.ok().filter(|delay| !delay.is_zero()) {
        let mut cancel = UndoOnDrop(key, args.undo(&reply));
        sleep(delay).await;
        cancel.1 = None;
    }
    Ok(reply)
}

async fn reserve_in_order(key: &Arc<KeyState>, args: TakeArgs) -> Result<Reply, StoreError> {
    let arrived = Instant::now();
    let deadline = arrived + args.max_wait.min(HORIZON);
    let left = || deadline.saturating_duration_since(Instant::now());
    let ends_wait = |reply: &Reply| reply.turn.err().is_none_or(|denied| is_final(denied, left()));

    if key.queue.try_lock().is_ok() {
        let reply = take(key, TakeArgs { max_wait: NEAR.min(left()), ..args }).await?;
        if ends_wait(&reply) {
            return Ok(reply);
        }
    }

    // Check that the wait can end in time. A leaky bucket counts this cost as queued from now on.
    let leaky = key.remote.settings.plan.policies().iter().any(|it| it.capacity().is_some());
    let waiting_change = if leaky { args.least.cast_signed() } else { 0 };
    let join = TakeArgs { most: 0, max_wait: left(), waiting_change, ..args };
    let joined = take(key, join).await?;
    let Ok(expected) = joined.turn else { return Ok(joined) };
    let mut uncount = UndoOnDrop(key, join.undo(&joined));

    let Ok(mut last_failure) = timeout_at(deadline, key.queue.lock()).await else {
        let turn = Err(Denied::new(Reason::RateExceeded, Some(expected.max(NEAR))));
        return Ok(Reply { turn, ..joined });
    };
    if let Some((_, failure)) = last_failure.as_ref().filter(|(failed, _)| *failed > arrived) {
        return Err(failure.clone());
    }

    let mut promised = None;
    loop {
        let overdue = promised.is_some_and(|turn| Instant::now() + NEAR >= turn);
        let max_wait = if overdue { left() } else { NEAR.min(left()) };
        let verb = Verb::Take(TakeArgs { max_wait, waiting_change: -waiting_change, ..args });
        let share = |failure: &StoreError| *last_failure = Some((Instant::now(), failure.clone()));
        let reply = key.remote.run(verb).await.inspect_err(share)?;
        match reply.turn.map_err(|denied| denied.retry_after()) {
            Ok(_) => uncount.1 = None,
            Err(Some(wait)) if !ends_wait(&reply) => {
                promised.get_or_insert(Instant::now() + wait);
                sleep(wait.saturating_sub(NEAR).min(POLL_INTERVAL)).await;
                continue;
            }
            Err(_) => {}
        }
        return Ok(reply);
    }
}

impl Drop for UndoOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(verb) = self.1.take() {
            self.0.remote.run_in_background(verb);
        }
    }
}
