//! A primary and a replica, watched by sentinels.

use ratesluice::redis::RedisStore;

use crate::rig::{PATIENCE, caught_up, eventually, five_a_day, passes, recovers};
use crate::server::Server;

struct Watched {
    primary: Server,
    replica: Server,
    sentinel: Server,
}

impl Watched {
    async fn start() -> Watched {
        let primary = Server::with("--repl-diskless-sync-delay 0");
        let replica = Server::with(&format!("--replicaof 127.0.0.1 {}", primary.port));
        caught_up(&primary, &replica).await;
        for server in [&primary, &replica] {
            server.run(("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all"));
        }
        let sentinel = Server::with("--sentinel");
        sentinel.run(("SENTINEL", "MONITOR", "Main-1", "127.0.0.1", primary.port, 1));
        sentinel.run(("SENTINEL", "SET", "Main-1", "failover-timeout", 2_000));
        let replicas = || sentinel.query::<redis::Value>(("SENTINEL", "REPLICAS", "Main-1"));
        let has_met = async || format!("{:?}", replicas()).contains("\"ok\"");
        eventually("the sentinel has met the replica", has_met).await;
        Watched { primary, replica, sentinel }
    }
}

fn store(sentinels: &[&Server], name: &str) -> RedisStore {
    let urls = sentinels.iter().map(|sentinel| sentinel.url());
    RedisStore::sentinel(urls, &format!("redis://app:secret@{name}/")).unwrap()
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_primary_that_hangs_is_replaced_and_its_counts_are_kept() {
    let Watched { primary, replica, sentinel } = Watched::start().await;
    let hung = Server::with("--sentinel");
    hung.hang();
    let store = store(&[&hung, &sentinel], "Main-1");
    let limiter = five_a_day(&store.clone().timeout(PATIENCE)).build().unwrap();
    assert_eq!(passes(&limiter, 2).await, 2);
    caught_up(&primary, &replica).await;

    primary.hang();
    sentinel.run(("SENTINEL", "SET", "Main-1", "down-after-milliseconds", 500));
    recovers(&five_a_day(&store).build().unwrap()).await;
    assert_eq!(passes(&limiter, 5).await, 3);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_planned_failover_is_followed_while_the_old_primary_still_answers() {
    let Watched { primary, replica, mut sentinel } = Watched::start().await;
    let unknown = store(&[&sentinel], "other").timeout(PATIENCE).ping().await.unwrap_err();
    assert!(unknown.to_string().contains("no primary `other`"), "{unknown}");
    let limiter = five_a_day(&store(&[&sentinel], "Main-1").timeout(PATIENCE)).build().unwrap();
    assert_eq!(passes(&limiter, 2).await, 2);
    caught_up(&primary, &replica).await;

    // The sentinel cannot demote it now, so no call there will fail.
    primary.run(("ACL", "SETUSER", "default", "-slaveof", "-replicaof"));
    sentinel.run(("SENTINEL", "FAILOVER", "Main-1"));
    let is_used = || replica.query::<String>(("INFO", "commandstats")).contains("cmdstat_eval");
    eventually("it moves", async || limiter.status().await.is_ok() && is_used()).await;

    sentinel.stop();
    assert_eq!(passes(&limiter, 5).await, 3);
}
