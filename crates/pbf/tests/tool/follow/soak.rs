//! Promises 6 and 7 under one fault after another, with nobody repairing anything. `make soak-follow`
//! runs it for `SOAK_SECONDS`, and for one round of the faults at least.

use super::database::Database;
use super::traffic::{TABLE, Traffic};
use crate::pbf::Running;
use cacheguard::link::Link;
use std::time::{Duration, Instant};
use testkit::{Client, Flavor, MySql, Postgres, Sentinel, cmd, wait_until};

const SHARDS: u16 = 4;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillFollower,
    StopFollower,
    /// A second one takes over from one that is stopped, which then wakes up.
    TwoFollowers,
    RestartFromOldSnapshot,
    /// The follower is new too, so the log must come from the database again.
    RestartAllFromOldSnapshot,
    RestartFromAof,
    /// The old primary takes writes for a moment more.
    Failover,
    KillPrimary,
    Pause,
    DeleteShard,
    Flush,
    Evict,
    RestartDatabase,
    LoseLog,
    RestoreDatabase,
    Truncate,
}

use Fault::*;

const FAULTS: [Fault; 16] = [
    KillFollower,
    RestartFromOldSnapshot,
    StopFollower,
    Failover,
    RestartDatabase,
    DeleteShard,
    TwoFollowers,
    RestartFromAof,
    LoseLog,
    KillPrimary,
    RestoreDatabase,
    Pause,
    RestartAllFromOldSnapshot,
    Evict,
    Truncate,
    Flush,
];

#[test]
#[ignore = "slow: make soak-follow"]
fn on_postgres() {
    run(&mut Postgres::logical());
}

#[test]
#[ignore = "slow: make soak-follow"]
fn on_mysql() {
    run(&mut MySql::start(Flavor::MySql));
}

#[test]
#[ignore = "slow: make soak-follow"]
fn on_mariadb() {
    run(&mut MySql::start(Flavor::MariaDb));
}

struct Soak<'a> {
    database: &'a mut dyn Database,
    group: Sentinel,
    traffic: &'a Traffic,
    link: Link,
    follower: Option<Running>,
}

pub fn run(database: &mut dyn Database) {
    let seconds = std::env::var("SOAK_SECONDS").map_or(90, |text| text.parse().unwrap());
    // Nothing stale expires by itself while the soak runs.
    let group =
        Sentinel::with("--cacheguard.null-ttl 3600 --cacheguard.lease-ms 200 --appendfsync no");
    let traffic = &Traffic::new(&group.url(), database, SHARDS);
    let follower = Some(traffic.start_follower());
    let mut soak = Soak { database, group, traffic, link: traffic.link(), follower };
    traffic.during(|| {
        let start = Instant::now();
        traffic.wait_until_healed(&mut soak.link);
        for (turn, fault) in FAULTS.into_iter().cycle().enumerate() {
            if turn >= FAULTS.len() && start.elapsed() >= Duration::from_secs(seconds) {
                break;
            }
            traffic.read_many(&mut soak.link);
            print!("{:5.1} s  {fault:?}", start.elapsed().as_secs_f64());
            soak.strike(fault);
            let struck = Instant::now();
            traffic.wait_until_healed(&mut soak.link);
            println!(": healed in {:.2} s", struck.elapsed().as_secs_f64());
            traffic.read_many(&mut soak.link);
            soak.compare_digests();
        }
    });
}

