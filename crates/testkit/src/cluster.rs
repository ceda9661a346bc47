//! A real Redis Cluster on loopback: three primaries, each with a replica.

use super::{Client, Server, free_port, poll, wait_until};
use redis::cluster::{ClusterClient, ClusterConnection};

const SLOTS: usize = 16_384;
pub const PRIMARIES: usize = 3;

pub struct Cluster {
    /// At the start, node `i` is a primary and node `i + PRIMARIES` is its replica.
    pub nodes: Vec<Server>,
    ids: Vec<String>,
}

impl Cluster {
    /// Returns once every node knows all the others and the replicas are in sync.
    pub fn start() -> Self {
        let bus_ports: Vec<u16> = (0..2 * PRIMARIES).map(|_| free_port()).collect();
        let start = |bus_port: &u16| {
            Server::with(&format!(
                "--cluster-enabled yes --cluster-port {bus_port} --cluster-node-timeout 3000 \
                 --cluster-replica-validity-factor 0 --cluster-allow-replica-migration no \
                 --repl-ping-replica-period 1"
            ))
        };
        let nodes: Vec<Server> = bus_ports.iter().map(start).collect();
        let mut clients: Vec<Client> = nodes.iter().map(Server::client).collect();
        let ids: Vec<String> = clients.iter_mut().map(|node| node.get("CLUSTER MYID")).collect();

        for (i, node) in clients.iter_mut().enumerate() {
            node.ok(&format!("CLUSTER SET-CONFIG-EPOCH {}", i + 1));
            if i < PRIMARIES {
                let (first, end) = (i * SLOTS / PRIMARIES, (i + 1) * SLOTS / PRIMARIES);
                node.ok(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
            }
        }
        // Introducing every pair is quicker than gossip.
        for (i, node) in clients.iter_mut().enumerate() {
            for (other, bus_port) in nodes.iter().zip(&bus_ports).take(i) {
                node.ok(&format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", other.port));
            }
        }
        for (replica, primary) in clients[PRIMARIES..].iter_mut().zip(&ids) {
            let replicate = format!("CLUSTER REPLICATE {primary}");
            wait_until("the replica knows its primary", || replica.run(&replicate) == "OK");
        }
        for node in &mut clients {
            wait_until("the cluster has formed", || {
                node.run("CLUSTER INFO").contains("cluster_state:ok")
                    && node.run("CLUSTER NODES").matches("slave").count() == PRIMARIES
            });
        }
        (0..PRIMARIES).for_each(|i| nodes[i + PRIMARIES].catch_up_with(&nodes[i]));
        Self { nodes, ids }
    }

    pub fn url(&self, node: usize) -> String {
        format!("redis://127.0.0.1:{}", self.nodes[node].port)
    }

    /// The `redis` crate's cluster client, with enough retries to outlast a move or a failover.
    pub fn client(&self) -> ClusterConnection {
        let builder = ClusterClient::builder((0..self.nodes.len()).map(|node| self.url(node)))
            .retries(600)
            .retry_wait_formula(1, 2)
            .min_retry_wait(5)
            .max_retry_wait(50);
        builder.build().and_then(|client| client.get_connection()).expect("the cluster is up")
    }

    pub fn slot(&self, key: &str) -> u16 {
        self.running().next().expect("a node runs").get(&format!("CLUSTER KEYSLOT {key}"))
    }

    /// The primary that holds `key`, once all running nodes agree on it.
    pub fn owner(&self, key: &str) -> usize {
        let slot = self.slot(key);
        poll("the nodes agree on the slot's owner", || {
            let mut views = self.running().map(|mut node| self.owner_by(&mut node, slot));
            let first = views.next()??;
            views.all(|view| view == Some(first)).then_some(first)
        })
    }

    fn owner_by(&self, node: &mut Client, slot: u16) -> Option<usize> {
        let holds = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            matches!((first.parse(), last.parse()), (Ok(a), Ok(b)) if (a..=b).contains(&slot))
        };
        let table = node.run("CLUSTER NODES");
        let line = table.lines().find(|line| line.split(' ').skip(8).any(holds))?;
        self.ids.iter().position(|id| line.starts_with(id))
    }

    fn running(&self) -> impl Iterator<Item = Client> {
        let connect = |node: &Server| redis::Client::open(node.url())?.get_connection();
        self.nodes.iter().filter_map(move |node| connect(node).ok().map(Client))
    }

    /// The node that `node` replicates, or that replicates it.
    pub fn partner(node: usize) -> usize {
        (node + PRIMARIES) % (2 * PRIMARIES)
    }

    /// Starts a classic move of `key`'s slot to the next primary. No key has moved yet.
    pub fn begin_move(&self, key: &str) -> Move<'_> {
        let (slot, from) = (self.slot(key), self.owner(key));
        let to = (from + 1) % PRIMARIES;
        self.nodes[to].client().ok(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", self.ids[from]));
        self.nodes[from].client().ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.ids[to]));
        Move { cluster: self, slot, from, to }
    }

    pub fn moves_atomically(&self) -> bool {
        let help = self.nodes[0].client().run("CLUSTER HELP");
        help.contains("MIGRATESLOTS") || help.contains("MIGRATION")
    }

    /// Moves `key`'s slot to the next primary: atomically if the server can, and else key by key.
    /// Gives whether it was atomic.
    pub fn move_slot_atomically_if_possible(&self, key: &str) -> bool {
        let (slot, from) = (self.slot(key), self.owner(key));
        let to = (from + 1) % PRIMARIES;
        let help = self.nodes[from].client().run("CLUSTER HELP");
        if help.contains("MIGRATESLOTS") {
            let valkey = format!("SLOTSRANGE {slot} {slot} NODE {}", self.ids[to]);
            self.nodes[from].client().ok(&format!("CLUSTER MIGRATESLOTS {valkey}"));
        } else if help.contains("MIGRATION") {
            let import = format!("CLUSTER MIGRATION IMPORT {slot} {slot}");
            let _task: String = self.nodes[to].client().get(&import);
        } else {
            self.begin_move(key).finish();
            return false;
        }
        wait_until("the slot has moved", || self.owner(key) == to);
        true
    }

    /// Has the replica of `key`'s primary take over in good order, with no write lost.
    pub fn fail_over(&self, key: &str) {
        let heir = Self::partner(self.owner(key));
        self.nodes[heir].client().ok("CLUSTER FAILOVER");
        wait_until("the replica has taken over", || self.owner(key) == heir);
    }

    /// Kills `key`'s primary, and waits until the cluster has elected its replica.
    pub fn kill_primary(&mut self, key: &str) {
        let primary = self.owner(key);
        self.nodes[primary].kill();
        wait_until("the replica is elected", || self.owner(key) == Self::partner(primary));
        for mut node in self.running() {
            wait_until("the cluster is up", || node.run("CLUSTER INFO").contains("state:ok"));
        }
    }
}

/// A slot on its way from one primary to another, by `MIGRATE`.
pub struct Move<'a> {
    cluster: &'a Cluster,
    slot: u16,
    from: usize,
    to: usize,
}

impl Move<'_> {
    /// Moves keys until the old primary has none left. It still owns the slot, and answers `ASK`.
    pub fn move_keys(&self) {
        let mut from = self.cluster.nodes[self.from].client();
        let port = self.cluster.nodes[self.to].port;
        loop {
            let keys: Vec<String> = from.get(&format!("CLUSTER GETKEYSINSLOT {} 50", self.slot));
            if keys.is_empty() {
                return;
            }
            let reply =
                from.send(&crate::cmd!("MIGRATE", "127.0.0.1", port, "", 0, 60_000, "KEYS", keys));
            assert!(matches!(&*reply.text(), "OK" | "NOKEY"), "MIGRATE: {}", reply.text());
        }
    }

    pub fn finish(self) {
        self.move_keys();
        let assign = format!("CLUSTER SETSLOT {} NODE {}", self.slot, self.cluster.ids[self.to]);
        let third = PRIMARIES - self.from - self.to;
        for node in [self.to, self.from, third] {
            self.cluster.nodes[node].client().ok(&assign);
        }
    }
}
