//! The connection to one server, which is made again when it is needed.

use super::address::Address;
use super::error::{Error, Refusal, Result};
use super::wire::Wire;
use redis::{Cmd, RedisError, Value};
use rustls::CertificateError;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Once cancelled, a reply is still worth this wait.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// Whether another server has taken this one's place, so that its replies are of no more use.
pub type IsReplaced = Box<dyn Fn() -> bool + Send>;

pub struct Node {
    pub address: Address,
    is_replaced: Option<IsReplaced>,
    wire: Option<Wire>,
    /// Counts connections, so that no reply is awaited from another than took the command.
    connection: u64,
    awaited_replies: usize,
    /// Why the last connection ended.
    cause: String,
    /// It has turned replica. Its name may lead to the new primary, by way of a new connection.
    is_demoted: bool,
    /// After a timeout, commands fail at once until this time, so that a dead host does not cost
    /// one timeout for each try.
    shunned_until: Option<Instant>,
}

/// The right to the next reply of a connection.
#[derive(Clone, Copy)]
pub struct Ticket(u64);

impl Node {
    pub fn new(address: Address, is_replaced: Option<IsReplaced>) -> Self {
        Self {
            address,
            is_replaced,
            wire: None,
            connection: 0,
            awaited_replies: 0,
            cause: String::new(),
            is_demoted: false,
            shunned_until: None,
        }
    }

    pub fn connect(&mut self) -> Result<()> {
        if self.wire.is_some() && !(self.is_demoted && self.awaited_replies == 0) {
            return Ok(());
        }
        if self.shunned_until.is_none_or(|until| Instant::now() >= until) {
            self.is_demoted = false;
            self.connection += 1;
            match self.dial().and_then(|()| self.log_in()) {
                Ok(()) => return Ok(()),
                Err(Error::Lost { .. }) => {}
                Err(error) => {
                    self.wire = None;
                    return Err(error);
                }
            }
        }
        Err(Error::Unreachable { address: self.address.name(), cause: self.cause.clone() })
    }

    fn dial(&mut self) -> Result<()> {
        let Address { info, timeout, cancel, .. } = &self.address;
        let wire = redis::Client::open(info.clone())
            .and_then(|client| client.get_connection_with_timeout(*timeout))
            .and_then(|connection| match cancel {
                Some(_) => Ok(Wire::threaded(connection, *timeout)),
                None => Wire::direct(connection, *timeout),
            });
        self.wire = Some(wire.map_err(|error| self.fail(&error))?);
        Ok(())
    }

    /// A server that is full or in protected mode sends an error unasked, and hangs up. That error
    /// must not pass for the reply to a command, so a `PING` takes it.
    fn log_in(&mut self) -> Result<()> {
        let (address, ping) = (self.address.name(), redis::cmd("PING"));
        let greeting = match self.exchange(&ping) {
            Err(Error::Refused(refusal)) => Some(refusal),
            other => other.map(|_| None)?,
        };
        let reply = match (&self.address.password, &greeting) {
            (Some(password), _) => {
                self.exchange(redis::cmd("AUTH").arg(&self.address.user).arg(password))
            }
            (None, Some(_)) => self.exchange(&ping),
            (None, None) => Ok(Value::Okay),
        };
        match reply {
            // Not in the server's own words, which can quote the password.
            Err(Error::Refused(_)) if self.address.password.is_some() => {
                return Err(Error::WrongPassword { address });
            }
            Err(error) if error.code() == Some("NOAUTH") => {
                return Err(Error::NeedsPassword { address });
            }
            Ok(_) | Err(Error::Refused(_)) => {}
            Err(error) => {
                self.cause = greeting.map_or(self.cause.clone(), |refusal| refusal.to_string());
                return Err(error);
            }
        }
        if self.address.db != 0 {
            self.exchange(redis::cmd("SELECT").arg(self.address.db))?;
        }
        Ok(())
    }

    pub fn query(&mut self, cmd: &Cmd) -> Result<Value> {
        self.connect()?;
        self.exchange(cmd)
    }

    fn exchange(&mut self, cmd: &Cmd) -> Result<Value> {
        let ticket = self.write(&Arc::new(cmd.get_packed_command()), 1)?;
        self.receive(ticket)
    }

    /// The ticket is good for `count` replies.
    pub fn send(&mut self, commands: &Arc<Vec<u8>>, count: usize) -> Result<Ticket> {
        self.connect()?;
        self.write(commands, count)
    }

    fn write(&mut self, commands: &Arc<Vec<u8>>, count: usize) -> Result<Ticket> {
        let Some(wire) = &mut self.wire else { return Err(self.lost()) };
        wire.send(commands, count).map_err(|error| self.fail(&error))?;
        self.awaited_replies += count;
        Ok(Ticket(self.connection))
    }

    pub fn receive(&mut self, ticket: Ticket) -> Result<Value> {
        let Some(wire) = self.wire.as_mut().filter(|_| ticket.0 == self.connection) else {
            return Err(self.lost());
        };
        let reply = wire.receive(|waited| {
            (waited >= LAST_WAIT && self.address.is_cancelled())
                || self.is_replaced.as_ref().is_some_and(|is_replaced| is_replaced())
        });
        let reply = reply.map_err(|error| self.fail(&error))?;
        self.awaited_replies -= 1;
        let Value::ServerError(error) = reply else { return Ok(reply) };
        self.is_demoted |= error.code() == "READONLY";
        Err(Error::Refused(Refusal {
            code: error.code().into(),
            detail: error.details().unwrap_or_default().into(),
            follows_loss: false,
        }))
    }

    /// Gives up on the replies that are still to come.
    pub fn forget_replies(&mut self) {
        if std::mem::take(&mut self.awaited_replies) > 0 {
            self.wire = None;
        }
    }

    /// Drops the connection and words the cause.
    fn fail(&mut self, error: &RedisError) -> Error {
        (self.wire, self.awaited_replies) = (None, 0);
        self.cause = error.to_string();
        if let Some(cause) = certificate_fault(error) {
            return Error::Certificate { address: self.address.name(), cause };
        }
        if error.is_timeout() {
            self.shunned_until = Some(Instant::now() + self.address.timeout / 2);
            self.cause = format!("no answer within {} s", self.address.timeout.as_secs_f64());
        }
        self.lost()
    }

    fn lost(&self) -> Error {
        Error::Lost { address: self.address.name(), cause: self.cause.clone() }
    }
}

/// `redis-cli` checks who signed a certificate but not whom it names, so many in use name nobody.
fn certificate_fault(error: &RedisError) -> Option<String> {
    let source = std::error::Error::source(error)?;
    let io = match source.downcast_ref::<Arc<dyn std::error::Error + Send + Sync>>() {
        Some(shared) => shared.downcast_ref::<std::io::Error>()?,
        None => source.downcast_ref()?,
    };
    let rustls::Error::InvalidCertificate(fault) = io.get_ref()?.downcast_ref()? else {
        return None;
    };
    Some(match fault {
        CertificateError::UnknownIssuer => "no trusted authority has signed it".into(),
        CertificateError::NotValidForName
        | CertificateError::NotValidForNameContext { .. }
        | CertificateError::Other(_) => format!(
            "{fault}; it needs a subjectAltName with the host name or IP address that you connect \
             to, and must not be an authority's own (CA:TRUE). A common name (CN) is not enough"
        ),
        _ => fault.to_string(),
    })
}
