//! The calls that block.

use crate::cache::Cache;
use crate::error::Error;
use crate::io::{Io, Role, WithReplica, lift_error};
use crate::link::{self, Link, Request};
use crate::write::Step;
use redis::{Arg, Cmd, ConnectionLike, RedisError, RedisResult, Value};
use std::collections::HashMap;
use std::fmt::Display;
use std::future::ready;
use std::hash::Hash;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

impl<T> Cache<T> {
    /// Gives the row, or `None` if it does not exist. `load` queries the SQL primary.
    pub fn get<E>(
        &self,
        redis: &mut impl Connection,
        id: impl Display,
        load: impl FnOnce() -> Result<Option<T>, E>,
    ) -> Result<Option<T>, Error<E>> {
        finish(self.read_one(&mut Blocking(redis), self.place(&id), || ready(load())))
    }

    /// Gives the rows that exist. `load` gets all the ids that are not cached, and gives the rows
    /// that it finds. It is called again only for ids that another caller has failed to load.
    pub fn get_many<Id, Rows, E>(
        &self,
        redis: &mut impl Connection,
        ids: impl IntoIterator<Item = Id>,
        mut load: impl FnMut(Vec<Id>) -> Result<Rows, E>,
    ) -> Result<HashMap<Id, T>, Error<E>>
    where
        Id: Display + Clone + Eq + Hash,
        Rows: IntoIterator<Item = (Id, T)>,
    {
        let ids = ids.into_iter().collect();
        finish(self.read_many(&mut Blocking(redis), ids, |missing| ready(load(missing))))
    }

    /// Call in place of an insert's `COMMIT`. If `commit` is never called, roll back.
    pub fn insert<R, E>(
        &self,
        redis: &mut impl Connection,
        id: impl Display,
        commit: impl FnOnce() -> Result<R, E>,
    ) -> Result<R, Error<E>> {
        finish(self.write_around(&mut Blocking(redis), &self.place(&id), || ready(commit())))
    }

    /// The first half of [`Cache::insert`]: call before the insert commits.
    pub fn announce(&self, redis: &mut impl Connection, id: impl Display) -> RedisResult<()> {
        self.take(redis, id, &[Step::Announce])
    }

    /// The second half: call after the commit, even if it failed.
    pub fn add(&self, redis: &mut impl Connection, id: impl Display) -> RedisResult<()> {
        self.take(redis, id, &[Step::Add])
    }

    /// Call after an `UPDATE` or `DELETE` has committed.
    pub fn invalidate(&self, redis: &mut impl Connection, id: impl Display) -> RedisResult<()> {
        self.take(redis, id, &[Step::Invalidate])
    }

    /// Call after a `DELETE` has committed, if the id is never used again.
    pub fn retire(&self, redis: &mut impl Connection, id: impl Display) -> RedisResult<()> {
        self.take(redis, id, &[Step::Invalidate, Step::Forget])
    }

    fn take(
        &self,
        redis: &mut impl Connection,
        id: impl Display,
        steps: &[Step],
    ) -> RedisResult<()> {
        finish(self.write(&mut Blocking(redis), &self.place(&id), steps))
    }
}

/// A [`Link`], any connection of the `redis` crate, or a [`WithReplica`] of two of them.
pub trait Connection {
    #[doc(hidden)]
    const HAS_REPLICA: bool = false;

    /// One result for each command, whose first argument is its key.
    #[doc(hidden)]
    fn run(&mut self, role: Role, commands: &[Cmd]) -> Vec<RedisResult<Value>>;
}

impl<C: ConnectionLike> Connection for C {
    fn run(&mut self, _: Role, commands: &[Cmd]) -> Vec<RedisResult<Value>> {
        if commands.len() <= 1 || !self.supports_pipelining() {
            return commands.iter().map(|cmd| lift_error(self.req_command(cmd))).collect();
        }
        let packed: Vec<Vec<u8>> = commands.iter().map(Cmd::get_packed_command).collect();
        match self.req_packed_commands(&packed.concat(), 0, commands.len()) {
            Ok(replies) => replies.into_iter().map(Ok).map(lift_error).collect(),
            Err(error) => vec![Err(error); commands.len()],
        }
    }
}

impl Connection for Link {
    fn run(&mut self, _: Role, commands: &[Cmd]) -> Vec<RedisResult<Value>> {
        let request = |cmd: &Cmd| match cmd.args_iter().nth(1) {
            Some(Arg::Simple(key)) => Request::new(key, cmd),
            _ => Request::new(b"", cmd),
        };
        // The cache decides how long to wait, and never does while it holds a token.
        let patience = std::mem::take(&mut self.patience);
        let replies = self.call_all(&commands.iter().map(request).collect::<Vec<_>>());
        self.patience = patience;
        replies.into_iter().map(|reply| reply.map_err(into_redis_error)).collect()
    }
}

impl<P: Connection, R: Connection> Connection for WithReplica<P, R> {
    const HAS_REPLICA: bool = true;

    fn run(&mut self, role: Role, commands: &[Cmd]) -> Vec<RedisResult<Value>> {
        match role {
            Role::Primary => self.primary.run(role, commands),
            Role::Replica => self.replica.run(role, commands),
        }
    }
}

fn into_redis_error(error: link::Error) -> RedisError {
    match error {
        link::Error::Refused(refusal) => {
            redis::make_extension_error(refusal.code, Some(refusal.detail))
        }
        other => std::io::Error::other(other).into(),
    }
}

struct Blocking<'a, C>(&'a mut C);

impl<C: Connection> Io for Blocking<'_, C> {
    const HAS_REPLICA: bool = C::HAS_REPLICA;

    async fn run(&mut self, role: Role, commands: &[Cmd]) -> Vec<RedisResult<Value>> {
        if commands.is_empty() { Vec::new() } else { self.0.run(role, commands) }
    }

    async fn sleep(time: Duration) {
        std::thread::sleep(time);
    }

    fn run_detached(&mut self, commands: Vec<Cmd>) {
        self.0.run(Role::Primary, &commands);
    }
}

fn finish<T>(future: impl Future<Output = T>) -> T {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a blocking connection is never pending"),
    }
}
