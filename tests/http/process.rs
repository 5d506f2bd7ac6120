//! One of the examples, run as a process of its own. The Redis tests use this file too.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};

/// Builds an example, and gives the path of its program.
pub fn build_example(name: &str) -> String {
    let build = ["build", "--example", name, "--all-features", "--message-format=json"];
    let output = Command::new(env!("CARGO")).args(build).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    messages.flatten().find_map(|message| message["executable"].as_str().map(String::from)).unwrap()
}

#[derive(Debug)]
pub struct Instance {
    pub process: Child,
    address: String,
    log: Lines<BufReader<ChildStderr>>,
}

impl Instance {
    /// The server once it listens, or what it said before it failed.
    pub fn start(program: &str, arguments: &[&str]) -> Result<Instance, String> {
        let mut process = Command::new(program)
            .args(["--listen", "127.0.0.1:0"])
            .args(arguments)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let Some(line) = first_line(process.stdout.as_mut().unwrap()) else {
            let output = process.wait_with_output().unwrap();
            assert!(!output.status.success());
            return Err(String::from_utf8(output.stderr).unwrap());
        };
        let log = BufReader::new(process.stderr.take().unwrap()).lines();
        Ok(Instance { process, address: line.replace("listening on ", ""), log })
    }

    /// The status for a method and a path, such as `GET /`.
    pub fn status(&self, request: &str) -> u16 {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let request = format!("{request} HTTP/1.1\r\nHost: example\r\nConnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        first_line(stream).unwrap().split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub fn next_log_line(&mut self) -> String {
        self.log.next().unwrap().unwrap()
    }

    #[cfg(all(unix, feature = "serde"))]
    pub fn signal(&self, name: &str) {
        let kill = Command::new("kill").args(["-s", name, &self.process.id().to_string()]).status();
        assert!(kill.unwrap().success());
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn first_line(source: impl Read) -> Option<String> {
    BufReader::new(source).lines().next().map(Result::unwrap)
}
