//! The write paths.

use crate::cache::{Cache, Place};
use crate::error::Error;
use crate::io::{Io, MOVE_WAIT, Role, is_moving};
use redis::{Cmd, RedisResult};
use std::time::Instant;

#[derive(Clone, Copy)]
pub enum Step {
    Announce,
    Add,
    Invalidate,
    Forget,
}

impl Step {
    fn command(self, place: &Place) -> Cmd {
        let on_filter = |name| redis::cmd(name).arg(place.filter).arg(&place.item).clone();
        match self {
            Self::Announce => on_filter("PBF.ADD"),
            Self::Add => place.command("GUARD.ADD"),
            Self::Invalidate => redis::cmd("DEL").arg(&place.key).clone(),
            Self::Forget => on_filter("PBF.DEL"),
        }
    }
}

impl<T> Cache<T> {
    /// Takes the steps in turn, and tries each again while its slot is moving.
    pub(crate) async fn write<I: Io>(
        &self,
        io: &mut I,
        place: &Place<'_>,
        steps: &[Step],
    ) -> RedisResult<()> {
        let began = Instant::now();
        for step in steps {
            let command = [step.command(place)];
            loop {
                let reply = io.run(Role::Primary, &command).await.remove(0);
                if !is_moving(&reply) || began.elapsed() >= self.timeout {
                    reply?;
                    break;
                }
                I::sleep(MOVE_WAIT).await;
            }
        }
        Ok(())
    }

    pub(crate) async fn write_around<R, E, F: Future<Output = Result<R, E>>>(
        &self,
        io: &mut impl Io,
        place: &Place<'_>,
        commit: impl FnOnce() -> F,
    ) -> Result<R, Error<E>> {
        self.write(io, place, &[Step::Announce]).await?;
        let committed = commit().await.map_err(Error::Database);
        // Also after an error: a commit whose reply was lost has still happened.
        let added = self.write(io, place, &[Step::Add]).await;
        committed.and_then(|result| Ok(added.map(|()| result)?))
    }
}
