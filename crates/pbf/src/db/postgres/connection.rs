//! One session: logging in, queries, and the data of `COPY` and of replication.
//!
//! `postgres-protocol` writes and parses the messages. The clients that are built on it hold each
//! message whole, though a row in the log can be a gigabyte, and cannot report a flush position of
//! zero. So data is read here straight from the socket's buffer. After an error a session is of no
//! further use.

use super::socket::{PATIENCE, Socket};
use crate::db::url::DbUrl;
use crate::error::{Error, Result};
use crate::interrupt;
use bytes::{BufMut, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::IsNull;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::backend::{self, DataRowBody, ErrorResponseBody, Message};
use postgres_protocol::message::frontend;
use serde::de::DeserializeOwned;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Take, Write};
use std::time::Duration;

const BUFFER_BYTES: usize = 256 << 10;

/// The most that is held whole. The largest is the description of a table with its partitions.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// Overrides what a role's or database's own settings could break. With `row_security` off, a query
/// fails where it would have missed rows. A mark must be flushed, but not wait for a standby.
const SETTINGS: &str = "SET statement_timeout = 0; SET lock_timeout = 0; SET row_security = off;
    SET idle_in_transaction_session_timeout = 0; SET synchronous_commit = local; SET jit = off;
    SET default_transaction_isolation = 'read committed'; SET bytea_output = hex;
    SET plan_cache_mode = force_generic_plan; SET idle_session_timeout = 0";

const OLDEST_VERSION: u32 = 14;

/// The rest of a `CopyData` message.
pub type Data<'a> = Take<&'a mut BufReader<Socket>>;

pub struct Connection {
    input: BufReader<Socket>,
    output: BytesMut,
    prepared: Vec<String>,
    url: DbUrl,
    /// The major version.
    pub version: u32,
}

impl Connection {
    pub fn open(url: &DbUrl) -> Result<Self> {
        Self::start(url, "false")
    }

    /// A session that also takes the commands of logical replication, but no prepared statements.
    pub fn open_for_log(url: &DbUrl) -> Result<Self> {
        Self::start(url, "database")
    }

    fn start(url: &DbUrl, replication: &str) -> Result<Self> {
        let failed = |error| failure(format!("cannot connect to {url}"), &error);
        let input = BufReader::with_capacity(BUFFER_BYTES, Socket::connect(url).map_err(failed)?);
        let (output, prepared) = (BytesMut::new(), Vec::new());
        let mut session = Self { input, output, prepared, url: url.clone(), version: 0 };
        session.log_in(replication).map_err(failed)?;
        if session.version < OLDEST_VERSION {
            let version = session.version;
            return Err(Error::new(format!(
                "{url} is PostgreSQL {version}; pbf needs {OLDEST_VERSION} or later"
            )));
        }
        session.run(SETTINGS)?;
        Ok(session)
    }

    fn log_in(&mut self, replication: &str) -> io::Result<()> {
        let DbUrl { user, database, password, .. } = self.url.clone();
        let password = || {
            let missing = "the server wants a password; put it in PGPASSWORD";
            password.as_deref().map(str::as_bytes).ok_or_else(|| io::Error::other(missing))
        };
        let parameters = [
            ("user", &*user),
            ("database", &*database),
            ("replication", replication),
            ("client_encoding", "UTF8"),
            ("application_name", "cacheguard"),
        ];
        frontend::startup_message(parameters, &mut self.output)?;
        let mut scram = None;
        loop {
            self.flush()?;
            let (tag, length) = self.header()?;
            let (message, out) = (self.rest_of(tag, length)?, &mut self.output);
            match (message, &mut scram) {
                (Message::AuthenticationCleartextPassword, None) => {
                    frontend::password_message(password()?, out)?;
                }
                (Message::AuthenticationMd5Password(body), None) => {
                    let hash = md5_hash(user.as_bytes(), password()?, body.salt());
                    frontend::password_message(hash.as_bytes(), out)?;
                }
                (Message::AuthenticationSasl(_), None) => {
                    let first = ScramSha256::new(password()?, ChannelBinding::unsupported());
                    frontend::sasl_initial_response(SCRAM_SHA_256, first.message(), out)?;
                    scram = Some(first);
                }
                (Message::AuthenticationSaslContinue(body), Some(scram)) => {
                    scram.update(body.data())?;
                    frontend::sasl_response(scram.message(), out)?;
                }
                (Message::AuthenticationSaslFinal(body), Some(last)) => {
                    last.finish(body.data())?;
                    scram = None;
                }
                (Message::ParameterStatus(body), _) if body.name()? == "server_version" => {
                    let major = body.value()?.split(|c: char| !c.is_ascii_digit()).next();
                    self.version = major.and_then(|major| major.parse().ok()).unwrap_or(0);
                }
                (Message::AuthenticationOk | Message::BackendKeyData(_), None) => {}
                (Message::ParameterStatus(_) | Message::NoticeResponse(_), _) => {}
                (Message::ReadyForQuery(_), None) => return Ok(()),
                (Message::ErrorResponse(body), _) => {
                    let mut text = explain(&body);
                    if text.contains("WAL sender") || text.contains("to start walsender") {
                        text +=
                            &format!("; run ALTER ROLE {} REPLICATION", escape_identifier(&user));
                    }
                    return Err(io::Error::other(text));
                }
                _ => return Err(io::Error::other("pbf knows only passwords and certificates")),
            }
        }
    }

