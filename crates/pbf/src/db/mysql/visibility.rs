//! Whether other sessions can see a commit. The binlog has it first, and with semi-synchronous
//! replication for as long as no replica answers.

use super::connection::{Connection, Flavor, hex};
use super::gtid::GtidSet;
use super::queue::Commits;
use super::server::text;
use crate::error::Result;
use mysql::Row;
use mysql::prelude::Queryable;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_micros(50);
/// How long MariaDB is given to finish the commit that filled a binlog file.
const AFTER_ROTATION: Duration = Duration::from_millis(50);

/// MariaDB has no list of visible transactions, but tells up to which place in the binlog a
/// snapshot sees all. The end comes first, so that it lies after whatever has been read.
const END_AND_SNAPSHOT: &str = "SHOW MASTER STATUS; START TRANSACTION WITH CONSISTENT SNAPSHOT; \
    SHOW STATUS LIKE 'binlog\\_snapshot\\_%'; COMMIT";

/// A file's number, and an offset in it.
type Offset = (u64, u64);

pub struct Visibility {
    pub sql: Connection,
    visible: GtidSet,
    awaited: Option<Commits>,
    /// On MariaDB, a place after all that is awaited.
    end: Option<Offset>,
    /// On MariaDB, the binlog file at the last yes.
    file: u64,
    /// When a later file was first seen.
    rotated: Option<Instant>,
}

impl Visibility {
    pub fn new(sql: Connection) -> Self {
        Self { sql, visible: GtidSet::default(), awaited: None, end: None, file: 0, rotated: None }
    }

    pub fn expect(&mut self, mut commits: Commits) {
        commits.xids.extend(self.awaited.take().into_iter().flat_map(|earlier| earlier.xids));
        if commits.gtids != self.visible || !commits.xids.is_empty() {
            (self.awaited, self.end) = (Some(commits), None);
        }
    }

    /// Whether all that is expected can be seen, waiting about `patience` for it.
    pub fn wait(&mut self, patience: Duration) -> Result<bool> {
        let Some(awaited) = self.awaited.take() else { return Ok(true) };
        let is_visible = match self.sql.flavor {
            Flavor::MySql => {
                let (set, seconds) = (&awaited.gtids, patience.as_secs_f64().max(0.001));
                0 == self
                    .sql
                    .one::<u8>(&format!("SELECT WAIT_FOR_EXECUTED_GTID_SET('{set}', {seconds})"))?
            }
            Flavor::MariaDb => self.poll(&awaited, Instant::now() + patience)?,
        };
        if is_visible {
            self.visible = awaited.gtids;
        } else {
            self.awaited = Some(awaited);
        }
        Ok(is_visible)
    }

    fn poll(&mut self, awaited: &Commits, deadline: Instant) -> Result<bool> {
        let mut pause = FIRST_PAUSE;
        loop {
            let (end, snapshot) = self.end_and_snapshot()?;
            let end = *self.end.get_or_insert(end);
            // Opening a file moves the snapshot's place too, ahead of the commit that filled the last.
            let is_doubtful = snapshot == end
                && end.0 != self.file
                && (self.rotated.get_or_insert_with(Instant::now).elapsed() < AFTER_ROTATION
                    || self.is_any_stalled()?);
            if snapshot >= end && !is_doubtful && !self.is_any_prepared(&awaited.xids)? {
                (self.file, self.rotated) = (end.0, None);
                return Ok(true);
            }
            if Instant::now() + pause > deadline {
                return Ok(false);
            }
            std::thread::sleep(pause);
            pause *= 2;
        }
    }

    fn end_and_snapshot(&mut self) -> Result<(Offset, Offset)> {
        let Connection { conn, errors, .. } = &mut self.sql;
        let mut results = conn.query_iter(END_AND_SNAPSHOT).map_err(|e| errors.explain(&e))?;
        let mut rows: Vec<Row> = Vec::new();
        while let Some(result) = results.iter() {
            for row in result {
                rows.push(row.map_err(|error| errors.explain(&error))?);
            }
        }
        let offset = |file: String, at: String| {
            Some((file.rsplit('.').next()?.parse().ok()?, at.parse().ok()?))
        };
        let [end, file, at] = &rows[..] else { return Err(errors.unexpected()) };
        let offsets = offset(text(end, 0), text(end, 1)).zip(offset(text(file, 1), text(at, 1)));
        offsets.ok_or_else(|| errors.unexpected())
    }

    fn is_any_stalled(&mut self) -> Result<bool> {
        let query = "SHOW GLOBAL STATUS LIKE 'rpl_semi_sync_master_wait_sessions'";
        Ok(self.sql.all::<(String, u64)>(query)?.iter().any(|(_, sessions)| *sessions > 0))
    }

    /// MariaDB moves the snapshot's place past an `XA COMMIT` before it carries that out.
    fn is_any_prepared(&mut self, xids: &[Vec<u8>]) -> Result<bool> {
        if xids.is_empty() {
            return Ok(false);
        }
        let prepared: Vec<(i64, usize, usize, Vec<u8>)> = self.sql.all("XA RECOVER")?;
        Ok(prepared.iter().any(|(format, length, _, data)| {
            let (global, branch) = data.split_at(data.len().min(*length));
            xids.contains(&format!("{},{},{format}", hex(global), hex(branch)).into())
        }))
    }
}
