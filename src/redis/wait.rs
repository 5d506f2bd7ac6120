//! Waiting for a turn.
//!
//! If every waiter booked a turn, those who gave up would leave the limiter shut with nobody
//! waiting. So a process's waiters stand in a line here, and only the first asks Redis. It books a
//! turn once that is near, or once it has waited as long as it was told to. The latter takes a turn
//! however far off, so that neither a large cost nor a slow process starves.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::decide::{Answer, Ruling, is_final};
use super::limiter::in_background;
use super::script::{Reply, Take, Verb};
use super::{RedisLimiter, RedisReservation, StoreError};
use crate::policy::HORIZON;
use crate::{Algorithm, Denied, Reason};

/// Longer than a timer's tick and a round trip, so that turns follow each other without a gap.
const NEAR: Duration = Duration::from_millis(10);

/// How soon the first waiter notices a credit or a reset. It must be below the script's
/// `WAITING_LAPSE`.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// It holds the last failure, which also answers those who stood behind, or each would time out in
/// turn.
pub(super) type Line = Mutex<Option<(Instant, StoreError)>>;

/// A cost that counts against a leaky bucket's capacity until it has a turn, or is dropped.
struct Queued<'a> {
    limiter: &'a RedisLimiter,
    cost: i64,
}

/// A turn that is given back if its waiter is dropped.
struct Awaited(Option<RedisReservation>);

impl RedisLimiter {
    pub(super) async fn wait(&self, take: Take) -> Answer {
        let Ruling { turn, status } = self.ruling(self.book(take).await?);
        let turn = match turn {
            Ok(turn) if !turn.delay.is_zero() => Ok(Awaited(Some(turn)).arrive().await),
            due_or_denied => due_or_denied,
        };
        Ok(Ruling { turn, status })
    }

    async fn book(&self, take: Take) -> Result<Reply, StoreError> {
        let arrived = Instant::now();
        let deadline = arrived + take.max_wait.min(HORIZON);
        let left = || deadline.saturating_duration_since(Instant::now());
        let settled =
            |reply: &Reply| reply.turn.err().is_none_or(|denied| is_final(denied, left()));

        if self.0.line.try_lock().is_ok() {
            let reply = self.take(Take { max_wait: NEAR.min(left()), ..take }).await?;
            if settled(&reply) {
                return Ok(reply);
            }
        }

        let leaky = self.policy().algorithm() == Algorithm::LeakyBucket;
        let joining = if leaky { take.least.cast_signed() } else { 0 };
        let entry = self.take(Take { most: 0, max_wait: left(), joining, ..take }).await?;
        let Ok(expected) = entry.turn else { return Ok(entry) };
        let mut queued = Queued { limiter: self, cost: joining };

        let Ok(mut first) = timeout_at(deadline, self.0.line.lock()).await else {
            let turn = Err(Denied::new(Reason::RateExceeded, Some(expected.max(NEAR))));
            return Ok(Reply { turn, ..entry });
        };
        if let Some((_, failure)) = first.as_ref().filter(|(failed, _)| *failed > arrived) {
            return Err(failure.clone());
        }

        let mut promised = None;
        loop {
            let overdue = promised.is_some_and(|turn| Instant::now() + NEAR >= turn);
            let max_wait = if overdue { left() } else { NEAR.min(left()) };
            let reply = self.run(Verb::Take(Take { max_wait, joining: -joining, ..take })).await;
            let reply =
                reply.inspect_err(|failure| *first = Some((Instant::now(), failure.clone())))?;
            match reply.turn.map_err(|denied| denied.retry_after()) {
                Ok(_) => queued.cost = 0,
                Err(Some(wait)) if !settled(&reply) => {
                    promised.get_or_insert(Instant::now() + wait);
                    sleep(wait.saturating_sub(NEAR).min(LOOK_AGAIN)).await;
                    continue;
                }
                Err(_) => {}
            }
            return Ok(reply);
        }
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        if self.cost > 0 {
            let (limiter, leave) =
                (self.limiter.clone(), Take { joining: -self.cost, ..Take::default() });
            in_background(async move { limiter.run(Verb::Take(leave)).await });
        }
    }
}

impl Awaited {
    async fn arrive(mut self) -> RedisReservation {
        sleep(self.0.as_ref().map_or(Duration::ZERO, RedisReservation::delay)).await;
        self.0.take().expect("only dropping takes the turn away")
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if let Some(turn) = self.0.take() {
            in_background(turn.cancel());
        }
    }
}
