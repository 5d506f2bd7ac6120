//! A server that lives as long as its test.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use redis::{Connection, FromRedisValue, InfoDict, RedisResult, ToRedisArgs};
use tempfile::TempDir;

pub struct Server {
    pub port: u16,
    process: Child,
    options: Vec<String>,
    directory: TempDir,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

impl Server {
    pub fn start() -> Server {
        Server::with_options(Vec::new)
    }

    /// Another process can take a free port first, so `options` may be asked for more than once.
    pub fn with_options(options: impl Fn() -> Vec<String>) -> Server {
        let attempt = || {
            let (port, options, directory) = (free_port(), options(), TempDir::new().unwrap());
            let process = spawn(port, &options, &directory)?;
            Some(Server { port, process, options, directory })
        };
        (0..5).find_map(|_| attempt()).expect("the server exits as soon as it is started")
    }

    /// With options that are separated by spaces.
    pub fn with(options: &str) -> Server {
        Server::with_options(|| words(options))
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}/", self.port)
    }

    pub fn query<T: FromRedisValue>(&self, words: impl ToRedisArgs) -> T {
        redis::Cmd::new().arg(words).query(&mut connect(self.port).unwrap()).unwrap()
    }

    pub fn run(&self, words: impl ToRedisArgs) {
        self.query::<redis::Value>(words);
    }

    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.query(("KEYS", "*"));
        keys.sort();
        keys
    }

    pub fn stop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub fn start_again(&mut self) {
        self.process =
            spawn(self.port, &self.options, &self.directory).expect("the port was taken meanwhile");
    }

    pub fn hang(&self) {
        self.signal("STOP");
    }

    pub fn resume(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        let command = format!("kill -{name} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

pub fn connect(port: u16) -> RedisResult<Connection> {
    redis::Client::open(("127.0.0.1", port))?.get_connection_with_timeout(Duration::from_secs(10))
}

fn spawn(port: u16, options: &[String], directory: &TempDir) -> Option<Child> {
    let program = env::var("REDIS_SERVER").unwrap_or_else(|_| "redis-server".into());
    // A sentinel must have a file to keep its state in.
    let config = directory.path().join("server.conf");
    std::fs::File::options().create(true).append(true).open(&config).unwrap();
    let mut process = Command::new(&program)
        .arg(config)
        .args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--pidfile",
            "pid",
            "--port",
            &port.to_string(),
        ])
        .args(options)
        .current_dir(directory)
        .stdout(Stdio::null())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let (began, id) = (Instant::now(), process.id());
    // The file is written once the port is the server's own.
    let listens = || {
        std::fs::read_to_string(directory.path().join("pid"))
            .is_ok_and(|pid| pid.trim() == id.to_string())
    };
    let info = || redis::cmd("INFO").query::<InfoDict>(&mut connect(port)?);
    while process.try_wait().unwrap().is_none() {
        if listens() && info().is_ok_and(|info| info.get("loading") != Some(1)) {
            return Some(process);
        }
        if began.elapsed() > Duration::from_secs(60) {
            process.kill().unwrap();
        }
        thread::sleep(Duration::from_millis(5));
    }
    None
}
