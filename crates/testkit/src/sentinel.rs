//! A primary and its replica under a real Sentinel, on loopback.

use super::{Server, poll, wait_until};
use std::collections::HashMap;

/// The name under which the Sentinel knows the primary.
pub const NAME: &str = "mymaster";

/// Long enough that a loaded machine brings about no failover of its own.
const DOWN_AFTER_MS: u32 = 60_000;

pub struct Sentinel {
    pub sentinel: Server,
    /// At the start, node 0 is the primary.
    pub nodes: [Server; 2],
}

impl Sentinel {
    /// Returns once the replica is in sync and could be promoted.
    pub fn start() -> Self {
        Self::with("")
    }

    /// The same with more options for both nodes.
    pub fn with(options: &str) -> Self {
        let options = format!("--repl-ping-replica-period 1 {options}");
        let primary = Server::with(&options);
        let replica = primary.replica(&options);

        let mut sentinel = Server::prepare("--sentinel");
        let config = format!(
            "sentinel monitor {NAME} 127.0.0.1 {} 1\n\
             sentinel down-after-milliseconds {NAME} {DOWN_AFTER_MS}\n",
            primary.port
        );
        std::fs::write(sentinel.dir.path().join("sentinel.conf"), config).expect("a file");
        let first_option = sentinel.command.iter().position(|word| word == "--save");
        sentinel.command.insert(first_option.expect("an option"), "sentinel.conf".into());
        sentinel.restart();
        (sentinel.client()).ok(
            "SENTINEL DEBUG info-period 100 ping-period 100 publish-period 100 tilt-trigger 600000",
        );

        let group = Self { sentinel, nodes: [primary, replica] };
        group.settle();
        group
    }

    /// The address as `pbf` and the Rust client take it.
    pub fn url(&self) -> String {
        format!("redis+sentinel://127.0.0.1:{}/{NAME}", self.sentinel.port)
    }

    /// The index of the node that the Sentinel names as the primary.
    pub fn primary(&self) -> usize {
        let ask = format!("SENTINEL GET-MASTER-ADDR-BY-NAME {NAME}");
        let (_, port): (String, u16) = self.sentinel.client().get(&ask);
        self.nodes.iter().position(|node| node.port == port).expect("one of the nodes")
    }

    /// Has the Sentinel promote the replica, and returns as soon as it names it. For a moment more
    /// the old primary takes writes, which are lost.
    pub fn fail_over(&self) {
        self.settle();
        let heir = 1 - self.primary();
        let mut sentinel = self.sentinel.client();
        wait_until("the failover starts", || {
            sentinel.run(&format!("SENTINEL FAILOVER {NAME}")) == "OK"
        });
        wait_until("the replica is promoted", || self.primary() == heir);
    }

    /// Kills the primary, and returns as soon as the Sentinel names the replica.
    pub fn kill_primary(&mut self) {
        self.settle();
        let primary = self.primary();
        self.nodes[primary].kill();
        self.replace_silent_primary();
    }

    /// Has the Sentinel give up on a primary that is dead or stopped, and promote the replica.
    pub fn replace_silent_primary(&self) {
        let heir = 1 - self.primary();
        let mut sentinel = self.sentinel.client();
        wait_until("the replica is promoted", || {
            // Refused while one is in progress. Unlike an election, it needs no timeout to pass.
            sentinel.run(&format!("SENTINEL FAILOVER {NAME}"));
            self.primary() == heir
        });
    }

    /// Starts the node that was killed, empty, as a replica of the other.
    pub fn revive(&mut self) {
        let primary = self.primary();
        let port = self.nodes[primary].port;
        let node = &mut self.nodes[1 - primary];
        if let Some(at) = node.command.iter().position(|word| word == "--replicaof") {
            node.command.drain(at..at + 3);
        }
        node.command.extend(["--replicaof".into(), "127.0.0.1".into(), port.to_string()]);
        node.restart();
        self.settle();
    }

    /// Waits until the other node replicates the primary, and the Sentinel knows that.
    pub fn settle(&self) {
        let mut sentinel = self.sentinel.client();
        poll("the Sentinel sees a replica in sync", || {
            let replicas: Vec<HashMap<String, String>> =
                sentinel.get(&format!("SENTINEL REPLICAS {NAME}"));
            let port = self.nodes[self.primary()].port.to_string();
            replicas.into_iter().find(|replica| {
                replica["flags"] == "slave"
                    && replica["master-link-status"] == "ok"
                    && replica["master-port"] == port
            })
        });
    }
}
