//! Several processes of `examples/fleet.rs` on one limit.

#[path = "../http/process.rs"]
mod process;

use std::sync::LazyLock;
use std::thread;

use self::process::{Instance, build_example};
use crate::rig::eventually;
use crate::server::Server;

static PROGRAM: LazyLock<String> = LazyLock::new(|| build_example("fleet"));

fn start(policy: &str, server: &Server) -> Instance {
    Instance::start(&PROGRAM, &["--policy", policy, "--redis", &server.url()]).unwrap()
}

#[test]
#[ignore = "needs a Redis server"]
fn three_instances_that_each_allow_30_let_30_through() {
    let server = Server::start();
    let fleet = [(); 3].map(|()| start("30/day", &server));
    let statuses: Vec<u16> = thread::scope(|scope| {
        let clients = fleet
            .each_ref()
            .map(|instance| scope.spawn(|| [(); 40].map(|()| instance.status("GET /"))));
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
    let mut instance = start("30/day", &server);
    assert_eq!(instance.status("GET /"), 503);
    assert!(instance.next_log_line().contains("Redis"));

    server.start_again();
    eventually("it serves", async || instance.status("GET /") == 200).await;
    server.hang();
    assert_eq!(instance.status("GET /"), 503);
}

#[cfg(all(unix, feature = "serde"))]
#[test]
#[ignore = "needs a Redis server"]
fn instances_share_the_usage_of_a_rules_file_and_keep_it_when_they_reload() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let file = folder.path().join("rules.toml");
    let write = |limit| {
        let rules =
            format!("rule = [{{ name = 'api', paths = ['/api/{{id}}'], limit = '{limit}' }}]");
        std::fs::write(&file, rules).unwrap();
    };
    write("3/day");
    let arguments = ["--rules", file.to_str().unwrap(), "--redis", &server.url()];
    let mut fleet = [(); 2].map(|()| Instance::start(&PROGRAM, &arguments).unwrap());
    let round =
        |fleet: &[Instance; 2]| fleet.each_ref().map(|instance| instance.status("PUT /api/7"));
    assert_eq!([round(&fleet), round(&fleet)], [[200, 200], [200, 429]]);

    for (limit, said, expected) in
        [("9/dy", "old rules", [429, 429]), ("4/day", "reloaded", [200, 429])]
    {
        write(limit);
        for instance in &mut fleet {
            instance.signal("HUP");
            assert!(instance.next_log_line().contains(said));
        }
        assert_eq!(round(&fleet), expected);
    }
}
