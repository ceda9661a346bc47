//! A database that can be followed, and the faults that any can have.

use testkit::{Postgres, wait_until};

pub trait Database {
    /// For `--db`.
    fn url(&self) -> String;

    /// Makes a session on any thread, unless the server is down.
    fn connector(&self) -> Connector;

    /// A clean shutdown, and a start on the same files.
    fn restart(&mut self);

    /// Drops the log that a follower would resume from. None is running.
    fn lose_log(&mut self);

    fn back_up(&mut self);

    /// Starts again from the files of [`Database::back_up`].
    fn restore(&mut self);

    #[track_caller]
    fn session(&self) -> Box<dyn Session> {
        self.connector()().expect("the database is up")
    }
}

pub type Connector = Box<dyn Fn() -> Option<Box<dyn Session>> + Send + Sync>;

/// `None` means that the connection is lost.
pub trait Session {
    /// Gives the number of rows changed.
    fn execute(&mut self, sql: &str) -> Option<u64>;

    /// A query for two `BIGINT` columns.
    fn pairs(&mut self, sql: &str) -> Option<Vec<(i64, i64)>>;
}

impl Database for Postgres {
    fn url(&self) -> String {
        self.url()
    }

    fn connector(&self) -> Connector {
        let url = self.url();
        Box::new(move || Some(Box::new(postgres::Client::connect(&url, postgres::NoTls).ok()?)))
    }

    fn restart(&mut self) {
        self.stop();
        self.restart();
    }

    fn lose_log(&mut self) {
        let drop = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots";
        wait_until("the slot is free", || self.client().execute(drop, &[]).is_ok_and(|n| n == 1));
    }

    fn back_up(&mut self) {
        self.back_up();
    }

    fn restore(&mut self) {
        self.restore();
    }
}

impl Session for postgres::Client {
    fn execute(&mut self, sql: &str) -> Option<u64> {
        unless_lost(postgres::Client::execute(self, sql, &[]))
    }

    fn pairs(&mut self, sql: &str) -> Option<Vec<(i64, i64)>> {
        let rows = unless_lost(self.query(sql, &[]))?;
        Some(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }
}

/// Class 57 is the server's word that it is shutting down.
fn unless_lost<T>(result: Result<T, postgres::Error>) -> Option<T> {
    let is_lost = |error: &postgres::Error| error.code().is_none_or(|c| c.code().starts_with("57"));
    result.inspect_err(|error| assert!(is_lost(error), "{error:?}")).ok()
}
