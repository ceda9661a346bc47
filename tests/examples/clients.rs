//! One scenario for every client example, with and without shards, in each protocol it speaks.

use crate::driver::Driver;
use crate::stack;
use cacheguard::shard_of;
use std::process::Command;
use testkit::{Client, Server, wait_until};

#[test]
fn rust() {
    run(&[2, 3], || None);
}

#[test]
fn python() {
    run(&[2, 3], || with(stack::python(), &["examples/clients/python/driver.py"]));
}

#[test]
fn typescript() {
    run(&[2, 3], || with(Command::new("node"), &["examples/clients/typescript/dist/driver.js"]));
}

#[test]
fn go() {
    run(&[2], || Some(Command::new("target/go-driver"))); // redigo has no RESP3.
}

#[test]
#[ignore = "needs Jedis: make test-java"]
fn java() {
    run(&[2, 3], || with(Command::new("java"), &["-Dfile.encoding=UTF-8", "Driver"]));
}

#[test]
fn the_module_agrees_with_the_shard_vectors() {
    let server = Server::start();
    let mut redis = server.client();
    for [item, shards, shard] in shard_vectors() {
        redis.ok("FLUSHALL");
        redis.ok(&format!("PBF.RESERVE f 0.01 10 SHARD {shard} {shards}"));
        assert_eq!(redis.run(&format!("PBF.ADD f {item}")), "1");
    }
}

fn shard_vectors() -> impl Iterator<Item = [&'static str; 3]> {
    let lines = include_str!("../../examples/clients/shard-vectors.tsv").lines().skip(1);
    lines.map(|line| line.split('\t').collect::<Vec<_>>().try_into().expect("three columns"))
}

fn with(mut program: Command, args: &[&str]) -> Option<Command> {
    program.args(args);
    Some(program)
}

fn run(protocols: &[u8], program: impl Fn() -> Option<Command>) {
    for &protocol in protocols {
        for shards in [0, 4] {
            println!("RESP{protocol}, {shards} shards");
            let server = Server::start();
            let app = Driver::start(program(), server.port, protocol, shards);
            let mut scenario = Scenario { app, redis: server.client(), shards };
            scenario.warm();
            scenario.reads(protocol);
            scenario.writes();
            scenario.waits();
            scenario.failures();
            for [item, shards, shard] in shard_vectors() {
                scenario.app.expect(&format!("shard {item} {shards}"), shard);
            }
        }
    }
}

struct Scenario {
    app: Driver,
    redis: Client,
    shards: u32,
}

impl Scenario {
    fn filter(&self, item: &str) -> String {
        match self.shards {
            0 => "users".into(),
            shards => format!("{{users:{}}}", shard_of(item, shards)),
        }
    }

    /// Runs a command in which `FILTER` and `KEY` stand for those of `item`.
    fn on(&mut self, item: &str, line: &str) -> String {
        let line = line.replace("KEY", &format!("FILTER:{item}"));
        self.redis.run(&line.replace("FILTER", &self.filter(item)))
    }

    fn stat(&mut self, item: &str, field: &str) -> u64 {
        self.redis.map(&format!("GUARD.STATS {}", self.filter(item)))[field].parse().unwrap()
    }

    /// Becomes the loader of `item`, and gives the token.
    fn take_lease(&mut self, item: &str) -> String {
        let answer = self.on(item, &format!("GUARD.GET FILTER {item} KEY"));
        answer.strip_prefix("MISS ").unwrap_or_else(|| panic!("{item}: {answer}")).into()
    }

    /// Enforcing filters that hold the ids 1 to 9.
    fn warm(&mut self) {
        let filters: Vec<_> = match self.shards {
            0 => vec![("users".into(), String::new())],
            n => (0..n).map(|i| (format!("{{users:{i}}}"), format!("SHARD {i} {n}"))).collect(),
        };
        for (filter, shard) in filters {
            self.redis.ok(&format!("PBF.RESERVE {filter} 1e-9 1000 {shard}"));
            self.redis.ok(&format!("GUARD.CONFIG {filter} item-format int lease-ms 60000"));
            self.redis.ok(&format!("PBF.ENFORCE {filter}"));
        }
        for id in 1..=9 {
            assert_eq!(self.on(&id.to_string(), &format!("PBF.ADD FILTER {id}")), "1");
        }
    }

