//! What is logged when an outage begins and ends.

use std::io::{self, Write};
use std::sync::{Mutex, Once};
use std::time::Instant;

use ratesluice::redis::Outage;

use crate::rig::{eventually, failure, five_a_day, open, passes, recovers};
use crate::server::Server;

static LOG: Mutex<String> = Mutex::new(String::new());

struct ToLog;

impl Write for ToLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().push_str(str::from_utf8(line).unwrap());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives the lines about `server` from now on. Other tests write to the same log.
fn watch(server: &Server) -> impl Fn() -> Vec<String> + use<> {
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| tracing_subscriber::fmt().with_ansi(false).with_writer(|| ToLog).init());
    let (from, name) = (LOG.lock().unwrap().len(), format!("\"127.0.0.1:{}\"", server.port));
    move || {
        let log = LOG.lock().unwrap();
        log[from..].lines().filter(|line| line.contains(&name)).map(String::from).collect()
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_wrong_password_is_reported_once_and_so_is_its_end() {
    let server = Server::start();
    let lines = watch(&server);
    server.run(("ACL", "SETUSER", "app", "on", ">right", "~*", "+@all"));
    let store = open(&format!("redis://app:hunter2@127.0.0.1:{}/", server.port));
    let limiter = five_a_day(&store).outage(Outage::Allow).build().unwrap();
    assert_eq!(passes(&limiter, 50).await, 50);

    server.run(("ACL", "SETUSER", "app", ">hunter2"));
    recovers(&limiter).await;
    assert_eq!(passes(&limiter, 50).await, 5);
    let [began, ended] = &lines()[..] else { panic!("{:?}", lines()) };
    assert!(["WARN", "outage began", "WRONGPASS"].iter().all(|it| began.contains(it)), "{began}");
    assert!(ended.contains("INFO") && ended.contains("outage ended"), "{ended}");
    assert!(!lines().concat().contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_server_that_quotes_the_password_back_does_not_get_it_logged() {
    let server = Server::with("--rename-command HELLO HIDDEN");
    let lines = watch(&server);
    let store = open(&format!("redis://app:hunter2@127.0.0.1:{}/", server.port));
    let failure = failure(five_a_day(&store).build().unwrap().try_acquire(1).await);
    for text in [failure.to_string(), format!("{failure:?}"), lines().concat()] {
        assert!(text.contains("HELLO") && !text.contains("hunter2"), "{text}");
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_fault_that_spares_some_calls_does_not_flood_the_log() {
    let server = Server::start();
    let lines = watch(&server);
    let began = Instant::now();
    let limiter = five_a_day(&open(&server.url())).build().unwrap();
    server.run(("CONFIG", "SET", "maxmemory", "1"));
    for _ in 0..100 {
        failure(limiter.try_acquire(1).await);
        eventually("a read passes", async || limiter.status().await.is_ok()).await;
    }
    assert!(lines()[0].contains("OOM"));
    assert!(lines().len() as u64 <= 22 + began.elapsed().as_secs() / 5, "{:?}", lines());
}
