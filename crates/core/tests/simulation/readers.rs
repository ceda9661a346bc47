//! The read path, with loaders that are slow, fail, die and send their reports twice.

use crate::checkers::Load;
use crate::database::{IDS, Id, ROWS, Row};
use crate::world::World;

type Token = String;

#[derive(Clone)]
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
        let now_ms = world.now_ms();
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
            Self::Reporting { load, ref token, row, .. } => {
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
    let answer = world.primary.guard("GET", id, "").expect("a read cannot fail");
    let (now_ms, unix_ms) = (world.now_ms(), world.machine().unix_ms);
    let key = world.primary.key(id).map(|key| (key.identity, key.expires_at_ms.expect("a TTL")));
    let number = || answer[1].parse::<u64>().expect("a number");
    match &*answer[0] {
        word @ ("HIT" | "NULL") => {
            world.note(if word == "HIT" { "hit" } else { "null" });
            let row = match word {
                "HIT" => Row { exists: true, version: number() },
                _ => world.nulls[&(id, key.expect("it is cached").1)],
            };
            if world.checkers.served(id, row) {
                world.note("stale read after a lost invalidation");
            }
            Reader::Idle
        }
        "BLOCKED" => {
            world.note("blocked");
            world.checkers.blocked(id, &world.database);
            Reader::Idle
        }
        word @ ("BUSY" | "SHED") => {
            world.note(if word == "BUSY" { "busy" } else { "shed" });
            Reader::Asking { id, at_ms: now_ms + number() }
        }
        "MISS" => {
            world.note("miss");
            let ((placeholder, expires_at_ms), scope) =
                (key.expect("a placeholder"), world.primary.scope());
            let (load, takes_over) =
                world.checkers.granted(id, placeholder, expires_at_ms - unix_ms, scope, now_ms);
            if takes_over {
                world.note("lease taken over");
            }
            Reader::Querying(load, answer[1].clone())
        }
        other => unreachable!("there is no format rule, but the answer is {other}"),
    }
}

fn report(load: Load, token: &str, row: Option<Row>, world: &mut World) {
    world.checkers.reported(load, row.is_none());
    let Some(row) = row else {
        world.note("load failed");
        world.primary.guard("FAIL", load.id, token).expect("it cannot fail");
        return;
    };
    let reply = match row.exists {
        true => world.primary.guard("SET", load.id, &format!("{token} {}", row.version)),
        false => world.primary.guard("NULL", load.id, token),
    };
    let is_stored = reply.is_ok_and(|reply| reply == ["1"]);
    world.note(if is_stored { "fill stored" } else { "fill refused" });
    if is_stored {
        let expires_at_ms = world.primary.key(load.id).and_then(|key| key.expires_at_ms);
        let expires_at_ms = expires_at_ms.expect("a TTL");
        world.nulls.insert((load.id, expires_at_ms), row);
        let ttl_ms = expires_at_ms - world.machine().unix_ms;
        world.checkers.stored(load, row, ttl_ms);
    }
}
