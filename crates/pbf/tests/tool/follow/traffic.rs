//! An application whose writers never call Redis, and whose readers judge every answer.
//! The sleeps pace the traffic and widen its races; nothing waits on them for a result.

use super::database::{Connector, Database, Session};
use super::ledger::{ABSENT, Ledger};
use crate::pbf::{Running, command};
use cacheguard::Keys;
use cacheguard::link::{Client, Link, Options};
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};
use testkit::{cmd, wait_until};

pub const TABLE: &str = "things";
/// The default `max-lag-ms`.
const MAX_LAG: Duration = Duration::from_secs(1);
/// Redis's clock counts whole milliseconds.
const ROUNDING: Duration = Duration::from_millis(2);
const FIRST_ROWS: i64 = 600;
const HOT_ROWS: i64 = 12;
const WRITERS: i64 = 2;
const READERS: u64 = 3;

/// The read, and what the filter says of its follower in the same instant.
const READ: &str = "
    local all, stats = redis.call('GUARD.STATS', KEYS[1]), {}
    for i = 1, #all, 2 do stats[all[i]] = all[i + 1] end
    local answer = redis.call('GUARD.GET', KEYS[1], ARGV[1], KEYS[2])
    return {stats.follower == 'current' and stats.lag_ms, answer[1], answer[2]}";

pub struct Traffic {
    pub ledger: Ledger,
    pub keys: Keys,
    redis: Client,
    follow: (String, String),
    connect: Connector,
    ids: AtomicI64,
    versions: AtomicI64,
    /// Each client holds it for one turn.
    turn: RwLock<()>,
    is_over: AtomicBool,
}

/// Stops every thread when one ends, by a panic too.
struct StopAll<'a>(&'a AtomicBool);

impl Drop for StopAll<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl Traffic {
    /// Makes and fills the table.
    pub fn new(redis: &str, database: &dyn Database, shards: u16) -> Self {
        let sharding = if shards > 0 { format!("--shards {shards}") } else { String::new() };
        let words = format!("follow {TABLE} --db {} --table {TABLE} {sharding}", database.url());
        let traffic = Self {
            ledger: Ledger::default(),
            keys: Keys::new(TABLE, shards),
            redis: Client::open(
                redis,
                Options { timeout: Duration::from_secs(10), ..Options::default() },
            )
            .unwrap(),
            follow: (redis.into(), words),
            connect: database.connector(),
            ids: AtomicI64::new(0),
            versions: AtomicI64::new(1),
            turn: RwLock::new(()),
            is_over: AtomicBool::new(false),
        };
        let mut sql = database.session();
        let create =
            format!("CREATE TABLE {TABLE} (id BIGINT PRIMARY KEY, version BIGINT NOT NULL)");
        sql.execute(&create).unwrap();
        traffic.insert(&mut *sql, FIRST_ROWS).unwrap();
        traffic
    }

    pub fn start_follower(&self) -> Running {
        Running::start(&mut command(&self.follow.0, &self.follow.1))
    }

    /// Runs the clients for as long as `faults` does.
    pub fn during(&self, faults: impl FnOnce()) {
        std::thread::scope(|scope| {
            let _stop = StopAll(&self.is_over);
            for number in 0..WRITERS as u64 + READERS {
                let mut link = self.link();
                scope.spawn(move || {
                    let (_stop, mut sql) = (StopAll(&self.is_over), None);
                    let rng = &mut fastrand::Rng::with_seed(number);
                    while !self.is_over.load(SeqCst) {
                        sleep(Duration::from_micros(rng.u64(..6000)));
                        let _turn = self.turn.read().unwrap();
                        sql = sql.or_else(&self.connect);
                        let Some(session) = sql.as_deref_mut() else { continue };
                        let outcome = match number as i64 {
                            writer @ ..WRITERS => self.write(writer, session, rng),
                            _ => self.read(self.some_id(rng), &mut link, session, rng).map(drop),
                        };
                        sql = outcome.and(sql);
                    }
                });
            }
            faults();
        });
        println!("{:?}", self.ledger.tally());
        for what in ["HIT while current", "NULL while current", "BLOCKED", "MISS", "insert"] {
            assert!(self.ledger.count(what) > 0, "it never happened: {what}");
        }
    }

