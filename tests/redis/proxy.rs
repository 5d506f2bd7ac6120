//! Stands between a limiter and its server, to set the script's clock, count its calls and lose its
//! replies.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use redis::{Cmd, Parser, Script};

pub struct Proxy {
    pub port: u16,
    controls: Arc<Mutex<Controls>>,
}

#[derive(Default)]
pub struct Controls {
    /// What the script reads instead of `TIME`, counted from 1970.
    pub time: Option<Duration>,
    /// How many times the script was asked for by its hash, which each call does once.
    pub calls: usize,
    pub connections: usize,
    /// New connections are accepted, and then never read, answered or closed.
    pub swallows_connections: bool,
    pub lose_next_reply: Option<Loss>,
    pub reply_delay: Duration,
    edited_hash: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Loss {
    /// The connection stays open, and nothing comes from it again.
    Silence,
    Disconnect,
}

impl Proxy {
    pub fn to(server_port: u16) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Proxy { port: listener.local_addr().unwrap().port(), controls: Arc::default() };
        let controls = proxy.controls.clone();
        thread::spawn(move || {
            let mut swallowed = Vec::new();
            for client in listener.incoming().flatten() {
                controls.lock().unwrap().connections += 1;
                if controls.lock().unwrap().swallows_connections {
                    swallowed.push(client);
                } else if let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) {
                    relay(&client, &server, &controls, forward_commands);
                    relay(&server, &client, &controls, forward_replies);
                }
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}/", self.port)
    }

    pub fn controls(&self) -> MutexGuard<'_, Controls> {
        self.controls.lock().unwrap()
    }
}

type Forward = fn(&TcpStream, &TcpStream, &Mutex<Controls>) -> io::Result<()>;

fn relay(from: &TcpStream, to: &TcpStream, controls: &Arc<Mutex<Controls>>, forward: Forward) {
    let (from, to, controls) =
        (from.try_clone().unwrap(), to.try_clone().unwrap(), controls.clone());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || forward(&from, &to, &controls).or_else(|_| to.shutdown(Shutdown::Both)));
}

fn forward_commands(
    client: &TcpStream,
    mut server: &TcpStream,
    controls: &Mutex<Controls>,
) -> io::Result<()> {
    let mut parser = Parser::new();
    loop {
        let command = parser.parse_value(client).map_err(io::Error::other)?;
        let mut words: Vec<Vec<u8>> = redis::from_redis_value(command).unwrap();
        controls.lock().unwrap().edit(&mut words);
        server.write_all(&Cmd::new().arg(&words).get_packed_command())?;
    }
}

fn forward_replies(
    mut server: &TcpStream,
    mut client: &TcpStream,
    controls: &Mutex<Controls>,
) -> io::Result<()> {
    let mut buffer = [0; 16 * 1024];
    loop {
        let length = server.read(&mut buffer)?;
        let (loss, delay) = {
            let mut controls = controls.lock().unwrap();
            (controls.lose_next_reply.take_if(|_| length > 0), controls.reply_delay)
        };
        thread::sleep(delay);
        match loss {
            None if length > 0 => client.write_all(&buffer[..length])?,
            Some(Loss::Silence) => return Ok(()),
            _ => return Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

impl Controls {
    fn edit(&mut self, words: &mut Vec<Vec<u8>>) {
        self.calls += usize::from(words[0] == b"EVALSHA");
        let Some(time) = self.time.filter(|_| words[0].starts_with(b"EVAL")) else { return };
        if words[0] == b"EVAL" {
            let (before, after) =
                str::from_utf8(&words[1]).unwrap().split_once("redis.call('TIME')").unwrap();
            let source = format!("{before}{{ ARGV[#ARGV - 1], ARGV[#ARGV] }}{after}");
            self.edited_hash = Some(Script::new(&source).get_hash().into());
            words[1] = source.into();
        } else if let Some(hash) = &self.edited_hash {
            words[1] = hash.clone().into();
        }
        words.extend(
            [time.as_secs(), time.subsec_micros().into()].map(|part| part.to_string().into()),
        );
    }
}
