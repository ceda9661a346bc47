//! The application: readers, writers and a rebuilder, which follow the primary and retry.
//! The sleeps pace the traffic and widen its races; nothing waits on them for a result.

use crate::ledger::{DELETED, Ledger, UNBORN};
use redis::{Cmd, FromRedisValue};
use std::thread::sleep;
use std::time::{Duration, Instant};
use testkit::cmd;

pub const FILTER: &str = "rows";
const FIRST_ROWS: i64 = 2000;
/// The first ids are read and updated often, and never deleted.
const HOT_ROWS: i64 = 10;

/// Errors that pass, if the caller tries again.
const PASSING: [&str; 5] = ["READONLY", "LOADING", "MASTERDOWN", "UNBLOCKED", "OOM"];
/// Errors that end a rebuild.
const BUILD_LOST: [&str; 2] = ["no such build", "build is in doubt"];

pub fn create_table(sql: &mut postgres::Client) -> Ledger {
    let ledger = Ledger::default();
    (0..FIRST_ROWS).for_each(|_| ledger.set_live(ledger.new_id(), true));
    let script = format!(
        "CREATE TABLE rows (id bigint PRIMARY KEY, version bigint NOT NULL);
         INSERT INTO rows SELECT id, 1 FROM generate_series(0, {FIRST_ROWS} - 1) id"
    );
    sql.batch_execute(&script).unwrap();
    ledger
}

pub struct App<'a> {
    ledger: &'a Ledger,
    sql: postgres::Client,
    redis: Option<redis::Connection>,
    rng: fastrand::Rng,
}

fn key(id: i64) -> String {
    format!("row:{id}")
}

impl<'a> App<'a> {
    pub fn new(ledger: &'a Ledger, sql: postgres::Client, seed: u64) -> Self {
        Self { ledger, sql, redis: None, rng: fastrand::Rng::with_seed(seed) }
    }

    fn dawdle(&mut self, max_ms: u64) {
        sleep(Duration::from_micros(self.rng.u64(..max_ms * 1000)));
    }

    /// Sends a command until a primary takes it. `None` if the run is over, or the build is lost.
    fn send<T: FromRedisValue>(&mut self, command: &Cmd) -> Option<T> {
        while !self.ledger.is_stopped() {
            let connect = || {
                let url = self.ledger.primary_url.lock().unwrap().clone();
                redis::Client::open(url)?.get_connection()
            };
            let outcome = self.redis.take().map_or_else(connect, Ok).and_then(|mut redis| {
                let reply = command.query(&mut redis)?;
                self.redis = Some(redis);
                Ok(reply)
            });
            match outcome {
                Ok(reply) => return Some(reply),
                Err(error) if BUILD_LOST.iter().any(|text| error.to_string().contains(text)) => {
                    self.ledger.note("build lost");
                    return None;
                }
                Err(error) if error.is_io_error() => self.ledger.note("connection lost"),
                Err(error) => match error.code().filter(|code| PASSING.contains(code)) {
                    Some(code) => self.ledger.note(code),
                    None => panic!("an unexpected error: {error}"),
                },
            }
            self.dawdle(20);
        }
        None
    }

    /// A hot row, one of the newest, which are those that a fault loses, or any row.
    fn some_id(&mut self) -> i64 {
        let ids = self.ledger.ids();
        let ranges = [0..HOT_ROWS, ids - 100..ids + 2, 0..ids];
        let range = self.rng.choice(ranges).unwrap();
        self.rng.i64(range)
    }

    pub fn read(&mut self) -> Option<()> {
        self.dawdle(2);
        let id = if self.rng.u8(..4) == 0 { self.rng.i64(1 << 32..) } else { self.some_id() };
        let mut get = cmd!("GUARD.GET", FILTER, id, key(id));
        if self.rng.bool() {
            get.arg("BLOCK").arg(100);
        }
        let (before, sent) = (self.ledger.row(id), Instant::now());
        let (word, payload): (String, Option<String>) = self.send(&get)?;
        self.ledger.note(&word);
        match &*word {
            "BLOCKED" => self.ledger.judge_block(id, before),
            "HIT" => {
                let version = payload.unwrap().trim().parse().unwrap();
                self.ledger.judge_version(id, version, before, sent);
            }
            "NULL" if before.is_live && self.ledger.row(id).is_live => {
                self.ledger.judge_version(id, UNBORN, before, sent);
            }
            "NULL" | "BUSY" | "SHED" => {}
            "MISS" => self.load(id, &payload.unwrap())?,
            _ => panic!("an unexpected answer: {word}"),
        }
        Some(())
    }

