//! Several processes of `examples/fleet.rs` on one limit.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread;

use crate::rig::eventually;
use crate::server::Server;

static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let build = ["build", "--example=fleet", "--all-features", "--message-format=json"];
    let output = Command::new(env!("CARGO")).args(build).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    messages.flatten().find_map(|message| message["executable"].as_str().map(String::from)).unwrap()
});

struct Instance {
    process: Child,
    address: String,
}

impl Instance {
    fn start(policy: &str, server: &Server) -> Instance {
        let mut process = Command::new(&*PROGRAM)
            .args(["--listen", "127.0.0.1:0", "--policy", policy, "--redis", &server.url()])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let line = first_line(process.stdout.as_mut().unwrap());
        Instance { process, address: line.replace("listening on ", "") }
    }

    fn get(&self) -> u16 {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(b"GET / HTTP/1.1\r\nHost: fleet\r\nConnection: close\r\n\r\n").unwrap();
        first_line(stream).split(' ').nth(1).unwrap().parse().unwrap()
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn first_line(source: impl Read) -> String {
    BufReader::new(source).lines().next().unwrap().unwrap()
}

#[test]
#[ignore = "needs a Redis server"]
fn three_instances_that_each_allow_30_let_30_through() {
    let server = Server::start();
    let fleet = [(); 3].map(|()| Instance::start("30/day", &server));
    let statuses: Vec<u16> = thread::scope(|scope| {
        let clients =
            fleet.each_ref().map(|instance| scope.spawn(|| [(); 40].map(|()| instance.get())));
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    let count = |status| statuses.iter().filter(|&&got| got == status).count();
    // On a stalled machine a call may time out, charged or not.
    assert!((30_usize.saturating_sub(count(503))..=30).contains(&count(200)), "{statuses:?}");
    assert!(count(429) > 0);
    assert_eq!(server.keys()[0], "ratesluice:{fleet:%i127.0.0.1}");
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn an_instance_without_redis_answers_503_says_why_and_recovers() {
    let mut server = Server::start();
    LazyLock::force(&PROGRAM);
    server.stop();
    let mut instance = Instance::start("30/day", &server);
    assert_eq!(instance.get(), 503);
    assert!(first_line(instance.process.stderr.as_mut().unwrap()).contains("Redis"));

    server.start_again();
    eventually("it serves", async || instance.get() == 200).await;
    server.hang();
    assert_eq!(instance.get(), 503);
}
