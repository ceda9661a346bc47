//! The write paths, with writers that die between any two steps.

use crate::database::{Id, ROWS};
use crate::redis::bytes;
use crate::world::World;

pub const WRITERS: usize = 4;

#[derive(Clone, Copy)]
pub enum Writer {
    Idle,
    /// After INSERT, before PBF.ADD.
    Inserted(Id, u64),
    /// Before COMMIT.
    Added(Id, u64),
    /// Before GUARD.ADD.
    Committed(Id),
    /// After an UPDATE or a DELETE, before DEL.
    Changed(Id),
    /// Before PBF.DEL.
    Deleted(Id),
}

impl Writer {
    /// Each writer has rows of its own, so that its PBF.DEL never comes after another's insert.
    pub fn step(self, number: usize, world: &mut World) -> Self {
        if world.fault(25) {
            if let Self::Inserted(_, transaction) | Self::Added(_, transaction) = self {
                world.database.end(transaction);
            }
            return Self::Idle;
        }
        match self {
            Self::Idle => {
                let choices = if world.rng.bool() { 1 } else { ROWS / WRITERS };
                let id = world.rng.usize(..choices) * WRITERS + number;
                if world.database.rows[id].exists {
                    world.database.write(id, world.rng.bool());
                    return Self::Changed(id);
                }
                world.checkers.acknowledged[id] = false;
                Self::Inserted(id, world.database.begin())
            }
            Self::Inserted(id, transaction) => {
                let params = world.params();
                world.checkers.acknowledged[id] = world.primary.add(id, params, world.machine);
                if !world.checkers.acknowledged[id] {
                    world.note("add refused");
                }
                Self::Added(id, transaction)
            }
            Self::Added(id, transaction) => {
                world.database.write(id, true);
                world.database.end(transaction);
                Self::Committed(id)
            }
            Self::Committed(id) => {
                world.primary.guard_add(id, world.machine);
                world.checkers.acknowledged[id] = true;
                world.checkers.invalidated(id, world.database.rows[id]);
                Self::Idle
            }
            Self::Changed(id) => {
                world.primary.delete(id);
                world.checkers.invalidated(id, world.database.rows[id]);
                if world.database.rows[id].exists { Self::Idle } else { Self::Deleted(id) }
            }
            Self::Deleted(id) => {
                if let Some(filter) = world.primary.filter() {
                    filter.live.delete([&bytes(id)[..]].into_iter(), 8);
                }
                Self::Idle
            }
        }
    }
}
