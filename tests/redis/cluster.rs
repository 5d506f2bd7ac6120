//! A cluster of three primaries.

use std::assert_matches;

use ratesluice::redis::{AcquireError, RedisStore};

use crate::proxy::{Loss, Proxy};
use crate::rig::{PATIENCE, caught_up, eventually, five_a_day, ms, passes, recovers, secs};
use crate::server::{Server, free_port, words};

/// Three primaries. Any further nodes have no slots.
pub async fn cluster<const N: usize>() -> [Server; N] {
    let options = || {
        words(&format!(
            "--cluster-enabled yes --cluster-require-full-coverage no --cluster-port {} \
             --repl-diskless-sync-delay 0",
            free_port()
        ))
    };
    let nodes = [(); N].map(|()| Server::with_options(options));
    for (node, (first, last)) in nodes.iter().zip([(0, 5460), (5461, 10922), (10923, 16383)]) {
        node.run(("CLUSTER", "ADDSLOTSRANGE", first, last));
        node.run(("CLUSTER", "SET-CONFIG-EPOCH", last));
    }
    for node in &nodes {
        let (_, bus): (String, u16) = node.query(("CONFIG", "GET", "cluster-port"));
        nodes.iter().for_each(|other| other.run(("CLUSTER", "MEET", "127.0.0.1", node.port, bus)));
    }
    let is_ready = |node: &Server| {
        let info: String = node.query(("CLUSTER", "INFO"));
        info.contains("cluster_state:ok") && info.contains("cluster_slots_ok:16384")
    };
    eventually("the cluster forms", async || nodes.iter().all(is_ready)).await;
    nodes
}

pub fn store(nodes: &[Server]) -> RedisStore {
    RedisStore::cluster(nodes.iter().map(Server::url)).unwrap().timeout(PATIENCE)
}

fn holder<'a>(nodes: &'a [Server], key: &str) -> &'a Server {
    nodes.iter().find(|node| node.keys().iter().any(|held| held == key)).unwrap()
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn keys_spread_over_the_nodes_and_each_keeps_its_limit() {
    let nodes = cluster::<3>().await;
    for policy in ["token-bucket 3/day burst 3", "sliding-log 3/day", "3/day"] {
        let users = store(&nodes[..1])
            .limiter(format!("{{x}}{policy}"), policy.parse().unwrap())
            .build_keyed()
            .unwrap();
        for user in (0..40).map(|user| users.key(&format!("}}{{same}}{user}"))) {
            assert_eq!(passes(&user, 5).await, 3, "{policy}");
        }
        for node in &nodes {
            assert!(node.keys().iter().any(|key| key.contains(policy)));
            // Only each connection's probe goes to a node that does not hold its key.
            let errors: redis::InfoDict = node.query(("INFO", "errorstats"));
            let moved = errors.get("errorstat_MOVED").unwrap_or(String::from("count=0"));
            assert!(moved["count=".len()..].parse::<u32>().unwrap() < 5, "{moved}");
            node.run(("CONFIG", "RESETSTAT"));
            node.run(("SCRIPT", "FLUSH"));
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_node_that_hangs_or_dies_takes_only_its_own_keys_with_it() {
    let mut nodes = cluster::<3>().await;
    let policy = "1000000/day".parse().unwrap();
    let patient = store(&nodes);
    let users = patient.limiter("api", policy).build_keyed().unwrap();
    let hasty = patient.timeout(ms(50)).limiter("api", policy).build_keyed().unwrap();
    for user in 0..20 {
        users.key(&user.to_string()).try_acquire(1).await.unwrap();
    }
    let [lost, kept] =
        [0, 1].map(|node| nodes[node].keys()[0]["ratesluice:{api:".len()..].replace('}', ""));

    nodes[0].hang();
    assert_matches!(hasty.key(&lost).try_acquire(1).await, Err(AcquireError::Store(_)));
    assert_eq!(passes(&users.key(&kept), 20).await, 20);
    nodes[0].stop();
    assert_matches!(hasty.key(&lost).try_acquire(1).await, Err(AcquireError::Store(_)));
    assert_eq!(passes(&users.key(&kept), 20).await, 20);

    nodes[0].start_again();
    eventually("the node is used again", async || users.key(&lost).try_acquire(1).await.is_ok())
        .await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_lost_reply_is_charged_once() {
    let nodes = cluster::<3>().await;
    let policy = "5/day".parse().unwrap();
    let direct = store(&nodes).limiter("api", policy).build().unwrap();
    assert_eq!(passes(&direct, 1).await, 1);

    let node = holder(&nodes, "ratesluice:{api}");
    let proxy = Proxy::to(node.port);
    node.run(("CONFIG", "SET", "cluster-announce-port", proxy.port));
    let store = RedisStore::cluster([proxy.url()]).unwrap().timeout(PATIENCE);
    let proxied = store.limiter("api", policy).build().unwrap();
    assert_eq!(passes(&proxied, 1).await, 1);
    assert_eq!(proxy.controls().calls, 1);

    proxy.controls().lose_next_reply = Some(Loss::Disconnect);
    assert_matches!(proxied.try_acquire(1).await, Err(AcquireError::Store(_)));
    assert_eq!(direct.status().await.unwrap().remaining(), 2);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_replica_that_takes_over_from_the_only_seed_is_found() {
    let nodes = cluster::<4>().await;
    let policy = "5/day".parse().unwrap();
    store(&nodes).limiter("api", policy).build().unwrap().try_acquire(1).await.unwrap();
    let (seed, replica) = (holder(&nodes, "ratesluice:{api}"), &nodes[3]);
    replica.run(("CLUSTER", "REPLICATE", seed.query::<String>(("CLUSTER", "MYID"))));

    let store = RedisStore::cluster([seed.url()]).unwrap();
    let limiter = five_a_day(&store.clone().timeout(PATIENCE)).build().unwrap();
    assert_eq!(passes(&limiter, 1).await, 1);
    caught_up(seed, replica).await;
    seed.hang();
    replica.run(("CLUSTER", "FAILOVER", "TAKEOVER"));

    recovers(&five_a_day(&store).build().unwrap()).await;
    assert_eq!(passes(&limiter, 5).await, 3);
    store.timeout(secs(9)).ping().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn an_empty_name_works_and_ping_reaches_every_primary() {
    let nodes = cluster::<3>().await;
    let store = store(&nodes[..1]);
    let limiter = store.limiter("", "sliding-log 3/day".parse().unwrap()).build().unwrap();
    assert_eq!(passes(&limiter, 5).await, 3);

    store.ping().await.unwrap();
    nodes[2].run(("CONFIG", "SET", "maxmemory", "1"));
    assert!(store.ping().await.unwrap_err().to_string().contains("OOM"));
}
