//! The `llm_client` example, under paused time, against a stand-in provider.
#![cfg(feature = "tokio")]

#[expect(dead_code, reason = "its `main`")]
#[path = "../examples/llm_client.rs"]
mod example;

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use example::{Client, GaveUp, Prompt, Reply, within};
use ratesluice::{Clock, Limiter};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

const REQUESTS_PER_MINUTE: u64 = 200;
const TOKENS_PER_MINUTE: u64 = 400_000;
const MINUTE: Duration = Duration::from_secs(60);
const SMALL: Prompt = Prompt { input_tokens: 1_000, max_output_tokens: 2_000 };

fn client(requests: u64, tokens: u64) -> Client {
    let limiter = |n| Limiter::builder(within(n)).clock(Clock::tokio()).build().unwrap();
    Client { requests: limiter(requests), tokens: limiter(tokens) }
}

/// Enforces both limits over every minute, exactly, with none of the crate's code.
#[derive(Default)]
struct Provider {
    last_minute: VecDeque<(Instant, u64)>,
    refusals: usize,
    most_requests: u64,
    most_tokens: u64,
}

impl Provider {
    fn receive(&mut self, tokens: u64) -> Reply {
        let now = Instant::now();
        self.last_minute.retain(|&(arrival, _)| now - arrival < MINUTE);
        let requests = self.last_minute.len() as u64 + 1;
        let total = self.last_minute.iter().map(|&(_, tokens)| tokens).sum::<u64>() + tokens;
        if requests > REQUESTS_PER_MINUTE || total > TOKENS_PER_MINUTE {
            self.refusals += 1;
            return Reply::TooManyRequests { retry_after: Duration::from_secs(10) };
        }
        self.most_requests = self.most_requests.max(requests);
        self.most_tokens = self.most_tokens.max(total);
        self.last_minute.push_back((now, tokens));
        Reply::Done { tokens }
    }
}

#[derive(Clone, Copy)]
struct Row {
    since_midnight: Duration,
    input: u64,
    output: u64,
}

fn trace() -> Option<Vec<Row>> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/traces/azure-llm-code.csv");
    let Ok(text) = std::fs::read_to_string(path) else {
        // Not `eprintln!`, which the test runner would swallow.
        writeln!(std::io::stderr().lock(), "skipped: {path} is absent").unwrap();
        return None;
    };
    let rows = text.lines().skip(1).map(|line| {
        let fields: Vec<f64> =
            line.split([' ', ':', ',']).skip(1).map(|f| f.parse().unwrap()).collect();
        let [hours, minutes, seconds, input, output] = fields[..] else {
            panic!("bad row: {line}")
        };
        let since_midnight = Duration::from_secs_f64((hours * 60.0 + minutes) * 60.0 + seconds);
        Row { since_midnight, input: input as u64, output: output as u64 }
    });
    Some(rows.collect())
}

/// Returns the provider's books, and the number of prompts that were completed.
async fn replay(rows: &[Row], client: Client, patience: Duration) -> (Provider, usize) {
    let client = Arc::new(client);
    let provider = Arc::new(Mutex::new(Provider::default()));
    let max_output_tokens = rows.iter().map(|row| row.output).max().unwrap();
    let mut rng = fastrand::Rng::with_seed(4);
    let mut calls = JoinSet::new();
    let start = Instant::now();
    for &row in rows {
        sleep_until(start + (row.since_midnight - rows[0].since_midnight)).await;
        let (client, provider) = (Arc::clone(&client), Arc::clone(&provider));
        let network = Duration::from_millis(rng.u64(5..500));
        calls.spawn(async move {
            let send = |_| async {
                sleep(network).await;
                let reply = provider.lock().unwrap().receive(row.input + row.output);
                sleep(Duration::from_millis(20 * row.output)).await;
                reply
            };
            let prompt = Prompt { input_tokens: row.input, max_output_tokens };
            client.complete(prompt, Instant::now() + patience, send).await
        });
    }
    let completed = calls.join_all().await.iter().flatten().count();
    (Arc::into_inner(provider).unwrap().into_inner().unwrap(), completed)
}

