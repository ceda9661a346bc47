//! An application whose requests arrive on a schedule, whether or not earlier ones have ended.

use super::app::{Way, key};
use super::pool::Pool;
use crate::rig::{RATE, Rig};
use redis::{Cmd, FromRedisValue};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};
use testkit::{Postgres, cmd};

/// The rows of the table, all of which the filters hold.
pub const ROWS: u64 = 20_000;
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Served,
    Shed,
    OutOfTime,
    Failed,
}

pub struct Request {
    pub began: Duration,
    pub took: Duration,
    pub end: End,
}

pub struct Shop {
    way: Way,
    ttl_seconds: u64,
    redis: Pool<redis::Connection>,
    database: Pool<postgres::Client>,
    pub query_ms: AtomicU64,
    pub is_down: AtomicBool,
    /// Queries that still wait for a connection give up.
    is_closed: AtomicBool,
    pub round_trips: AtomicU64,
    pub queries: AtomicU64,
    _rig: Rig,
}

impl Shop {
    /// `settings` are cacheguard's, besides `value-ttl`.
    pub fn open(
        postgres: &Postgres,
        way: Way,
        filters: u64,
        pool: usize,
        ttl_seconds: u64,
        settings: &str,
    ) -> Self {
        let (mut rig, family) = (Rig::start(""), way.family().expect("both ways have a filter"));
        for filter in (0..filters).map(|filter| format!("f{filter}")) {
            rig.reserve(family, &filter, RATE, 2 * ROWS);
            // Half of them have no row, as after deletions.
            rig.add(family, &filter, 0..2 * ROWS);
            if way == Way::Cacheguard {
                rig.client.ok(&format!("PBF.ENFORCE {filter}"));
                rig.client.ok(&format!("GUARD.CONFIG {filter} value-ttl {ttl_seconds} {settings}"));
            }
        }
        Self {
            way,
            ttl_seconds,
            redis: Pool::new(8, || rig.server.client().0),
            database: Pool::new(pool, || postgres.client()),
            query_ms: 0.into(),
            is_down: false.into(),
            is_closed: false.into(),
            round_trips: 0.into(),
            queries: 0.into(),
            _rig: rig,
        }
    }

    /// Starts `request` so many times a second, with its number and the time since the start.
    pub fn serve(
        &self,
        per_second: u32,
        seconds: u32,
        request: impl Fn(u64, Duration) -> End + Sync,
    ) -> Vec<Request> {
        let (start, request) = (Instant::now(), &request);
        thread::scope(|scope| {
            let spawn = |number: u32| {
                let began = Duration::from_secs(number.into()) / per_second;
                sleep(began.saturating_sub(start.elapsed()));
                scope.spawn(move || {
                    let end = request(number.into(), began);
                    Request { began, took: start.elapsed() - began, end }
                })
            };
            let threads: Vec<_> = (0..per_second * seconds).map(spawn).collect();
            self.is_closed.store(true, Relaxed);
            threads.into_iter().map(|thread| thread.join().expect("it ended")).collect()
        })
    }

    pub fn read(&self, filter: u64, id: u64) -> End {
        let (filter, began) = (format!("f{filter}"), Instant::now());
        loop {
            let step = match self.way {
                Way::Cacheguard => self.guarded(&filter, id, began.elapsed()),
                _ => self.recipe(&filter, id),
            };
            match step {
                Ok(end) => return end,
                Err(wait) if began.elapsed() + wait > PATIENCE => return End::OutOfTime,
                Err(wait) => sleep(wait),
            }
        }
    }

