//! Takes each command to the server that holds its key, on one node or on a cluster.
//!
//! Where a key lives is learnt from `MOVED`, so both take the same path. The `redis` crate's cluster
//! client is not used: it sends a command again after a lost connection, and a `PBF.LOAD` that ran
//! twice would raise the count that `PBF.COMMIT` relies on to notice a missing batch.

mod node;
mod pipeline;
mod wire;

pub use pipeline::{Pipeline, Request};

use crate::args;
use crate::error::{Error, Result};
use crate::interrupt;
use node::Node;
use redis::{Cmd, FromRedisValue, Value};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Tries that follow each other with no pause: enough for a `MOVED` and then an `ASK`.
const QUICK_TRIES: u32 = 3;

/// Errors that mean "not run; try again soon".
const PASSING: [&str; 5] = ["TRYAGAIN", "CLUSTERDOWN", "LOADING", "BUSY", "MASTERDOWN"];

pub struct Link {
    /// The first is the one on the command line.
    nodes: Vec<Node>,
    homes: HashMap<Vec<u8>, usize>,
    /// How long a command is tried again. The first command to run out of it spends it for all.
    pub patience: Duration,
}

/// Whether a command that got no reply may be sent again.
#[derive(Clone, Copy, PartialEq)]
enum Repeat {
    Harmless,
    Never,
}

impl Link {
    pub fn open(args: &args::Server) -> Result<Self> {
        let mut first = Node::from_args(args)?;
        first.connect()?;
        Ok(Self { nodes: vec![first], homes: HashMap::new(), patience: args.timeout })
    }

    /// Runs a command on `key` that is harmless to run twice. The error is [`Error::Lost`] exactly
    /// when it is unknown whether the command took effect.
    pub fn call<T: FromRedisValue>(&mut self, key: &[u8], cmd: &Cmd) -> Result<T> {
        let reply = self.deliver(key, cmd, Repeat::Harmless)?;
        T::from_redis_value(reply).map_err(|error| Error::new(format!("unexpected reply: {error}")))
    }

    fn deliver(&mut self, key: &[u8], cmd: &Cmd, repeat: Repeat) -> Result<Value> {
        let mut asked: Option<usize> = None;
        let mut lost: Option<Error> = None;
        let mut deadline: Option<Instant> = None;
        let mut tries = 0;
        loop {
            let index = asked.unwrap_or(self.home(key));
            let node = &mut self.nodes[index];
            let asking = asked.take().map(|_| node.query(&redis::cmd("ASKING"))).transpose();
            let error = match asking.and_then(|_| node.query(cmd)) {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            match &error {
                Error::Refused { code, detail } => match code.as_str() {
                    "MOVED" => {
                        let home = self.redirected(index, detail)?;
                        self.homes.insert(key.to_vec(), home);
                    }
                    "ASK" => asked = Some(self.redirected(index, detail)?),
                    code if PASSING.contains(&code) => {}
                    // The module has seen the key, so its answer settles an earlier try too.
                    "ERR" => return Err(error),
                    _ => return Err(lost.unwrap_or(error)),
                },
                Error::Lost { .. } if repeat == Repeat::Never => return Err(error),
                Error::Lost { .. } | Error::Unreachable { .. } => {
                    if matches!(error, Error::Lost { .. }) {
                        lost = Some(error.clone());
                    }
                    // Another node will name the successor, once there is one.
                    self.homes.insert(key.to_vec(), (index + 1) % self.nodes.len());
                }
                _ => return Err(lost.unwrap_or(error)),
            }
            tries += 1;
            if tries >= QUICK_TRIES {
                let deadline = *deadline.get_or_insert_with(|| Instant::now() + self.patience);
                if Instant::now() >= deadline || interrupt::sleep(interrupt::POLL).is_err() {
                    self.patience = Duration::ZERO;
                    return Err(lost.unwrap_or_else(|| self.explain(key, error)));
                }
            }
        }
    }

    /// A redirection that was the last word is less telling than what is wrong where it leads.
    fn explain(&mut self, key: &[u8], error: Error) -> Error {
        let home = self.home(key);
        self.nodes[home].connect().err().unwrap_or(error)
    }

    fn home(&self, key: &[u8]) -> usize {
        self.homes.get(key).copied().unwrap_or(0)
    }

    /// The node that the redirection from node `from` names.
    fn redirected(&mut self, from: usize, redirection: &str) -> Result<usize> {
        let peer = (self.nodes[from].peer(redirection))
            .ok_or_else(|| Error::new(format!("cannot follow the redirection {redirection}")))?;
        let known = self.nodes.iter().position(|node| node.address() == peer.address());
        Ok(known.unwrap_or_else(|| {
            self.nodes.push(peer);
            self.nodes.len() - 1
        }))
    }
}

/// Whether the command did not run, and may if it is sent again or elsewhere.
fn is_detour(error: &Error) -> bool {
    matches!(error, Error::Refused { code, .. }
        if code == "MOVED" || code == "ASK" || PASSING.contains(&code.as_str()))
}