    fn reads(&mut self, protocol: u8) {
        self.app.expect("read 999 1000", "absent"); // BLOCKED
        self.app.expect("read abc 1000", "absent"); // INVALID
        self.app.expect("read 1 1000", "load");
        self.app.expect("Zoë", "found Zoë");
        self.app.expect("read 1 1000", "found Zoë");
        self.app.expect("read 2 1000", "load");
        self.app.expect("none", "absent");
        self.app.expect("read 2 1000", "absent"); // NULL

        // An empty row is a row.
        self.app.expect("read 3 1000", "load");
        self.app.expect("", "found ");
        self.app.expect("read 3 1000", "found ");

        let clients = self.redis.run("CLIENT LIST");
        assert_eq!(clients.contains("resp=3"), protocol == 3, "{clients}");
    }

    fn writes(&mut self) {
        // The id is in the filter before the commit, and a null cached meanwhile is dropped after.
        for (item, commit) in [("10", "ok"), ("11", "fail")] {
            self.app.expect(&format!("insert {item} 0"), "commit");
            let token = self.take_lease(item);
            assert_eq!(self.on(item, &format!("GUARD.NULL FILTER {item} KEY {token}")), "1");
            match commit {
                "ok" => self.app.expect(commit, "done"),
                _ => self.app.expect_error(commit, "the database is down"),
            }
            self.app.expect(&format!("read {item} 1000"), "load");
            self.app.expect("new", "found new");
        }

        // An update that overtakes a load leaves the old row uncached.
        self.app.expect("invalidate 10 0", "done");
        self.app.expect("read 10 1000", "load");
        assert_eq!(self.on("10", "DEL KEY"), "1");
        self.app.expect("old", "found old");
        self.app.expect("read 10 1000", "load");
        self.app.expect("newer", "found newer");

        self.app.expect("retire 10 0", "done");
        self.app.expect("read 10 1000", "absent");
    }

    fn waits(&mut self) {
        // BUSY is retried until the deadline, or until the other loader fills the key.
        let token = self.take_lease("4");
        self.app.expect("read 4 30", "later");
        let busy = self.stat("4", "busy");
        self.app.send("read 4 60000");
        wait_until("the reader has retried", || self.stat("4", "busy") >= busy + 2);
        assert_eq!(self.on("4", &format!("GUARD.SET FILTER 4 KEY {token} theirs")), "1");
        assert_eq!(self.app.receive(), "found theirs");

        // SHED is "try later" at once.
        let token = self.take_lease("5");
        assert_eq!(self.on("5", "DEL KEY"), "1");
        assert_eq!(self.on("5", "GUARD.CONFIG FILTER max-loads 1"), "OK");
        self.app.expect("read 5 60000", "later");
        assert_eq!(self.stat("5", "shed"), 1);
        self.on("5", &format!("GUARD.FAIL FILTER 5 KEY {token}"));
        assert_eq!(self.on("5", "GUARD.CONFIG FILTER max-loads 0"), "OK");
    }

    fn failures(&mut self) {
        // A failed query is reported, so the next reader does not wait out the lease.
        self.app.expect("read 6 1000", "load");
        self.app.expect_error("fail", "the database is down");
        self.app.expect("read 6 20000", "load");
        self.app.expect("back", "found back");

        // An error from Redis is never "not found".
        assert_eq!(self.on("7", "RPUSH KEY x"), "1");
        self.app.expect_error("read 7 1000", "wrong kind of value");

        // A row that was loaded is served even if it cannot be stored.
        self.app.expect("read 8 1000", "load");
        self.redis.ok("CONFIG SET maxmemory 1");
        self.app.expect("unstored", "found unstored");
        assert_eq!(self.on("8", "MGET KEY"), "nil");
    }
}
