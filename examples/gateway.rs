//! Serves `/`, limited per client address.
//!
//! ```sh
//! cargo run --example gateway --features tower -- --listen 127.0.0.1:8080 --policy 30/min
//! ```

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use axum::Router;
use axum::routing::get;
use clap::Parser;
use ratesluice::tower::{IpNet, RateLimitLayer};
use ratesluice::{Keyed, Policy};
use tokio::net::TcpListener;

/// Serves `/`, limited per client address.
#[derive(Debug, Parser)]
pub struct Options {
    /// The address to listen on, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR")]
    listen: String,

    /// The limit for each client, such as "30/min" or "token-bucket 10/s burst 20"
    #[arg(long, value_name = "TEXT")]
    policy: Policy,

    /// A network whose X-Forwarded-For is believed, such as 10.0.0.0/8; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = network_or_host)]
    trust_proxy: Vec<IpNet>,
}

fn network_or_host(text: &str) -> Result<IpNet, <IpNet as FromStr>::Err> {
    text.parse::<IpAddr>().map(IpNet::from).or_else(|_| text.parse())
}

/// Serves the gateway's one route, behind its limit. Cancelling it stops new connections.
pub async fn serve(listener: TcpListener, options: &Options) -> io::Result<()> {
    let mut limit = RateLimitLayer::new(Keyed::<IpAddr>::new(options.policy));
    for &network in &options.trust_proxy {
        limit = limit.trust_proxy(network);
    }
    let app = Router::new().route("/", get("ok\n")).layer(limit);
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await
}

#[tokio::main]
async fn main() -> io::Result<()> {
    let options = Options::parse();
    let listener = TcpListener::bind(&options.listen).await?;
    println!("listening on {}", listener.local_addr()?);
    serve(listener, &options).await
}
