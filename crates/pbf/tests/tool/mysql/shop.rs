//! A database with a table `users`, and a Redis beside it.

use crate::pbf::{Ended, Running, command};
use std::process::Command;
use std::time::Instant;
use testkit::mysql::{DIGITS, numbers};
use testkit::{Client, Flavor, MySql, Server, cmd, wait_until};

pub const PASSWORD: &str = "s3cret";

pub struct Shop {
    pub db: MySql,
    pub server: Server,
    pub redis: Client,
}

impl Shop {
    pub fn start(flavor: Flavor) -> Self {
        Self::with(flavor, "")
    }

    /// `users` has the ids 1 to 1,000, and the account `app` has the rights that the manual lists.
    pub fn with(flavor: Flavor, options: &str) -> Self {
        let (db, server) = (MySql::with(flavor, options), Server::start());
        let more = if flavor == Flavor::MariaDb { ", REPLICA MONITOR" } else { "" };
        db.run(&format!(
            "CREATE USER app IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON shop.* TO app;
             GRANT PROCESS, REPLICATION CLIENT, REPLICATION SLAVE{more} ON *.* TO app;
             {DIGITS};
             CREATE TABLE users (id bigint PRIMARY KEY, name varchar(50));
             INSERT INTO users (id) {}",
            numbers(1, 3)
        ));
        Self { db, redis: server.client(), server }
    }

    #[track_caller]
    pub fn sql(&self, statements: &str) {
        self.db.run(statements);
    }

    pub fn url(&self, user: &str) -> String {
        format!("mysql://{user}@127.0.0.1:{}/shop", self.db.port)
    }

    /// `pbf WORDS`, with no locale and with the password in the environment.
    pub fn bare(&self, words: &str) -> Command {
        let mut tool = command(&self.server.url(), words);
        tool.env_clear().env("MYSQL_PWD", PASSWORD);
        tool
    }

    /// `pbf WORDS --db URL`.
    pub fn start_pbf(&self, words: &str) -> Running {
        Running::start(&mut self.bare(&format!("{words} --db {}", self.url("app"))))
    }

    pub fn pbf(&self, words: &str) -> Ended {
        self.start_pbf(words).end()
    }

    /// Follows `users`, and has caught up.
    #[track_caller]
    pub fn follow(&mut self) -> Running {
        let follower = self.start_pbf("follow users --table users --error 1e-9");
        self.catch_up(&follower, "users");
        follower
    }

    /// Waits until the follower has dealt with all that is committed, for each of `filters`.
    #[track_caller]
    pub fn catch_up(&mut self, follower: &Running, filters: &str) {
        let start = Instant::now();
        for filter in filters.split(' ') {
            wait_until("the follower is current", || {
                let waited_ms = start.elapsed().as_millis();
                assert!(waited_ms < 55_000, "{filter} is not current:\n{}", follower.stderr());
                self.redis.run(&format!("EXISTS {filter}")) == "1" && {
                    let stats = self.redis.map(&format!("GUARD.STATS {filter}"));
                    let is_recent = |lag_ms: u128| lag_ms + 2 < waited_ms;
                    stats["follower"] == "current" && stats["lag_ms"].parse().is_ok_and(is_recent)
                }
            });
        }
    }

    pub fn holds(&mut self, filter: &str, item: impl AsRef<[u8]>) -> bool {
        self.redis.send(&cmd!("PBF.EXISTS", filter, item.as_ref())).text() == "1"
    }

    pub fn stat(&mut self, filter: &str, field: &str) -> String {
        self.redis.map(&format!("GUARD.STATS {filter}")).remove(field).unwrap_or_default()
    }

    pub fn cache(&mut self, ids: &[u64]) {
        ids.iter().for_each(|id| self.redis.ok(&format!("SET users:{id} row EX 1000")));
    }

    /// The ids whose rows are cached.
    pub fn cached(&mut self) -> Vec<u64> {
        let keys: Vec<String> = self.redis.get("KEYS users:*");
        let mut ids: Vec<u64> = keys.iter().map(|key| key[6..].parse().unwrap()).collect();
        ids.sort();
        ids
    }

    /// Runs statements that write the row `id`, which the follower must take from the binlog alone.
    #[track_caller]
    pub fn expect_streamed(&mut self, follower: &Running, id: u64, statements: &str) {
        self.cache(&[1, id]);
        self.sql(statements);
        self.catch_up(follower, "users");
        assert!(self.holds("users", id.to_string()), "{statements}\n{}", follower.stderr());
        assert_eq!(self.cached(), [1], "{statements}\n{}", follower.stderr());
    }

    /// Runs statements that bring the row `id`, after which a follower must rebuild and sweep.
    #[track_caller]
    pub fn expect_rebuilt(&mut self, id: u64, cause: &str, statements: &str) {
        // A new one, since a follower spaces out its rebuilds.
        let follower = self.follow();
        self.cache(&[1]);
        self.sql(statements);
        self.catch_up(&follower, "users");
        assert!(self.holds("users", id.to_string()), "{statements}\n{}", follower.stderr());
        assert_eq!(self.cached(), [0; 0], "{statements}\n{}", follower.stderr());
        stop(follower).is(0, &[cause]);
    }
}

pub fn stop(follower: Running) -> Ended {
    follower.signal("TERM");
    follower.end()
}
