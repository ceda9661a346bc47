//! Where the database is. No message here quotes the URL, which may hold a password.

use crate::error::{Error, Result};
use percent_encoding::percent_decode_str;
use std::fmt;
use std::path::PathBuf;
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    MySql,
}

/// Neither `Display` nor `Debug` shows the password.
#[derive(Clone)]
pub struct DbUrl {
    pub engine: Engine,
    /// A name or an address, without brackets. A Unix socket starts with `/`: for PostgreSQL its
    /// folder, for MySQL its file.
    pub host: String,
    pub port: u16,
    pub user: String,
    /// From the URL, or else from `PGPASSWORD` or `MYSQL_PWD`.
    pub password: Option<String>,
    pub database: String,
    pub tls: Tls,
}

#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub mode: TlsMode,
    /// Certificates to trust in place of the system's.
    pub ca: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// As in `psql` and `mysql`, whose default this shares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Disable,
    /// Encrypt if the server can.
    #[default]
    Prefer,
    /// Encrypt, whoever the server is.
    Require,
    /// Also check who signed its certificate.
    VerifyCa,
    /// Also check the host's name.
    VerifyFull,
}

const PARAMETERS: &str = "host, port, user, password, sslmode, sslrootcert, sslcert and sslkey";
const ENCODE: &str = "in a user or password, write @ / ? # as %40 %2F %3F %23";

impl DbUrl {
    pub fn parse(text: &str) -> Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        Self::read(text.trim(), variable)
            .map_err(|flaw| Error::new(format!("the database URL {flaw}")))
    }

    fn read(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let (engine, port) = match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => (Engine::Postgres, 5432),
            Some(("mysql" | "mariadb", _)) => (Engine::MySql, 3306),
            _ => return Err("must start with postgres:// or mysql://".into()),
        };
        let url = Url::parse(text).map_err(|error| format!("is malformed ({error}); {ENCODE}"))?;
        // Otherwise a part of the password would be taken for a name, and shown.
        if url.fragment().is_some() || url[url::Position::BeforePath..].contains('@') {
            return Err(format!("is malformed; {ENCODE}"));
        }
        let mut parts = Parts {
            host: decode(url.host_str().unwrap_or_default().trim_matches(['[', ']']))?,
            port: url.port().map(|port| port.to_string()),
            user: decode(url.username())?,
            password: decode(url.password().unwrap_or_default())?,
            ..Parts::default()
        };
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            *parts.named(name)? = decode(value)?;
        }

        let inherited = |name| variable(name).filter(|_| engine == Engine::Postgres);
        let ca = parts.ca.or_else(|| inherited("PGSSLROOTCERT"));
        let mode = match (parts.mode.or_else(|| inherited("PGSSLMODE")), &ca) {
            (None, None) => TlsMode::Prefer,
            (None, Some(_)) => TlsMode::VerifyFull,
            // Whoever names certificates to trust expects them to be checked.
            (Some(mode), Some(_)) => match TlsMode::named(&mode)? {
                TlsMode::Disable => TlsMode::Disable,
                mode => mode.max(TlsMode::VerifyCa),
            },
            (Some(mode), None) => TlsMode::named(&mode)?,
        };
        let identity = match (parts.cert, parts.key) {
            (Some(cert), Some(key)) => Some((cert.into(), key.into())),
            (None, None) => None,
            _ => return Err("needs both sslcert and sslkey, or neither".into()),
        };
        let database = decode(url.path().trim_start_matches('/'))?;
        let user = parts.user.or_else(|| inherited("PGUSER")).or_else(|| variable("USER"));
        Ok(Self {
            engine,
            host: parts.host.unwrap_or_else(|| "localhost".into()),
            port: (parts.port.map_or(Ok(port), |port| port.parse()))
                .map_err(|_| "has a port that is not a number up to 65535")?,
            database: database.ok_or("names no database; end it with /NAME")?,
            user: user.ok_or("names no user; write USER@ before the host")?,
            password: parts.password.or_else(|| variable(engine.password_variable())),
            tls: Tls { mode, ca: ca.filter(|ca| ca != "system").map(Into::into), identity },
        })
    }

    pub fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }
}

impl Engine {
    pub fn password_variable(self) -> &'static str {
        match self {
            Self::Postgres => "PGPASSWORD",
            Self::MySql => "MYSQL_PWD",
        }
    }
}