    /// From now on, waits for an answer for as long as the server is alive.
    pub fn be_patient(&mut self) {
        self.input.get_mut().patience = Duration::MAX;
    }

    /// Runs statements, and gives the first value of each row. After a statement that starts a
    /// copy, it returns at once, and [`Self::data`] reads on.
    pub fn run(&mut self, sql: &str) -> Result<Vec<String>> {
        let sent = frontend::query(sql, &mut self.output);
        sent.and_then(|()| self.answer()).map_err(|error| self.failed(&error))
    }

    /// The first value of each row of a statement, which stays prepared.
    pub fn query(&mut self, sql: &str, parameters: &[&str]) -> Result<Vec<String>> {
        let sent = self.write_query(sql, parameters);
        sent.and_then(|()| self.answer()).map_err(|error| self.failed(&error))
    }

    /// The row, if there is one, of a query for one value in JSON.
    pub fn json<T: DeserializeOwned>(
        &mut self,
        sql: &str,
        parameters: &[&str],
    ) -> Result<Option<T>> {
        let row = self.query(sql, parameters)?.pop().map(|text| serde_json::from_str(&text));
        row.transpose().map_err(|error| self.failed(&error.into()))
    }

    /// The same for a query that always has a row.
    pub fn one<T: DeserializeOwned>(&mut self, sql: &str, parameters: &[&str]) -> Result<T> {
        self.json(sql, parameters)?.ok_or_else(|| self.failed(&malformed()))
    }

    fn write_query(&mut self, sql: &str, parameters: &[&str]) -> io::Result<()> {
        let known = self.prepared.iter().position(|prepared| prepared == sql);
        let (name, out) = (known.unwrap_or(self.prepared.len()).to_string(), &mut self.output);
        if known.is_none() {
            frontend::parse(&name, sql, [], out)?;
            self.prepared.push(sql.into());
        }
        let as_text = |text: &&str, out: &mut BytesMut| {
            out.put_slice(text.as_bytes());
            Ok(IsNull::No)
        };
        frontend::bind("", &name, [], parameters, as_text, [], out).map_err(|_| malformed())?;
        frontend::execute("", 0, out)?;
        frontend::sync(out);
        Ok(())
    }

    fn answer(&mut self) -> io::Result<Vec<String>> {
        const COPY_BOTH_TAG: u8 = b'W';
        self.flush()?;
        let mut values = Vec::new();
        loop {
            match self.header()? {
                (backend::COPY_OUT_RESPONSE_TAG | COPY_BOTH_TAG | b'Z', length) => {
                    return skip(&mut self.input, length).map(|()| values);
                }
                (tag, length) => match self.rest_of(tag, length)? {
                    Message::DataRow(row) => values.extend(first_value(&row)?),
                    Message::ErrorResponse(body) => return Err(io::Error::other(explain(&body))),
                    _ => {}
                },
            }
        }
    }

