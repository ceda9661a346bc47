//! Keeps a few batches in flight, so that the server works while we read.

use super::{Link, Repeat, is_detour};
use crate::error::{Error, Result};
use redis::{Cmd, Value};
use std::collections::VecDeque;

/// The most weight in flight. A server runs all the commands that it has read before it serves
/// anyone else, so this bounds what other clients wait: about a millisecond.
const WINDOW: usize = 256 << 10;

/// The weight that a command has by itself.
const COMMAND_WEIGHT: usize = 512;

/// A command that must run exactly once, and whose reply is a known count.
pub struct Request<'a> {
    pub key: &'a [u8],
    pub cmd: Cmd,
    pub count: u64,
    /// The server's work, on the scale of bytes.
    pub weight: usize,
}

pub struct Pipeline<'a> {
    link: &'a mut Link,
    /// Oldest first, each with the node that has it.
    in_flight: VecDeque<(usize, Request<'a>)>,
    weight: usize,
}

impl<'a> Pipeline<'a> {
    pub fn new(link: &'a mut Link) -> Self {
        Self { link, in_flight: VecDeque::new(), weight: 0 }
    }

    /// After an error the pipeline is of no more use.
    pub fn send(&mut self, request: Request<'a>) -> Result<()> {
        while self.weight >= WINDOW {
            if let Some(refused) = self.receive()? {
                self.resend(refused)?;
            }
        }
        let index = self.link.home(request.key);
        match self.link.nodes[index].send(&request.cmd) {
            Ok(()) => {
                self.weight += request.weight + COMMAND_WEIGHT;
                self.in_flight.push_back((index, request));
                Ok(())
            }
            Err(Error::Unreachable { .. }) => self.resend(request),
            Err(error) => Err(error),
        }
    }

    /// Waits until every request has run.
    pub fn drain(&mut self) -> Result<()> {
        let mut refused = Vec::new();
        while !self.in_flight.is_empty() {
            refused.extend(self.receive()?);
        }
        refused.into_iter().try_for_each(|request| self.resend(request))
    }

    /// Reads the oldest reply. Gives the request back if it has to be sent again.
    fn receive(&mut self) -> Result<Option<Request<'a>>> {
        let Some((index, request)) = self.in_flight.pop_front() else { return Ok(None) };
        self.weight -= request.weight + COMMAND_WEIGHT;
        match self.link.nodes[index].receive() {
            Err(error) if is_detour(&error) => Ok(Some(request)),
            reply => request.confirm(reply).map(|()| None),
        }
    }

    /// The slow way, with nothing else in flight, for a request that is known not to have run.
    fn resend(&mut self, request: Request<'a>) -> Result<()> {
        self.drain()?;
        request.confirm(self.link.deliver(request.key, &request.cmd, Repeat::Never))
    }
}

impl Drop for Pipeline<'_> {
    fn drop(&mut self) {
        self.link.nodes.iter_mut().for_each(|node| node.forget_replies());
    }
}

impl Request<'_> {
    fn confirm(&self, reply: Result<Value>) -> Result<()> {
        match reply.map_err(|error| error.about(self.key))? {
            Value::Int(count) if count as u64 == self.count => Ok(()),
            other => Err(Error::new(format!("sent {} ids; the reply was {other:?}", self.count))),
        }
    }
}
