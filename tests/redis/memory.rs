//! What the local tier keeps in this process.

use std::alloc::System;

use ratesluice::redis::Outage;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

use crate::rig::{five_a_day, ms, open, role, secs, this_test_again};
use crate::server::Server;

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_flood_of_keys_in_an_outage_leaves_little_behind() {
    // Alone, so that the heap is this test's.
    if role().is_none() {
        let alone = this_test_again("alone").output().unwrap();
        return assert!(alone.status.success(), "{alone:?}");
    }
    let server = Server::start();
    server.hang();
    let store = open(&server.url()).timeout(ms(10));
    let users =
        five_a_day(&store).local_tier(secs(300)).outage(Outage::Allow).build_keyed().unwrap();
    let heap = Region::new(HEAP);
    for user in 0..60_000_u64 {
        users.key(&user).try_acquire(1).await.unwrap();
    }
    let change = heap.change();
    let kept = change.bytes_allocated - change.bytes_deallocated;
    assert!(kept < 4 << 20, "{kept} bytes");
}
