//! The connection to one server.

use super::wire::Wire;
use crate::args;
use crate::error::{Error, Result};
use redis::io::tcp::TcpSettings;
use redis::{
    Client, ClientTlsConfig, Cmd, ConnectionAddr, ConnectionInfo, ErrorKind, IntoConnectionInfo,
    RedisError, TlsCertificates, Value,
};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// A server's `timeout` may close a connection that has been idle this long.
const IDLE: Duration = Duration::from_millis(500);

pub struct Node {
    info: ConnectionInfo,
    timeout: Duration,
    wire: Option<Wire>,
    awaited_replies: usize,
    last_used: Instant,
    /// After a timeout, commands fail at once until this time, so that a dead host does not cost
    /// one timeout for each of its shards.
    shunned_until: Instant,
}

impl Node {
    /// The server that the command line names.
    pub fn from_args(args: &args::Server) -> Result<Self> {
        let mut info = (args.url.as_str().into_connection_info())
            .map_err(|_| Error::new("--url is not a valid redis://, rediss:// or unix:// address"))?
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));

        let mut settings = info.redis_settings().clone().set_skip_set_lib_name();
        let from_env = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        if settings.password().is_none()
            && let Some(password) = from_env("REDISCLI_AUTH").or_else(|| from_env("VALKEYCLI_AUTH"))
        {
            settings = settings.set_password(password);
        }
        info = info.set_redis_settings(settings);

        if args.cacert.is_some() || args.cert.is_some() {
            info = with_certificates(info, args)?;
        }
        Ok(Self::new(info, args.timeout))
    }

    fn new(info: ConnectionInfo, timeout: Duration) -> Self {
        let now = Instant::now();
        Self { info, timeout, wire: None, awaited_replies: 0, last_used: now, shunned_until: now }
    }

    /// The node that a redirection names, reached with the same credentials and certificates.
    pub fn peer(&self, redirection: &str) -> Option<Self> {
        let (new_host, new_port) = redirection.split_once(' ')?.1.rsplit_once(':')?;
        let mut address = match self.info.addr() {
            ConnectionAddr::Unix(_) => ConnectionAddr::Tcp("localhost".into(), 0),
            address => address.clone(),
        };
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            *port = new_port.parse().ok()?;
            // No host means the host of the node that answered.
            if !new_host.is_empty() {
                *host = new_host.trim_matches(['[', ']']).into();
            }
        }
        Some(Self::new(self.info.clone().set_addr(address), self.timeout))
    }

    pub fn address(&self) -> String {
        self.info.addr().to_string()
    }

    /// Makes sure of a connection. One that was idle is tested first, since a batch sent into a
    /// closed connection could not be told from one that was lost.
    pub fn connect(&mut self) -> Result<()> {
        if self.wire.is_some() && self.awaited_replies == 0 && self.last_used.elapsed() > IDLE {
            self.last_used = Instant::now();
            let _ = self.query(&redis::cmd("PING"));
        }
        if self.wire.is_some() {
            return Ok(());
        }
        if Instant::now() < self.shunned_until {
            return Err(Error::Unreachable { address: self.address(), cause: self.silence() });
        }
        let opened = Client::open(self.info.clone())
            .and_then(|client| client.get_connection_with_timeout(self.timeout));
        self.wire = Some(opened.map(Wire::new).map_err(|error| match error.kind() {
            // Not in the server's own words, which can quote the password.
            ErrorKind::AuthenticationFailed => {
                Error::new(format!("{} refused the user name or password", self.address()))
            }
            _ => Error::Unreachable { address: self.address(), cause: self.fail(&error) },
        })?);
        self.last_used = Instant::now();
        Ok(())
    }

    pub fn query(&mut self, cmd: &Cmd) -> Result<Value> {
        self.send(cmd)?;
        self.receive()
    }

    pub fn send(&mut self, cmd: &Cmd) -> Result<()> {
        self.connect()?;
        self.wire.as_ref().expect("just connected").send(cmd);
        self.awaited_replies += 1;
        Ok(())
    }

    pub fn receive(&mut self) -> Result<Value> {
        let reply = (self.wire.as_ref().expect("a command was sent").receive(self.timeout))
            .map_err(|error| Error::Lost { address: self.address(), cause: self.fail(&error) })?;
        self.last_used = Instant::now();
        self.awaited_replies -= 1;
        match reply {
            Value::ServerError(error) => Err(Error::Refused {
                code: error.code().into(),
                detail: error.details().unwrap_or_default().into(),
            }),
            value => Ok(value),
        }
    }

    /// Gives up on the replies that are still to come.
    pub fn forget_replies(&mut self) {
        if std::mem::take(&mut self.awaited_replies) > 0 {
            self.wire = None;
        }
    }

    /// Drops the connection and words the cause.
    fn fail(&mut self, error: &RedisError) -> String {
        self.wire = None;
        self.awaited_replies = 0;
        if error.is_timeout() {
            self.shunned_until = Instant::now() + self.timeout / 2;
            return self.silence();
        }
        error.to_string()
    }

    fn silence(&self) -> String {
        format!("no answer within {} s", self.timeout.as_secs_f64())
    }
}

fn with_certificates(info: ConnectionInfo, args: &args::Server) -> Result<ConnectionInfo> {
    if !matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
        return Err(Error::new("--cacert, --cert and --key need a rediss:// address"));
    }
    let read = |path: &Option<PathBuf>| -> Result<Option<Vec<u8>>> {
        let Some(path) = path else { return Ok(None) };
        let failed = |error| Error::new(format!("cannot read {}: {error}", path.display()));
        std::fs::read(path).map(Some).map_err(failed)
    };
    let client_tls = (read(&args.cert)?.zip(read(&args.key)?))
        .map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
    let certificates = TlsCertificates { client_tls, root_cert: read(&args.cacert)? };
    let client = Client::build_with_tls(info, certificates)
        .map_err(|error| Error::new(format!("cannot use the certificates: {error}")))?;
    Ok(client.get_connection_info().clone())
}
