//! A connection on a thread of its own, so that a wait for it can time out.
//!
//! A timeout on the socket would not do: it makes a read fail after Ctrl-Z and `fg`, and the `redis`
//! crate then discards the reply.

use crate::interrupt::{self, POLL};
use redis::{Cmd, Connection, RedisResult, Value};
use std::io::{self, ErrorKind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

/// After Ctrl-C, a reply is still worth this wait.
const LAST_WAIT: Duration = Duration::from_secs(1);

pub struct Wire {
    commands: Sender<Vec<u8>>,
    replies: Receiver<RedisResult<Value>>,
}

impl Wire {
    pub fn new(connection: Connection) -> Self {
        let (commands, to_send) = mpsc::channel();
        let (received, replies) = mpsc::channel();
        std::thread::spawn(move || {
            if let Err(error) = serve(connection, &to_send, &received) {
                let _ = received.send(Err(error));
            }
        });
        Self { commands, replies }
    }

    /// A failure shows in [`Wire::receive`].
    pub fn send(&self, cmd: &Cmd) {
        let _ = self.commands.send(cmd.get_packed_command());
    }

    pub fn receive(&self, timeout: Duration) -> RedisResult<Value> {
        // Counted in polls, so that time spent suspended is not held against the server.
        let mut waited = Duration::ZERO;
        while waited < timeout && (waited < LAST_WAIT || interrupt::check().is_ok()) {
            match self.replies.recv_timeout(POLL) {
                Ok(reply) => return reply,
                Err(RecvTimeoutError::Timeout) => waited += POLL,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::from(ErrorKind::NotConnected).into());
                }
            }
        }
        Err(io::Error::from(ErrorKind::TimedOut).into())
    }
}

/// Writes whatever is queued before it reads each reply, until the [`Wire`] is dropped.
fn serve(
    mut connection: Connection,
    commands: &Receiver<Vec<u8>>,
    replies: &Sender<RedisResult<Value>>,
) -> RedisResult<()> {
    let mut awaited = 0usize;
    loop {
        let command = if awaited == 0 { commands.recv().ok() } else { commands.try_recv().ok() };
        if let Some(command) = command {
            connection.send_packed_command(&command)?;
            awaited += 1;
        } else if awaited > 0 && replies.send(Ok(connection.recv_response()?)).is_ok() {
            awaited -= 1;
        } else {
            return Ok(());
        }
    }
}