impl Soak<'_> {
    fn primary(&self) -> Client {
        self.group.nodes[self.group.primary()].client()
    }

    fn follower(&self) -> &Running {
        self.follower.as_ref().expect("one runs")
    }

    fn strike(&mut self, fault: Fault) {
        let traffic = self.traffic;
        match fault {
            KillFollower => self.without_follower(|_| traffic.wait_for_writes()),
            StopFollower => {
                self.follower().signal("STOP");
                self.wait_until_suspect();
                traffic.read_many(&mut self.link);
                self.follower().signal("CONT");
            }
            TwoFollowers => {
                let second = traffic.start_follower();
                wait_until("it stands by", || second.stderr().contains("standing by"));
                let first = self.follower.replace(second).expect("one runs");
                let stood_by = first.stderr().matches("standing by").count();
                first.signal("STOP");
                self.wait_until_suspect();
                traffic.wait_until_healed(&mut self.link);
                first.signal("CONT");
                wait_until("the first gives way", || {
                    first.stderr().matches("standing by").count() > stood_by
                });
            }
            RestartFromOldSnapshot => self.restart_from_old_snapshot(),
            RestartAllFromOldSnapshot => {
                self.primary().ok("SAVE");
                traffic.wait_for_writes();
                traffic.wait_until_healed(&mut self.link);
                self.without_follower(|soak| soak.restart_primary(""));
            }
            RestartFromAof => {
                let mut primary = self.primary();
                primary.ok("CONFIG SET appendonly yes");
                wait_until("the AOF is written", || {
                    let info: redis::InfoDict = primary.get("INFO persistence");
                    ["aof_rewrite_in_progress", "aof_rewrite_scheduled"]
                        .iter()
                        .all(|busy| info.get(busy) == Some(0))
                });
                traffic.wait_for_writes();
                self.restart_primary("--appendonly yes");
                self.primary().ok("CONFIG SET appendonly no");
            }
            Failover => self.group.fail_over(),
            KillPrimary => {
                self.group.kill_primary();
                self.group.revive();
            }
            Pause => {
                self.primary().ok("CLIENT PAUSE 2500 WRITE");
                self.primary().run("DEL wait-for-the-pause");
            }
            DeleteShard => assert_eq!(self.primary().run(&format!("UNLINK {{{TABLE}:1}}")), "1"),
            Flush => self.primary().ok("FLUSHALL"),
            Evict => self.evict_a_filter(),
            RestartDatabase => self.database.restart(),
            LoseLog => self.without_follower(|soak| {
                traffic.wait_for_writes();
                soak.database.lose_log();
            }),
            RestoreDatabase => {
                self.database.back_up();
                traffic.wait_for_writes();
                traffic.wait_until_healed(&mut self.link);
                traffic.read_many(&mut self.link);
                self.without_follower(|soak| {
                    traffic.replace_rows(|| soak.database.restore());
                    // So that the new history passes the position in the old one.
                    (0..8).for_each(|_| traffic.wait_for_writes());
                });
            }
            Truncate => traffic.replace_rows(|| {
                self.database.session().execute(&format!("TRUNCATE TABLE {TABLE}")).unwrap();
            }),
        }
    }

    /// `kill -9`, and a new one afterwards.
    fn without_follower(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        self.follower = None;
        meanwhile(self);
        self.follower = Some(self.traffic.start_follower());
    }

    fn wait_until_suspect(&self) {
        let mut primary = self.primary();
        wait_until("every lease has ended", || {
            primary.info::<u16>("cacheguard", "cacheguard_filters_suspect") == SHARDS
        });
    }

    fn restart_from_old_snapshot(&mut self) {
        self.primary().ok("SAVE");
        self.traffic.wait_for_writes();
        self.restart_primary("");
    }

    fn restart_primary(&mut self, options: &str) {
        let primary = self.group.primary();
        let node = &mut self.group.nodes[primary];
        if let Some(at) = node.command.iter().position(|word| word == "--replicaof") {
            node.command.drain(at..at + 3);
        }
        let usual = node.command.len();
        node.command.extend(options.split_whitespace().map(String::from));
        node.restart();
        node.command.truncate(usual);
    }

    fn evict_a_filter(&mut self) {
        let mut primary = self.primary();
        let used: u64 = primary.info("memory", "used_memory");
        primary.ok(&format!("CONFIG SET maxmemory-policy allkeys-random maxmemory {used}"));
        let mut number = 0;
        wait_until("a filter is evicted", || {
            number += 1;
            primary.send(&cmd!("SET", format!("ballast:{number}"), vec![0_u8; 20_000], "EX", 2));
            primary.info::<u16>("cacheguard", "cacheguard_filters_enforcing") < SHARDS
        });
        primary.ok("CONFIG SET maxmemory 0");
    }

    /// Promise 5.
    fn compare_digests(&self) {
        self.group.settle();
        let (index, mut primary) = (self.group.primary(), self.primary());
        let replica = &self.group.nodes[1 - index];
        wait_until("the replica is linked", || {
            primary.info::<u64>("replication", "connected_slaves") > 0
                && replica.client().info::<String>("replication", "master_link_status") == "up"
        });
        primary.ok("CLIENT PAUSE 60000 WRITE");
        replica.catch_up_with(&self.group.nodes[index]);
        let digests = [primary.run("DEBUG DIGEST"), replica.client().run("DEBUG DIGEST")];
        primary.ok("CLIENT UNPAUSE");
        assert_eq!(digests[0], digests[1], "promise 5: the replica differs");
    }
}

impl Drop for Soak<'_> {
    fn drop(&mut self) {
        if let Some(follower) = self.follower.as_ref().filter(|_| std::thread::panicking()) {
            eprintln!("--- log of the follower ---\n{}", follower.stderr());
        }
    }
}
