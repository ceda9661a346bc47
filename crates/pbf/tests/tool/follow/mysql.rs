//! MySQL and MariaDB as a [`Database`].

use super::database::{Connector, Database, Session};
use mysql::prelude::Queryable;
use testkit::MySql;

impl Database for MySql {
    fn url(&self) -> String {
        self.url()
    }

    fn connector(&self) -> Connector {
        let url = format!("{}?prefer_socket=false", self.url());
        Box::new(move || Some(Box::new(mysql::Conn::new(&*url).ok()?)))
    }

    fn restart(&mut self) {
        self.stop();
        self.restart();
    }

    fn lose_log(&mut self) {
        // So that the follower lacks something even if nobody has written since it stopped.
        self.run("DROP TABLE IF EXISTS unread");
        self.purge();
    }

    fn back_up(&mut self) {
        self.back_up();
    }

    fn restore(&mut self) {
        self.restore();
    }
}

impl Session for mysql::Conn {
    fn execute(&mut self, sql: &str) -> Option<u64> {
        unless_lost(self.query_drop(sql)).map(|()| self.affected_rows())
    }

    fn pairs(&mut self, sql: &str) -> Option<Vec<(i64, i64)>> {
        unless_lost(self.query(sql))
    }
}

fn unless_lost<T>(result: mysql::Result<T>) -> Option<T> {
    const SHUTTING_DOWN: [u16; 3] = [1053, 1317, 1927];
    if let Err(mysql::Error::MySqlError(error)) = &result {
        assert!(SHUTTING_DOWN.contains(&error.code), "{error}");
    }
    result.ok()
}
