//! The ACL that the manual gives, and what `ping` finds.

use ratesluice::redis::RedisStore;

use crate::rig::{denial, eventually, ms, open, secs};
use crate::server::{Server, words};

/// The manual's `ACL SETUSER` command.
pub fn documented_acl() -> Vec<String> {
    let manual = include_str!("../../docs/distributed.md");
    let (command, _) = manual[manual.find("ACL SETUSER").unwrap()..].split_once("```").unwrap();
    words(command)
}

pub fn documented_url(server: &Server) -> String {
    format!("redis://ratesluice:password@127.0.0.1:{}/", server.port)
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn the_documented_acl_allows_every_verb() {
    let server = Server::start();
    server.run(documented_acl());
    let store = open(&(documented_url(&server) + "2"));
    store.ping().await.unwrap();

    let limiter = store.limiter("api", "sliding-log 4/day".parse().unwrap()).build().unwrap();
    let first = limiter.try_acquire(2).await.unwrap();
    limiter.try_acquire(1).await.unwrap();
    first.settle(1).await.unwrap();
    denial(limiter.try_acquire(3).await);
    limiter.reserve(3, secs(90_000)).await.unwrap().cancel().await.unwrap();
    limiter.pause(ms(1)).await.unwrap();
    limiter.reset().await.unwrap();

    let denied: Vec<redis::Value> = server.query(("ACL", "LOG"));
    assert_eq!(denied, []);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn ping_names_what_would_make_calls_fail() {
    let mut server = Server::start();
    server.run(documented_acl());
    let store = open(&documented_url(&server));
    let fails_with = async |cause: &str| {
        let says_so = async || store.ping().await.is_err_and(|it| it.to_string().contains(cause));
        eventually(cause, says_so).await;
    };
    server.run(("ACL", "SETUSER", "ratesluice", "-time", "-zadd"));
    fails_with("must allow TIME, ZADD").await;
    server.run(("CONFIG", "SET", "maxmemory", "1"));
    fails_with("OOM").await;
    server.run(("CONFIG", "SET", "maxmemory", "0"));
    server.run(("REPLICAOF", "127.0.0.1", Server::start().port));
    fails_with("replica").await;
    server.stop();
    fails_with("refused").await;
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_single_server_that_is_taken_for_something_else_says_so() {
    let server = Server::start();
    let cluster = RedisStore::cluster([server.url()]).unwrap();
    let sentinel = RedisStore::sentinel([server.url()], "redis://main").unwrap();
    for (store, cause) in [(cluster, "cluster support disabled"), (sentinel, "'SENTINEL'")] {
        let failure = store.timeout(secs(30)).ping().await.unwrap_err().to_string();
        assert!(failure.contains(cause), "{failure}");
    }
}

#[test]
fn settings_that_cannot_work_are_errors_that_name_the_fault() {
    let url = ["redis://127.0.0.1:1/"];
    for (store, fault) in [
        (RedisStore::cluster([""; 0]), "no cluster node"),
        (RedisStore::sentinel([""; 0], "redis://main"), "no sentinel"),
        (RedisStore::sentinel(url, "main"), "as a URL"),
        #[cfg(unix)]
        (RedisStore::cluster(["unix:///run/none.sock"]), "Unix socket"),
    ] {
        assert!(store.unwrap_err().to_string().contains(fault), "{fault}");
    }
}
