//! One follower, one node and one table, step by step.

use crate::pbf::{Running, command, held, pbf};
use testkit::{Client, Postgres, Server, cmd, manual, wait_until};

struct Rig {
    server: Server,
    postgres: Postgres,
    redis: Client,
}

impl Rig {
    /// A table `users` with the ids 1 to 2,000.
    fn new() -> Self {
        let (server, postgres) = (Server::start(), Postgres::logical());
        let rig = Self { redis: server.client(), server, postgres };
        rig.sql("CREATE TABLE users (id int PRIMARY KEY, name text); INSERT INTO users SELECT generate_series(1, 2000)");
        rig
    }

    fn sql(&self, sql: &str) {
        self.postgres.client().batch_execute(sql).unwrap();
    }

    fn start(&self, url: &str, options: &str) -> Running {
        let words = format!(
            "follow users --db {} --table users --error 1e-9 {options}",
            self.postgres.url()
        );
        Running::start(&mut command(url, &words))
    }

    fn follow(&mut self, options: &str) -> Running {
        let follower = self.start(&self.server.url(), options);
        self.catch_up();
        follower
    }

    fn stat(&mut self, field: &str) -> String {
        self.redis.map("GUARD.STATS users").remove(field).unwrap()
    }

    /// Waits until the follower has dealt with all that is committed.
    #[track_caller]
    fn catch_up(&mut self) {
        let start = std::time::Instant::now();
        wait_until("the follower is current", || {
            let (waited_ms, stats) =
                (start.elapsed().as_millis(), self.redis.map("GUARD.STATS users"));
            stats["follower"] == "current"
                && stats["lag_ms"].parse::<u128>().unwrap() + 2 < waited_ms
        });
    }

    /// Waits for the answer, since on a loaded machine a lease can end at any time.
    #[track_caller]
    fn expect_blocked(&mut self, id: u64) {
        wait_until("the id is blocked", || {
            self.redis.run(&format!("DEL users:{id}"));
            self.redis.run(&format!("GUARD.GET users {id} users:{id}")) == "BLOCKED nil"
        });
    }

    fn cache(&mut self, keys: &str) {
        keys.split(' ').for_each(|key| self.redis.ok(&format!("SET {key} row EX 1000")));
    }

    fn keys(&mut self) -> String {
        let mut keys: Vec<String> = self.redis.get("KEYS *:*");
        keys.sort();
        keys.join(" ")
    }
}

#[test]
fn every_change_reaches_the_filter_and_the_cache() {
    let mut rig = Rig::new();
    let follower = rig.follow("--cache-key users:{item} --cache-key page:{item}:html");
    assert_eq!(held(&mut rig.redis, "users", 1..=3000), 2000);
    rig.expect_blocked(2001);

    rig.cache("users:1 page:1:html users:2 users:3 users:3000 users:4");
    rig.redis.run("HSET users:5 not ours");
    rig.sql(
        "INSERT INTO users VALUES (2001); UPDATE users SET name = 'new' WHERE id IN (1, 5);
         DELETE FROM users WHERE id = 2; UPDATE users SET id = 3000 WHERE id = 3",
    );
    rig.catch_up();
    assert_eq!(rig.keys(), "users:4 users:5");
    assert_eq!(held(&mut rig.redis, "users", 1..=3000), 2002, "a deleted row's item stays");

    rig.cache("users:7 page:7:html users:count users:007 page:7:json orders:7");
    rig.redis.ok("SET users:8 kept-for-good");
    rig.sql("TRUNCATE users");
    rig.catch_up();
    assert_eq!(rig.keys(), "orders:7 page:7:json users:007 users:5 users:8 users:count");
    rig.expect_blocked(1);

    wait_until("it has said so", || follower.stderr().contains("users is current"));
    follower.signal("TERM");
    let ended = follower.end().is(
        0,
        &[
            "building users, because it is new",
            "built users: 2,000 ids",
            "users is current",
            "stopped",
        ],
    );
    assert!(ended.says("built users: 0 ids"), "{ended:#?}");
    wait_until("the lease has ended", || rig.stat("state") == "suspect");
    assert_eq!(rig.stat("follower"), "behind");
    assert!(rig.stat("advice").contains("pbf follow"));

    // It resumes where it stopped, so the cache stays.
    rig.cache("users:9 users:10");
    rig.sql("INSERT INTO users VALUES (9)");
    let follower = rig.follow("--cache-key users:{item} --cache-key page:{item}:html");
    assert_eq!(rig.redis.run("EXISTS users:9 users:10"), "1");
    assert_eq!(held(&mut rig.redis, "users", 1..=3000), 1);
    assert!(
        !follower.stderr().contains("build") && !follower.stderr().contains("standing by"),
        "{}",
        follower.stderr()
    );
}

#[test]
fn it_rebuilds_when_the_table_grows_or_shrinks_and_when_asked() {
    let mut rig = Rig::new();
    let follower = rig.follow("");
    rig.sql("INSERT INTO users SELECT 50000 * generate_series(2001, 40000)");
    wait_until("it has been rebuilt", || rig.stat("items") == "40000" && rig.stat("layers") == "1");
    rig.sql("DELETE FROM users WHERE id > 50000 * 20000");
    wait_until("it has been rebuilt", || rig.stat("items") == "20000");

    rig.sql("DELETE FROM users WHERE id = 7");
    rig.catch_up();
    rig.cache("users:8");
    rig.redis.ok("PBF.ENFORCE users OFF");
    pbf(&rig.server, "rebuild users").is(0, &["The follower has rebuilt users"]);
    assert_eq!(held(&mut rig.redis, "users", 1..=3000), 1999);
    assert_eq!((rig.stat("state"), rig.keys()), ("warming".into(), "users:8".into()));
    rig.redis.ok("PBF.ENFORCE users");
    rig.expect_blocked(7);

    let unfollow = format!("unfollow users --db {}", rig.postgres.url());
    pbf(&rig.server, &unfollow).is(1, &["a follower is at work"]);
    follower.signal("INT");
    follower.end().is(0, &["outgrown its capacity", "pbf rebuild asked for it"]);
    pbf(&rig.server, "rebuild users").is(1, &["none is at work"]);
    pbf(&rig.server, &unfollow).is(0, &["no longer followed"]);
    assert_eq!((rig.stat("state"), rig.stat("follower")), ("suspect".into(), "none".into()));
    let left = "SELECT 1 FROM pg_replication_slots UNION SELECT 1 FROM pg_publication";
    assert!(rig.postgres.client().query(left, &[]).unwrap().is_empty());
}

