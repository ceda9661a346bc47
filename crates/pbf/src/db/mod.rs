//! Reading ids from a database.
//!
//! [`config`] says which tables to read, and [`url`] where they are. A source turns each row into
//! items with an [`item::Speller`], so that a scan and the log spell them alike, and [`keys`] gives
//! the cache keys of an item.

pub mod args;
pub mod config;
pub mod item;
pub mod keys;
mod mysql;
mod postgres;
pub mod size;
pub mod template;
pub mod url;

use crate::error::Result;
use crate::follow::source::Source;
use crate::input::Sink;
use config::Config;
use std::sync::Arc;
use url::Engine;

/// Connects to nothing yet.
pub fn source(config: &Config) -> Result<Arc<dyn Database>> {
    match config.db.engine {
        Engine::Postgres => Ok(Arc::new(postgres::Postgres::new(config))),
        Engine::MySql => Ok(Arc::new(mysql::MySql::new(config))),
    }
}

/// What `pbf rebuild` and `pbf verify` need beside [`Source::size`] and [`Source::scan`]. None of
/// the four may need the log, or any right but to read the table.
pub trait Database: Source {
    /// Fails unless a scan would give every row: the server is no replica, and the table is there,
    /// wholly visible, and has a spelling.
    fn check_scan(&self, table: usize) -> Result<()>;

    /// Waits until the transactions that have written something by now have ended, and a scan
    /// sees their rows. `waiting` is told whom it waits for, and may end the wait with an error.
    fn wait_for_writers(&self, waiting: &mut dyn FnMut(&str) -> Result<()>) -> Result<()>;
}

/// A function as the sink of a scan.
pub struct Items<F>(pub F);

impl<F: FnMut(&[u8]) -> Result<()>> Sink for Items<F> {
    #[inline]
    fn push(&mut self, id: &[u8]) -> Result<()> {
        self.0(id)
    }

    fn push_also(&mut self, id: &[u8]) -> Result<()> {
        self.0(id)
    }

    fn push_padded(&mut self, id: &[u8]) -> Result<()> {
        self.0(id)
    }

    fn takes_runs(&self) -> bool {
        false
    }

    fn push_run(&mut self, lines: &[u8], count: u64) -> Result<()> {
        lines.split(|byte| *byte == b'\n').take(count as usize).try_for_each(&mut self.0)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
