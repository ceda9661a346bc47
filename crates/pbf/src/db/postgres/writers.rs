//! Waits for particular transactions to end. Any role may see their locks, which they keep until
//! their rows are visible.

use super::connection::Connection;
use crate::error::Result;
use std::time::Duration;

/// How often to look.
pub const PAUSE: Duration = Duration::from_millis(20);

/// Every transaction of a user in this database, and of any prepared one. A transaction that has
/// yet to write counts too, since an ORM may put its INSERT off until the commit.
const IN_DATABASE: &str = "SELECT DISTINCT l.virtualtransaction
    FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid)
    WHERE (l.pid IS NULL OR NOT $1) AND CASE WHEN l.pid IS NULL
        THEN l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
        ELSE a.datname = current_database() AND a.usesysid IS NOT NULL
            AND l.pid <> pg_backend_pid() AND a.application_name <> 'cacheguard' END";

const OF_TABLES: &str = "SELECT DISTINCT virtualtransaction FROM pg_locks
    WHERE (pid IS NULL OR NOT $1) AND relation = ANY ($2::oid[]) AND mode = 'RowExclusiveLock'
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

const STILL_OPEN: &str =
    "SELECT coalesce('the transaction of process ' || pid, 'a prepared transaction')
    FROM pg_locks WHERE virtualtransaction = ANY ($1::text[]) LIMIT 1";

pub struct Writers {
    /// An array of the tables' ids, or `None` for the whole database.
    tables: Option<String>,
    /// An array of the transactions waited for.
    open: String,
    /// A transaction that is prepared changes its name, so the prepared ones are waited for last.
    is_last_round: bool,
}

impl Writers {
    pub fn in_database(sql: &mut Connection) -> Result<Self> {
        Self::list(sql, None, false)
    }

    pub fn of_tables(sql: &mut Connection, ids: &[u32]) -> Result<Self> {
        Self::list(sql, Some(array(ids)), false)
    }

    fn list(sql: &mut Connection, tables: Option<String>, is_last_round: bool) -> Result<Self> {
        let only_prepared = &*is_last_round.to_string();
        let open = match &tables {
            None => sql.query(IN_DATABASE, &[only_prepared])?,
            Some(tables) => sql.query(OF_TABLES, &[only_prepared, tables])?,
        };
        Ok(Self { tables, open: array(&open), is_last_round })
    }

    /// One that has yet to end, in words.
    pub fn pending(&mut self, sql: &mut Connection) -> Result<Option<String>> {
        loop {
            let one = sql.query(STILL_OPEN, &[&self.open])?.pop();
            if one.is_some() || self.is_last_round {
                return Ok(one);
            }
            *self = Self::list(sql, self.tables.take(), true)?;
        }
    }
}

fn array(values: &[impl ToString]) -> String {
    format!("{{{}}}", values.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
}