    pub fn link(&self) -> Link {
        let mut link = self.redis.link().expect("Redis is up");
        link.patience = Duration::ZERO;
        link
    }

    /// A hot row, one of the newest, which are those that a fault loses, any row, or none.
    fn some_id(&self, rng: &mut fastrand::Rng) -> i64 {
        let ids = self.ids.load(SeqCst);
        let ranges = [0..HOT_ROWS, ids - 200..ids + 4, 0..ids, 1 << 32..1 << 33];
        let range = rng.choice(ranges).unwrap();
        rng.i64(range)
    }

    fn insert(&self, sql: &mut dyn Session, count: i64) -> Option<()> {
        // Its ids are the inserter's alone until it is done.
        let (first, version) = (self.ids.load(SeqCst), self.versions.fetch_add(1, SeqCst));
        let ids: Vec<_> = (first..first + count).collect();
        let rows: Vec<_> = ids.iter().map(|id| format!("({id}, {version})")).collect();
        let insert = format!("INSERT INTO {TABLE} VALUES {}", rows.join(","));
        let outcome = self.commit(sql, &ids, version, &[&insert], "insert");
        self.ids.store(first + count, SeqCst);
        outcome
    }

    /// The first writer adds rows. The second changes them, deletes them and inserts them again.
    fn write(&self, writer: i64, sql: &mut dyn Session, rng: &mut fastrand::Rng) -> Option<()> {
        if writer == 0 {
            sleep(Duration::from_millis(10));
            return self.insert(sql, if rng.u8(..50) == 0 { 100 } else { 1 });
        }
        let (id, version) = (self.some_id(rng), self.versions.fetch_add(1, SeqCst));
        let update = format!("UPDATE {TABLE} SET version = {version} WHERE id = {id}");
        let insert = format!("INSERT INTO {TABLE} VALUES ({id}, {version})");
        let delete = format!("DELETE FROM {TABLE} WHERE id = {id}");
        match rng.u8(..4) {
            _ if id >= self.ids.load(SeqCst) => Some(()),
            0 => self.commit(sql, &[id], ABSENT, &[&delete], "delete"),
            _ => self.commit(sql, &[id], version, &[&update, &insert], "update"),
        }
    }

    /// Runs statements until one has changed a row.
    fn commit(
        &self,
        sql: &mut dyn Session,
        ids: &[i64],
        version: i64,
        statements: &[&str],
        what: &str,
    ) -> Option<()> {
        let mut is_done = false;
        self.ledger.write(ids, version, || {
            let mut outcomes = statements.iter().map(|statement| sql.execute(statement));
            is_done = outcomes.find(|rows| *rows != Some(0)).is_none_or(|rows| rows.is_some());
            is_done
        });
        is_done.then(|| self.ledger.note(what))
    }

