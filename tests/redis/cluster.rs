//! A cluster of three primaries.

use ratesluice::redis::{AcquireError, RedisStore};

use crate::proxy::{Loss, Proxy};
use crate::rig::{PATIENCE, eventually, ms, passes};
use crate::server::{Server, free_port};

async fn cluster() -> [Server; 3] {
    let options = || {
        let options = format!(
            "--cluster-enabled yes --cluster-require-full-coverage no --cluster-port {}",
            free_port()
        );
        options.split(' ').map(String::from).collect()
    };
    let nodes = [(); 3].map(|()| Server::with_options(options));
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

fn store(nodes: &[Server]) -> RedisStore {
    RedisStore::cluster(nodes.iter().map(Server::url)).unwrap().timeout(PATIENCE)
}

fn holder<'a>(nodes: &'a [Server], key: &str) -> (&'a Server, &'a Server) {
    let at = nodes.iter().position(|node| node.keys().iter().any(|held| held == key)).unwrap();
    (&nodes[at], &nodes[(at + 1) % nodes.len()])
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn keys_spread_over_the_nodes_and_each_keeps_its_limit() {
    let nodes = cluster().await;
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
            node.run(("SCRIPT", "FLUSH"));
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_slot_that_moves_fails_no_call_and_forgets_nothing() {
    let nodes = cluster().await;
    let limiter =
        store(&nodes).limiter("api", "sliding-log 5/day".parse().unwrap()).build().unwrap();
    assert_eq!(passes(&limiter, 2).await, 2);

    let (from, to) = holder(&nodes, "ratesluice:{api}");
    let slot: u16 = from.query(("CLUSTER", "KEYSLOT", "ratesluice:{api}"));
    let [from_id, to_id] = [from, to].map(|node| node.query::<String>(("CLUSTER", "MYID")));
    to.run(("CLUSTER", "SETSLOT", slot, "IMPORTING", &from_id));
    from.run(("CLUSTER", "SETSLOT", slot, "MIGRATING", &to_id));
    let migrate = |key| from.run(("MIGRATE", "127.0.0.1", to.port, key, 0, 30_000));
    migrate("ratesluice:{api}");
    let finish_moving = async {
        tokio::time::sleep(ms(50)).await;
        migrate("ratesluice:{api}:log");
        tokio::time::sleep(ms(50)).await;
        [to, from].iter().for_each(|node| node.run(("CLUSTER", "SETSLOT", slot, "NODE", &to_id)));
    };
    assert_eq!(tokio::join!(passes(&limiter, 5), finish_moving).0, 3);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_node_that_hangs_or_dies_takes_only_its_own_keys_with_it() {
    let mut nodes = cluster().await;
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
    assert!(matches!(hasty.key(&lost).try_acquire(1).await, Err(AcquireError::Store(_))));
    assert_eq!(passes(&users.key(&kept), 20).await, 20);
    nodes[0].stop();
    assert!(matches!(hasty.key(&lost).try_acquire(1).await, Err(AcquireError::Store(_))));
    assert_eq!(passes(&users.key(&kept), 20).await, 20);

    nodes[0].start_again();
    eventually("the node is used again", async || users.key(&lost).try_acquire(1).await.is_ok())
        .await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_lost_reply_is_charged_once() {
    let nodes = cluster().await;
    let policy = "5/day".parse().unwrap();
    let direct = store(&nodes).limiter("api", policy).build().unwrap();
    assert_eq!(passes(&direct, 1).await, 1);

    let (node, _) = holder(&nodes, "ratesluice:{api}");
    let proxy = Proxy::to(node.port);
    node.run(("CONFIG", "SET", "cluster-announce-port", proxy.port));
    let store = RedisStore::cluster([proxy.url()]).unwrap().timeout(PATIENCE);
    let proxied = store.limiter("api", policy).build().unwrap();
    assert_eq!(passes(&proxied, 1).await, 1);
    assert_eq!(proxy.controls().calls, 1);

    proxy.controls().lose_next_reply = Some(Loss::Disconnect);
    assert!(matches!(proxied.try_acquire(1).await, Err(AcquireError::Store(_))));
    assert_eq!(direct.status().await.unwrap().remaining(), 2);
}
