//! Serves `/`, limited per client address across every instance that uses the same Redis.
//!
//! ```sh
//! cargo run --example fleet --features redis,tower -- \
//!     --listen 127.0.0.1:8080 --policy 30/min --redis redis://127.0.0.1/
//! ```

use std::error::Error;
use std::net::SocketAddr;
use std::process::ExitCode;

use axum::Router;
use axum::routing::get;
use clap::Parser;
use ratesluice::redis::RedisStore;
use ratesluice::tower::RateLimitLayer;
use ratesluice::{Limiter, Policy, Rate};
use tokio::net::TcpListener;

/// Serves `/`, limited per client address across every instance that uses the same Redis.
#[derive(Debug, Parser)]
struct Options {
    /// The address to listen on, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR")]
    listen: String,

    /// The limit for each client, such as "30/min" or "token-bucket 10/s burst 20"
    #[arg(long, value_name = "TEXT")]
    policy: Policy,

    /// The Redis or Valkey server, such as redis://127.0.0.1:6379/
    #[arg(long, value_name = "URL")]
    redis: String,
}

async fn serve(options: Options) -> Result<(), Box<dyn Error>> {
    let clients =
        RedisStore::open(&options.redis)?.limiter("fleet", options.policy).build_keyed()?;

    // In an outage every request fails, and the log should not take a line for each.
    let log_lines = Limiter::new(Policy::token_bucket(Rate::per_second(1), 10));
    let limit = RateLimitLayer::new(clients).on_decision(move |decision| {
        if let Some(failure) = decision.store_failure()
            && log_lines.try_acquire(1).is_ok()
        {
            eprintln!("{failure}");
        }
    });

    let app = Router::new().route("/", get("ok\n")).layer(limit);
    let listener = TcpListener::bind(options.listen).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

#[tokio::main]
async fn main() -> ExitCode {
    match serve(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
