//! The thread that reads the binlog, as a replica would.

use super::changes::Followed;
use super::connection::{Connection, Errors, Flavor, MAX_PACKET_BYTES};
use super::events::{self, Begin, HEADER_BYTES, Logged, PAYLOAD};
use super::gtid::GtidSet;
use super::queue::Queue;
use super::rows::{Bytes, Layout};
use super::statement::{Effect, Statement};
use super::transactions::Transactions;
use crate::error::{Error, Result};
use crate::follow::source::Event;
use mysql::binlog::events::{Event as RawEvent, TransactionPayloadEvent};
use mysql::{BinlogDumpFlags, BinlogRequest, BinlogStream};
use std::io::{self, BufRead, Read};
use std::sync::Arc;

const UNKNOWN_XA: &str = "an XA transaction was committed that is too large to hold, or was \
    prepared before the follower's position";

/// Why the reader stopped.
pub enum Stop {
    Failed(Error),
    /// The binlog cannot be read past some point, so the next reader must start after it.
    Blocked(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The server sends a heartbeat this often while it has nothing else.
const HEARTBEAT_NS: u64 = 500_000_000;

/// Asks for all transactions but those in `skipped`.
pub fn request(mut sql: Connection, skipped: &GtidSet) -> Result<BinlogStream> {
    sql.run(&format!("SET @master_heartbeat_period = {HEARTBEAT_NS}"))?;
    let skipped = skipped.heads().to_string();
    let request = match sql.flavor {
        Flavor::MariaDb => {
            sql.run(&format!(
                "SET @mariadb_slave_capability = 4, @slave_connect_state = '{skipped}'"
            ))?;
            new_request()
        }
        Flavor::MySql => {
            let parts = skipped.split_terminator(',').map(str::parse);
            let parts = parts.collect::<io::Result<Vec<_>>>().map_err(Error::new)?;
            new_request().with_use_gtid(true).with_sids(parts)
        }
    };
    sql.conn.get_binlog_stream(request).map_err(|error| sql.errors.explain(&error))
}

/// Fails unless the account may read the binlog.
pub fn check(sql: Connection) -> Result<()> {
    let request = new_request().with_flags(BinlogDumpFlags::BINLOG_DUMP_NON_BLOCK);
    sql.conn.get_binlog_stream(request).map(drop).map_err(|error| sql.errors.explain(&error))
}

/// A server drops a replica when another comes with its id, so ours is random, and above those
/// that people choose.
fn new_request() -> BinlogRequest<'static> {
    BinlogRequest::new(fastrand::u32(1 << 31..))
}

pub struct Reader {
    /// For converting text.
    sql: Connection,
    tables: Vec<Followed>,
    transactions: Transactions,
    queue: Arc<Queue>,
}

impl Reader {
    pub fn new(sql: Connection, tables: Vec<Followed>, queue: Arc<Queue>) -> Self {
        Self { sql, tables, transactions: Transactions::new(queue.clone()), queue }
    }

    /// Goes on until the queue has ended, or no more can be read.
    pub fn run(&mut self, binlog: BinlogStream) -> Result<(), Stop> {
        for event in binlog {
            let event = event.map_err(|error| stop(&error, &self.sql.errors))?;
            if self.queue.has_ended() {
                return Ok(());
            }
            let header = event.header();
            match Begin::parse(&event).map_err(Stop::Blocked)? {
                Some(begin) => self.transactions.begin(begin),
                None if header.event_type_raw() == PAYLOAD => self.unpack(&event)?,
                None => self.take(header.event_type_raw(), header.flags_raw(), event.data())?,
            }
        }
        Err(Error::new(format!("{} has ended its binlog stream", self.sql.url())).into())
    }

