//! The same calls on Tokio.

use crate::cache::Cache;
use crate::error::Error;
use crate::io::{Io, Role, WithReplica, lift_error};
use crate::write::Step;
use futures_util::future::join_all;
use redis::aio::ConnectionLike;
use redis::{Cmd, RedisResult, Value};
use std::collections::HashMap;
use std::fmt::Display;
use std::hash::Hash;
use std::time::Duration;

impl<T> Cache<T> {
    /// Like [`Cache::get`]. If it is cancelled during `load`, the next caller may load at once.
    pub async fn get_async<E, F: Future<Output = Result<Option<T>, E>>>(
        &self,
        redis: &impl AsyncConnection,
        id: impl Display,
        load: impl FnOnce() -> F,
    ) -> Result<Option<T>, Error<E>> {
        let place = self.place(&id);
        self.read_one(&mut Tokio(redis), place, load).await
    }

    /// Like [`Cache::get_many`].
    pub async fn get_many_async<Id, Rows, E, F>(
        &self,
        redis: &impl AsyncConnection,
        ids: impl IntoIterator<Item = Id>,
        load: impl FnMut(Vec<Id>) -> F,
    ) -> Result<HashMap<Id, T>, Error<E>>
    where
        Id: Display + Clone + Eq + Hash,
        Rows: IntoIterator<Item = (Id, T)>,
        F: Future<Output = Result<Rows, E>>,
    {
        let ids = ids.into_iter().collect();
        self.read_many(&mut Tokio(redis), ids, load).await
    }

    /// Like [`Cache::insert`]. Cancelled after the commit, it may leave a cached "not found" until
    /// `null-ttl` has passed.
    pub async fn insert_async<R, E, F: Future<Output = Result<R, E>>>(
        &self,
        redis: &impl AsyncConnection,
        id: impl Display,
        commit: impl FnOnce() -> F,
    ) -> Result<R, Error<E>> {
        let place = self.place(&id);
        self.write_around(&mut Tokio(redis), &place, commit).await
    }

    /// Like [`Cache::announce`].
    pub async fn announce_async(
        &self,
        redis: &impl AsyncConnection,
        id: impl Display,
    ) -> RedisResult<()> {
        self.take_async(redis, id, &[Step::Announce]).await
    }

    /// Like [`Cache::add`].
    pub async fn add_async(
        &self,
        redis: &impl AsyncConnection,
        id: impl Display,
    ) -> RedisResult<()> {
        self.take_async(redis, id, &[Step::Add]).await
    }

    /// Like [`Cache::invalidate`].
    pub async fn invalidate_async(
        &self,
        redis: &impl AsyncConnection,
        id: impl Display,
    ) -> RedisResult<()> {
        self.take_async(redis, id, &[Step::Invalidate]).await
    }

    /// Like [`Cache::retire`].
    pub async fn retire_async(
        &self,
        redis: &impl AsyncConnection,
        id: impl Display,
    ) -> RedisResult<()> {
        self.take_async(redis, id, &[Step::Invalidate, Step::Forget]).await
    }

    async fn take_async(
        &self,
        redis: &impl AsyncConnection,
        id: impl Display,
        steps: &[Step],
    ) -> RedisResult<()> {
        let place = self.place(&id);
        self.write(&mut Tokio(redis), &place, steps).await
    }
}

/// A `ConnectionManager`, a `MultiplexedConnection` or an async `ClusterConnection` of the `redis`
/// crate, or a [`WithReplica`] of two of them.
pub trait AsyncConnection: Clone + Send + Sync + 'static {
    #[doc(hidden)]
    const HAS_REPLICA: bool = false;

    #[doc(hidden)]
    fn run(&self, role: Role, command: &Cmd) -> impl Future<Output = RedisResult<Value>> + Send;
}

impl<C: ConnectionLike + Clone + Send + Sync + 'static> AsyncConnection for C {
    async fn run(&self, _: Role, command: &Cmd) -> RedisResult<Value> {
        lift_error(self.clone().req_packed_command(command).await)
    }
}

impl<P: AsyncConnection, R: AsyncConnection> AsyncConnection for WithReplica<P, R> {
    const HAS_REPLICA: bool = true;

    async fn run(&self, role: Role, command: &Cmd) -> RedisResult<Value> {
        match role {
            Role::Primary => self.primary.run(role, command).await,
            Role::Replica => self.replica.run(role, command).await,
        }
    }
}

struct Tokio<'a, C>(&'a C);

impl<C: AsyncConnection> Io for Tokio<'_, C> {
    const HAS_REPLICA: bool = C::HAS_REPLICA;

    /// Commands that are under way together on a shared connection make one pipeline for each node.
    async fn run(&mut self, role: Role, commands: &[Cmd]) -> Vec<RedisResult<Value>> {
        let replies: Vec<_> = commands.iter().map(|command| self.0.run(role, command)).collect();
        join_all(replies).await
    }

    async fn sleep(time: Duration) {
        tokio::time::sleep(time).await;
    }

    fn run_detached(&mut self, commands: Vec<Cmd>) {
        let redis = self.0.clone();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { Tokio(&redis).run(Role::Primary, &commands).await });
        }
    }
}
