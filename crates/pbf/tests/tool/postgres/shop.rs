//! A database with a table `users`, and a Redis beside it.

use crate::pbf::{Ended, Running, command};
use std::process::Command;
use std::time::Instant;
use testkit::postgres::LOGICAL;
use testkit::{Client, Postgres, Server, cmd, wait_until};

pub const FOLLOW: &str = "follow users --table users --error 1e-9";

pub struct Shop {
    pub postgres: Postgres,
    pub server: Server,
    pub redis: Client,
}

impl Shop {
    /// The role `app` owns `users`, which has the ids 1 to 100.
    pub fn start() -> Self {
        Self::on(Postgres::with(&format!("{LOGICAL} -c max_prepared_transactions=2")))
    }

    pub fn on(postgres: Postgres) -> Self {
        postgres.run(
            "CREATE ROLE app LOGIN REPLICATION; GRANT CREATE ON DATABASE postgres TO app;
             GRANT CREATE ON SCHEMA public TO app; CREATE EXTENSION citext",
        );
        let server = Server::start();
        let shop = Self { postgres, redis: server.client(), server };
        shop.sql(
            "CREATE TABLE users (id bigint PRIMARY KEY, name text);
             INSERT INTO users SELECT id, 'user ' || id FROM generate_series(1, 100) id",
        );
        shop
    }

    /// Runs statements as `app`, in one transaction.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<String> {
        self.postgres.run(&format!("SET ROLE app; {statements}"))
    }

    pub fn url(&self, role: &str) -> String {
        format!("postgres://{role}@127.0.0.1:{}/postgres", self.postgres.port)
    }

    /// `pbf WORDS`, with nothing of PostgreSQL's in the environment.
    pub fn bare(&self, words: &str) -> Command {
        let mut tool = command(&self.server.url(), words);
        for name in ["PGPASSWORD", "PGUSER", "PGSSLMODE", "PGSSLROOTCERT"] {
            tool.env_remove(name);
        }
        tool
    }

    /// `pbf WORDS --db URL`.
    pub fn command(&self, words: &str) -> Command {
        self.bare(&format!("{words} --db {}", self.url("app")))
    }

    pub fn start_pbf(&self, words: &str) -> Running {
        Running::start(&mut self.command(words))
    }

    pub fn pbf(&self, words: &str) -> Ended {
        self.start_pbf(words).end()
    }

    /// A config file for this shop, with these `[[filter]]` tables, as the flag that names it.
    pub fn config(&self, filters: &str) -> String {
        let (redis, db) = (self.server.url(), self.url("app"));
        let path = self.postgres.dir.path().join("pbf.toml");
        std::fs::write(&path, format!("redis = '{redis}'\ndb = '{db}'\n{filters}")).unwrap();
        format!("--config {}", path.display())
    }

    /// Follows `users`, and waits until its filter is current.
    pub fn follow(&mut self) -> Running {
        self.follow_with(self.command(FOLLOW), "users")
    }

    pub fn follow_with(&mut self, mut command: Command, filter: &str) -> Running {
        let follower = Running::start(&mut command);
        self.catch_up(&follower, filter);
        follower
    }

    /// Waits until the filter claims to have all that is committed by now, which is when it has a
    /// lease that was asked for later.
    #[track_caller]
    pub fn catch_up(&mut self, follower: &Running, filter: &str) {
        let start = Instant::now();
        wait_until("the filter has a new lease", || {
            let waited = start.elapsed();
            let stats = self.redis.map(&format!("GUARD.STATS {filter}"));
            assert!(waited.as_secs() < 55, "{stats:?}\n{}", follower.stderr());
            let is_new =
                |lag: &String| lag.parse().is_ok_and(|ms: u128| ms + 2 < waited.as_millis());
            stats.get("lag_ms").is_some_and(is_new) && stats["follower"] == "current"
        });
    }

    pub fn cache(&mut self, key: &str) {
        self.redis.send(&cmd!("SET", key, "old", "EX", 1000));
    }

    pub fn is_cached(&mut self, key: &str) -> bool {
        self.redis.send(&cmd!("MGET", key)).text() == "old"
    }

    /// Changes a setting of the server, and waits until new sessions have it.
    pub fn set(&self, name: &str, value: &str) {
        self.postgres.run(&format!("ALTER SYSTEM SET {name} = '{value}'"));
        self.postgres.run("SELECT pg_reload_conf()");
        self.wait_for(&format!("SELECT current_setting('{name}') = '{value}'"));
    }

    /// Waits until a query gives true.
    #[track_caller]
    pub fn wait_for(&self, query: &str) {
        let mut client = self.postgres.client();
        wait_until(query, || {
            client
                .query(query, &[])
                .unwrap()
                .iter()
                .any(|row| row.get::<_, Option<bool>>(0) == Some(true))
        });
    }

    pub fn holds(&mut self, filter: &str, item: impl AsRef<[u8]>) -> bool {
        self.redis.send(&cmd!("PBF.EXISTS", filter, item.as_ref())).text() == "1"
    }

    pub fn stat(&mut self, filter: &str, field: &str) -> String {
        self.redis.map(&format!("GUARD.STATS {filter}")).remove(field).unwrap_or_default()
    }

    #[track_caller]
    pub fn assert_nothing_made(&mut self) {
        let made =
            "SELECT slot_name FROM pg_replication_slots UNION SELECT pubname FROM pg_publication";
        assert_eq!(self.postgres.run(made), [""; 0]);
        assert_eq!(self.redis.run("DBSIZE"), "0");
    }
}

