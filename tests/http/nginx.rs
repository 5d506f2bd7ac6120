//! The same timed requests go to nginx's `limit_req` and to the gateway.

use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command};
use std::time::Duration;

use futures_util::future::join_all;
use http::Request;
use tempfile::TempDir;
use tokio::time::{Instant, sleep_until};

use crate::support::{fetch, serve_gateway};

/// Times are in ticks, and the rate is one request in two ticks. The later waves fall midway
/// between two turns, so that a little lateness changes no answer.
const WAVES: [(u32, usize); 3] = [(0, 7), (5, 4), (17, 6)];

/// Of each wave: the ticks at which its requests were served, and how many were refused.
type Answers = Vec<(Vec<u32>, usize)>;

struct Nginx {
    process: Child,
    address: SocketAddr,
    directory: TempDir,
}

impl Nginx {
    /// Tries again if the port that was free has been taken before nginx could bind it.
    fn start(per_minute: u32, rule: &str) -> Nginx {
        (0..3).find_map(|_| Nginx::try_start(per_minute, rule)).expect("nginx starts")
    }

    fn try_start(per_minute: u32, rule: &str) -> Option<Nginx> {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let directory = tempfile::tempdir().unwrap();
        // `return` would answer before `limit_req` runs, hence the image.
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{
                 access_log off; client_body_temp_path tmp; proxy_temp_path tmp;
                 fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
                 limit_req_zone $binary_remote_addr zone=clients:1m rate={per_minute}r/m;
                 limit_req_status 429;
                 server {{
                     listen {address};
                     location / {{ limit_req zone=clients {rule}; empty_gif; }}
                 }}
             }}"
        );
        std::fs::write(directory.path().join("nginx.conf"), config).unwrap();
        let process = Command::new("nginx")
            .args(["-c", "nginx.conf", "-e", "error.log", "-p"])
            .arg(directory.path())
            .spawn()
            .expect("nginx is on the PATH");
        let mut nginx = Nginx { process, address, directory };
        // It writes this file once it listens.
        while !nginx.directory.path().join("nginx.pid").exists() {
            if nginx.process.try_wait().unwrap().is_some() {
                return None;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Some(nginx)
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

async fn answers(server: SocketAddr, tick: Duration) -> Answers {
    // From another address, to see that the server is up without spending the client's allowance.
    assert_eq!(fetch("127.0.0.2", server, Request::builder()).await.status(), 200);
    let start = Instant::now();
    let send =
        async |_| match fetch("127.0.0.1", server, Request::builder()).await.status().as_u16() {
            // nginx counts whole milliseconds, and so may be a trifle early.
            200 => Some((start.elapsed().div_duration_f64(tick) + 0.1) as u32),
            429 => None,
            other => panic!("status {other}"),
        };
    join_all(WAVES.map(async |(at, requests)| {
        sleep_until(start + tick * at).await;
        let mut served: Vec<u32> =
            join_all((0..requests).map(send)).await.into_iter().flatten().collect();
        served.sort_unstable();
        let refused = requests - served.len();
        (served, refused)
    }))
    .await
}

/// A busy machine can push a request into the next tick, so a run that differs is repeated at a
/// slower pace. A real difference shows at every pace.
async fn compare(rule: &str, policy: &str, expected: Answers) {
    let mut runs = Vec::new();
    for per_minute in [120, 30, 10] {
        let tick = Duration::from_secs(30) / per_minute;
        let nginx = Nginx::start(per_minute, rule);
        let gateway =
            serve_gateway(&["--policy", &policy.replace("RATE", &format!("{per_minute}/min"))])
                .await;
        let (theirs, ours) = tokio::join!(answers(nginx.address, tick), answers(gateway, tick));
        if theirs == expected && ours == expected {
            return;
        }
        runs.push(format!("at {per_minute}/min: nginx {theirs:?}, the gateway {ours:?}"));
    }
    panic!("expected {expected:?}; {runs:#?}");
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn with_nodelay_it_is_a_token_bucket_of_one_more() {
    let expected = vec![(vec![0; 4], 3), (vec![5; 2], 2), (vec![17; 4], 2)];
    compare("burst=3 nodelay", "token-bucket RATE burst 4", expected).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn without_nodelay_it_is_a_leaky_bucket() {
    let expected = vec![(vec![0, 2, 4, 6], 3), (vec![8, 10], 2), (vec![17, 19, 21, 23], 2)];
    compare("burst=3", "leaky-bucket RATE capacity 3", expected).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn without_a_burst_it_is_a_token_bucket_of_one() {
    let expected = vec![(vec![0], 6), (vec![5], 3), (vec![17], 5)];
    compare("", "token-bucket RATE burst 1", expected).await;
}
