//! MySQL 8 and MariaDB 10.5 and later, through `SELECT` and the binlog. Nothing is written to them.
//!
//! | Files | Job |
//! |---|---|
//! | `connection`, `server`, `table` | Sessions, and what the server and a table must be |
//! | `scan`, `writers` | Reading a table, and waiting for open transactions before that |
//! | `gtid`, `place` | Positions, and resuming from them |
//! | `events`, `rows`, `charset`, `statement` | What one event of the binlog says |
//! | `reader`, `changes`, `transactions` | The thread that turns events into changes |
//! | `session`, `queue`, `visibility` | Changes and marks, as the follower gets them |

mod changes;
mod charset;
mod connection;
mod events;
mod gtid;
mod place;
mod queue;
mod reader;
mod rows;
mod scan;
mod server;
mod session;
mod statement;
mod table;
mod transactions;
mod visibility;
mod writers;

use super::Database;
use super::config::Config;
use super::item::Form;
use crate::error::{Error, Result};
use crate::follow::source::{EachTable, Position, Session, Size, Source};
use crate::input::Sink;
use connection::{Connection, QUICK};
use std::time::Duration;
use table::Table;

pub struct MySql {
    config: Config,
    obstacle: session::Obstacle,
}

impl MySql {
    pub fn new(config: &Config) -> Self {
        Self { config: config.clone(), obstacle: session::Obstacle::default() }
    }

    fn connect(&self, patience: Option<Duration>) -> Result<Connection> {
        let mut sql = Connection::open(&self.config.db, patience)?;
        server::check_primary(&mut sql)?;
        Ok(sql)
    }

    fn connect_to_follow(&self) -> Result<Connection> {
        let mut sql = self.connect(QUICK)?;
        server::check_log(&mut sql)?;
        server::check_filters(&mut sql)?;
        Ok(sql)
    }

    fn table(&self, sql: &mut Connection, index: usize) -> Result<Table> {
        Table::read(sql, &self.config.filters[index])?.map_err(Error::new)
    }
}

impl Source for MySql {
    fn check(&self) -> Result<EachTable<Vec<Form>>> {
        let mut sql = self.connect_to_follow()?;
        let mut forms = Vec::new();
        for spec in &self.config.filters {
            forms.push(session::table(&mut sql, spec)?.map(|table| table.speller.forms().into()));
        }
        reader::check(sql)?;
        Ok(forms)
    }

    fn open(&self, from: &[Position]) -> Result<Session> {
        session::open(self.connect_to_follow()?, &self.config.filters, from, &self.obstacle)
    }

    fn size(&self, table: usize) -> Result<Size> {
        let mut sql = self.connect(None)?;
        let table = self.table(&mut sql, table)?;
        scan::size(&mut sql, &table)
    }

    fn scan(&self, index: usize, sink: &mut dyn Sink) -> Result<()> {
        let mut sql = self.connect(None)?;
        let table = self.table(&mut sql, index)?;
        scan::lock(&mut sql, &table)?;
        let table = self.table(&mut sql, index)?;
        scan::read(sql, table, sink)
    }

    fn unfollow(&self) -> Result<()> {
        Ok(())
    }
}

impl Database for MySql {
    fn check_scan(&self, table: usize) -> Result<()> {
        let mut sql = self.connect(QUICK)?;
        writers::check(&mut sql)?;
        let table = self.table(&mut sql, table)?;
        scan::lock(&mut sql, &table)
    }

    fn wait_for_writers(&self, waiting: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        writers::wait(&mut self.connect(QUICK)?, waiting)
    }
}
