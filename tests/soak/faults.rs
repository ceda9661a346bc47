//! The faults. Each one checks that it really happened.

use crate::clients::FILTER;
use crate::pair::{Pair, restart};
use std::thread::sleep;
use std::time::Duration;
use testkit::cmd;
use testkit::{Client, wait_until};

/// Long enough for the clients to do some of everything.
const A_WHILE: Duration = Duration::from_millis(300);

const POLICIES: [&str; 8] = [
    "noeviction",
    "allkeys-lru",
    "allkeys-lfu",
    "allkeys-random",
    "volatile-lru",
    "volatile-lfu",
    "volatile-random",
    "volatile-ttl",
];
/// Only some servers have these.
const NEWER_POLICIES: [&str; 2] = ["allkeys-lrm", "volatile-lrm"];

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    RestartFromOldSnapshot,
    RestartFromAof,
    /// The replica is cut off, the primary dies a while later, and the replica takes its place.
    LossyFailover,
    RestartReplica,
    Failover,
    Pause(&'static str),
    Bgsave,
    RewriteAof {
        preamble: &'static str,
    },
    FullSync {
        diskless: &'static str,
        load: &'static str,
    },
    DeleteFilter,
    Evict(&'static str),
}

/// The kills come first, so that a leak has the rest of the round to grow.
pub fn all(pair: &Pair) -> Vec<Fault> {
    let mut client = pair.primary.client();
    let is_known =
        |policy: &&str| client.run(&format!("CONFIG SET maxmemory-policy {policy}")) == "OK";
    let policies = POLICIES.into_iter().chain(NEWER_POLICIES.into_iter().filter(is_known));
    let faults = [
        Fault::RestartFromOldSnapshot,
        Fault::LossyFailover,
        Fault::RestartFromAof,
        Fault::RestartReplica,
        Fault::Failover,
        Fault::Pause("WRITE"),
        Fault::Pause("ALL"),
        Fault::Bgsave,
        Fault::RewriteAof { preamble: "no" },
        Fault::RewriteAof { preamble: "yes" },
        Fault::FullSync { diskless: "no", load: "disabled" },
        Fault::FullSync { diskless: "yes", load: "swapdb" },
        Fault::Failover,
        Fault::DeleteFilter,
    ];
    faults.into_iter().chain(policies.map(Fault::Evict)).collect()
}

impl Fault {
    pub fn strike(self, pair: &mut Pair) {
        let (mut primary, mut replica) = (pair.primary.client(), pair.replica.client());
        let ledger = pair.ledger;
        match self {
            Self::RestartFromOldSnapshot => ledger.losing_writes(|| {
                in_background(&mut primary, "BGSAVE");
                sleep(A_WHILE);
                restart(&mut pair.primary, "");
                resume_replication(pair);
            }),
            Self::RestartFromAof => ledger.losing_writes(|| {
                wait_for_children(&mut primary);
                restart(&mut pair.primary, "--appendonly yes");
                resume_replication(pair);
            }),
            Self::LossyFailover => ledger.losing_writes(|| {
                replica.ok("REPLICAOF NO ONE");
                sleep(A_WHILE);
                pair.primary.kill();
                pair.swap();
                assert_eq!(pair.state(), "suspect");
                pair.restart_replica();
            }),
            Self::RestartReplica => pair.restart_replica(),
            Self::Failover => {
                wait_until("FAILOVER starts", || primary.run("FAILOVER") == "OK");
                wait_until("the roles have changed", || {
                    replica.info::<String>("replication", "role") == "master"
                });
                pair.swap();
            }
            Self::Pause(mode) => {
                // Longer than a lease, and than the period of the module's timer.
                primary.ok(&format!("CLIENT PAUSE 1100 {mode}"));
                primary.run("DEL wait-for-the-pause");
            }
            Self::Bgsave => {
                [primary, replica].iter_mut().for_each(|it| in_background(it, "BGSAVE"))
            }
            Self::RewriteAof { preamble } => {
                for client in [&mut primary, &mut replica] {
                    client.ok(&format!("CONFIG SET aof-use-rdb-preamble {preamble}"));
                    in_background(client, "BGREWRITEAOF");
                }
                sleep(A_WHILE);
                pair.compare_digests(|replica| replica.ok("DEBUG LOADAOF"));
            }
            Self::FullSync { diskless, load } => {
                primary.ok(&format!("CONFIG SET repl-diskless-sync {diskless}"));
                replica.ok(&format!("CONFIG SET repl-diskless-load {load}"));
                let before: u64 = primary.info("stats", "sync_full");
                primary.ok("DEBUG CHANGE-REPL-ID");
                primary.run("CLIENT KILL TYPE replica");
                wait_until("a full sync", || primary.info::<u64>("stats", "sync_full") > before);
            }
            Self::DeleteFilter => assert_eq!(primary.run(&format!("UNLINK {FILTER}")), "1"),
            Self::Evict(policy) => {
                squeeze(&mut primary, policy);
                if pair.state() != "enforcing" {
                    ledger.note("filter evicted");
                }
            }
        }
    }
}

/// Waits until the replica has noticed the new process, so that its old link is not taken for up.
fn resume_replication(pair: &Pair) {
    let mut primary = pair.primary.client();
    wait_until("the replica is back", || {
        primary.info::<u64>("replication", "connected_slaves") > 0
    });
}

fn wait_for_children(client: &mut Client) {
    let busy = ["rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"];
    wait_until("no save runs", || {
        let info: redis::InfoDict = client.get("INFO persistence");
        busy.iter().all(|field| info.get(field) == Some(0))
    });
}

fn in_background(client: &mut Client, command: &str) {
    wait_for_children(client);
    let reply = client.run(command);
    assert!(reply.starts_with("Background"), "{reply}");
    wait_for_children(client);
    for status in ["rdb_last_bgsave_status", "aof_last_bgrewrite_status"] {
        assert_eq!(client.info::<String>("persistence", status), "ok");
    }
}

/// Leaves the server no free memory, and pushes other keys in for a while.
fn squeeze(client: &mut Client, policy: &str) {
    let used: u64 = client.info("memory", "used_memory");
    let limit = used - client.info::<u64>("memory", "mem_not_counted_for_evict");
    let before: u64 = client.info("stats", "evicted_keys");
    client.ok(&format!("CONFIG SET maxmemory-policy {policy} maxmemory {limit}"));
    let mut refused = false;
    for number in 0..300 {
        let set = cmd!("SET", format!("ballast:{number}"), vec![0_u8; 8000], "EX", 2);
        refused |= client.send(&set).text().starts_with("OOM");
        sleep(A_WHILE / 150);
    }
    let evicted = client.info::<u64>("stats", "evicted_keys") > before;
    assert!(if policy == "noeviction" { refused } else { evicted }, "memory never ran out");
    client.ok("CONFIG SET maxmemory 0");
}