    /// The next piece of a copy, all of which must be read, or `None` once it has ended well.
    #[inline]
    pub fn data(&mut self) -> io::Result<Option<Data<'_>>> {
        loop {
            match self.header()? {
                (backend::COPY_DATA_TAG, length) => {
                    return Ok(Some((&mut self.input).take(length as u64)));
                }
                (tag, length) => match self.rest_of(tag, length)? {
                    Message::CommandComplete(_) => return Ok(None),
                    Message::ErrorResponse(body) => return Err(io::Error::other(explain(&body))),
                    _ => {}
                },
            }
        }
    }

    pub fn send_data(&mut self, pieces: &[&[u8]]) -> Result<()> {
        (pieces.iter())
            .try_for_each(|data| {
                frontend::CopyData::new(*data).map(|data| data.write(&mut self.output))
            })
            .and_then(|()| self.flush())
            .map_err(|error| self.failed(&error))
    }

    /// What has arrived and is not yet read.
    #[inline]
    pub fn buffer(&self) -> &[u8] {
        self.input.buffer()
    }

    /// Whether something arrives within about this time.
    pub fn wait(&mut self, patience: Duration) -> Result<bool> {
        self.input.get_mut().patience = patience;
        let arrived = self.input.fill_buf().map(drop);
        self.input.get_mut().patience = PATIENCE;
        match arrived {
            Err(error) if error.kind() == ErrorKind::TimedOut => Ok(false),
            arrived => arrived.map(|()| true).map_err(|error| self.failed(&error)),
        }
    }

    pub fn failed(&self, error: &io::Error) -> Error {
        failure(self.url.to_string(), error)
    }

    fn flush(&mut self) -> io::Result<()> {
        let socket = self.input.get_mut();
        socket.write_all(&self.output.split()).and_then(|()| socket.flush())
    }

    /// A message's tag, and the length of its body.
    #[inline]
    fn header(&mut self) -> io::Result<(u8, usize)> {
        let [tag, length @ ..] = take::<5>(&mut self.input)?;
        Ok((tag, u32::from_be_bytes(length).checked_sub(4).ok_or_else(malformed)? as usize))
    }

    fn rest_of(&mut self, tag: u8, length: usize) -> io::Result<Message> {
        if length > MAX_MESSAGE_BYTES {
            return Err(malformed());
        }
        let mut bytes = BytesMut::with_capacity(5 + length);
        bytes.put_u8(tag);
        bytes.put_u32(length as u32 + 4);
        bytes.resize(5 + length, 0);
        self.input.read_exact(&mut bytes[5..])?;
        Message::parse(&mut bytes)?.ok_or_else(malformed)
    }
}

/// Without this, the server logs every session's end as a broken connection.
impl Drop for Connection {
    fn drop(&mut self) {
        self.output.clear();
        frontend::terminate(&mut self.output);
        let _ = self.flush();
    }
}

#[inline]
pub fn take<const N: usize>(input: &mut impl BufRead) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    match input.fill_buf()?.first_chunk() {
        Some(buffered) => {
            bytes = *buffered;
            input.consume(N);
        }
        None => input.read_exact(&mut bytes)?,
    }
    Ok(bytes)
}

pub fn skip(input: &mut impl BufRead, mut length: usize) -> io::Result<()> {
    while length > 0 {
        let buffered = input.fill_buf()?.len().min(length);
        if buffered == 0 {
            return Err(malformed());
        }
        input.consume(buffered);
        length -= buffered;
    }
    Ok(())
}

pub fn malformed() -> io::Error {
    io::Error::other("the server sent something that pbf cannot read")
}

fn failure(context: String, error: &io::Error) -> Error {
    interrupt::check().err().unwrap_or_else(|| match error.kind() {
        ErrorKind::UnexpectedEof => Error::new(format!("{context}: the connection was closed")),
        ErrorKind::TimedOut | ErrorKind::WouldBlock => Error::new(format!("{context}: no answer")),
        _ => Error::new(format!("{context}: {error}")),
    })
}

fn first_value(row: &DataRowBody) -> io::Result<Option<String>> {
    let range = row.ranges().next()?.flatten();
    Ok(range.map(|range| String::from_utf8_lossy(&row.buffer()[range]).into_owned()))
}

/// An error's message, detail and hint.
fn explain(body: &ErrorResponseBody) -> String {
    let fields = body.fields().iterator().map_while(|field| field.ok());
    let fields = fields.filter(|field| b"MDH".contains(&field.type_()));
    let texts = fields.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned());
    texts.map(|text| text.trim_end_matches('.').to_owned()).collect::<Vec<_>>().join("; ")
}