pub fn stop(follower: Running) {
    follower.signal("TERM");
    follower.end().is(0, &[]);
}

/// How often a follower has read a table.
pub fn builds(follower: &Running) -> usize {
    follower.stderr().matches("pbf: building").count()
}

pub fn run(command: &mut Command) -> Ended {
    Running::start(command).end()
}

/// A table with a column of each kind.
pub const KINDS: &str = r#"
    CREATE TYPE mood AS ENUM ('So so');
    CREATE DOMAIN code AS char(4);
    DO $$ BEGIN
        CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE DOMAIN nick AS varchar(9) COLLATE blind;
    EXCEPTION WHEN feature_not_supported THEN -- a build without ICU
        CREATE DOMAIN nick AS citext;
    END $$;
    CREATE TABLE kinds (small int2, big int8, wide numeric(20), id uuid, note text, code code,
        email citext, nick nick, bytes bytea, mood mood, absent text, empty text,
        price numeric(9, 2), at timestamptz, PRIMARY KEY (big, id));
    ALTER TABLE kinds REPLICA IDENTITY FULL"#;

pub const KINDS_ROW: &str = r"INSERT INTO kinds VALUES (-7, -9223372036854775808,
    18446744073709551615, 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', E'é\\N\t\n\r\b\f\x0b ', 'é',
    'İ@ΟΔΟΣ', 'Ada', '\x000a5c09ff0102030405060708090d0a', 'So so', NULL, '')";

/// Templates for [`KINDS`], with all the items that each gives its row.
pub const SPELLINGS: &[(&str, &[&[u8]])] = &[
    ("{big}:{id}", &[b"-9223372036854775808:a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    ("{wide}/{small}", &[b"18446744073709551615/-7"]),
    ("{note}", &["é\\N\t\n\r\x08\x0c\x0b ".as_bytes()]),
    ("{code}.", &["é.".as_bytes(), "é   .".as_bytes()]),
    ("{email:lower}", &["i\u{307}@οδος".as_bytes()]),
    ("{nick:exact}{{{mood}}}", &[b"Ada{So so}"]),
    ("{bytes:hex}", &[b"000a5c09ff0102030405060708090d0a"]),
    ("{bytes:uuid}", &[b"000a5c09-ff01-0203-0405-060708090d0a"]),
    ("{bytes:raw}", &[b"\0\n\\\t\xff\x01\x02\x03\x04\x05\x06\x07\x08\t\r\n"]),
    ("{empty}", &[b""]),
    ("{small}:{absent}", &[]),
];

/// The filters `k0`, `k1`... for [`SPELLINGS`].
pub fn spelling_filters() -> String {
    let filter = |(index, (item, _)): (usize, &(&str, _))| {
        format!(
            "[[filter]]\nname = 'k{index}'\ntable = 'kinds'\nitem = '{item}'\nerror = 1e-9\n\
             owns-keys = true\n"
        )
    };
    SPELLINGS.iter().enumerate().map(filter).collect()
}

#[track_caller]
pub fn assert_spelled(shop: &mut Shop) {
    for (index, (template, items)) in SPELLINGS.iter().enumerate() {
        let filter = format!("k{index}");
        assert!(items.iter().all(|item| shop.holds(&filter, item)), "{template}");
        assert_eq!(shop.stat(&filter, "items"), items.len().to_string(), "{template}");
    }
}
