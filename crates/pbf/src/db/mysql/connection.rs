//! One session, with errors in words that a user can act on.

use crate::db::url::{DbUrl, TlsMode};
use crate::error::{Error, Result};
use mysql::prelude::{FromRow, Queryable};
use mysql::{ClientIdentity, Conn, DriverError, OptsBuilder, Params, SslOpts};
use std::time::Duration;

/// The largest event or row that is read. The driver holds three copies of it.
pub const MAX_PACKET_BYTES: usize = 24 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// For a query that reads no table.
pub const QUICK: Option<Duration> = Some(Duration::from_secs(10));

/// A server's defaults must not change what a query gives, or cut it short.
const SESSION: &str = "SET NAMES utf8mb4, autocommit = 1, sql_mode = '', \
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_quote_show_create = 1, \
    net_write_timeout = 3600, wait_timeout = 604800";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    MySql,
    MariaDb,
}

pub struct Connection {
    pub conn: Conn,
    pub flavor: Flavor,
    /// Tells this server from others behind the same address.
    pub server: String,
    pub errors: Errors,
}

/// Puts the driver's errors into words.
#[derive(Clone)]
pub struct Errors {
    url: DbUrl,
    /// As `GRANT` takes it. Empty until the server has let us in.
    pub account: String,
    /// All that any command needs on the server as a whole.
    rights: String,
}

impl Connection {
    /// A read fails after `patience`.
    pub fn open(url: &DbUrl, patience: Option<Duration>) -> Result<Self> {
        let errors = Errors { url: url.clone(), account: String::new(), rights: String::new() };
        let options = OptsBuilder::new()
            .ip_or_hostname(Some(if url.is_socket() { "localhost" } else { &url.host }))
            .tcp_port(url.port)
            .socket(url.is_socket().then_some(&url.host))
            .prefer_socket(false)
            .user(Some(&url.user))
            .pass(url.password.as_ref())
            .db_name(Some(&url.database))
            .max_allowed_packet(Some(MAX_PACKET_BYTES))
            .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
            .tcp_keepalive_time_ms(Some(10_000))
            .read_timeout(patience)
            .write_timeout(QUICK);
        let conn = match Conn::new(options.clone().ssl_opts(tls(url)?)) {
            Err(mysql::Error::DriverError(DriverError::TlsNotSupported))
                if url.tls.mode == TlsMode::Prefer =>
            {
                Conn::new(options)
            }
            outcome => outcome,
        };
        let conn = conn.map_err(|error| errors.explain(&error))?;
        let mut sql = Self { conn, flavor: Flavor::MySql, server: String::new(), errors };
        sql.run(SESSION)?;
        let (version, account, server): (String, String, String) = sql.one(
            "SELECT @@version, CURRENT_USER(), CONCAT_WS(' ', @@server_id, @@hostname, @@port)",
        )?;
        let (flavor, no_time_limit, rights) = match version.contains("MariaDB") {
            true => (Flavor::MariaDb, "SET max_statement_time = 0", ", REPLICA MONITOR"),
            false => (Flavor::MySql, "SET max_execution_time = 0", ""),
        };
        sql.run(no_time_limit)?;
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        sql.errors.account = format!("{}@{}", quote(user), quote(host));
        sql.errors.rights = format!("PROCESS, REPLICATION CLIENT, REPLICATION SLAVE{rights}");
        Ok(Self { flavor, server, ..sql })
    }

    /// Another session on the very same server.
    pub fn sibling(&self, patience: Option<Duration>) -> Result<Self> {
        let other = Self::open(self.url(), patience)?;
        if other.server != self.server {
            return Err(Error::new(format!(
                "{} leads to more than one server; give the primary's own address",
                self.url()
            )));
        }
        Ok(other)
    }

    pub fn url(&self) -> &DbUrl {
        &self.errors.url
    }

    /// The driver's `query_drop` would also drop an error that comes in place of a row.
    pub fn run(&mut self, sql: &str) -> Result<()> {
        self.all::<mysql::Row>(sql).map(drop)
    }

