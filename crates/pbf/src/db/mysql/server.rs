//! What a server must be, and how far its binlog reaches.

use super::connection::{Connection, Flavor};
use super::gtid::{Gtid, GtidSet};
use crate::error::{Error, Result};
use mysql::Row;

/// The transactions of a server, at one moment.
#[derive(Clone, Default)]
pub struct History {
    pub all: GtidSet,
    /// A stream that has passed these has passed all.
    pub latest: GtidSet,
    /// Those that are not in the binlog, as far as a quick look tells.
    pub purged: GtidSet,
}

impl History {
    pub fn read(sql: &mut Connection) -> Result<Self> {
        let (all, latest, purged): (String, String, String) = sql.one(match sql.flavor {
            Flavor::MySql => "SELECT @@global.gtid_executed, '', @@global.gtid_purged",
            Flavor::MariaDb => "SELECT @@gtid_binlog_state, @@gtid_binlog_pos, ''",
        })?;
        let latest = if sql.flavor == Flavor::MySql { &all } else { &latest };
        Ok(Self {
            all: parse(sql, &all)?,
            latest: parse(sql, latest)?,
            purged: parse(sql, &purged)?,
        })
    }

    /// The same with all that is purged. Also gives the last transaction that the server wrote
    /// itself, if the binlog still has it.
    pub fn read_fully(sql: &mut Connection) -> Result<(Self, Option<Gtid>)> {
        let mut history = Self::read(sql)?;
        let own: String = match sql.flavor {
            Flavor::MySql => sql.one("SELECT @@server_uuid")?,
            Flavor::MariaDb => {
                let oldest: Row = sql.one("SHOW BINARY LOGS")?;
                let at_start = "SELECT BINLOG_GTID_POS(?, 4)";
                let purged: Vec<String> = sql.all_with(at_start, (text(&oldest, 0),))?;
                history.purged = parse(sql, &purged.concat())?;
                sql.one("SELECT CONCAT(@@global.gtid_domain_id, '-', @@global.server_id)")?
            }
        };
        let last = history.latest.lasts().find(|last| last.origin.to_string() == own);
        let last = last.filter(|last| !history.purged.contains(last));
        Ok((history, last))
    }
}

fn parse(sql: &Connection, set: &str) -> Result<GtidSet> {
    GtidSet::parse(set).ok_or_else(|| sql.errors.unexpected())
}

/// A field of a row that `SHOW` gave, or nothing if it has none such.
pub fn text(row: &Row, field: impl mysql::prelude::ColumnIndex) -> String {
    row.get_opt(field).and_then(Result::ok).unwrap_or_default()
}

/// Refuses a server whose present may lag behind the one that writers see.
pub fn check_primary(sql: &mut Connection) -> Result<()> {
    let channels: Vec<Row> = sql.all(match sql.flavor {
        Flavor::MySql => "SHOW REPLICA STATUS",
        Flavor::MariaDb => "SHOW ALL REPLICAS STATUS",
    })?;
    let threads =
        ["Replica_IO_Running", "Replica_SQL_Running", "Slave_IO_Running", "Slave_SQL_Running"];
    let is_running = |row| threads.iter().any(|name| !matches!(&*text(row, *name), "" | "No"));
    let read_only: String = sql.one("SELECT @@global.read_only")?;
    if channels.iter().any(is_running) || !matches!(&*read_only, "0" | "OFF") {
        return Err(Error::new(format!(
            "{} is a replica or read-only, and may lack the newest rows; give the primary's address",
            sql.url()
        )));
    }
    Ok(())
}

/// Refuses a server whose binlog would not tell each change, with all that must be mended.
pub fn check_log(sql: &mut Connection) -> Result<()> {
    const ROWS: [(&str, &str); 3] =
        [("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_row_metadata", "FULL")];
    let (set, other) = match sql.flavor {
        Flavor::MySql => ("SET PERSIST", "@@global.gtid_mode = 'ON'"),
        Flavor::MariaDb => ("SET GLOBAL", "@@log_slave_updates OR @@gtid_slave_pos = ''"),
    };
    let names = ROWS.map(|(name, _)| format!("@@global.{name}")).join(", ");
    let row: Row = sql.one(&format!("SELECT {names}, @@log_bin AS logs, {other} AS other"))?;

    let mut mends = Vec::new();
    if text(&row, "logs") != "1" {
        mends.push("start it with log_bin".to_owned());
    }
    for (index, (name, wanted)) in ROWS.iter().enumerate() {
        if text(&row, index) != *wanted {
            mends.push(format!("run {set} {name} = '{wanted}'"));
        }
    }
    if text(&row, "other") != "1" {
        mends.push(match sql.flavor {
            Flavor::MySql => {
                "start it with gtid_mode = ON and enforce_gtid_consistency = ON".into()
            }
            Flavor::MariaDb => {
                "start it with log_slave_updates, since it has been a replica".into()
            }
        });
    }
    if mends.is_empty() {
        return Ok(());
    }
    let url = sql.url();
    Err(Error::new(format!("the binlog of {url} cannot be followed; {}", mends.join("; "))))
}

/// The binlog's file and end, and the databases that it takes and leaves out.
pub fn log_status(sql: &mut Connection) -> Result<Row> {
    let is_renamed = sql.flavor == Flavor::MySql && sql.conn.server_version() >= (8, 2, 0);
    sql.one(if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" })
}

/// Such a filter goes by a session's default database, so it drops statements on any table.
pub fn check_filters(sql: &mut Connection) -> Result<()> {
    let status = log_status(sql)?;
    if text(&status, "Binlog_Do_DB").is_empty() && text(&status, "Binlog_Ignore_DB").is_empty() {
        return Ok(());
    }
    Err(Error::new(format!(
        "the binlog of {} leaves statements out; start it without binlog_do_db and binlog_ignore_db",
        sql.url()
    )))
}
