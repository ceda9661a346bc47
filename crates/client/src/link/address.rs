//! From a URL and options to what it takes to reach a server.

use super::error::{Error, Result};
use redis::io::tcp::TcpSettings;
use redis::{
    ClientTlsConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo,
    TlsCertificates,
};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const SENTINEL_PORT: u16 = 26379;

#[derive(Clone)]
pub struct Options {
    /// The wait for a connection or a reply, and at first each link's patience.
    pub timeout: Duration,
    /// For a URL that has none.
    pub password: Option<String>,
    /// For Sentinels that want another password than the servers'.
    pub sentinel_password: Option<String>,
    pub tls: Option<Tls>,
    /// Once this is set, no command is tried for long. It costs a thread for each connection.
    pub cancel: Option<Arc<AtomicBool>>,
}

impl Default for Options {
    fn default() -> Self {
        let timeout = Duration::from_secs(1);
        Self { timeout, password: None, sentinel_password: None, tls: None, cancel: None }
    }
}

/// Certificates and keys, as PEM.
#[derive(Clone, Default)]
pub struct Tls {
    /// To trust in place of the system's.
    pub roots: Option<Vec<u8>>,
    /// A client certificate and its private key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

/// One server, and how to log in to it.
#[derive(Clone)]
pub(super) struct Address {
    /// Without the login, which [`super::node::Node`] does itself to tell its failures apart.
    pub info: ConnectionInfo,
    pub user: Option<String>,
    pub password: Option<String>,
    pub db: i64,
    pub timeout: Duration,
    pub cancel: Option<Arc<AtomicBool>>,
}

/// What a URL names.
pub(super) enum Place {
    Node(Box<Address>),
    /// Each address has the servers' login and database.
    Sentinels {
        name: String,
        sentinels: Vec<Address>,
    },
}

impl Place {
    pub fn parse(url: &str, options: &Options) -> Result<Self> {
        let Some((scheme @ ("redis" | "rediss"), rest)) = url.split_once("+sentinel://") else {
            return Address::parse(url, options).map(Box::new).map(Self::Node);
        };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let (name, db) = path.split_once('/').unwrap_or((path, ""));
        if name.is_empty() || name.contains(['?', '#', '@']) {
            return Err(Error::Setup(
                "a Sentinel address is redis+sentinel://HOST[:PORT][,HOST[:PORT]...]/NAME[/DB]"
                    .into(),
            ));
        }
        let sentinel = |host: &str| {
            let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
            let port = if has_port { String::new() } else { format!(":{SENTINEL_PORT}") };
            Address::parse(&format!("{scheme}://{login}{host}{port}/{db}"), options)
        };
        let sentinels = hosts.split(',').map(sentinel).collect::<Result<_>>()?;
        Ok(Self::Sentinels { name: name.into(), sentinels })
    }
}

impl Address {
    fn parse(url: &str, options: &Options) -> Result<Self> {
        let parsed = url.into_connection_info().map_err(|_| Error::BadUrl)?;
        let login = parsed.redis_settings().clone();
        let info = (parsed.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
            .set_redis_settings(RedisConnectionInfo::default().set_skip_set_lib_name());
        Ok(Self {
            info: match &options.tls {
                Some(tls) => with_certificates(info, tls.clone())?,
                None => info,
            },
            user: login.username().map(String::from),
            password: login.password().map(String::from).or(options.password.clone()),
            db: login.db(),
            timeout: options.timeout,
            cancel: options.cancel.clone(),
        })
    }

    /// Another server, with the same login and certificates. No host means the same host.
    pub fn at(&self, new_host: &str, new_port: u16) -> Self {
        let mut address = match self.info.addr() {
            ConnectionAddr::Unix(_) => ConnectionAddr::Tcp("localhost".into(), 0),
            address => address.clone(),
        };
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            *port = new_port;
            if !new_host.is_empty() {
                *host = new_host.trim_matches(['[', ']']).into();
            }
        }
        Self { info: self.info.clone().set_addr(address), ..self.clone() }
    }

    pub fn name(&self) -> String {
        self.info.addr().to_string()
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.as_ref().is_some_and(|cancel| cancel.load(Ordering::SeqCst))
    }
}

fn with_certificates(info: ConnectionInfo, tls: Tls) -> Result<ConnectionInfo> {
    if !matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
        return Err(Error::Setup("certificates need a rediss:// address".into()));
    }
    let client_tls =
        tls.identity.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
    let client =
        redis::Client::build_with_tls(info, TlsCertificates { client_tls, root_cert: tls.roots })
            .map_err(|error| Error::Setup(format!("cannot use the certificates: {error}")))?;
    Ok(client.get_connection_info().clone())
}
