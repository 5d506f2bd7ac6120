//! Answers every request with `ok`, behind limits that every instance on the same Redis shares.
//!
//! ```sh
//! cargo run --example fleet --features redis,tower -- \
//!     --listen 127.0.0.1:8080 --policy 30/min --redis redis://127.0.0.1/
//! cargo run --example fleet --features redis,serde,tower -- \
//!     --listen 127.0.0.1:8080 --rules examples/rules.toml --redis redis://127.0.0.1/
//! ```

#[cfg(feature = "serde")]
#[path = "common/rules_file.rs"]
mod rules_file;

use std::error::Error;
use std::net::SocketAddr;
use std::process::ExitCode;

use axum::Router;
use clap::{ArgGroup, Parser};
use ratesluice::Policy;
use ratesluice::redis::RedisStore;
use ratesluice::tower::RateLimitLayer;
use tokio::net::TcpListener;

/// Answers every request with `ok`, behind limits that every instance on the same Redis shares.
#[derive(Debug, Parser)]
#[command(group = ArgGroup::new("limits").required(true))]
struct Options {
    /// The address to listen on, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR")]
    listen: String,

    /// The limit for each client, such as "30/min" or "token-bucket 10/s burst 20"
    #[arg(long, value_name = "TEXT", group = "limits")]
    policy: Option<Policy>,

    /// A rules file in TOML, which is read again on SIGHUP
    #[cfg(feature = "serde")]
    #[arg(long, value_name = "FILE", group = "limits")]
    rules: Option<std::path::PathBuf>,

    /// The Redis or Valkey server, such as redis://127.0.0.1:6379/
    #[arg(long, value_name = "URL")]
    redis: String,
}

fn limit(options: &Options) -> Result<RateLimitLayer, Box<dyn Error>> {
    let store = RedisStore::open(&options.redis)?;
    #[cfg(feature = "serde")]
    if let Some(path) = &options.rules {
        let quotas = move |rule: &str| store.quotas(format!("fleet/{rule}"));
        let set = ratesluice::tower::RuleSet::on_redis(rules_file::read(path)?, quotas)
            .map_err(|error| rules_file::in_file(path, error))?;
        #[cfg(unix)]
        rules_file::reload_on_hangup(set.clone(), path, rules_file::read)?;
        return Ok(RateLimitLayer::rules(set));
    }
    let policy = options.policy.expect("it is required where there are no rules");
    Ok(RateLimitLayer::new(store.limiter("fleet", policy).build_keyed()?))
}

async fn serve(options: Options) -> Result<(), Box<dyn Error>> {
    let app = Router::new().fallback("ok\n").layer(limit(&options)?);
    let listener = TcpListener::bind(options.listen).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

#[tokio::main]
async fn main() -> ExitCode {
    // An outage of Redis is a warning when it begins.
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(std::io::stderr)
        .init();
    match serve(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
