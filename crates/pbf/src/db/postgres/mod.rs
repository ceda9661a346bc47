//! PostgreSQL 14 and later, through `COPY` and logical replication.

mod connection;
mod pgoutput;
mod place;
mod publication;
mod scan;
mod slot;
mod socket;
mod stream;
mod table;
mod tls;
mod visibility;
mod writers;

use super::Database;
use super::config::Config;
use super::item::Form;
use crate::error::{Error, Result};
use crate::follow::source::{EachTable, Identity, Marker, Position, Session, Size, Source};
use crate::input::Sink;
use crate::interrupt;
use connection::Connection;
use place::{PREFIX, Place, Stamp};
use publication::{Catalog, Publication};
use slot::Slot;
use std::hash::{BuildHasher, RandomState};
use stream::{Log, Start};
use table::Table;
use writers::Writers;

/// The planner expects a table to have many partitions, and would read whole catalogs for each mark.
const BY_INDEX: &str =
    "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off";

pub struct Postgres {
    config: Config,
}

impl Postgres {
    pub fn new(config: &Config) -> Self {
        Self { config: config.clone() }
    }

    fn connect(&self) -> Result<Connection> {
        let mut sql = Connection::open(&self.config.db)?;
        if sql.one("SELECT to_json(pg_is_in_recovery())", &[])? {
            return Err(Error::new(format!(
                "{} is a replica, which may lack the newest rows; give the primary's address",
                self.config.db
            )));
        }
        Ok(sql)
    }

    fn table(&self, sql: &mut Connection, index: usize) -> Result<Table> {
        let Config { db, filters, .. } = &self.config;
        Table::read(sql, &db.user, &filters[index], "")?.map_err(Error::new)
    }

    /// Checks all that following needs. Gives a session for SQL and one for the log.
    fn inspect(&self) -> Result<(Connection, Connection, Catalog)> {
        let mut sql = self.connect()?;
        let name = slot::choose_name(&mut sql, &self.config)?;
        Slot::check(&mut sql, &name)?;
        let catalog = Catalog::read(&mut sql, &self.config, &name)?;
        Ok((sql, Connection::open_for_log(&self.config.db)?, catalog))
    }

    /// Makes the publication and the slot what they should be. Gives the slot's first place.
    fn prepare(&self, catalog: &Catalog, from: &[Position]) -> Result<u64> {
        let mut sql = self.connect()?;
        sql.be_patient();
        let (name, changes) = (&catalog.name, catalog.changes());
        if let (None, [], Some(Err(refusal))) =
            (&catalog.publication, &changes[..], catalog.tables.first())
        {
            return Err(Error::new(refusal));
        }
        // A slot that is older than the publication can stop at a change from between the two.
        let is_ours = |place: Place| place.publication == catalog.publication_id();
        let is_new = !from.is_empty() && !from.iter().filter_map(Place::parse).any(is_ours);
        if catalog.publication.is_none() || is_new {
            Slot::drop(&mut sql, name)?;
        }
        for change in changes {
            sql.run(&change)?;
        }
        // Two config files have been made one, or the publication of one was dropped.
        for other in slot::names(&self.config).iter().filter(|other| *other != name) {
            Slot::drop(&mut sql, other)?;
            Publication::drop_if_owned(&mut sql, other)?;
        }
        Slot::take(&mut sql, name)
    }
}

impl Source for Postgres {
    fn check(&self) -> Result<EachTable<Vec<Form>>> {
        let tables = self.inspect()?.2.tables.into_iter();
        Ok(tables.map(|table| table.map(|table| table.speller.forms().into())).collect())
    }

    fn open(&self, from: &[Position]) -> Result<Session> {
        let (mut sql, mut wire, catalog) = self.inspect()?;
        let confirmed = self.prepare(&catalog, from)?;
        let catalog = Catalog::read(&mut sql, &self.config, &catalog.name)?;
        if !catalog.changes().is_empty() {
            return Err(Error::new("a table was changed while it was being published"));
        }
        let system = wire.run("IDENTIFY_SYSTEM")?.concat();
        let mut marks = Marks {
            sql: self.connect()?,
            config: self.config.clone(),
            name: catalog.name.clone(),
            system: system.clone(),
            session: RandomState::new().hash_one(()),
        };
        marks.sql.run(BY_INDEX)?;
        let identities = marks.identities(&catalog);
        let start = Start { catalog, system: &system, session: marks.session, confirmed, from };
        let stream = Box::new(Log::start(wire, sql, start)?);
        Ok(Session { identities, stream, marker: Box::new(marks) })
    }

    fn size(&self, table: usize) -> Result<Size> {
        let mut sql = self.connect()?;
        sql.be_patient();
        let table = self.table(&mut sql, table)?;
        scan::size(&mut sql, &table)
    }

    fn scan(&self, index: usize, sink: &mut dyn Sink) -> Result<()> {
        let mut sql = self.connect()?;
        sql.be_patient();
        let table = self.table(&mut sql, index)?;
        scan::lock(&mut sql, &table)?;
        let table = self.table(&mut sql, index)?;
        scan::copy(&mut sql, table, sink)
    }

    fn unfollow(&self) -> Result<()> {
        let mut sql = self.connect()?;
        sql.be_patient();
        for name in slot::names(&self.config) {
            Slot::drop(&mut sql, &name)?;
            if Publication::drop_if_owned(&mut sql, &name)? {
                crate::terminal::warn(format!(
                    "the publication is another role's; as its owner, run DROP PUBLICATION {name}"
                ));
            }
        }
        Ok(())
    }
}

impl Database for Postgres {
    fn check_scan(&self, table: usize) -> Result<()> {
        self.table(&mut self.connect()?, table).map(drop)
    }

    fn wait_for_writers(&self, waiting: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        let mut sql = self.connect()?;
        let mut writers = Writers::in_database(&mut sql)?;
        while let Some(whom) = writers.pending(&mut sql)? {
            waiting(&whom)?;
            interrupt::sleep(writers::PAUSE)?;
        }
        Ok(())
    }
}

struct Marks {
    sql: Connection,
    config: Config,
    name: String,
    system: String,
    session: u64,
}

impl Marks {
    fn identities(&self, catalog: &Catalog) -> EachTable<Identity> {
        let identities = catalog.identities(&self.system).into_iter();
        identities.map(|hash| hash.map(|hash| hash.to_be_bytes().into())).collect()
    }
}

impl Marker for Marks {
    /// A committed message follows every earlier commit in the log, asynchronous ones too, and is
    /// sent at once. Neither holds for the positions that the server reports.
    fn mark(&mut self, nonce: u64) -> Result<EachTable<Identity>> {
        let stamp = Stamp { session: self.session, nonce }.to_text();
        self.sql.query("SELECT pg_logical_emit_message(true, $1, $2::text)", &[PREFIX, &stamp])?;
        let catalog = Catalog::read(&mut self.sql, &self.config, &self.name)?;
        Ok(self.identities(&catalog))
    }
}
