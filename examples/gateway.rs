//! Answers every request with `ok`, behind a limit for each client address or behind a rules file.
//!
//! ```sh
//! cargo run --example gateway --features tower -- --listen 127.0.0.1:8080 --policy 30/min
//! cargo run --example gateway --features serde,tower -- \
//!     --listen 127.0.0.1:8080 --rules examples/rules.toml --state usage.bin
//! ```

#[cfg(feature = "serde")]
#[path = "common/rules_file.rs"]
mod rules_file;
#[cfg(feature = "serde")]
#[path = "common/state_file.rs"]
mod state_file;

use std::io;
use std::net::{IpAddr, SocketAddr};
#[cfg(feature = "serde")]
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use axum::Router;
use clap::{ArgGroup, Parser};
use ratesluice::tower::{IpNet, RateLimitLayer};
#[cfg(feature = "serde")]
use ratesluice::tower::{RuleConfig, RuleEntry, RuleSet};
use ratesluice::{Keyed, Policy};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

/// How long the requests in progress may take, once the gateway is told to stop.
const GRACE: Duration = Duration::from_secs(3);

/// Answers every request with `ok`, behind a limit for each client address or behind a rules file.
#[derive(Debug, Parser)]
#[command(group = ArgGroup::new("limits").required(true))]
pub struct Options {
    /// The address to listen on, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR")]
    listen: String,

    /// The limit for each client, such as "30/min" or "token-bucket 10/s burst 20"
    #[arg(long, value_name = "TEXT", group = "limits")]
    policy: Option<Policy>,

    /// A rules file in TOML, which is read again on SIGHUP
    #[cfg(feature = "serde")]
    #[arg(long, value_name = "FILE", group = "limits")]
    rules: Option<PathBuf>,

    /// A file that keeps usage across restarts; it is saved every 5 seconds and on SIGTERM
    #[cfg(feature = "serde")]
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,

    /// A network whose X-Forwarded-For is believed, such as 10.0.0.0/8; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = network_or_host)]
    trust_proxy: Vec<IpNet>,
}

fn network_or_host(text: &str) -> Result<IpNet, <IpNet as FromStr>::Err> {
    text.parse::<IpAddr>().map(IpNet::from).or_else(|_| text.parse())
}

/// Serves behind the limits that `options` give. Cancelling it stops new connections.
pub async fn serve(listener: TcpListener, options: &Options) -> io::Result<()> {
    #[cfg(feature = "serde")]
    if options.rules.is_some() || options.state.is_some() {
        return serve_rules(listener, options).await;
    }
    let policy = options.policy.expect("it is required where there are no rules");
    let mut limit = RateLimitLayer::new(Keyed::<IpAddr>::new(policy));
    for &network in &options.trust_proxy {
        limit = limit.trust_proxy(network);
    }
    serve_until(std::future::pending(), listener, limit).await;
    Ok(())
}

#[cfg(feature = "serde")]
async fn serve_rules(listener: TcpListener, options: &Options) -> io::Result<()> {
    let (policy, proxies) = (options.policy, options.trust_proxy.clone());
    let read = move |path: Option<&Path>| {
        let mut config = path.map_or(Ok(RuleConfig::default()), rules_file::read)?;
        config.rules.extend(policy.map(|policy| RuleEntry::new("default", policy.to_string())));
        config.client.trust.extend(proxies.iter().map(IpNet::to_string));
        Ok::<_, io::Error>(config)
    };

    let rules = options.rules.as_deref();
    let config = read(rules)?;
    let mut set = RuleSet::new(config.clone())
        .map_err(|error| rules_file::in_file(rules.unwrap_or("--policy".as_ref()), error))?;
    if let Some(path) = &options.state {
        set =
            state_file::restore(config, path).map_err(|error| rules_file::in_file(path, error))?;
        // A file that cannot be written is better found now than at the end.
        set.save_to(path)?;
    }
    #[cfg(unix)]
    if let Some(path) = rules {
        rules_file::reload_on_hangup(set.clone(), path, move |path| read(Some(path)))?;
    }

    let server = serve_until(termination()?, listener, RateLimitLayer::rules(set.clone()));
    match &options.state {
        Some(path) => state_file::save_until(server, &set, path).await?,
        None => server.await,
    }
    Ok(())
}

/// Ends on `SIGTERM` or Ctrl-C.
#[cfg(feature = "serde")]
fn termination() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut signal = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut signal = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = signal.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    })
}

async fn serve_until(stop: impl Future<Output = ()>, listener: TcpListener, limit: RateLimitLayer) {
    let app = Router::new().fallback("ok\n").layer(limit);
    if let Ok(address) = listener.local_addr() {
        println!("listening on {address}");
    }
    let (stopping, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>())
        .with_graceful_shutdown(async { _ = stopped.await });
    let deadline = async {
        stop.await;
        drop(stopping);
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        _ = server => {}
        () = deadline => {}
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(io::stderr).init();
    let run = async { serve(TcpListener::bind(&options.listen).await?, &options).await };
    run.await.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
