//! A connection whose waits end.
//!
//! A timeout on the socket is the quick way. But it cannot be cut short, and it makes a read fail
//! after Ctrl-Z and `fg`, whereupon the `redis` crate discards the reply. So a wait that can be
//! cancelled is a wait for a thread that has the connection.

use redis::{Connection, RedisResult, Value};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

/// The longest that a wait goes without asking whether to give up.
pub const POLL: Duration = Duration::from_millis(20);

/// Commands as they are sent, and their number.
type Packet = (Arc<Vec<u8>>, usize);

pub enum Wire {
    Direct(Box<Connection>),
    Threaded { packets: Sender<Packet>, replies: Receiver<RedisResult<Value>>, timeout: Duration },
}

impl Wire {
    pub fn direct(connection: Connection, timeout: Duration) -> RedisResult<Self> {
        connection.set_read_timeout(Some(timeout))?;
        connection.set_write_timeout(Some(timeout))?;
        Ok(Self::Direct(Box::new(connection)))
    }

    pub fn threaded(connection: Connection, timeout: Duration) -> Self {
        let (packets, to_send) = mpsc::channel();
        let (received, replies) = mpsc::channel();
        std::thread::spawn(move || {
            if let Err(error) = serve(connection, &to_send, &received) {
                let _ = received.send(Err(error));
            }
        });
        Self::Threaded { packets, replies, timeout }
    }

    pub fn send(&mut self, commands: &Arc<Vec<u8>>, count: usize) -> RedisResult<()> {
        match self {
            Self::Direct(connection) => return connection.send_packed_command(commands),
            // A failure shows in `receive`.
            Self::Threaded { packets, .. } => drop(packets.send((commands.clone(), count))),
        }
        Ok(())
    }

    /// `give_up` hears how long the wait has lasted.
    pub fn receive(&mut self, give_up: impl Fn(Duration) -> bool) -> RedisResult<Value> {
        let (replies, timeout) = match self {
            Self::Direct(connection) => return connection.recv_response(),
            Self::Threaded { replies, timeout, .. } => (replies, *timeout),
        };
        // Counted in polls, so that time spent suspended is not held against the server.
        let mut waited = Duration::ZERO;
        while waited < timeout {
            match replies.recv_timeout(POLL) {
                Ok(reply) => return reply,
                Err(RecvTimeoutError::Timeout) => waited += POLL,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::from(ErrorKind::NotConnected).into());
                }
            }
            if give_up(waited) {
                return Err(io::Error::other("no answer so far").into());
            }
        }
        Err(io::Error::from(ErrorKind::TimedOut).into())
    }
}

/// Writes whatever is queued before it reads each reply, until the [`Wire`] is dropped.
fn serve(
    mut connection: Connection,
    packets: &Receiver<Packet>,
    replies: &Sender<RedisResult<Value>>,
) -> RedisResult<()> {
    let mut awaited = 0usize;
    loop {
        let packet = if awaited == 0 { packets.recv().ok() } else { packets.try_recv().ok() };
        if let Some((commands, count)) = packet {
            connection.send_packed_command(&commands)?;
            awaited += count;
        } else if awaited > 0 && replies.send(Ok(connection.recv_response()?)).is_ok() {
            awaited -= 1;
        } else {
            return Ok(());
        }
    }
}
