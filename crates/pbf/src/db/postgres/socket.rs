//! The bytes to and from a server, over TCP, TLS or a Unix socket. Every wait heeds Ctrl-C.

use super::tls;
use crate::db::url::{DbUrl, TlsMode};
use crate::interrupt;
use bytes::BytesMut;
use postgres_protocol::message::frontend;
use socket2::{Domain, SockAddr, TcpKeepalive, Type};
use std::io::{self, ErrorKind, Read, Write};
use std::net::ToSocketAddrs;
use std::time::{Duration, Instant};

/// The longest wait for a connection, or for the answer to a quick query.
pub const PATIENCE: Duration = Duration::from_secs(10);

trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}

pub struct Socket {
    stream: Box<dyn Duplex>,
    /// The same socket as under `stream`, for its timeout.
    raw: socket2::Socket,
    timeout: Duration,
    /// After about this long without a byte, a read fails with `TimedOut`.
    pub patience: Duration,
}

impl Socket {
    pub fn connect(url: &DbUrl) -> io::Result<Self> {
        let raw = if url.is_socket() { unix(url)? } else { tcp(url)? };
        raw.set_write_timeout(Some(PATIENCE))?;
        let stream = Box::new(raw.try_clone()?);
        let mut socket = Self { stream, raw, timeout: Duration::ZERO, patience: PATIENCE };
        if url.is_socket() || url.tls.mode == TlsMode::Disable {
            return Ok(socket);
        }

        let (mut request, mut answer) = (BytesMut::new(), [0]);
        frontend::ssl_request(&mut request);
        socket.write_all(&request)?;
        socket.read_exact(&mut answer)?;
        match &answer {
            b"S" => {
                socket.set_timeout(PATIENCE)?;
                socket.stream = Box::new(tls::start(url, socket.raw.try_clone()?)?);
                Ok(socket)
            }
            b"N" if url.tls.mode == TlsMode::Prefer => Ok(socket),
            b"N" => Err(io::Error::other("sslmode asks for TLS, which the server does not offer")),
            _ => Err(io::Error::other("what answers there is not PostgreSQL")),
        }
    }

    fn set_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        if timeout != self.timeout {
            self.raw.set_read_timeout(Some(timeout))?;
            self.timeout = timeout;
        }
        Ok(())
    }
}

fn unix(url: &DbUrl) -> io::Result<socket2::Socket> {
    let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.connect(&SockAddr::unix(format!("{}/.s.PGSQL.{}", url.host, url.port))?)?;
    Ok(socket)
}

fn tcp(url: &DbUrl) -> io::Result<socket2::Socket> {
    let mut failure = io::Error::other("the host has no address");
    for address in (&*url.host, url.port).to_socket_addrs()? {
        match std::net::TcpStream::connect_timeout(&address, PATIENCE) {
            Err(error) => failure = error,
            Ok(stream) => {
                stream.set_nodelay(true)?;
                let socket = socket2::Socket::from(stream);
                // A scan may be silent for any time, so only this can tell that its server is gone.
                let keepalive = TcpKeepalive::new().with_time(PATIENCE).with_interval(PATIENCE / 5);
                socket.set_tcp_keepalive(&keepalive)?;
                return Ok(socket);
            }
        }
    }
    Err(failure)
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.set_timeout(self.patience.clamp(Duration::from_micros(1), interrupt::POLL))?;
        let start = Instant::now();
        loop {
            match self.stream.read(buffer) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                done => return done,
            }
            interrupt::check().map_err(io::Error::other)?;
            if start.elapsed() >= self.patience {
                return Err(ErrorKind::TimedOut.into());
            }
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
