//! Talks to a client library through its driver. clients/README.md has the protocol.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

/// Each language's driver, and the Redis clients that it has.
const CLIENTS: &[(&str, &str)] = &[
    ("python", "redis-py"),
    ("python", "redis-py-asyncio"),
    ("typescript", "node-redis"),
    ("typescript", "ioredis"),
    ("go", "go-redis"),
    ("java", "jedis"),
    ("java", "lettuce"),
    ("rust", "redis-rs"),
    ("rust", "redis-rs-async"),
];

/// The clients that `DRIVERS` names, or else all.
pub fn clients() -> Vec<&'static str> {
    match std::env::var("DRIVERS").ok().filter(|list| !list.is_empty()) {
        Some(list) => list.split(',').map(|name| find(name).1).collect(),
        None => CLIENTS.iter().map(|(_, client)| *client).collect(),
    }
}

fn find(client: &str) -> (&'static str, &'static str) {
    let known = CLIENTS.iter().find(|(_, name)| *name == client);
    *known.unwrap_or_else(|| panic!("no driver has the client {client:?}: {CLIENTS:?}"))
}

/// Where a driver finds Redis, and how it caches.
#[derive(Clone, Copy)]
pub struct Setup {
    /// `node`, `sentinel` or `cluster`.
    pub topology: &'static str,
    pub port: u16,
    pub protocol: u8,
    pub shards: u32,
    pub replica_port: u16,
}

impl Setup {
    pub fn node(port: u16) -> Self {
        Self { topology: "node", port, protocol: 2, shards: 0, replica_port: 0 }
    }
}

/// The number of a call that has begun.
#[derive(Clone, Copy)]
pub struct Call(u32);

pub struct Driver {
    pub client: &'static str,
    child: Child,
    output: Receiver<String>,
    /// Lines that arrived while another call's was awaited.
    unread: Vec<String>,
    calls: u32,
}

impl Driver {
    pub fn start(client: &str, table: &str, setup: Setup) -> Self {
        let (language, client) = find(client);
        let Setup { topology, port, protocol, shards, replica_port } = setup;
        let args = format!("{client} {protocol} {topology} {port} {table} {shards} {replica_port}");
        let mut child = Command::new(crate::root().join("target/drivers").join(language))
            .args(args.split(' '))
            .current_dir(crate::root())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("run `make driver-{language}`: {error}"));
        let stdout = BufReader::new(child.stdout.take().expect("a pipe"));
        let (sender, output) = channel();
        let mut lines = stdout.lines().map_while(Result::ok);
        std::thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
        Self { client, child, output, unread: Vec::new(), calls: 0 }
    }

    pub fn begin(&mut self, line: &str) -> Call {
        self.calls += 1;
        self.send(Call(self.calls), line);
        Call(self.calls)
    }

    pub fn send(&mut self, call: Call, line: &str) {
        let stdin = self.child.stdin.as_mut().expect("a pipe");
        let sent = stdin.write_all(format!("{} {line}\n", call.0).as_bytes());
        sent.unwrap_or_else(|error| panic!("{}: {error}", self.client));
    }

    /// The call's next question or its outcome.
    #[track_caller]
    pub fn receive(&mut self, call: Call) -> String {
        let number = format!("{} ", call.0);
        loop {
            if let Some(at) = self.unread.iter().position(|line| line.starts_with(&number)) {
                return self.unread.remove(at).split_off(number.len());
            }
            match self.output.recv_timeout(Duration::from_secs(120)) {
                Ok(line) => self.unread.push(line),
                Err(error) => panic!("{}: {error}; unread: {:?}", self.client, self.unread),
            }
        }
    }

    /// Begins a call and gives its first line.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> String {
        let call = self.begin(line);
        self.receive(call)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