#[test]
fn a_second_follower_waits_and_takes_over_from_one_that_is_paused() {
    let mut rig = Rig::new();
    let first = rig.follow("");
    let second = rig.start(&rig.server.url(), "");
    wait_until("it stands by", || second.stderr().contains("standing by"));

    first.signal("STOP");
    rig.cache("users:1 users:2");
    rig.sql("INSERT INTO users VALUES (2001); DELETE FROM users WHERE id = 1");
    rig.catch_up();
    assert_eq!((rig.keys(), held(&mut rig.redis, "users", 2001..=2002)), ("users:2".into(), 1));

    first.signal("CONT");
    wait_until("the first gives way", || first.stderr().contains("standing by"));
    rig.sql("INSERT INTO users VALUES (2002)");
    rig.catch_up();
    assert_eq!(held(&mut rig.redis, "users", 2001..=2002), 2);
}

#[test]
fn it_heals_after_a_restart_a_flush_and_an_outage_of_the_database() {
    let mut rig = Rig::new();
    let config = rig.server.dir.path().join("pbf.toml");
    let text = format!(
        "redis = '{}'\ndb = '{}'\n[[filter]]\nname = 'users'\ntable = 'users'\nerror = 1e-9\nsettings = {{ null-ttl = 7 }}",
        rig.server.url(),
        rig.postgres.url()
    );
    std::fs::write(&config, text).unwrap();
    let mut follow = std::process::Command::new(env!("CARGO_BIN_EXE_pbf"));
    let follower = Running::start(follow.args(["follow", "--config"]).arg(config));
    rig.catch_up();

    // The snapshot has the old row and lacks the new one.
    rig.cache("users:1 users:2");
    rig.redis.ok("SAVE");
    rig.sql("INSERT INTO users VALUES (2001); UPDATE users SET name = 'new' WHERE id = 1");
    rig.catch_up();
    rig.server.restart();
    rig.redis = rig.server.client();
    rig.catch_up();
    assert_eq!((rig.keys(), held(&mut rig.redis, "users", 2001..=2002)), ("users:2".into(), 1));

    rig.postgres.stop();
    wait_until("the lease has ended", || rig.stat("state") == "suspect");
    rig.postgres.restart();
    rig.sql("INSERT INTO users VALUES (2002)");
    rig.catch_up();
    assert_eq!((rig.keys(), held(&mut rig.redis, "users", 2001..=2002)), ("users:2".into(), 2));
    assert_eq!(follower.stderr().matches("pbf: building").count(), 1, "{}", follower.stderr());

    // An application's add gets there first, and knows nothing of the table.
    rig.redis.send(&cmd!(
        "EVAL",
        "redis.call('DEL', KEYS[1]) redis.call('PBF.ADD', KEYS[1], 1)",
        1,
        "users"
    ));
    rig.catch_up();
    assert_eq!((rig.keys(), held(&mut rig.redis, "users", 1..=3000)), (String::new(), 2002));
    assert_eq!(rig.redis.map("GUARD.CONFIG users")["null-ttl"], "7");
    rig.expect_blocked(2003);
}

#[test]
fn the_manuals_acl_is_enough_and_a_missing_right_is_named_at_the_start() {
    let mut rig = Rig::new();
    let rules = manual::acl_rules("pbf");
    rig.redis.ok(&format!("ACL SETUSER follower {rules} on >secret"));
    let url = format!("redis://follower:secret@127.0.0.1:{}", rig.server.port);
    rig.start(&url, "--cache-key other:{item}").end().is(1, &["NOPERM"]);
    assert_eq!(rig.redis.run("DBSIZE"), "0");
    assert!(
        rig.postgres.client().query("SELECT 1 FROM pg_replication_slots", &[]).unwrap().is_empty()
    );

    rig.cache("users:1");
    let _follower = rig.start(&url, "");
    rig.catch_up();
    assert_eq!(rig.keys(), "");
    rig.expect_blocked(2001);
}

#[test]
#[ignore = "slow: make test-large"]
fn a_large_commit_that_redis_is_slow_to_take_fits_in_100_mb() {
    let mut rig = Rig::new();
    let follower = rig.follow("");
    rig.sql("INSERT INTO users SELECT generate_series(2001, 4000000)");
    rig.redis.ok("CLIENT PAUSE 8000 WRITE");
    for id in (500_000..=4_000_000).step_by(500_000) {
        wait_until("it has got there", || held(&mut rig.redis, "users", id..=id) == 1);
    }
    rig.catch_up();
    assert_eq!(rig.stat("items"), "4000000");
    let status = std::fs::read_to_string(format!("/proc/{}/status", follower.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak_kb: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    println!("peak: {peak_kb} kB");
    assert!(peak_kb < 100_000, "{peak_kb} kB");
}