    fn load(&mut self, id: i64, token: &str) -> Option<()> {
        let row = self.sql.query_opt("SELECT version FROM rows WHERE id = $1", &[&id]).unwrap();
        let fate = self.rng.u8(..100);
        self.dawdle(if fate == 0 { 400 } else { 4 });
        let report = |name: &str| cmd!(name, FILTER, id, key(id), token);
        let fill = match row {
            // The loader dies.
            _ if fate == 1 => return None,
            _ if fate == 2 => return self.send(&report("GUARD.FAIL")),
            None => report("GUARD.NULL"),
            Some(row) => report("GUARD.SET").arg(format!("{:500}", row.get::<_, i64>(0))).clone(),
        };
        let is_stored: bool = self.send(&fill)?;
        self.ledger.note(if is_stored { "fill stored" } else { "fill refused" });
        Some(())
    }

    pub fn write(&mut self) -> Option<()> {
        self.dawdle(10);
        let id = self.some_id();
        match self.rng.u8(..10) {
            0..4 => self.insert(),
            _ if !self.ledger.row(id).is_live => None,
            4 if id >= HOT_ROWS => {
                self.ledger.set_live(id, false);
                self.sql.execute("DELETE FROM rows WHERE id = $1", &[&id]).unwrap();
                self.invalidate(id, DELETED, &cmd!("DEL", key(id)), "delete")?;
                self.send(&cmd!("PBF.DEL", FILTER, id))
            }
            _ => {
                let update =
                    "UPDATE rows SET version = version + 1 WHERE id = $1 RETURNING version";
                let version = self.sql.query_opt(update, &[&id]).unwrap()?.get(0);
                self.invalidate(id, version, &cmd!("UNLINK", key(id)), "update")
            }
        }
    }

    fn insert(&mut self) -> Option<()> {
        let id = self.ledger.new_id();
        self.sql.batch_execute(&format!("BEGIN; INSERT INTO rows VALUES ({id}, 1)")).unwrap();
        let added: Option<()> = self.send(&cmd!("PBF.ADD", FILTER, id));
        self.dawdle(5);
        self.sql.batch_execute(if added.is_some() { "COMMIT" } else { "ROLLBACK" }).unwrap();
        self.ledger.set_live(id, added.is_some());
        // Some writers die here.
        added.filter(|()| self.rng.u8(..10) > 0)?;
        self.invalidate(id, 1, &cmd!("GUARD.ADD", FILTER, id, key(id)), "insert")
    }

    fn invalidate(&mut self, id: i64, version: i64, command: &Cmd, what: &str) -> Option<()> {
        let era = self.ledger.era();
        self.send::<()>(command)?;
        self.ledger.invalidated(id, version, era);
        self.ledger.note(what);
        Some(())
    }

    /// Whatever the filter's state, so that a gap stays long enough for a reader to find it.
    pub fn rebuild(&mut self) -> Option<()> {
        self.dawdle(1500);
        let capacity = self.rng.u32(500..10_000);
        let build: u64 = self.send(&cmd!("PBF.BEGIN", FILTER, "CAPACITY", capacity))?;
        // The lock waits for the transactions whose PBF.ADD came before the build.
        self.sql.batch_execute("BEGIN; LOCK TABLE rows IN SHARE MODE; COMMIT").unwrap();
        let rows = self.sql.query("SELECT id FROM rows", &[]).unwrap();
        for batch in rows.chunks(rows.len().div_ceil(8)) {
            let ids: Vec<i64> = batch.iter().map(|row| row.get(0)).collect();
            self.send::<()>(&cmd!("PBF.LOAD", FILTER, "BUILD", build, "ITEMS", ids))?;
            self.dawdle(60);
        }
        self.send::<()>(&cmd!("PBF.COMMIT", FILTER, build, rows.len()))?;
        self.ledger.note("rebuild");
        Some(())
    }
}