    /// Promise 6. Says whether the answer was final and the follower current; `None` if the
    /// session is lost.
    fn read(
        &self,
        id: i64,
        link: &mut Link,
        sql: &mut dyn Session,
        rng: &mut fastrand::Rng,
    ) -> Option<bool> {
        let filter = self.keys.filter_of(id.to_string().as_bytes());
        let key = [filter, format!(":{id}").as_bytes()].concat();
        let sent = Instant::now() - ROUNDING;
        let Ok(reply) = link.call(filter, &cmd!("EVAL", READ, 2, filter, key, id)) else {
            self.ledger.note("no answer");
            return Some(false);
        };
        let (lag_ms, word, payload): (Option<u64>, String, Option<String>) = reply;
        self.ledger.note(&word);
        match &*word {
            "BLOCKED" => {
                let was_absent = self.ledger.has_had(id, ABSENT, sent - MAX_LAG);
                assert!(was_absent, "promise 6: row {id} is older than max-lag-ms, and BLOCKED");
            }
            "HIT" | "NULL" => {
                let Some(lag_ms) = lag_ms else { return Some(false) };
                let version = payload.map_or(ABSENT, |value| value.parse().unwrap());
                let is_fresh =
                    self.ledger.has_had(id, version, sent - Duration::from_millis(lag_ms));
                assert!(
                    is_fresh,
                    "promise 6: row {id} is served at version {version}, {lag_ms} ms behind"
                );
                self.ledger.note(&format!("{word} while current"));
            }
            "MISS" => {
                let rows =
                    sql.pairs(&format!("SELECT id, version FROM {TABLE} WHERE id = {id}"))?;
                sleep(Duration::from_micros(rng.u64(..2000)));
                let mut fill = cmd!(
                    if rows.is_empty() { "GUARD.NULL" } else { "GUARD.SET" },
                    filter,
                    id,
                    key,
                    payload
                );
                let _ = link.call::<bool>(filter, fill.arg(rows.first().map(|row| row.1)));
                return Some(false);
            }
            "BUSY" | "SHED" => return Some(false),
            _ => panic!("an unexpected answer: {word}"),
        }
        Some(lag_ms.is_some())
    }

    /// Promise 7: waits until every filter enforces, and has all that was committed before now.
    #[track_caller]
    pub fn wait_until_healed(&self, link: &mut Link) {
        let start = Instant::now();
        for filter in self.keys.filters() {
            wait_until("every filter has healed", || {
                assert!(!self.is_over.load(SeqCst), "a client failed");
                let waited_ms = start.elapsed().as_millis() as u64;
                link.call(filter, &cmd!("GUARD.STATS", filter)).is_ok_and(
                    |stats: cacheguard::Stats| {
                        stats.text("state") == Some("enforcing")
                            && stats.text("follower") == Some("current")
                            && stats.integer("lag_ms").is_some_and(|lag_ms| lag_ms + 2 < waited_ms)
                    },
                )
            });
        }
    }

    /// Reads the newest rows and some others, so that what a fault has left need not wait for a
    /// reader to find it.
    pub fn read_many(&self, link: &mut Link) {
        let (mut sql, ids) = ((self.connect)().expect("the database is up"), self.ids.load(SeqCst));
        let rng = &mut fastrand::Rng::with_seed(0);
        for id in (0..FIRST_ROWS / 2).chain((ids - FIRST_ROWS).max(FIRST_ROWS / 2)..ids) {
            self.read(id, link, &mut *sql, rng).expect("the database is up");
        }
    }

    /// Waits until the writers have made a good many changes of each kind.
    pub fn wait_for_writes(&self) {
        for (what, more) in [("insert", 10), ("update", 20), ("delete", 5)] {
            let wanted = self.ledger.count(what) + more;
            wait_until("the writers have gone on", || {
                assert!(!self.is_over.load(SeqCst), "a client failed");
                self.ledger.count(what) >= wanted
            });
        }
    }

    /// Holds the clients while the table is changed behind their backs, and notes its new rows.
    /// `change` must leave the database up.
    pub fn replace_rows(&self, change: impl FnOnce()) {
        let _turn = self.turn.write().unwrap();
        change();
        let all = format!("SELECT id, version FROM {TABLE}");
        let rows =
            (self.connect)().and_then(|mut sql| sql.pairs(&all)).expect("the database is up");
        let rows: std::collections::HashMap<_, _> = rows.into_iter().collect();
        for id in self.ledger.ids() {
            self.ledger.write(&[id], rows.get(&id).copied().unwrap_or(ABSENT), || true);
        }
    }
}