    /// The driver hands a compressed transaction over unopened.
    fn unpack(&mut self, event: &RawEvent) -> Result<(), Stop> {
        let damaged =
            |error: io::Error| Stop::Blocked(format!("the binlog has a damaged event: {error}"));
        let payload: TransactionPayloadEvent = event.read_event().map_err(damaged)?;
        let (mut events, mut body) = (payload.decompressed().map_err(damaged)?, Vec::new());
        while !events.fill_buf().map_err(damaged)?.is_empty() {
            let mut header = [0; HEADER_BYTES];
            events.read_exact(&mut header).map_err(damaged)?;
            let [_, _, _, _, code, _, _, _, _, a, b, c, d, .., low, high] = header;
            let length = (u32::from_le_bytes([a, b, c, d]) as usize).saturating_sub(HEADER_BYTES);
            if length > MAX_PACKET_BYTES {
                return Err(Stop::Blocked(events::too_large()));
            }
            body.resize(length, 0);
            events.read_exact(&mut body).map_err(damaged)?;
            self.take(code, u16::from_le_bytes([low, high]), &body)?;
        }
        Ok(())
    }

    fn take(&mut self, code: u8, flags: u16, body: &[u8]) -> Result<(), Stop> {
        match Logged::parse(code, flags, body).map_err(Stop::Blocked)? {
            Logged::Nothing => {}
            Logged::Commit => self.transactions.end(),
            Logged::Prepare { is_commit } => {
                if !self.transactions.prepare(is_commit) {
                    self.lose_all(UNKNOWN_XA);
                }
                self.transactions.end();
            }
            Logged::Incident => {
                self.lose_all("the server could not write a change to its binlog");
                self.transactions.end_if_single();
            }
            Logged::Statement { schema, text } => {
                self.transactions.note(&text);
                match self.transactions.steer(&text) {
                    Some(true) => {}
                    Some(false) => self.lose_all(UNKNOWN_XA),
                    None => self.judge(&Statement::new(schema, &text)),
                }
                self.transactions.end_if_single();
            }
            Logged::TableMap { id, schema, table, columns } => {
                for followed in &mut self.tables {
                    if followed.table.name.is(schema, table) {
                        followed.map =
                            Some((id, Layout::new(Bytes(columns), &followed.table.columns)));
                    } else {
                        // After a restart the ids are given out anew.
                        followed.map.take_if(|(known, _)| *known == id);
                    }
                }
            }
            Logged::Rows(event) => {
                self.transactions.note(event.stored);
                for followed in &mut self.tables {
                    let emit = |rows| self.transactions.emit(Event::Rows(rows));
                    if let Err(cause) = followed.decode(&event, &mut self.sql, emit)? {
                        self.transactions.emit(Event::Gap { table: followed.index, cause });
                        // One gap stands for the rest of the statement.
                        followed.map = None;
                    }
                }
            }
        }
        Ok(())
    }

    fn judge(&mut self, statement: &Statement) {
        for Followed { index, table, .. } in &self.tables {
            match statement.effect(&table.name, &table.sources) {
                Effect::None => {}
                Effect::Emptied => self.transactions.emit(Event::Truncated { table: *index }),
                Effect::Unknown(cause) => {
                    self.transactions.emit(Event::Gap { table: *index, cause })
                }
            }
        }
    }

    fn lose_all(&mut self, cause: &str) {
        for followed in &self.tables {
            self.transactions.emit(Event::Gap { table: followed.index, cause: cause.into() });
        }
    }
}

fn stop(error: &mysql::Error, errors: &Errors) -> Stop {
    const CANNOT_SEND_BINLOG: u16 = 1236;
    match error {
        mysql::Error::MySqlError(refusal) if refusal.code == CANNOT_SEND_BINLOG => {
            Stop::Blocked(format!("the server cannot send its binlog: {}", refusal.message))
        }
        // The driver does not export this error's type.
        mysql::Error::CodecError(cause) if format!("{cause:?}") == "PacketTooLarge" => {
            Stop::Blocked(events::too_large())
        }
        _ => Stop::Failed(errors.explain(error)),
    }
}