impl TlsMode {
    /// Takes the words of either database.
    fn named(name: &str) -> Result<Self, String> {
        match &*name.to_ascii_lowercase().replace('_', "-") {
            "disable" | "disabled" => Ok(Self::Disable),
            "prefer" | "preferred" => Ok(Self::Prefer),
            "require" | "required" => Ok(Self::Require),
            "verify-ca" => Ok(Self::VerifyCa),
            "verify-full" | "verify-identity" => Ok(Self::VerifyFull),
            _ => Err(format!(
                "has sslmode `{name}`; choose disable, prefer, require, verify-ca or verify-full"
            )),
        }
    }
}

/// What a URL may give in more than one way.
#[derive(Default)]
struct Parts {
    host: Option<String>,
    port: Option<String>,
    user: Option<String>,
    password: Option<String>,
    mode: Option<String>,
    ca: Option<String>,
    cert: Option<String>,
    key: Option<String>,
}

impl Parts {
    fn named(&mut self, name: &str) -> Result<&mut Option<String>, String> {
        Ok(match &*name.to_ascii_lowercase().replace(['-', '_'], "") {
            "host" | "socket" => &mut self.host,
            "port" => &mut self.port,
            "user" => &mut self.user,
            "password" => &mut self.password,
            "sslmode" => &mut self.mode,
            "sslrootcert" | "sslca" => &mut self.ca,
            "sslcert" => &mut self.cert,
            "sslkey" => &mut self.key,
            // It may be the rest of a password that holds a `&`.
            _ if self.password.is_some() => {
                return Err(format!("has an unknown parameter; there are {PARAMETERS}"));
            }
            _ => return Err(format!("has the unknown parameter `{name}`; there are {PARAMETERS}")),
        })
    }
}

fn decode(text: &str) -> Result<Option<String>, String> {
    let text = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or("has a % escape that is not text; write % itself as %25")?;
    Ok((!text.is_empty()).then(|| text.into_owned()))
}

/// `shop on db.internal:5432`.
impl fmt::Display for DbUrl {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { database, host, port, .. } = self;
        match host {
            _ if self.is_socket() => write!(out, "{database} on {host}"),
            _ if host.contains(':') => write!(out, "{database} on [{host}]:{port}"),
            _ => write!(out, "{database} on {host}:{port}"),
        }
    }
}

impl fmt::Debug for DbUrl {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<DbUrl, String> {
        DbUrl::read(text, |name| (name == "MYSQL_PWD").then(|| "inherited".into()))
    }

    #[test]
    fn the_parts_are_decoded() {
        let url = read("postgres://a%40b:p%2F+w@[::1]:6000/sh%C3%B6p?sslmode=require").unwrap();
        assert_eq!((&*url.user, url.password.as_deref()), ("a@b", Some("p/+w")));
        assert_eq!(format!("{url:?}"), "shöp on [::1]:6000");
        assert_eq!(url.tls.mode, TlsMode::Require);

        let url = read("mysql://app@db/shop?ssl-mode=REQUIRED&ssl-ca=/ca.pem").unwrap();
        assert_eq!((url.port, url.password.as_deref()), (3306, Some("inherited")));
        assert_eq!(url.tls.mode, TlsMode::VerifyCa);
        assert!(read("postgresql:///shop?host=/run/postgresql&user=app").unwrap().is_socket());
    }

    #[test]
    fn a_wrong_url_is_named_without_its_password() {
        for (text, cause) in [
            ("host=db password=secret", "must start with"),
            ("postgres://app:12/secret@db/shop", "%2F"),
            ("postgres://app:12?secret@db/shop", "%3F"),
            ("postgres://app:12#secret@db/shop", "%23"),
            ("postgres://app:secret@db:port/shop", "invalid port"),
            ("postgres://app:secret%ff@db/shop", "%25"),
            ("postgres://app:secret@db", "names no database"),
            ("postgres://app@db/shop?password=a&secret", "unknown parameter"),
            ("postgres://app@db/shop?sslmod=require", "`sslmod`"),
            ("postgres://app:secret@db/shop?sslmode=on", "verify-full"),
            ("postgres://app:secret@db/shop?sslcert=a", "sslkey"),
        ] {
            let flaw = read(text).unwrap_err();
            assert!(flaw.contains(cause) && !flaw.contains("secret"), "{text}: {flaw}");
        }
    }
}
