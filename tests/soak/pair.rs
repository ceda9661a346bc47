//! A primary and its replica, and the checks on both.

use crate::clients::FILTER;
use crate::ledger::{Ledger, TTL_SECONDS};
use testkit::{Client, Server, wait_until};

/// Buffers that a server keeps once it has had clients, replicas and keys. A leak of one small
/// allocation a load would pass it within a round.
const MEMORY_SLACK_BYTES: u64 = 160 << 10;

pub struct Pair<'a> {
    pub primary: Server,
    pub replica: Server,
    pub ledger: &'a Ledger,
    baseline_bytes: u64,
}

fn used_memory(client: &mut Client) -> u64 {
    client.info("memory", "used_memory")
}

/// `kill -9`, and a start with more options. It ends with an AOF, whichever file it started from.
pub fn restart(server: &mut Server, options: &str) {
    let usual = server.command.len();
    server.command.extend(options.split_whitespace().map(String::from));
    server.restart();
    server.command.truncate(usual);
    server.client().ok("CONFIG SET appendonly yes");
}

impl<'a> Pair<'a> {
    pub fn start(ledger: &'a Ledger) -> Self {
        let options = format!(
            "--cacheguard.value-ttl {TTL_SECONDS} --cacheguard.null-ttl {TTL_SECONDS} \
             --cacheguard.lease-ms 200 --cacheguard.default-error-rate 0.05 \
             --latency-tracking no --slowlog-max-len 0 --appendfsync no"
        );
        let (primary, replica) = (Server::with(&options), Server::with(&options));
        let baseline_bytes = used_memory(&mut primary.client());
        primary.client().ok("CONFIG SET appendonly yes");
        let mut pair = Self { primary, replica, ledger, baseline_bytes };
        pair.restart_replica();
        pair.announce();
        pair
    }

    /// Tells the clients which server is the primary.
    fn announce(&self) {
        *self.ledger.primary_url.lock().unwrap() = self.primary.url();
    }

    pub fn swap(&mut self) {
        std::mem::swap(&mut self.primary, &mut self.replica);
        self.announce();
    }

    pub fn restart_replica(&mut self) {
        restart(&mut self.replica, &format!("--replicaof 127.0.0.1 {}", self.primary.port));
    }

    pub fn state(&self) -> String {
        self.primary.client().map(&format!("GUARD.STATS {FILTER}"))["state"].clone()
    }

    pub fn wait_until_enforcing(&self) {
        wait_until("a rebuild has ended the doubt", || {
            assert!(!self.ledger.is_stopped(), "a client failed");
            self.state() == "enforcing"
        });
    }

    /// With writes paused and the replica up to date, runs `on_replica` and then compares.
    pub fn compare_digests(&self, on_replica: impl FnOnce(&mut Client)) {
        let (mut primary, mut replica) = (self.primary.client(), self.replica.client());
        wait_until("the replica is linked", || {
            replica.info::<String>("replication", "master_link_status") == "up"
        });
        primary.ok("CLIENT PAUSE 60000 WRITE");
        self.replica.catch_up_with(&self.primary);
        on_replica(&mut replica);
        let digests = [primary.run("DEBUG DIGEST"), replica.run("DEBUG DIGEST")];
        primary.ok("CLIENT UNPAUSE");
        assert_eq!(digests[0], digests[1], "promise 5: the replica differs");
        assert_eq!(digests[0].len(), 40, "{}", digests[0]);
    }

    pub fn flush_and_expect_baseline(&self) {
        self.replica.client().ok("REPLICAOF NO ONE");
        for server in [&self.primary, &self.replica] {
            let mut client = server.client();
            client.ok("CONFIG SET appendonly no repl-backlog-ttl 1");
            let full_bytes = used_memory(&mut client);
            client.ok("FLUSHALL");
            wait_until("memory is back at its baseline", || {
                used_memory(&mut client) <= self.baseline_bytes + MEMORY_SLACK_BYTES
            });
            for field in ["placeholders", "filter_bytes", "loads_in_flight"] {
                let field = format!("cacheguard_{field}");
                wait_until(&field, || client.info::<u64>("cacheguard", &field) == 0);
            }
            let (first, last) = (self.baseline_bytes, used_memory(&mut client));
            println!("used_memory: {first} at first, {full_bytes} in use, {last} after FLUSHALL");
        }
    }
}
