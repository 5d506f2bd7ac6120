//! The logs that a real nginx writes of traffic that it let through.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

use crate::json;

const CONFIG: &str = r#"
daemon off; master_process off; pid nginx.pid; events {}
http {
    client_body_temp_path tmp; proxy_temp_path tmp;
    fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    log_format proxied '$remote_addr - $remote_user [$time_iso8601] "$request" $status '
        '$body_bytes_sent "$http_referer" "$http_user_agent" "$http_x_forwarded_for"';
    access_log combined.log combined;
    access_log proxied.log proxied;
    limit_req_zone $binary_remote_addr zone=clients:1m rate=10r/s;
    server { listen ADDRESS; location / { limit_req zone=clients; empty_gif; } }
}"#;

struct Nginx {
    process: Child,
    address: SocketAddr,
    folder: TempDir,
}

impl Nginx {
    /// Gives `None` if the port that was free has been taken in the meantime.
    fn start() -> Option<Nginx> {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("nginx.conf");
        std::fs::write(&config, CONFIG.replace("ADDRESS", &address.to_string())).unwrap();
        let mut command = Command::new("nginx");
        command.args(["-e", "error.log", "-p"]).arg(folder.path()).arg("-c").arg(config);
        let process = command.spawn().expect("nginx is on the PATH");
        let mut nginx = Nginx { process, address, folder };
        while nginx.process.try_wait().unwrap().is_none() {
            if nginx.folder.path().join("nginx.pid").exists() {
                return Some(nginx);
            }
            sleep(Duration::from_millis(5));
        }
        None
    }

    /// nginx logs a request before it closes the connection.
    fn get(&self, headers: &str) -> String {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.write_all(format!("HEAD / HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
        io::read_to_string(stream).unwrap()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs nginx"]
fn what_nginx_served_is_granted_if_spread() {
    let nginx = (0..3).find_map(|_| Nginx::start()).expect("nginx starts");
    for index in 0..24 {
        // The user is `[a] "b"`.
        let headers = format!(
            "Authorization: Basic W2FdICJiIjp4\r\nX-Forwarded-For: 2001:db8::{}, 10.0.0.1\r\n",
            index % 3 + 1
        );
        assert!(nginx.get(&headers).starts_with("HTTP/1.1 200"));
        sleep(Duration::from_millis(110));
    }
    let replay = |log, key| {
        let log = std::fs::read(nginx.folder.path().join(log)).unwrap();
        let user = r"user=[a] \x22b\x22";
        let args = ["replay", "-p", "token-bucket 10/s burst 1", "--key", key, "--where", user];
        json(&args, log).remove(0)
    };
    for log in ["combined.log", "proxied.log"] {
        let line = replay(log, "client");
        assert_eq!((&line["requests"], &line["granted_if_spread"]), (&24.into(), &24.into()));
        assert!(line["granted"].as_u64() < Some(24));
    }
    assert_eq!(replay("proxied.log", "forwarded_for")["keys"], 3);
}
