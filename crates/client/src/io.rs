//! What reads and writes need of a connection. They are written once, as futures. On a blocking
//! connection none of these ever has to wait, so a single poll runs them to their end.

use redis::{Cmd, RedisResult, Value};
use std::time::Duration;

/// The wait before a command that met a moving slot is sent again.
pub const MOVE_WAIT: Duration = Duration::from_millis(20);

/// A connection to the primary, and one that reads from replicas, which hits then come from.
///
/// A replica lags, so a hit can be older than an invalidation that has returned.
#[derive(Clone)]
pub struct WithReplica<P, R = P> {
    pub primary: P,
    pub replica: R,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Primary,
    Replica,
}

pub(crate) trait Io {
    const HAS_REPLICA: bool;

    /// One result for each command. An error reply is an error.
    async fn run(&mut self, role: Role, commands: &[Cmd]) -> Vec<RedisResult<Value>>;

    async fn sleep(time: Duration);

    /// Sends commands to the primary from a destructor.
    fn run_detached(&mut self, commands: Vec<Cmd>);
}

/// A cluster client that has gone round all three of these may give up on any.
pub fn is_moving(reply: &RedisResult<Value>) -> bool {
    reply.as_ref().is_err_and(|error| matches!(error.code(), Some("TRYAGAIN" | "ASK" | "MOVED")))
}

/// Leaves the errors in an array where they are, so that the other elements count.
pub fn lift_error(reply: RedisResult<Value>) -> RedisResult<Value> {
    match reply? {
        Value::ServerError(error) => Err(error.into()),
        value => Ok(value),
    }
}
