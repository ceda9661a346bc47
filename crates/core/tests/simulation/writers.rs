//! The write paths, with writers that die between any two steps.

use crate::database::{Id, ROWS};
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
                let (capacity, expansion) = world.sizes();
                let sizes = format!("ERROR 0.02 CAPACITY {capacity} EXPANSION {expansion}");
                let reply = world.primary.run(&format!("PBF.INSERT f {sizes} ITEMS {id}"));
                world.checkers.acknowledged[id] = reply.is_ok_and(|reply| reply[0].len() == 1);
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
                world.primary.guard("ADD", id, "").expect("it works on a full server too");
                world.checkers.acknowledged[id] = true;
                world.checkers.invalidated(id, world.database.rows[id]);
                Self::Idle
            }
            Self::Changed(id) => {
                let row = world.database.rows[id];
                if row.exists && world.rng.u32(..3) == 0 {
                    // It writes through, which replaces a value without a moment in which it is gone.
                    let at_ms = world.machine().unix_ms + world.rng.u64(1..5000);
                    world
                        .primary
                        .run(&format!("SET k{id} {} PXAT {at_ms}", row.version))
                        .expect("a SET");
                } else {
                    world.primary.delete(id);
                }
                world.checkers.invalidated(id, world.database.rows[id]);
                if world.database.rows[id].exists { Self::Idle } else { Self::Deleted(id) }
            }
            Self::Deleted(id) => {
                world.primary.run(&format!("PBF.DEL f {id}")).expect("it cannot fail");
                Self::Idle
            }
        }
    }
}
