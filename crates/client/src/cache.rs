//! Reads and writes one table through cacheguard, with the `redis` crate.

use redis::{Cmd, ConnectionLike, RedisError, RedisResult};
use std::time::{Duration, Instant};

#[derive(Debug, thiserror::Error)]
pub enum Error<E> {
    /// Nothing is known about the row. Answer 503, never 404.
    #[error("try again in {0:?}")]
    TryLater(Duration),
    #[error("database: {0}")]
    Database(E),
    #[error("redis: {0}")]
    Redis(#[from] RedisError),
}

/// The shard that `item` belongs to, as the module and `pbf` compute it.
pub fn shard_of(item: &str, shards: u32) -> u32 {
    crc32fast::hash(item.as_bytes()) % shards
}

/// Rows are cached at `table:id`, or at `{table:shard}:id` when `shards` is not 0.
pub struct GuardedCache {
    pub table: String,
    pub shards: u32,
}

impl GuardedCache {
    /// Gives the row, or `None` if it does not exist. `load` queries the SQL primary.
    pub fn read<E>(
        &self,
        redis: &mut impl ConnectionLike,
        item: &str,
        timeout: Duration,
        load: impl FnOnce() -> Result<Option<Vec<u8>>, E>,
    ) -> Result<Option<Vec<u8>>, Error<E>> {
        let deadline = Instant::now() + timeout;
        let token = loop {
            let (word, payload): (String, redis::Value) = self.guard("GET", item).query(redis)?;
            match word.as_str() {
                "HIT" => return Ok(Some(parse(payload)?)),
                "NULL" | "BLOCKED" | "INVALID" => return Ok(None),
                "MISS" => break parse::<Vec<u8>>(payload)?,
                _ => {
                    // BUSY or SHED.
                    let wait = Duration::from_millis(parse(payload)?);
                    let left = deadline.saturating_duration_since(Instant::now());
                    if word != "BUSY" || left.is_zero() {
                        return Err(Error::TryLater(wait));
                    }
                    std::thread::sleep(wait.min(left));
                }
            }
        };
        let row = load();
        // A report that is lost costs one lease period, so it must not fail the read.
        let _ = match &row {
            Ok(Some(row)) => self.guard("SET", item).arg(token).arg(row).exec(redis),
            Ok(None) => self.guard("NULL", item).arg(token).exec(redis),
            Err(_) => self.guard("FAIL", item).arg(token).exec(redis),
        };
        row.map_err(Error::Database)
    }

    /// Call between `INSERT` and `COMMIT`. If `commit` is never called, roll back.
    pub fn insert<E>(
        &self,
        redis: &mut impl ConnectionLike,
        item: &str,
        commit: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), Error<E>> {
        redis::cmd("PBF.ADD").arg(self.filter(item)).arg(item).exec(redis)?;
        let committed = commit();
        // Also after an error: a commit whose reply was lost has still happened.
        self.guard("ADD", item).exec(redis)?;
        committed.map_err(Error::Database)
    }

    /// Call after an `UPDATE` or `DELETE` has committed.
    pub fn invalidate(&self, redis: &mut impl ConnectionLike, item: &str) -> RedisResult<()> {
        redis::cmd("DEL").arg(self.key(item)).exec(redis)
    }

    /// Call after a `DELETE` has committed, if the id is never used again.
    pub fn retire(&self, redis: &mut impl ConnectionLike, item: &str) -> RedisResult<()> {
        self.invalidate(redis, item)?;
        redis::cmd("PBF.DEL").arg(self.filter(item)).arg(item).exec(redis)
    }

    fn filter(&self, item: &str) -> String {
        match self.shards {
            0 => self.table.clone(),
            shards => format!("{{{}:{}}}", self.table, shard_of(item, shards)),
        }
    }

    fn key(&self, item: &str) -> String {
        format!("{}:{item}", self.filter(item))
    }

    fn guard(&self, verb: &str, item: &str) -> Cmd {
        let mut cmd = redis::cmd(&format!("GUARD.{verb}"));
        cmd.arg(self.filter(item)).arg(item).arg(self.key(item));
        cmd
    }
}

fn parse<T: redis::FromRedisValue>(payload: redis::Value) -> RedisResult<T> {
    Ok(redis::from_redis_value(payload)?)
}