    /// A page of rows that nobody else asks for. The recipe locks each row, and so reads each alone.
    pub fn read_page(&self, ids: &[u64]) -> End {
        if self.way != Way::Cacheguard {
            let mut ends = ids.iter().map(|&id| self.read(0, id));
            return ends.find(|&end| end != End::Served).unwrap_or(End::Served);
        }
        let pairs = Vec::from_iter(ids.iter().map(|&id| (id, key(id))));
        let answers: Vec<(String, String)> = self.ask(&cmd!("GUARD.MGET", "f0", pairs));
        if answers.iter().any(|(word, _)| word != "MISS") {
            return End::Shed;
        }
        let Ok(rows) = self.select(ids) else { return End::Failed };
        let mut fills = redis::pipe();
        for ((&id, (_, token)), row) in ids.iter().zip(answers).zip(rows) {
            fills.add_command(cmd!("GUARD.SET", "f0", id, key(id), token, row));
        }
        self.round_trips.fetch_add(1, Relaxed);
        self.redis.with(|redis| fills.exec(redis)).expect("Redis answers");
        End::Served
    }

    /// `Err` is a time to wait before asking again.
    fn guarded(&self, filter: &str, id: u64, waited: Duration) -> Result<End, Duration> {
        let (key, waited_ms) = (key(id), waited.as_millis() as u64);
        let (word, payload): (String, Option<String>) =
            self.ask(&cmd!("GUARD.GET", filter, id, key, "WAITED", waited_ms));
        let payload = payload.unwrap_or_default();
        let report = match &*word {
            "BUSY" => return Err(Duration::from_millis(payload.parse().expect("a wait"))),
            "SHED" => return Ok(End::Shed),
            "MISS" => match self.select(&[id]).as_deref() {
                Ok([row]) => cmd!("GUARD.SET", filter, id, key, payload, row),
                Ok(_) => cmd!("GUARD.NULL", filter, id, key, payload),
                Err(()) => {
                    self.ask::<()>(&cmd!("GUARD.FAIL", filter, id, key, payload));
                    let (value,): (Option<String>,) = self.ask(&cmd!("MGET", key));
                    return Ok(value.map_or(End::Failed, |_| End::Served));
                }
            },
            _ => return Ok(End::Served),
        };
        self.ask::<()>(&report);
        Ok(End::Served)
    }

    fn recipe(&self, filter: &str, id: u64) -> Result<End, Duration> {
        let exists = format!("{}.EXISTS", self.way.family().unwrap_or_default());
        let (key, lock) = (key(id), format!("lock:{id}"));
        if !self.ask::<bool>(&cmd!(exists, filter, id))
            || self.ask::<Option<String>>(&cmd!("GET", key)).is_some()
        {
            return Ok(End::Served);
        }
        if !self.ask::<bool>(&cmd!("SET", lock, 1, "NX", "EX", 3)) {
            return Err(Duration::from_millis(50));
        }
        let rows = self.select(&[id]);
        if let Ok(rows) = &rows {
            self.ask::<()>(&cmd!(
                "SETEX",
                key,
                self.ttl_seconds,
                rows.first().map_or("NONE", |it| it)
            ));
        }
        self.ask::<()>(&cmd!("DEL", lock));
        Ok(rows.map_or(End::Failed, |_| End::Served))
    }

    /// The sleep is for each row found, so a query that finds none is quick.
    fn select(&self, ids: &[u64]) -> Result<Vec<String>, ()> {
        self.queries.fetch_add(1, Relaxed);
        self.database.with(|client| {
            let table = if self.is_down.load(Relaxed) { "gone" } else { "users" };
            let seconds = self.query_ms.load(Relaxed) as f64 / 1000.0 / ids.len() as f64;
            let ids = Vec::from_iter(ids.iter().map(|&id| id as i64));
            let sql = format!(
                "SELECT value, pg_sleep({seconds})::text FROM {table} WHERE id = ANY($1) ORDER BY id"
            );
            if self.is_closed.load(Relaxed) {
                return Err(());
            }
            Ok(client.query(&sql, &[&ids]).map_err(drop)?.iter().map(|row| row.get(0)).collect())
        })
    }

    fn ask<T: FromRedisValue>(&self, command: &Cmd) -> T {
        self.round_trips.fetch_add(1, Relaxed);
        self.redis.with(|redis| command.query(redis)).expect("Redis answers")
    }
}
