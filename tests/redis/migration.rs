//! Calls on a slot that a cluster is moving. Each stage lasts until the calls in it have ended.

use std::time::{Duration, Instant};

use ratesluice::redis::{RedisLimiter, RedisStore};
use tokio::time::sleep;

use crate::access::{documented_acl, documented_url};
use crate::cluster::cluster;
use crate::quotas::{plan, used};
use crate::rig::{PATIENCE, denial, eventually, ms, passes, secs};
use crate::server::Server;

struct Migration<'a> {
    nodes: &'a [Server; 3],
    slot: u16,
    from: &'a Server,
    to: &'a Server,
}

impl<'a> Migration<'a> {
    /// Begins to move the slot of the limits with this hash tag, which has not moved before.
    fn begin(nodes: &'a [Server; 3], tag: &str) -> Migration<'a> {
        let slot: u16 = nodes[0].query(("CLUSTER", "KEYSLOT", tag));
        let owner = usize::from(slot > 5_460) + usize::from(slot > 10_922);
        let (from, to) = (&nodes[owner], &nodes[(owner + 1) % 3]);
        to.run(("CLUSTER", "SETSLOT", slot, "IMPORTING", id(from)));
        from.run(("CLUSTER", "SETSLOT", slot, "MIGRATING", id(to)));
        Migration { nodes, slot, from, to }
    }

    fn move_keys(&self, which: impl Fn(&str) -> bool) {
        let keys: Vec<String> = self.from.query(("CLUSTER", "GETKEYSINSLOT", self.slot, 99));
        for key in keys.iter().filter(|key| which(key)) {
            self.from.run(("MIGRATE", "127.0.0.1", self.to.port, key, 0, 30_000));
        }
    }

    async fn finish(self) {
        self.move_keys(|_| true);
        for node in [self.to, self.from] {
            node.run(("CLUSTER", "SETSLOT", self.slot, "NODE", id(self.to)));
        }
        // A node that takes a slot before it has heard of the last move picks too low an epoch. Its claim
        // then loses to the old owner's, and each sends the slot's calls to the other for good.
        let epoch = |node: &Server| {
            node.query::<redis::InfoDict>(("CLUSTER", "INFO")).get::<u64>("cluster_current_epoch")
        };
        let latest = epoch(self.to).unwrap();
        let has_spread = async || self.nodes.iter().all(|node| epoch(node) == Some(latest));
        eventually("every node knows of the move", has_spread).await;
    }
}

fn id(node: &Server) -> String {
    node.query(("CLUSTER", "MYID"))
}

/// As the manual's user, to show that its ACL is enough on a cluster.
fn store(nodes: &[Server]) -> RedisStore {
    nodes.iter().for_each(|node| node.run(documented_acl()));
    RedisStore::cluster(nodes.iter().map(documented_url)).unwrap().timeout(PATIENCE)
}

fn limiter(store: &RedisStore, name: &str, policy: &str) -> RedisLimiter {
    store.limiter(name, policy.parse().unwrap()).build().unwrap()
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn every_policy_decides_at_every_stage_and_forgets_nothing() {
    let nodes = cluster().await;
    let store = store(&nodes);
    let policies = [
        "token-bucket 1/day burst 12",
        "leaky-bucket 1/day capacity 12",
        "sliding-log 12/day",
        "sliding-window 12/day",
        "weighted-window 12/366day",
        "fixed-window 12/366day",
    ];
    for policy in policies {
        // Before the move the key is new, has a state, or has a log as well.
        for (before, log_first) in [(0, false), (1, false), (2, false), (2, true)] {
            let name = format!("{policy} {before} {log_first}");
            let limiter = limiter(&store, &name, policy);
            let spend = async |calls| {
                for _ in 0..calls {
                    let turn = limiter.reserve(1, Duration::MAX).await;
                    drop(turn.unwrap_or_else(|error| panic!("{name}: {error}")));
                }
            };
            spend(before).await;
            let migration = Migration::begin(&nodes, &name);
            spend(3).await;
            migration.move_keys(|key| key.ends_with(":log") == log_first);
            spend(3).await;
            migration.move_keys(|_| true);
            spend(3).await;
            migration.finish().await;
            spend(3 - before).await;
            assert_eq!(limiter.status().await.unwrap().used(), 12, "{name}");
            denial(limiter.try_acquire(1).await);
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_log_that_empties_on_the_old_node_fails_no_call() {
    let nodes = cluster().await;
    let limiter = limiter(&store(&nodes), "api", "sliding-log 5/day");
    let first = limiter.try_acquire(1).await.unwrap();
    assert_eq!(passes(&limiter, 1).await, 1);
    let _migration = Migration::begin(&nodes, "api");
    first.settle(0).await.unwrap();
    assert_eq!(passes(&limiter, 6).await, 4);
    limiter.reset().await.unwrap();
    assert_eq!(passes(&limiter, 6).await, 5);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_window_without_its_log_holds_bookings_longer_and_still_refills() {
    let nodes = cluster().await;
    let limiter = limiter(&store(&nodes), "api", "sliding-log 3/h");
    limiter.try_acquire(1).await.unwrap();
    let _migration = Migration::begin(&nodes, "api");
    sleep(ms(50)).await;
    let before_last = Instant::now();
    limiter.try_acquire(2).await.unwrap();

    let turn = limiter.reserve(1, Duration::MAX).await.unwrap();
    assert!((secs(3_600) - before_last.elapsed()..=secs(3_600)).contains(&turn.delay()));
    let beside_it = limiter.reserve(2, Duration::MAX).await.unwrap();
    assert!(beside_it.delay() <= turn.delay());
    assert!(limiter.reserve(1, Duration::MAX).await.unwrap().delay() > secs(7_000));
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_plan_decides_on_either_node_and_waits_while_its_states_are_on_both() {
    let nodes = cluster().await;
    let quotas = store(&nodes).quotas("api").build().unwrap();
    let plan = plan("token-bucket 1000/s burst 9 and sliding-log 9/day and 9/day");
    for (key, before) in [("new", 0), ("known", 1)] {
        let account = quotas.key(key, &plan);
        account.try_acquire(before).await.unwrap();
        // By now the bucket is full again, which alone would have let its key expire.
        sleep(ms(10)).await;
        let migration = Migration::begin(&nodes, &format!("api:{key}"));
        account.try_acquire(1).await.unwrap();
        migration.move_keys(|key| key.ends_with(":account"));
        let move_the_rest = async {
            sleep(ms(50)).await;
            migration.move_keys(|_| true);
        };
        tokio::join!(account.try_acquire(1), move_the_rest).0.unwrap();
        account.try_acquire(1).await.unwrap();
        migration.finish().await;
        assert_eq!(used(&quotas, key, &plan).await[1..], [before + 3; 2]);
    }
}
