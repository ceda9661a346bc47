//! The events of both servers' binlogs, as far as they matter here.

use super::connection::MAX_PACKET_BYTES;
use super::gtid::{Gtid, Origin};
use super::rows::Bytes;
use super::table::Verdict;
use flate2::read::ZlibDecoder;
use mysql::binlog::events::{Event, GtidEvent};
use std::borrow::Cow;
use std::io::Read;

pub const HEADER_BYTES: usize = 19;

/// MySQL's whole transaction, compressed.
pub const PAYLOAD: u8 = 40;

/// The first event of a transaction.
pub struct Begin {
    pub gtid: Gtid,
    /// When it was committed: in microseconds on MySQL, in seconds on MariaDB.
    pub time: u64,
    /// Whether it ends with its first statement, unless that is `BEGIN` or `XA START`.
    pub is_single: bool,
    pub is_xa: bool,
}

impl Begin {
    pub fn parse(event: &Event) -> Verdict<Option<Self>> {
        let header = event.header();
        Ok(Some(match header.event_type_raw() {
            33 | 42 => {
                let event: GtidEvent = event.read_event().map_err(|error| error.to_string())?;
                let tag = event.tag().map(|tag| tag.to_string()).unwrap_or_default();
                let origin = Origin::MySql { uuid: u128::from_be_bytes(event.sid()), tag };
                let gtid = Gtid { origin, number: event.gno() };
                Self {
                    gtid,
                    time: event.original_commit_timestamp(),
                    is_single: true,
                    is_xa: false,
                }
            }
            162 => {
                let mut body = Bytes(event.data());
                let (number, domain, flags) =
                    (body.number(8)?, body.number(4)? as u32, body.number(1)?);
                let gtid =
                    Gtid { origin: Origin::MariaDb { domain, server: header.server_id() }, number };
                Self {
                    gtid,
                    time: header.timestamp().into(),
                    is_single: flags & 1 != 0,
                    is_xa: flags & 64 != 0,
                }
            }
            _ => return Ok(None),
        }))
    }
}

/// Any other event.
pub enum Logged<'a> {
    Statement {
        schema: &'a [u8],
        text: Cow<'a, [u8]>,
    },
    /// Says which table the rows with this id are of.
    TableMap {
        id: u64,
        schema: &'a [u8],
        table: &'a [u8],
        columns: &'a [u8],
    },
    Rows(RowsEvent<'a>),
    Commit,
    /// The end of an XA transaction's rows.
    Prepare {
        is_commit: bool,
    },
    /// The server's word that it could not log something.
    Incident,
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Insert,
    /// Each row has two images: as it was, and as it is.
    Update,
    Delete,
}

pub struct RowsEvent<'a> {
    pub table_id: u64,
    pub action: Action,
    /// Which columns the images have. The second is for what an update leaves.
    pub present: [&'a [u8]; 2],
    pub has_json_options: bool,
    pub stored: &'a [u8],
    is_compressed: bool,
}

impl<'a> Logged<'a> {
    pub fn parse(code: u8, flags: u16, body: &'a [u8]) -> Verdict<Self> {
        const IGNORABLE: u16 = 0x80;
        let mut body = Bytes(body);
        Ok(match code {
            // A query, LOAD DATA as a statement, and MariaDB's compressed query.
            2 | 18 | 165 => {
                body.take(8)?;
                let (schema_length, _error, settings) =
                    (body.number(1)?, body.take(2)?, body.number(2)?);
                body.take(settings as usize + if code == 18 { 13 } else { 0 })?;
                let (schema, _nul) = (body.take(schema_length as usize)?, body.take(1)?);
                Self::Statement { schema, text: inflate(body.0, code == 165)? }
            }
            19 => {
                let (id, _flags) = (body.number(6)?, body.take(2)?);
                let (schema, _, table, _) =
                    (body.counted(1)?, body.take(1)?, body.counted(1)?, body.take(1)?);
                Self::TableMap { id, schema, table, columns: body.0 }
            }
            23..=25 | 30..=32 | 39 | 166..=171 => Self::Rows(RowsEvent::parse(code, body)?),
            16 => Self::Commit,
            38 => Self::Prepare { is_commit: body.number(1)? == 1 },
            26 => Self::Incident,
            // About the files, the connection or the group, or the context of a statement.
            3..=5 | 9 | 11 | 13..=15 | 17 | 27..=29 | 35..=37 | 41 | 160 | 161 | 163 | 164 => {
                Self::Nothing
            }
            _ if flags & IGNORABLE != 0 => Self::Nothing,
            _ => return Err(format!("the binlog has an event of the unknown type {code}")),
        })
    }
}

impl<'a> RowsEvent<'a> {
    fn parse(code: u8, mut body: Bytes<'a>) -> Verdict<Self> {
        let action = match code {
            23 | 30 | 166 | 169 => Action::Insert,
            25 | 32 | 168 | 171 => Action::Delete,
            _ => Action::Update,
        };
        let (table_id, _flags) = (body.number(6)?, body.take(2)?);
        if matches!(code, 30..=39 | 169..) {
            let extra = body.number(2)? as usize;
            body.take(extra.saturating_sub(2))?;
        }
        let bitmap = body.packed()?.div_ceil(8);
        let first = body.take(bitmap)?;
        let present = [first, if action == Action::Update { body.take(bitmap)? } else { first }];
        let (has_json_options, is_compressed) = (code == 39, code >= 166);
        Ok(Self { table_id, action, present, has_json_options, stored: body.0, is_compressed })
    }

    pub fn images(&self) -> Verdict<Cow<'a, [u8]>> {
        inflate(self.stored, self.is_compressed)
    }
}

pub fn too_large() -> String {
    format!("the binlog has an event of over {} MiB", MAX_PACKET_BYTES >> 20)
}

/// MariaDB puts the length of the length, and then the length, before what zlib made.
fn inflate(stored: &[u8], is_compressed: bool) -> Verdict<Cow<'_, [u8]>> {
    if !is_compressed {
        return Ok(stored.into());
    }
    let (mut stored, mut plain) = (Bytes(stored), Vec::new());
    let length_bytes = stored.number(1)? & 7;
    stored.take(length_bytes as usize)?;
    match ZlibDecoder::new(stored.0).take(MAX_PACKET_BYTES as u64).read_to_end(&mut plain) {
        Ok(MAX_PACKET_BYTES) => Err(too_large()),
        Ok(_) => Ok(plain.into()),
        Err(error) => Err(format!("the binlog has a damaged event: {error}")),
    }
}
