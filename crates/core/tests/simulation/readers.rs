//! The read path, with loaders that are slow, fail, die and send their reports twice.

use crate::checkers::Load;
use crate::database::{IDS, Id, ROWS, Row};
use crate::world::World;
use cacheguard_core::guard::{Answer, Token};

#[derive(Clone, Copy)]
pub enum Reader {
    Idle,
    Asking {
        id: Id,
        at_ms: u64,
    },
    Querying(Load, Token),
    /// `None` is a failed query.
    Reporting {
        load: Load,
        token: Token,
        row: Option<Row>,
        at_ms: u64,
    },
}

impl Reader {
    pub fn step(self, world: &mut World) -> Self {
        let now_ms = world.machine.now_ms;
        match self {
            Self::Idle if world.is_calm => self,
            Self::Idle => {
                // Hot rows, all rows, and a flood.
                let ids = [3, ROWS, ROWS, IDS][world.rng.usize(..4)];
                ask(world.rng.usize(..ids), world)
            }
            Self::Asking { .. } if world.fault(50) => Self::Idle,
            Self::Asking { at_ms, .. } | Self::Reporting { at_ms, .. } if now_ms < at_ms => self,
            Self::Asking { id, .. } => ask(id, world),
            Self::Querying(..) if world.fault(30) => {
                world.note("loader died");
                Self::Idle
            }
            Self::Querying(load, token) => {
                let fails = world.fault(if world.database_is_down { 1 } else { 20 });
                let row = Some(world.database.rows[load.id]).filter(|_| !fails);
                let slow_ms = if world.fault(8) { 5 * world.rules.lease_ms } else { 0 };
                Self::Reporting { load, token, row, at_ms: now_ms + world.rng.u64(..=slow_ms) }
            }
            Self::Reporting { load, token, row, .. } => {
                report(load, token, row, world);
                let sends_again = world.fault(10);
                match world.is_calm {
                    // Its own query has served it, but the cache must come back to life too.
                    true => Self::Asking { id: load.id, at_ms: now_ms },
                    false if sends_again => self,
                    false => Self::Idle,
                }
            }
        }
    }
}

fn ask(id: Id, world: &mut World) -> Reader {
    let on = world.machine;
    let answer = world.primary.guard_get(id, on);
    let key = world.primary.key(id, on);
    match answer {
        Answer::Invalid => unreachable!("there is no format rule"),
        Answer::Hit | Answer::Null => {
            world.note(if answer == Answer::Hit { "hit" } else { "null" });
            if world.checkers.served(id, key.expect("it is cached").row) {
                world.note("stale read after a lost invalidation");
            }
            Reader::Idle
        }
        Answer::Blocked => {
            world.note("blocked");
            world.checkers.blocked(id, &world.database);
            Reader::Idle
        }
        Answer::Busy { wait_ms, .. } | Answer::Shed { wait_ms } => {
            world.note(if matches!(answer, Answer::Busy { .. }) { "busy" } else { "shed" });
            Reader::Asking { id, at_ms: on.now_ms + wait_ms }
        }
        Answer::Miss { lease, ttl_ms } => {
            world.note("miss");
            let (placeholder, scope) =
                (key.expect("a placeholder").identity, world.primary.scope());
            let (load, takes_over) =
                world.checkers.granted(id, placeholder, ttl_ms, scope, on.now_ms);
            if takes_over {
                world.note("lease taken over");
            }
            Reader::Querying(load, lease.token())
        }
    }
}

fn report(load: Load, token: Token, row: Option<Row>, world: &mut World) {
    world.checkers.reported(load, row.is_none());
    let Some(row) = row else {
        world.note("load failed");
        return world.primary.guard_fail(load.id, token, world.machine);
    };
    let stored = world.primary.guard_fill(load.id, token, row, world.machine);
    world.note(if stored.is_some() { "fill stored" } else { "fill refused" });
    if let Some(ttl_ms) = stored {
        world.checkers.stored(load, row, ttl_ms);
    }
}
