//! A client for a language-model API that limits both requests and tokens per minute.
//!
//! A prompt's cost is known only from the reply. So the client waits for both limits as one stack,
//! with the most that the prompt can cost; sends; and settles at what it did cost. It follows the
//! provider's own count, obeys a `Retry-After` on behalf of all its callers, and gives up at a
//! deadline.
//!
//! ```sh
//! cargo run --example llm_client --features tokio
//! ```

use std::time::Duration;

use futures_util::future::join_all;
use ratesluice::{Limiter, Policy, Rate, acquire_all};
use tokio::time::{Instant, sleep, timeout_at};

/// What is known of a request before it is sent.
#[derive(Clone, Copy, Debug)]
pub struct Prompt {
    /// The length of the prompt.
    pub input_tokens: u64,
    /// The length at which the provider cuts the answer off.
    pub max_output_tokens: u64,
}

/// The provider's answer.
#[derive(Clone, Copy, Debug)]
pub enum Reply {
    /// A completion.
    Done {
        /// Input and output together.
        tokens: u64,
    },
    /// A completion that comes with the provider's own count, which covers all who share the account.
    Counted {
        /// Input and output together.
        tokens: u64,
        /// What is left of this minute's tokens.
        remaining: u64,
    },
    /// A 429, for which the provider counted nothing.
    TooManyRequests {
        /// Its `Retry-After`.
        retry_after: Duration,
    },
}

/// Why a prompt got no completion.
#[derive(Debug, PartialEq, Eq)]
pub enum GaveUp {
    /// It can never pass the limits.
    TooCostly,
    /// It could not be sent before the deadline.
    NoTurn,
    /// It was sent, but the deadline came before the reply.
    NoReply,
}

/// Keeps its callers within one account's limits.
#[derive(Debug)]
pub struct Client {
    /// Counts requests.
    pub requests: Limiter,
    /// Counts input and output tokens.
    pub tokens: Limiter,
}

impl Client {
    /// Sends `prompt` in its turn, and returns the tokens that it used.
    ///
    /// Cancelling costs nothing while it waits for a turn. Once the prompt is sent, the estimate
    /// stays charged, since the provider may have counted that much.
    pub async fn complete<F: Future<Output = Reply>>(
        &self,
        prompt: Prompt,
        deadline: Instant,
        send: impl Fn(Prompt) -> F,
    ) -> Result<u64, GaveUp> {
        let estimate = prompt.input_tokens.saturating_add(prompt.max_output_tokens);
        loop {
            let claims = [self.requests.claim(1), self.tokens.claim(estimate)];
            // `acquire_all_within` would give up at once while the estimates fill the window,
            // though settling them may soon make room.
            let turn =
                timeout_at(deadline, acquire_all(claims)).await.map_err(|_| GaveUp::NoTurn)?;
            let [_, grant] = turn.map_err(|_| GaveUp::TooCostly)?;

            match timeout_at(deadline, send(prompt)).await.map_err(|_| GaveUp::NoReply)? {
                Reply::Done { tokens } => {
                    grant.settle(tokens);
                    return Ok(tokens);
                }
                Reply::Counted { tokens, remaining } => {
                    // The cap comes first, or the credit would let a waiting prompt go. So it must
                    // allow for that credit, and is repeated in case it could not allow for all of it.
                    let before_settling = remaining.saturating_add(tokens).saturating_sub(estimate);
                    self.tokens.cap_remaining(before_settling);
                    grant.settle(tokens);
                    self.tokens.cap_remaining(remaining);
                    return Ok(tokens);
                }
                Reply::TooManyRequests { retry_after } => {
                    // The pause comes first, or the credit would let a waiting prompt go.
                    self.requests.pause(retry_after);
                    grant.settle(0);
                    if retry_after > deadline.saturating_duration_since(Instant::now()) {
                        return Err(GaveUp::NoTurn);
                    }
                }
            }
        }
    }
}

/// A policy that keeps within a provider's `per_minute`, however the provider draws its minutes.
///
/// The window is a little longer than the provider's, as requests take unequal times to arrive.
pub fn within(per_minute: u64) -> Policy {
    Policy::sliding_window(Rate::new(per_minute, Duration::from_secs(61)))
}

#[tokio::main]
async fn main() {
    let client =
        Client { requests: Limiter::new(within(60)), tokens: Limiter::new(within(10_000)) };
    let start = Instant::now();

    // In place of a real provider: it is overloaded at first, and then writes short answers.
    // Someone else has used a fifth of the account's tokens.
    let left = std::cell::Cell::new(8_000_u64);
    let provider = async |prompt: Prompt| {
        sleep(Duration::from_millis(200)).await;
        if start.elapsed() < Duration::from_secs(1) {
            return Reply::TooManyRequests { retry_after: Duration::from_secs(1) };
        }
        let tokens = prompt.input_tokens + 100;
        left.set(left.get().saturating_sub(tokens));
        Reply::Counted { tokens, remaining: left.get() }
    };

    let prompt = Prompt { input_tokens: 900, max_output_tokens: 2_000 };
    let deadline = start + Duration::from_secs(5);
    join_all((1..=10).map(async |number| {
        let outcome = match client.complete(prompt, deadline, provider).await {
            Ok(tokens) => format!("used {tokens} tokens"),
            Err(why) => format!("gave up: {why:?}"),
        };
        println!("{:.1} s: prompt {number} {outcome}", start.elapsed().as_secs_f64());
    }))
    .await;
    println!("{} tokens count against this minute", client.tokens.status().used());
}