    pub fn all<T: FromRow>(&mut self, sql: &str) -> Result<Vec<T>> {
        let rows = self.conn.query_opt(sql);
        self.typed(rows)
    }

    /// The same for a query with a `?` for each of `values`.
    pub fn all_with<T: FromRow>(&mut self, sql: &str, values: impl Into<Params>) -> Result<Vec<T>> {
        let rows = self.conn.exec_opt(sql, values);
        self.typed(rows)
    }

    pub fn one<T: FromRow>(&mut self, sql: &str) -> Result<T> {
        self.all(sql)?.into_iter().next().ok_or_else(|| self.errors.unexpected())
    }

    fn typed<T>(&self, rows: mysql::Result<Vec<Result<T, mysql::FromRowError>>>) -> Result<Vec<T>> {
        let rows = rows.map_err(|error| self.errors.explain(&error))?.into_iter();
        rows.map(|row| row.map_err(|_| self.errors.unexpected())).collect()
    }
}

impl Errors {
    pub fn explain(&self, error: &mysql::Error) -> Error {
        const WRONG_PASSWORD: u16 = 1045;
        const LACKS_A_RIGHT: u16 = 1227;
        let Self { url, account, rights } = self;
        Error::new(match error {
            // Once logged in, the first is how a server refuses its binlog.
            mysql::Error::MySqlError(refusal)
                if matches!(refusal.code, WRONG_PASSWORD | LACKS_A_RIGHT)
                    && !account.is_empty() =>
            {
                format!(
                    "this account lacks a right on {url}; run GRANT {rights} ON *.* TO {account}"
                )
            }
            mysql::Error::MySqlError(refusal) if refusal.code == WRONG_PASSWORD => {
                format!("{url}: {}; the password goes in MYSQL_PWD", refusal.message)
            }
            mysql::Error::MySqlError(refusal) => format!("{url}: {}", refusal.message),
            mysql::Error::DriverError(DriverError::TlsNotSupported) => {
                format!("{url} offers no TLS, which sslmode asks for")
            }
            mysql::Error::DriverError(DriverError::CouldNotConnect(Some((_, cause, _)))) => {
                format!("cannot connect to {url}: {cause}")
            }
            mysql::Error::DriverError(cause) => format!("{url}: {cause}"),
            mysql::Error::IoError(cause) => format!("the connection to {url} failed: {cause}"),
            mysql::Error::CodecError(cause) => format!("the connection to {url} failed: {cause}"),
            mysql::Error::TlsError(cause) => format!("TLS to {url} failed: {cause}"),
            _ => return self.unexpected(),
        })
    }

    pub fn unexpected(&self) -> Error {
        Error::new(format!("{} gave an answer that MySQL and MariaDB do not", self.url))
    }
}

/// The server's number for an error.
pub fn code(error: &mysql::Error) -> Option<u16> {
    if let mysql::Error::MySqlError(refusal) = error { Some(refusal.code) } else { None }
}

/// A name as SQL takes it, whatever it holds.
pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Bytes as SQL takes them, and as the binlog writes them.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    format!("X'{}'", digits.filter_map(|d| char::from_digit(d.into(), 16)).collect::<String>())
}

fn tls(url: &DbUrl) -> Result<Option<SslOpts>> {
    let tls = &url.tls;
    if tls.mode == TlsMode::Disable || url.is_socket() {
        return Ok(None);
    }
    // The driver always trusts the public authorities too, and anybody can get their signature.
    if tls.mode == TlsMode::VerifyCa {
        return Err(Error::new(
            "a mysql:// URL cannot check the authority without the host's name; \
             say sslmode=verify-full",
        ));
    }
    for path in tls.ca.iter().chain(tls.identity.iter().flat_map(|(cert, key)| [cert, key])) {
        std::fs::File::open(path).map_err(|e| Error::new(format!("{}: {e}", path.display())))?;
    }
    let identity = tls.identity.clone().map(|(cert, key)| ClientIdentity::new(cert, key));
    let options = SslOpts::default().with_root_cert_path(tls.ca.clone());
    let options = options.with_danger_accept_invalid_certs(tls.mode < TlsMode::VerifyCa);
    Ok(Some(options.with_client_identity(identity)))
}
