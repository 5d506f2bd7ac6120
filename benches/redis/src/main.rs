//! Times the Redis tier beside its peers, on a server that it starts on loopback.

mod direct;
mod local;
mod plans;
#[expect(dead_code, reason = "the tests use more of it")]
#[path = "../../../tests/redis/server.rs"]
mod server;

use clap::Parser;

use server::Server;

/// Times the Redis tier beside its peers. REDIS_SERVER names the server program.
#[derive(Parser)]
enum Bench {
    /// Decisions that each ask Redis
    Direct,
    /// Decisions of the local tier
    Local,
    /// What nodes with a local tier ask of Redis
    Leases,
    /// A plan of three limits beside one limit
    Plans {
        /// How many customers are stored
        #[arg(default_value_t = 1_000, value_parser = clap::value_parser!(u64).range(1..))]
        customers: u64,
    },
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The scripts run since the last call, and the microseconds of CPU that the whole server has used
/// so far.
fn take_usage(server: &Server) -> (f64, f64) {
    let info: redis::InfoDict = server.query(("INFO", "commandstats", "cpu"));
    server.run(("CONFIG", "RESETSTAT"));
    let stats = info.get("cmdstat_evalsha").unwrap_or_else(|| String::from("calls=0"));
    let calls = stats.split(['=', ',']).nth(1).unwrap().parse().unwrap();
    let seconds = ["used_cpu_sys", "used_cpu_user"].map(|field| info.get::<f64>(field).unwrap());
    (calls, 1e6 * (seconds[0] + seconds[1]))
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (bench, server) = (Bench::parse(), Server::start());
    match bench {
        Bench::Direct => direct::run(&server).await,
        Bench::Local => local::decisions(&server).await,
        Bench::Leases => local::leases(&server).await,
        Bench::Plans { customers } => plans::run(&server, customers).await,
    }
}