#[tokio::test(start_paused = true)]
async fn the_whole_trace_is_served_with_no_429_and_the_limits_are_used() {
    let Some(rows) = trace() else { return };
    let client = client(REQUESTS_PER_MINUTE, TOKENS_PER_MINUTE);
    let (provider, completed) = replay(&rows, client, 60 * MINUTE).await;
    assert_eq!((provider.refusals, completed), (0, 8_819));
    assert_eq!(provider.most_requests, REQUESTS_PER_MINUTE);
    // Without settling, the estimates would leave half of the tokens unused.
    assert!(provider.most_tokens > TOKENS_PER_MINUTE * 98 / 100, "{}", provider.most_tokens);
}

#[tokio::test(start_paused = true)]
async fn a_short_deadline_sheds_part_of_the_trace_with_no_429() {
    let Some(rows) = trace() else { return };
    let client = client(REQUESTS_PER_MINUTE, TOKENS_PER_MINUTE);
    let (provider, completed) = replay(&rows, client, MINUTE / 2).await;
    assert_eq!(provider.refusals, 0);
    assert!((rows.len() / 2..rows.len()).contains(&completed), "{completed}");
}

#[tokio::test(start_paused = true)]
async fn either_limit_alone_draws_429s() {
    let Some(rows) = trace() else { return };
    for (requests, tokens) in [(1_000_000, TOKENS_PER_MINUTE), (REQUESTS_PER_MINUTE, 1_000_000_000)]
    {
        let (provider, _) = replay(&rows, client(requests, tokens), MINUTE / 2).await;
        assert!(provider.refusals > 0, "{requests} requests and {tokens} tokens a minute");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_holds_back_every_caller_and_its_tokens_are_returned() {
    let client = client(100, 100_000);
    let start = Instant::now();
    let sent = Mutex::new(Vec::new());
    let send = |_| async {
        let mut sent = sent.lock().unwrap();
        sent.push(start.elapsed().as_secs());
        match sent.len() {
            1 => Reply::TooManyRequests { retry_after: Duration::from_secs(7) },
            _ => Reply::Done { tokens: 1_100 },
        }
    };
    let call = || client.complete(SMALL, start + MINUTE, send);
    assert_eq!(tokio::join!(call(), call()), (Ok(1_100), Ok(1_100)));
    assert_eq!(*sent.lock().unwrap(), [0, 7, 7]);
    assert_eq!(client.tokens.available(), 100_000 - 2_200);
}

#[tokio::test(start_paused = true)]
async fn it_gives_up_at_once_when_the_retry_after_is_past_the_deadline() {
    let start = Instant::now();
    let send = |_| async { Reply::TooManyRequests { retry_after: 2 * MINUTE } };
    let outcome = client(100, 100_000).complete(SMALL, start + MINUTE, send).await;
    assert_eq!(outcome, Err(GaveUp::NoTurn));
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_silent_provider_ends_at_the_deadline_with_the_estimate_charged() {
    let client = client(100, 100_000);
    let start = Instant::now();
    let outcome = client.complete(SMALL, start + MINUTE / 2, |_| std::future::pending()).await;
    assert_eq!((outcome, start.elapsed()), (Err(GaveUp::NoReply), MINUTE / 2));
    assert_eq!(client.tokens.available(), 97_000);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_waits_for_room_that_settling_makes_and_no_longer_than_its_deadline() {
    let client = client(100, 4_000);
    let start = Instant::now();
    let send = |_| async {
        sleep(Duration::from_secs(1)).await;
        Reply::Done { tokens: 1_000 }
    };
    let call = |prompt| client.complete(prompt, start + MINUTE / 2, send);
    let huge = Prompt { input_tokens: u64::MAX, ..SMALL };
    let outcomes = tokio::join!(biased; call(SMALL), call(SMALL), call(SMALL), call(huge));
    assert_eq!(outcomes, (Ok(1_000), Ok(1_000), Err(GaveUp::NoTurn), Err(GaveUp::TooCostly)));
    assert_eq!(start.elapsed(), MINUTE / 2);
}

#[tokio::test(start_paused = true)]
async fn it_follows_the_providers_count() {
    for (remaining, used) in [(9_500, 1_100), (4_000, 6_000), (500, 9_500)] {
        let (client, send) =
            (client(10, 10_000), |_| async move { Reply::Counted { tokens: 1_100, remaining } });
        assert_eq!(client.complete(SMALL, Instant::now() + MINUTE, send).await, Ok(1_100));
        assert_eq!(client.tokens.status().used(), used);
    }
}
