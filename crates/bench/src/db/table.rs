//! The application's table in PostgreSQL, behind a pool of connections.

use super::pool::Pool;
use postgres::{Client, Statement};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use testkit::Postgres;

pub const POOL: usize = 16;
const VALUE_BYTES: usize = 100;

/// A row's value: its version, padded.
pub fn value(version: u64) -> String {
    format!("{version:0VALUE_BYTES$}")
}

struct Session {
    client: Client,
    select: Statement,
    update: Statement,
}

pub struct Table {
    /// The ids of the rows are those below this.
    pub rows: u64,
    /// The reads that got this far, and those among them that found no row.
    pub queries: AtomicU64,
    pub empty_queries: AtomicU64,
    sessions: Pool<Session>,
}

impl Table {
    pub fn create(server: &Postgres, rows: u64) {
        let mut client = server.client();
        let create = format!(
            "CREATE TABLE users AS SELECT id::bigint, '{}'::text AS value \
             FROM generate_series(0, {rows} - 1) AS id; ALTER TABLE users ADD PRIMARY KEY (id)",
            value(0)
        );
        for statement in [&create, "VACUUM ANALYZE users", "CHECKPOINT"] {
            client.batch_execute(statement).expect("the table is made");
        }
    }

    /// With `slow`, reading a row takes 5 ms.
    pub fn open(server: &Postgres, rows: u64, slow: bool) -> Self {
        let sleep = if slow { ", pg_sleep(0.005)" } else { "" };
        let select = format!("SELECT value FROM users{sleep} WHERE id = $1");
        let update = format!(
            "UPDATE users SET value = lpad((value::bigint + 1)::text, {VALUE_BYTES}, '0') \
             WHERE id = $1 RETURNING value"
        );
        let sessions = Pool::new(POOL, || {
            let mut client = server.client();
            let [select, update] =
                [&select, &update].map(|sql| client.prepare(sql).expect("valid SQL"));
            Session { client, select, update }
        });
        Self { rows, queries: 0.into(), empty_queries: 0.into(), sessions }
    }

    pub fn select(&self, id: u64) -> Option<String> {
        let row = self.query(id, |session| &session.select);
        self.queries.fetch_add(1, Relaxed);
        self.empty_queries.fetch_add(row.is_none().into(), Relaxed);
        row
    }

    /// Raises a row's version, and gives the new one.
    pub fn update(&self, id: u64) -> u64 {
        self.query(id, |session| &session.update)
            .expect("the row exists")
            .parse()
            .expect("a version")
    }

    fn query(&self, id: u64, statement: fn(&Session) -> &Statement) -> Option<String> {
        let row = self.sessions.with(|session| {
            let statement = statement(session).clone();
            session.client.query_opt(&statement, &[&(id as i64)])
        });
        row.expect("PostgreSQL answers").map(|row| row.get(0))
    }
}
